"""Runs a tool's code in a process of its own, in Python or Node.js."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from command import BINARY, ROOT

PREFIX = Path(sys.prefix)


def run(*command: object, cwd: Path | None = None, overlay: str | None = None) -> str:
    """Returns what the command printed. `onnxq` is on its path, as a command and as a module.

    `overlay` names a list in overlays/, whose packages then replace the environment's own.
    """
    packages = [ROOT / "build/python"]
    if overlay:
        packages.insert(0, PREFIX / "overlays" / overlay)
        assert packages[0].is_dir(), f"{packages[0]} is missing; run ./dev toolchains"
    environment = os.environ | {
        "PATH": os.pathsep.join([str(BINARY.parent), str(PREFIX / "bin"), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join(map(str, packages)),
    }
    process = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=600,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def python(*arguments: object, cwd: Path | None = None, overlay: str | None = None) -> str:
    return run(sys.executable, *arguments, cwd=cwd, overlay=overlay)


def node(code: str, *arguments: object, cwd: Path | None = None) -> str:
    """Runs a JavaScript module, which can import the packages in npm.txt."""
    # Node.js looks for packages in the folders above a module.
    with tempfile.NamedTemporaryFile("w", dir=PREFIX, suffix=".mjs", encoding="utf-8") as module:
        module.write(code)
        module.flush()
        return run("node", module.name, *arguments, cwd=cwd)
