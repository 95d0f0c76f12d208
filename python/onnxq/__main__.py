"""The `onnxq` command: the bundled binary, on the user's ONNX Runtime."""

import os
import signal
import sys
from pathlib import Path

from onnxq._errors import Error
from onnxq._runtime import find_python, find_runtime

_NEED_NO_PACKAGE = {"-h", "--help", "--version", "--runtime", "samples", "completion"}
_RUN_A_PROGRAM = (["capture"], ["try"])


def main() -> None:
    arguments = sys.argv[1:]
    binary = Path(__file__).parent / "bin/onnxq"
    if arguments[:1] in _RUN_A_PROGRAM:
        # Python ignores these, and the user's program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(binary, ["onnxq", *arguments])
    os.environ["ONNXQ_PYTHON"] = find_python()
    try:
        os.environ["ONNXQ_RUNTIME"] = str(find_runtime())
    except Error as error:
        if arguments and _NEED_NO_PACKAGE.isdisjoint(word.split("=")[0] for word in arguments):
            sys.exit(f"error: {error}")
    os.execv(binary, ["onnxq", *arguments])


if __name__ == "__main__":
    main()
