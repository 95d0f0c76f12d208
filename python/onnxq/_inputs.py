"""Models and samples in any form, as the native half takes them."""

import itertools
import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onnxq._errors import Error, UsageError


@runtime_checkable
class Serializable(Protocol):
    """Such as `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class Reader(Protocol):
    """Such as ONNX Runtime's `CalibrationDataReader`. It returns None after the last sample."""

    def get_next(self) -> Mapping[str, ArrayLike] | None: ...


StrPath: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = StrPath | bytes | Serializable
Samples: TypeAlias = StrPath | Iterable[ArrayLike | Mapping[str, ArrayLike]] | Reader
_Feed: TypeAlias = dict[str, NDArray[Any]]
_ONLY_INPUT = ""


def model_path(model: Model, scratch: Path) -> Path:
    """`scratch` is where to put a model that is in memory."""
    if isinstance(model, str | os.PathLike):
        return Path(model)
    if isinstance(model, Serializable):
        model = model.SerializeToString()
    if not isinstance(model, bytes | bytearray | memoryview):
        raise TypeError(
            f"a model is a path, bytes or an onnx.ModelProto, not {type(model).__name__}"
        )
    scratch.write_bytes(model)
    return scratch


def _is_text(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "SU"


def _array(value: object, index: int) -> NDArray[Any]:
    if isinstance(value, tuple):
        raise UsageError(
            f"sample {index} is a tuple; give the input's array without its label, or a dict of "
            "arrays by input name"
        )
    array = np.asarray(value)
    # ONNX Runtime takes text as arrays of objects.
    if array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat):
        array = array.astype(str)
    if not _is_text(array) and (array.dtype.kind not in "biuf" or array.itemsize > 8):
        raise Error(f"sample {index} holds {array.dtype} values; give arrays of numbers or text")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _feed(sample: object, index: int) -> _Feed:
    if isinstance(sample, Mapping):
        return {str(name): _array(value, index) for name, value in sample.items()}
    return {_ONLY_INPUT: _array(sample, index)}


def _read_all(reader: Reader) -> Iterator[object]:
    # ONNX Runtime also stops at an empty dict.
    while (sample := reader.get_next()) is not None and len(sample) > 0:
        yield sample


def _spool(feeds: Iterable[_Feed], folder: Path) -> int:
    """Samples are read more than once, and a stream of them may not fit in memory."""
    folder.mkdir()
    count = 0
    for count, feed in enumerate(feeds, start=1):
        # np.savez takes names as keywords, so it cannot store an input called "file".
        with zipfile.ZipFile(folder / f"{count - 1:08}.npz", "w") as archive:
            for name, array in feed.items():
                with archive.open(f"{name or 'arr_0'}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
    return count


def sample_source(samples: Samples, scratch: Path, most: int | None) -> Path | list[_Feed]:
    """Numbers that are all in memory are shared. Others are copied to the folder `scratch`."""
    if isinstance(samples, str | os.PathLike):
        return Path(samples)
    if isinstance(samples, Mapping):
        raise UsageError("the samples are one dict; give a list of dicts, one for each run")
    items = _read_all(samples) if isinstance(samples, Reader) else samples
    feeds = (_feed(item, index) for index, item in enumerate(itertools.islice(items, most)))
    if isinstance(samples, Sequence | np.ndarray) and not isinstance(samples, Reader):
        shared = list(feeds)
        if not any(_is_text(array) for feed in shared for array in feed.values()):
            return shared
        feeds = (feed for feed in shared)
    if _spool(feeds, scratch) == 0:
        raise Error("no samples were given: the iterator is empty, or was read before; rewind it")
    return scratch
