"""Weights in blocks of 4 bits, for MatMulNBits."""

import os
from collections.abc import Collection, Mapping, Sequence
from enum import Enum
from typing import Any

import onnx

from onnxq._api import quantize
from onnxq._inputs import Model, Reader
from onnxq.ort._extra_options import Options, refuse
from onnxq.ort._messages import all_nodes, load
from onnxq.ort._run import as_file, temporary_output
from onnxq.ort.onnx_model import ONNXModel
from onnxq.ort.quant_utils import QuantFormat

__all__ = [
    "DefaultWeightOnlyQuantConfig",
    "GPTQWeightOnlyQuantConfig",
    "MatMulNBitsQuantizer",
    "RTNWeightOnlyQuantConfig",
    "WeightOnlyQuantConfig",
]

Axes = Sequence[tuple[str, int]]
_AXES = {"MatMul": 0, "Gather": 1}


class WeightOnlyQuantConfig:
    def __init__(
        self,
        algorithm: str,
        quant_format: Enum,
        op_types_to_quantize: Collection[str] | None = None,
        quant_axes: Axes | None = None,
        customized_weight_config: Mapping[str, Any] | None = None,
    ) -> None:
        if customized_weight_config:
            refuse("customized_weight_config")
        self.algorithm, self.quant_format = algorithm, quant_format
        self.op_types_to_quantize = set(op_types_to_quantize or ["MatMul"])
        self.quant_axes = _AXES | dict(quant_axes or {})


class DefaultWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    """Rounds each weight to the nearest code."""

    def __init__(
        self,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        quant_format: Enum = QuantFormat.QOperator,
        op_types_to_quantize: Collection[str] | None = None,
        quant_axes: Axes | None = None,
        bits: int = 4,
        channel_wised_quantize: bool = False,
    ) -> None:
        if channel_wised_quantize:
            refuse("channel_wised_quantize")
        super().__init__("DEFAULT", quant_format, op_types_to_quantize, quant_axes)
        self.block_size, self.bits = block_size, bits
        self.is_symmetric, self.accuracy_level = is_symmetric, accuracy_level


class RTNWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    """The same, with the block size and symmetry that the quantizer is given."""

    def __init__(
        self,
        ratios: Mapping[str, float] | None = None,
        quant_format: Enum = QuantFormat.QOperator,
        op_types_to_quantize: Collection[str] | None = None,
        customized_weight_config: Mapping[str, Any] | None = None,
    ) -> None:
        if ratios:
            refuse("ratios")
        super().__init__("RTN", quant_format, op_types_to_quantize, None, customized_weight_config)


class GPTQWeightOnlyQuantConfig(WeightOnlyQuantConfig):
    """Compensates rounding errors with samples. onnxq chooses the damping and the order itself.

    As in ONNX Runtime, the weights' block size is the one that the quantizer is given.
    """

    def __init__(
        self,
        calibration_data_reader: Reader | None = None,
        percdamp: float = 0.01,
        block_size: int = 128,
        actorder: bool = False,
        mse: bool = False,
        perchannel: bool = True,
        quant_format: Enum = QuantFormat.QOperator,
        op_types_to_quantize: Collection[str] | None = None,
    ) -> None:
        super().__init__("GPTQ", quant_format, op_types_to_quantize)
        self.calibration_data_reader = calibration_data_reader


class MatMulNBitsQuantizer:
    """Call `process`, and then `model.save_model_to_file`."""

    def __init__(
        self,
        model: Model,
        bits: int = 4,
        block_size: int = 128,
        is_symmetric: bool = False,
        accuracy_level: int | None = None,
        nodes_to_exclude: Collection[str] | None = None,
        nodes_to_include: Collection[str] | None = None,
        quant_format: Enum = QuantFormat.QOperator,
        op_types_to_quantize: Collection[str] | None = None,
        quant_axes: Axes | None = None,
        channel_wised_quantize: bool = False,
        algo_config: WeightOnlyQuantConfig | None = None,
    ) -> None:
        config = self.algo_config = algo_config or DefaultWeightOnlyQuantConfig(
            block_size,
            is_symmetric,
            accuracy_level,
            quant_format,
            op_types_to_quantize,
            quant_axes,
            bits,
            channel_wised_quantize,
        )
        # A config's own settings win over the arguments.
        own = vars(config)
        if config.algorithm not in ("DEFAULT", "RTN", "GPTQ"):
            refuse(f"the algorithm {config.algorithm!r}")
        if own.get("bits", bits) != 4:
            refuse(f"bits={own.get('bits', bits)} for MatMulNBits")
        if any(config.quant_axes.get(op) != _AXES.get(op) for op in config.op_types_to_quantize):
            refuse(f"quant_axes={config.quant_axes}")
        self.model = ONNXModel(load(model))
        self._source = model if isinstance(model, str | os.PathLike) else None
        self._accuracy_level = own.get("accuracy_level", accuracy_level)
        self._included = set(nodes_to_include or [])
        symmetric = own.get("is_symmetric", is_symmetric)
        self._options: Options = {
            "calibration": own.get("calibration_data_reader"),
            "block_size": own.get("block_size", block_size),
            "weight_symmetry": "symmetric" if symmetric else "asymmetric",
            "weight_type": "int4" if symmetric else "uint4",
            "exclude_nodes": list(nodes_to_exclude or []),
            # The notes would suggest samples, which only GPTQ takes.
            "quiet": config.algorithm != "GPTQ",
        }
        self._options["dequantize_weights"] = config.quant_format.name == "QDQ"

    def process(self) -> None:
        operators = self.algo_config.op_types_to_quantize
        selection: Options = {"op_types": sorted(operators)}
        if self._included:
            typed = (n.name for n in all_nodes(self.model.graph()) if n.op_type in operators)
            selection = {"nodes": sorted(self._included.union(typed))}
        with as_file(self._source or self.model.model) as source, temporary_output() as output:
            quantize(source, output, weights_only=True, **selection, **self._options)
            self.model.model = load(output)
        for node in all_nodes(self.model.graph()):
            if node.op_type == "MatMulNBits":
                _set_accuracy_level(node, self._accuracy_level)


def _set_accuracy_level(node: onnx.NodeProto, level: int | None) -> None:
    """onnxq writes level 4, which rounds the activations to 8 bits. Without one they stay float."""
    others = [attribute for attribute in node.attribute if attribute.name != "accuracy_level"]
    del node.attribute[:]
    node.attribute.extend(others)
    if level:
        node.attribute.append(onnx.helper.make_attribute("accuracy_level", level))
