"""Calibrate a transformer in parts, and write TensorRT's table and a QDQ model."""

from pathlib import Path

import onnx
from onnxruntime.quantization import (
    CalibrationMethod,
    QDQQuantizer,
    QuantType,
    create_calibrator,
    write_calibration_table,
)


def main(source, reader, output):
    op_types = ["MatMul", "Add"]
    calibrator = create_calibrator(
        Path(source),
        op_types,
        augmented_model_path="augmented.onnx",
        calibrate_method=CalibrationMethod.Percentile,
    )
    calibrator.set_execution_providers(["CPUExecutionProvider"])
    for start in (0, 8):
        calibrator.collect_data(reader(start, start + 8))
    ranges = calibrator.compute_data()
    write_calibration_table(ranges)

    extra_options = {
        "ActivationSymmetric": True,
        "AddQDQPairToWeight": True,
        "DedicatedQDQPair": True,
        "OpTypesToExcludeOutputQuantization": op_types,
        "QDQOpTypePerChannelSupportToAxis": {"MatMul": 1},
    }
    model = onnx.shape_inference.infer_shapes(onnx.load(source))
    int8 = QuantType.QInt8
    quantizer = QDQQuantizer(model, True, True, int8, int8, ranges, [], [], op_types, extra_options)
    quantizer.quantize_model()
    quantizer.model.save_model_to_file(output, False)
