"""A script for ONNX Runtime's quantizer, with only the import changed: FOLDER OUTPUT."""

import sys
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onnxq.ort import CalibrationDataReader, QuantFormat, QuantType, quantize_static


class Reader(CalibrationDataReader):
    def __init__(self, folder: Path) -> None:
        self.files = iter(sorted(folder.glob("*.npy")))

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        file = next(self.files, None)
        return None if file is None else {"pixels": np.load(file).astype(np.float32)}


folder = Path(sys.argv[1])
quantize_static(
    folder / "model.onnx",
    sys.argv[2],
    Reader(folder / "calibration"),
    quant_format=QuantFormat.QDQ,
    activation_type=QuantType.QUInt8,
    per_channel=True,
    reduce_range=True,
)
