"""Calibrated ranges as ONNX Runtime holds them, and its JSON file for them."""

import json
import tempfile
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from enum import Enum
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from typing_extensions import Self

from onnxq._errors import Error, UsageError
from onnxq._inputs import StrPath

Ranges: TypeAlias = dict[str, tuple[float, float]]
_FIELDS = ("lowest", "highest", "hist", "bins", "hist_edges", "avg", "std")
_LARGEST = 2.0**60  # As in the core, a larger magnitude is a mask value such as -3.4e38.


class CalibrationMethod(Enum):
    MinMax = 0
    Entropy = 1
    Percentile = 2
    Distribution = 3


class TensorData:
    """What is known of one tensor. onnxq gives and uses only `lowest` and `highest`."""

    lowest: Any
    highest: Any

    def __init__(self, **kwargs: Any) -> None:
        for name in kwargs.keys() - _FIELDS:
            raise UsageError(f"TensorData has no field {name!r}; use {', '.join(_FIELDS)}")
        vars(self).update(kwargs)

    @property
    def range_value(self) -> tuple[Any, Any]:
        return self.lowest, self.highest

    @property
    def avg_std(self) -> tuple[Any, Any]:
        return vars(self)["avg"], vars(self)["std"]

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "CLS": "TensorData"}

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> Self:
        return cls(**{name: _decode(value) for name, value in d.items() if name != "CLS"})


class TensorsData:
    """A `TensorData` for each tensor, by name. A tuple stands for its first fields."""

    def __init__(
        self, calibration_method: Enum, data: Mapping[str, TensorData | tuple[Any, ...]]
    ) -> None:
        self.calibration_method = calibration_method
        self.data = {name: _tensor_data(entry) for name, entry in data.items()}

    def __iter__(self) -> Iterator[str]:
        return iter(self.data)

    def __contains__(self, key: object) -> bool:
        return key in self.data

    def __getitem__(self, key: str) -> TensorData:
        return self.data[key]

    def __setitem__(self, key: str, value: TensorData | tuple[Any, ...]) -> None:
        if key not in self.data:
            raise UsageError(f"the tensor {key!r} was not calibrated, so it has no range to change")
        self.data[key] = _tensor_data(value)

    def keys(self) -> KeysView[str]:
        return self.data.keys()

    def values(self) -> ValuesView[TensorData]:
        return self.data.values()

    def items(self) -> ItemsView[str, TensorData]:
        return self.data.items()

    def to_dict(self) -> dict[str, Any]:
        return {"CLS": "TensorsData", **vars(self)}

    @classmethod
    def from_dict(cls, d: Mapping[str, Any]) -> Self:
        entries = {name: TensorData.from_dict(entry) for name, entry in d["data"].items()}
        return cls(_decode(d["calibration_method"]), entries)


def _tensor_data(entry: TensorData | tuple[Any, ...]) -> TensorData:
    if isinstance(entry, tuple):
        return TensorData(**dict(zip(_FIELDS, entry, strict=False)))
    return entry


def _encode(value: Any) -> object:
    if isinstance(value, np.ndarray | np.generic):
        return {"data": value.tolist(), "dtype": str(value.dtype), "CLS": "numpy.array"}
    if isinstance(value, Enum):
        return {"CLS": "CalibrationMethod", "value": f"CalibrationMethod.{value.name}"}
    return value.to_dict()


def _decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return np.array(value, np.float32) if isinstance(value, float) else value
    if value["CLS"] == "CalibrationMethod":
        return CalibrationMethod[value["value"].removeprefix("CalibrationMethod.")]
    return np.array(value["data"], value["dtype"])


def tensors_data_of(method: Enum, ranges: Ranges) -> TensorsData:
    arrays = {
        name: tuple(np.array([end], np.float32) for end in ends) for name, ends in ranges.items()
    }
    return TensorsData(method, arrays)


def ranges_of(tensors: TensorsData) -> Ranges:
    ranges = {}
    for name, entry in tensors.items():
        try:
            lowest, highest = (float(np.asarray(end).item()) for end in entry.range_value)
        except (AttributeError, TypeError, ValueError):
            raise Error(f"the tensor {name!r} needs one `lowest` and one `highest` value") from None
        if lowest <= -_LARGEST:
            continue  # Without a range the tensor stays in float, which keeps the mask.
        if not -_LARGEST <= lowest <= highest <= _LARGEST:
            raise Error(
                f"the tensor {name!r} has the range [{lowest}, {highest}]; it must be finite, "
                "with the lowest value first"
            )
        ranges[name] = lowest, highest
    return ranges


def write_json(path: Path, document: object) -> None:
    """The file appears whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".onnxq-") as folder:
        draft = Path(folder, path.name)
        draft.write_text(json.dumps(document, default=_encode), encoding="utf-8")
        draft.replace(path)


def holds_tensors_data(path: Path) -> bool:
    """Whether the file is from `save_tensors_data`, and not onnxq's own statistics."""
    return path.is_file() and b'"TensorsData"' in path.read_bytes()


def save_tensors_data(
    tensors_data: TensorsData, path: StrPath, *, smooth_quant: bool = False
) -> None:
    """Write the ranges in ONNX Runtime's format, for `calibration_cache_path` of either tool."""
    write_json(Path(path), {**tensors_data.to_dict(), "smooth_quant": smooth_quant})


def load_tensors_data(path: StrPath) -> TensorsData:
    """Read ONNX Runtime's format, or the lowest and highest values in onnxq's statistics."""
    content = Path(path).read_bytes()
    try:
        document = json.loads(content)
        if document.get("format") != "onnxq-statistics":
            return TensorsData.from_dict(document)
        seen = {name: entry for name, entry in document["tensors"].items() if entry["runs"]}
        ranges = {name: entry["range"] for name, entry in seen.items()}
        return tensors_data_of(CalibrationMethod.MinMax, ranges)
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise Error(
            f"`{path}` holds no calibrated ranges ({type(error).__name__}: {error}); "
            "give a file that save_tensors_data wrote"
        ) from None
