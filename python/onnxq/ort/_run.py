"""Calling onnxq with ONNX Runtime's arguments."""

import json
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from onnxq._api import quantize
from onnxq._errors import QuantizationWarning
from onnxq._inputs import Model, StrPath, model_path
from onnxq.ort._extra_options import Options, refuse, translate_extra_options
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
def with_conversions(model: Model, options: Options) -> Iterator[Path]:
    """`as_file`, with two tensors for each override that has `convert`. This edits `options`."""
    overrides = options.get("overrides", {})
    if any("convert" in entry for entry in overrides.values()):
        from onnxq.ort._conversions import split_tensors
        from onnxq.ort._messages import copy_of, load

        if options.get("format") != "qdq":
            refuse("'convert' in TensorQuantOverrides, except in QuantFormat.QDQ")
        model = copy_of(load(model))
        options["overrides"] = dict(overrides)
        options["converted"] = split_tensors(model, options["overrides"])
    with as_file(model) as path:
        yield path


@contextmanager
def temporary_output() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder:
        yield Path(folder, "output.onnx")


def load_output(path: Path) -> "ModelProto":
    from onnxq.ort._messages import load

    return load(path)


def dynamic_op_types(named: Sequence[str] | None) -> list[str]:
    """ONNX Runtime turns Gemm into MatMul first."""
    op_types = list(named or [])
    return [*op_types, "Gemm"] if "MatMul" in op_types else op_types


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
    with with_conversions(model, options) as path:
        converted = options.pop("converted", None)
        if not converted:
            _run_on_file(path, output, options, ranges or {})
            return
        from onnxq.ort._conversions import join_tensors
        from onnxq.ort._messages import save

        ranges = dict(ranges or {})
        ranges |= {new: ranges[old] for new, old in converted.items() if old in ranges}
        with temporary_output() as split:
            _run_on_file(path, split, options, ranges)
            result = load_output(split)
        join_tensors(result)
        save(result, output, options.get("external_data", False))


def _run_on_file(model: Path, output: StrPath, options: Options, ranges: Ranges) -> None:
    tensors = dict(options.pop("overrides", {}))
    for name, ends in ranges.items():
        if "scale" not in tensors.get(name, {}):
            tensors[name] = {"range": ends} | tensors.get(name, {})
    with tempfile.TemporaryDirectory(prefix="onnxq-") as folder, warnings.catch_warnings():
        if ranges:
            # A calibrator gives a range for every tensor, and only some of them are quantized.
            warnings.filterwarnings("ignore", "the overrides of .* no effect", QuantizationWarning)
        if tensors:
            options["overrides"] = Path(folder, "TensorQuantOverrides.json")
            options["overrides"].write_text(json.dumps({"version": 1, "tensors": tensors}))
        quantize(model, output, **options)
