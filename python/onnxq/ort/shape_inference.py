"""Preparing a float model."""

from typing import Any

from onnxq._api import prepare
from onnxq._errors import UsageError
from onnxq._inputs import Model, StrPath
from onnxq.ort._run import as_file, temporary_output

__all__ = ["quant_pre_process"]

# Before it, Upsample had not yet become Resize.
_OLDEST_OPSET = 11


def quant_pre_process(
    input_model: Model | None = None,
    output_model_path: StrPath | None = None,
    skip_optimization: bool = False,
    skip_onnx_shape: bool = False,
    skip_symbolic_shape: bool = False,
    auto_merge: bool = False,
    int_max: int = 2**31 - 1,
    guess_output_rank: bool = False,
    verbose: int = 0,
    save_as_external_data: bool = False,
    all_tensors_to_one_file: bool = False,
    external_data_location: str | None = None,
    external_data_size_threshold: int = 1024,
    **deprecated_kwargs: Any,
) -> None:
    """Write the float model with its constants and BatchNormalizations folded, and its shapes.

    Quantizing does the same by itself. The file is for `qdq_loss_debug`, which compares weights by
    name. Shapes come from ONNX's inference, so the arguments for symbolic shapes do nothing.
    """
    from onnx.version_converter import convert_version

    from onnxq.ort._messages import load, load_with_shapes, opset_of, save

    if input_model is None:
        input_model = deprecated_kwargs.get("input_model_path")
    if input_model is None or output_model_path is None:
        raise UsageError("give both input_model and output_model_path")
    with as_file(input_model) as source, temporary_output() as prepared:
        if not skip_optimization:
            prepare(source, prepared)
        path = source if skip_optimization else prepared
        model = load(path) if skip_onnx_shape else load_with_shapes(path)
    if opset_of(model) < _OLDEST_OPSET:  # Optimizing raises it too, and further.
        model = convert_version(model, _OLDEST_OPSET)
    external = save_as_external_data, external_data_location, external_data_size_threshold
    save(model, output_model_path, *external)
