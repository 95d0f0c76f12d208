"""Calling onnxq with ONNX Runtime's arguments."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxq._api import quantize
from onnxq._errors import QuantizationWarning
from onnxq._inputs import Model, StrPath, model_path
from onnxq.ort._extra_options import Options, translate_extra_options
from onnxq.ort._tensors_data import Ranges

if TYPE_CHECKING:
    from onnx import ModelProto


@contextmanager
def as_file(model: Model) -> Iterator[Path]:
    """The model's own path, or a temporary copy of a model that is in memory."""
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        scratch = Path(folder, "model.onnx")
        if not hasattr(model, "graph"):
            yield model_path(model, scratch)
            return
        from onnxq.ort._messages import load, save

        save(load(model), scratch)
        yield scratch


@contextmanager
def temporary_output() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        yield Path(folder, "output.onnx")


def load_output(path: Path) -> "ModelProto":
    from onnxq.ort._messages import load

    return load(path)


def plain_options(extra: Mapping[str, Any] | None, **options: Any) -> Options:
    """onnxq's options for one pass with no refining, which is what ONNX Runtime does."""
    options |= {"effort": "plain", "full_range": not options["reduce_range"]}
    if "float8" in (options["weight_type"], options.get("activation_type")):
        # The only target that has float8.
        options["target"] = "tensorrt"
    return options | translate_extra_options(extra or {}, options)


def run(model: Model, output: StrPath, options: Options, ranges: Ranges | None = None) -> None:
    """`ranges` stand in for calibration, where the user's overrides give no range or scale."""
    options = dict(options)
    tensors = options.pop("overrides", {})
    for name, ends in (ranges or {}).items():
        if "scale" not in tensors.get(name, {}):
            tensors[name] = {"range": ends} | tensors.get(name, {})
    with (
        as_file(model) as path,
        tempfile.TemporaryDirectory(prefix="onnxq-") as folder,
        warnings.catch_warnings(),
    ):
        if ranges:
            # A calibrator gives a range for every tensor, and only some of them are quantized.
            warnings.filterwarnings("ignore", "the overrides of .* no effect", QuantizationWarning)
        if tensors:
            options["overrides"] = Path(folder, "TensorQuantOverrides.json")
            options["overrides"].write_text(json.dumps({"version": 1, "tensors": tensors}))
        quantize(path, output, **options)
