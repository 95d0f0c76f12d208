"""Puts `onnxq.ort` in the place of `onnxruntime.quantization`, for code that you cannot edit."""

import importlib
import pkgutil
import sys

import onnxq.ort
from onnxq._errors import UsageError

_THEIRS = "onnxruntime.quantization"


def install() -> None:
    """From now on in this process, importing ONNX Runtime's quantizer gives onnxq's."""
    import onnxruntime

    if sys.modules.get(_THEIRS, onnxq.ort) is not onnxq.ort:
        raise UsageError(
            f"{_THEIRS} is imported already, and its callers would keep it; call "
            "onnxq.ort.alias.install() before importing the library that uses it"
        )
    for module in pkgutil.walk_packages(onnxq.ort.__path__, "onnxq.ort."):
        if "._" not in module.name and module.name != __name__:
            name = _THEIRS + module.name.removeprefix("onnxq.ort")
            sys.modules[name] = importlib.import_module(module.name)
    sys.modules[_THEIRS] = onnxruntime.quantization = onnxq.ort
