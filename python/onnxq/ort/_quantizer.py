"""What the quantizer classes share."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onnxq.ort._extra_options import Options
from onnxq.ort._run import load_output, run, temporary_output
from onnxq.ort._tensors_data import TensorsData, ranges_of

if TYPE_CHECKING:
    from onnx import ModelProto


class Quantizer:
    """Call `quantize_model`, and then `model.save_model_to_file`."""

    def __init__(self, model: "ModelProto", ranges: TensorsData | None, options: Options) -> None:
        from onnxq.ort.onnx_model import ONNXModel

        self.model = ONNXModel(model)
        self._ranges = None if ranges is None else ranges_of(ranges)
        self._options = options | {"op_types": _present(model, options["op_types"])}

    def quantize_model(self) -> "ModelProto":
        with temporary_output() as output:
            run(self.model.model, output, self._options, self._ranges)
            self.model.model = load_output(output)
        return self.model.model


def _present(model: "ModelProto", op_types: Sequence[str] | None) -> Sequence[str] | None:
    """These callers name a whole registry, so an operator that the model lacks is no slip."""
    from onnxq.ort._messages import all_nodes

    found = {node.op_type for node in all_nodes(model.graph)}
    return [op for op in op_types or [] if op in found] or op_types
