"""The `onnxq` command: the bundled binary, on the user's ONNX Runtime."""

import os
import signal
import subprocess
import sys
from pathlib import Path
from typing import NoReturn

from onnxq._errors import Error
from onnxq._runtime import find_python, find_runtime

_NEED_NO_PACKAGE = {"-h", "--help", "--version", "--runtime", "samples", "completion"}
_RUN_A_PROGRAM = (["capture"], ["try"])


def _become_binary(arguments: list[str]) -> NoReturn:
    package = Path(__file__).parent
    if sys.platform == "win32":
        # Windows seeks a program's DLLs on the path. Python's folder has the C library.
        folders = [str(package.with_name("onnxq.libs")), sys.base_prefix, *os.get_exec_path()]
        os.environ["PATH"] = os.pathsep.join(folders)
        # Here a process cannot replace itself, so it waits. Ctrl-C reaches the binary too.
        signal.signal(signal.SIGINT, lambda *_: None)
        sys.exit(subprocess.call([str(package / "bin/onnxq.exe"), *arguments]))
    if arguments[:1] in _RUN_A_PROGRAM:
        # Python ignores these, and the user's program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
    binary = str(package / "bin/onnxq")
    os.execv(binary, [binary, *arguments])


def main() -> None:
    arguments = sys.argv[1:]
    if arguments[:1] in _RUN_A_PROGRAM:
        _become_binary(arguments)
    os.environ["ONNXQ_PYTHON"] = find_python()
    try:
        os.environ["ONNXQ_RUNTIME"] = str(find_runtime())
    except Error as error:
        if arguments and _NEED_NO_PACKAGE.isdisjoint(word.split("=")[0] for word in arguments):
            sys.exit(f"error: {error}")
    _become_binary(arguments)


if __name__ == "__main__":
    main()
