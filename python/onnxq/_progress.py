"""The progress bar of terminals and notebooks."""

import sys
from typing import Any


def is_watched() -> bool:
    """Whether a person sees standard error. A notebook shows it, but is no terminal."""
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())


class ProgressBar:
    """One bar at a time, for the stage that is running. It leaves nothing behind."""

    def __init__(self) -> None:
        self._bar: Any = None
        self._stage = ""

    def __call__(self, stage: str, done: int, total: int) -> None:
        if self._bar is None or stage != self._stage or done < self._bar.n:
            # In a notebook, this import loads the widgets, so it waits until a bar is needed.
            from tqdm.auto import tqdm

            self.close()
            self._bar = tqdm(desc=stage, total=total, initial=done, unit="sample", leave=False)
            self._stage = stage
        self._bar.update(done - self._bar.n)
        if done == total:
            self.close()

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None
