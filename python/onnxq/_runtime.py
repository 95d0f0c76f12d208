"""Finding the user's Python, and the library in their onnxruntime package without importing it."""

import importlib.util
import os
import sys
from pathlib import Path

from onnxq._errors import Error

OLDEST = "1.20"


def find_python() -> str:
    """The interpreter that tokenizes text."""
    return os.environ.get("ONNXQ_PYTHON") or sys.executable


def find_runtime() -> Path:
    if chosen := os.environ.get("ONNXQ_RUNTIME"):
        return Path(chosen)
    spec = importlib.util.find_spec("onnxruntime")
    if spec is None or spec.origin is None:
        raise Error("onnxruntime is not installed; run `pip install onnxruntime`")
    package = Path(spec.origin).parent
    libraries = [
        *package.glob("capi/libonnxruntime.so*"),
        *package.glob("capi/libonnxruntime.*dylib"),
        *package.glob("capi/onnxruntime.dll"),
    ]
    if not libraries:
        raise Error(
            f"the onnxruntime package in {package} is too old: onnxq needs {OLDEST} or later; "
            "run `pip install --upgrade onnxruntime`"
        )
    return libraries[0]
