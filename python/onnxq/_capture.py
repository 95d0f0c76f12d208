"""Recording what a block of Python code feeds its models."""

import ctypes
import importlib
import importlib.machinery
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from onnxq import _core
from onnxq._errors import Error, QuantizationWarning
from onnxq._inputs import StrPath
from onnxq._results import Result


@dataclass
class Capture:
    """What `capture` gives. It can stand for its folder, as in `quantize(seen, "out/")`."""

    path: Path
    result: Result | None = None
    """Once the block has ended: the summary, and `result["models"]` from the manifest."""

    def __fspath__(self) -> str:
        return str(self.path)


@dataclass
class _Messages:
    """They wait until the folder is written, since a warning may be set to raise."""

    texts: list[str] = field(default_factory=list)

    def warning(self, message: str) -> None:
        self.texts.append(message)

    note = warning


@contextmanager
def _variables(values: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _hooked(path: Path) -> Iterator[None]:
    sessions = importlib.import_module("onnxruntime.capi.onnxruntime_inference_collection")
    hook = ModuleType("onnxq_session_hook")
    importlib.machinery.SourceFileLoader(hook.__name__, str(path)).exec_module(hook)
    uninstall = hook.install(sessions, str(path.parent))
    try:
        yield
    finally:
        uninstall()


@contextmanager
def capture(
    output: StrPath,
    *,
    max_samples: int | None = None,
    max_disk: float | None = None,
    seed: int | None = None,
) -> Iterator[Capture]:
    """Record the models that a `with` block runs, and their inputs, as `onnxq capture` does.

    This sees the `onnxruntime` sessions of all threads, also those that were made before the block,
    and the processes that the block starts. The folder is written when the block ends, even by an
    exception. A failure to record is a `QuantizationWarning`.

    Args:
        output: A new or empty folder.
        max_samples: How many runs of each model to keep, drawn from all of them.
        max_disk: The most megabytes that the samples of all models take.
        seed: Decides which runs are kept.
    """
    seen = Capture(Path(output))
    options: dict[str, object] = {"max_samples": max_samples, "max_disk": max_disk, "seed": seed}
    recording = _core.Recording(seen.path, options)
    process, messages = os.getpid(), _Messages()
    try:
        with _hooked(recording.python_hook()), _variables(recording.environment()):
            yield seen
    finally:
        if os.getpid() != process:
            # A forked child that leaves the block must not remove its parent's files.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(recording))
        else:
            try:
                seen.result = Result(*recording.finish(messages))
            except Error as error:
                messages.warning(f"nothing was recorded: {error}")
            for text in messages.texts:
                warnings.warn(text, QuantizationWarning, stacklevel=3)
