"""onnxruntime-web under Node, which `./dev test` and `./dev bench` install in .deps/web."""

import json
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.consumers import exchange
from bench.entry import Array, Feed

PREFIX = Path(__file__).resolve().parents[2] / ".deps/web"


class WebRuntime:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def _ask(
        self, models: list[Path], feeds: list[Feed], seconds: float
    ) -> tuple[list[float], list[Array]]:
        assert self._process.stdin
        assert self._process.stdout
        count = 0 if seconds else len(feeds)
        with tempfile.TemporaryDirectory() as folder:
            exchange.write_inputs(models[0], feeds, Path(folder))
            job = {
                "models": list(map(str, models)),
                "folder": folder,
                "samples": count,
                "seconds": seconds,
            }
            print(json.dumps(job), file=self._process.stdin, flush=True)
            return json.loads(self._process.stdout.readline()), exchange.read_outputs(
                Path(folder), count
            )

    def run(self, model: Path, feeds: list[Feed]) -> list[Array]:
        return self._ask([model], feeds, 0)[1]

    def least_nanoseconds(self, models: list[Path], feed: Feed, seconds: float) -> list[float]:
        """The models take turns, so that a busy moment slows all alike."""
        return self._ask(models, [feed], seconds)[0]


@contextmanager
def start() -> Iterator[WebRuntime]:
    # Without Liftoff, each function is optimized before its first call and not during the timing.
    command = [PREFIX / "bin/node", "--no-liftoff", Path(__file__).with_suffix(".mjs"), PREFIX]
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield WebRuntime(process)
