"""The holder in which the quantizer classes keep their model."""

import onnx

from onnxq._inputs import StrPath
from onnxq.ort._messages import save

__all__ = ["ONNXModel"]


class ONNXModel:
    """It gives and saves its model, and has none of ONNX Runtime's methods that edit a graph."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model = model

    def graph(self) -> onnx.GraphProto:
        return self.model.graph

    def nodes(self) -> list[onnx.NodeProto]:
        return list(self.model.graph.node)

    def initializer(self) -> list[onnx.TensorProto]:
        return list(self.model.graph.initializer)

    def save_model_to_file(
        self, output_path: StrPath, use_external_data_format: bool = False
    ) -> None:
        save(self.model, output_path, use_external_data_format)
