"""Scales, zero points and codes of NumPy arrays, for scripts that work out their own overrides."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxq._errors import UsageError
from onnxq.ort._extra_options import code_type

Array: TypeAlias = NDArray[Any]


class _Integers(NamedTuple):
    dtype: np.dtype[Any]
    bits: int
    is_signed: bool


def _integers(quant_type: int) -> _Integers:
    name = code_type(quant_type)
    if "int" not in name:
        raise UsageError(f"this helper is for integer codes, not {name}")
    bits = int(name.partition("int")[2])
    if bits < 8:
        import onnx  # NumPy has no such type.

        return _Integers(onnx.helper.tensor_dtype_to_np_dtype(quant_type), bits, name[0] == "i")
    return _Integers(np.dtype(name), bits, name[0] == "i")


def get_qmin_qmax_for_qType(
    qType: int, reduce_range: bool = False, symmetric: bool = False
) -> tuple[Array, Array]:
    """The lowest and the highest code of a type, given by its number in `onnx.TensorProto`."""
    dtype, bits, is_signed = _integers(qType)
    count = 2 ** (bits - bool(reduce_range))
    lowest, highest = (-count // 2, count // 2 - 1) if is_signed else (0, count - 1)
    # 4 bits have no code to spare for symmetry.
    if is_signed and bits > 4 and reduce_range:
        highest = -lowest
    elif is_signed and bits > 4 and symmetric:
        lowest = -highest
    return np.array(lowest, dtype), np.array(highest, dtype)


def get_qrange_for_qType(qType: int, reduce_range: bool = False, symmetric: bool = False) -> int:
    """The highest code minus the lowest."""
    lowest, highest = get_qmin_qmax_for_qType(qType, reduce_range, symmetric)
    return int(highest) - int(lowest)


def compute_scale_zp(
    rmin: ArrayLike,
    rmax: ArrayLike,
    qmin: ArrayLike,
    qmax: ArrayLike,
    symmetric: bool = False,
    min_real_range: float | None = None,
) -> list[Array]:
    """`[zero_point, scale]` for a range, widened to hold 0, in the types of `qmin` and `rmax`."""
    codes, floats = np.asarray(qmin).dtype, np.asarray(rmax).dtype
    if floats.kind != "f":
        floats = np.dtype(np.float32)
    first, last = int(np.asarray(qmin).item()), int(np.asarray(qmax).item())
    if first > 0 or last < 0 or first == last:
        raise UsageError(f"the codes run from {first} to {last}; they must hold 0 and another")
    low, high = min(np.asarray(rmin).item(), 0.0), max(np.asarray(rmax).item(), 0.0)
    if min_real_range is not None:
        high = max(high, float(floats.type(low) + floats.type(min_real_range)))
    if symmetric:
        high = max(high, -low)
        low = -high
    scale = (high - low) / (last - first)
    # Integer kernels divide in float32, where even the smallest float16 is a normal number.
    if floats.type(scale) == 0 or (floats != np.float16 and scale < np.finfo(floats).tiny):
        return [np.array(0, codes), np.array(1, floats)]
    zero_point = (first + last) / 2 if symmetric else first - low / scale
    return [np.array(round(zero_point), codes), np.array(scale, floats)]


def quantize_nparray(
    qType: int,
    arr: Array,
    scale: ArrayLike,
    zero_point: ArrayLike,
    low: int | None = None,
    high: int | None = None,
) -> Array:
    """The codes of `arr`, as QuantizeLinear gives them, kept from `low` to `high`."""
    first, last = map(int, get_qmin_qmax_for_qType(qType))
    first, last = (
        max(first, first if low is None else low),
        min(last, last if high is None else high),
    )
    steps = np.rint(np.divide(np.asarray(arr, np.float32), scale))
    codes = np.clip(steps + np.asarray(zero_point).astype(np.float32), first, last)
    return np.asarray(codes).astype(_integers(qType).dtype)


def compute_data_quant_params(
    data: Array,
    quant_type: int,
    symmetric: bool,
    reduce_range: bool = False,
    min_real_range: float | None = None,
    rmin_override: float | None = None,
    rmax_override: float | None = None,
) -> tuple[Array, Array]:
    """`(zero_point, scale)` for the range of `data`, or for the ends that are given."""
    low = data.min(initial=0) if rmin_override is None else rmin_override
    high = data.max(initial=0) if rmax_override is None else rmax_override
    ends = np.array(low, data.dtype), np.array(high, data.dtype)
    codes = get_qmin_qmax_for_qType(quant_type, reduce_range, symmetric)
    zero_point, scale = compute_scale_zp(*ends, *codes, symmetric, min_real_range)
    return zero_point, scale


def quantize_data(
    data: Array,
    qType: int,
    symmetric: bool,
    reduce_range: bool = False,
    min_real_range: float | None = None,
    rmin_override: float | None = None,
    rmax_override: float | None = None,
) -> tuple[Array, Array, Array]:
    """`(zero_point, scale, codes)`."""
    zero_point, scale = compute_data_quant_params(
        data, qType, symmetric, reduce_range, min_real_range, rmin_override, rmax_override
    )
    return zero_point, scale, quantize_nparray(qType, data, scale, zero_point)
