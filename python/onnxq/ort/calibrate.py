"""Readers of samples, and calibrators that give each tensor's range."""

import tempfile
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from pathlib import Path
from shutil import rmtree
from typing import Any

from numpy.typing import ArrayLike
from typing_extensions import Self

from onnxq._api import tensor_ranges
from onnxq._errors import UsageError
from onnxq._inputs import Reader, StrPath, append_samples
from onnxq.ort._extra_options import Providers, method_name, provider_name, refuse
from onnxq.ort._tensors_data import (
    CalibrationMethod,
    Ranges,
    TensorData,
    TensorsData,
    load_tensors_data,
    save_tensors_data,
    tensors_data_of,
)

__all__ = [
    "CalibraterBase",
    "CalibrationDataReader",
    "CalibrationMethod",
    "MinMaxCalibrater",
    "TensorData",
    "TensorsData",
    "create_calibrator",
    "load_tensors_data",
    "save_tensors_data",
]


class CalibrationDataReader(ABC):
    @abstractmethod
    def get_next(self) -> Mapping[str, ArrayLike] | None:
        """Return the next sample's inputs by name, or None after the last."""

    def set_range(self, start_index: int, end_index: int) -> None:
        """Go on with these samples alone. Only a moving average with a stride calls this."""
        raise NotImplementedError("CalibStridedMinMax needs a reader with set_range and __len__")

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        is_reader = cls is CalibrationDataReader and issubclass(other, Reader)
        return True if is_reader else NotImplemented

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Mapping[str, ArrayLike]:
        sample = self.get_next()
        if sample is None:
            raise StopIteration
        return sample


class CalibraterBase:
    """onnxq observes tensors in place, so no augmented model is written."""

    def __init__(
        self,
        model_path: StrPath,
        op_types_to_calibrate: Sequence[str] | None = None,
        augmented_model_path: StrPath = "augmented_model.onnx",
        symmetric: bool = False,
        use_external_data_format: bool = False,
        per_channel: bool = False,
    ) -> None:
        if per_channel:
            refuse("a calibrator's per_channel")
        self.model_path = Path(model_path)
        self.model_path.stat()  # A wrong path shows now, not after the samples are read.
        self.op_types_to_calibrate = op_types_to_calibrate
        self.symmetric = symmetric
        self.execution_providers: Providers = ["CPUExecutionProvider"]

    def set_execution_providers(
        self,
        execution_providers: Providers = ["CPUExecutionProvider"],  # noqa: B006
    ) -> None:
        self.execution_providers = list(execution_providers)

    def collect_data(self, data_reader: Reader) -> None:
        raise NotImplementedError

    def compute_data(self) -> TensorsData:
        raise NotImplementedError

    def _measure(self, samples: Reader | Path, **options: Any) -> Ranges:
        provider = provider_name(self.execution_providers)
        ranges = tensor_ranges(self.model_path, samples, provider=provider, **options)
        if not self.op_types_to_calibrate:
            return ranges
        from onnxq.ort._messages import load_structure, tensors_around

        chosen = tensors_around(load_structure(self.model_path), self.op_types_to_calibrate)
        return {name: ends for name, ends in ranges.items() if name in chosen}


class MinMaxCalibrater(CalibraterBase):
    """Each tensor's lowest and highest value.

    With `moving_average`, a call of `collect_data` takes the mean of its samples' ranges, and each
    call after the first moves the result towards that by `averaging_constant`.
    """

    def __init__(
        self,
        model_path: StrPath,
        op_types_to_calibrate: Sequence[str] | None = None,
        augmented_model_path: StrPath = "augmented_model.onnx",
        symmetric: bool = False,
        use_external_data_format: bool = False,
        moving_average: bool = False,
        averaging_constant: float = 0.01,
        max_intermediate_outputs: int | None = None,
        per_channel: bool = False,
    ) -> None:
        super().__init__(
            model_path, op_types_to_calibrate, symmetric=symmetric, per_channel=per_channel
        )
        if moving_average and not 0 <= averaging_constant <= 1:
            raise UsageError(f"averaging_constant is {averaging_constant}; it must be from 0 to 1")
        self.moving_average = moving_average
        self.averaging_constant = averaging_constant
        self._ranges: Ranges = {}

    def collect_data(self, data_reader: Reader) -> None:
        seen = self._measure(data_reader, average=bool(self.moving_average))
        for name, (lowest, highest) in seen.items():
            if self.symmetric:
                lowest, highest = min(lowest, -highest), max(highest, -lowest)
            low, high = self._ranges.get(name, (lowest, highest))
            if self.moving_average:
                step = self.averaging_constant
                self._ranges[name] = low + step * (lowest - low), high + step * (highest - high)
            else:
                self._ranges[name] = min(low, lowest), max(high, highest)

    def compute_data(self) -> TensorsData:
        _require_collected(self._ranges)
        return tensors_data_of(CalibrationMethod.MinMax, self._ranges)


class _HistogramCalibrater(CalibraterBase):
    """Keeps the samples in a temporary folder, since the ranges depend on all of them at once."""

    def __init__(
        self, model: StrPath, op_types: Sequence[str] | None, method: Enum, percentile: float | None
    ) -> None:
        super().__init__(model, op_types)
        self._method = method
        self._options = {"method": method_name(method), "percentile": percentile}
        self._folder = Path(tempfile.mkdtemp(prefix="onnxq-"))
        weakref.finalize(self, rmtree, self._folder, ignore_errors=True)

    def collect_data(self, data_reader: Reader) -> None:
        append_samples(data_reader, self._folder)

    def compute_data(self) -> TensorsData:
        _require_collected(self._folder.iterdir())
        return tensors_data_of(self._method, self._measure(self._folder, **self._options))


def _require_collected(items: Iterable[object]) -> None:
    if not any(items):
        raise UsageError("no tensor has been calibrated; call collect_data first")


def create_calibrator(
    model: StrPath,
    op_types_to_calibrate: Sequence[str] | None = None,
    augmented_model_path: StrPath = "augmented_model.onnx",
    calibrate_method: Enum = CalibrationMethod.MinMax,
    use_external_data_format: bool = False,
    providers: Providers | None = None,
    extra_options: Mapping[str, Any] = {},
) -> CalibraterBase:
    """Make a calibrator: call its `collect_data` with each reader, and then `compute_data`.

    onnxq's histograms have bins of their own, so `num_bins` and `num_quantized_bins` do nothing.
    """
    calibrator: CalibraterBase
    if calibrate_method.name == "MinMax":
        known = {"symmetric", "moving_average", "averaging_constant", "per_channel"}
        settings = {name: value for name, value in extra_options.items() if name in known}
        calibrator = MinMaxCalibrater(model, op_types_to_calibrate, **settings)
    else:
        is_percentile = calibrate_method.name == "Percentile"
        percentile = extra_options.get("percentile") if is_percentile else None
        calibrator = _HistogramCalibrater(
            model, op_types_to_calibrate, calibrate_method, percentile
        )
    if providers:
        calibrator.set_execution_providers(providers)
    return calibrator
