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
from onnxq._frameworks import split_samples, to_numpy, without_label


@runtime_checkable
class Serializable(Protocol):
    """Such as `onnx.ModelProto`."""

    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class Reader(Protocol):
    """Such as ONNX Runtime's `CalibrationDataReader`. It returns None after the last sample."""

    def get_next(self) -> Mapping[str, ArrayLike] | None: ...


class Dataset(Protocol):
    """Such as PyTorch's and Hugging Face's."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> object: ...


StrPath: TypeAlias = str | os.PathLike[str]
Model: TypeAlias = StrPath | bytes | Serializable
Samples: TypeAlias = StrPath | Iterable[object] | Dataset | Reader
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
            f"sample {index} is a tuple that does not start with an array; give (array, label), an "
            "array, or a dict of arrays by input name"
        )
    try:
        array = np.asarray(to_numpy(value))
    except ValueError:
        raise Error(f"sample {index} has rows of unequal length; pad them to one") from None
    # ONNX Runtime takes text as arrays of objects.
    if array.dtype.kind == "O" and all(isinstance(item, str) for item in array.flat):
        array = array.astype(str)
    if not _is_text(array) and (array.dtype.kind not in "biuf" or array.itemsize > 8):
        raise Error(f"sample {index} holds {array.dtype} values; give arrays of numbers or text")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _feed(sample: object, index: int, unusable: dict[str, Error]) -> _Feed:
    sample = without_label(sample)
    if not isinstance(sample, Mapping):
        return {_ONLY_INPUT: _array(sample, index)}
    feed = {}
    for name, value in sample.items():
        # A dataset's row also has columns that are no tensors. They matter only as inputs.
        try:
            feed[str(name)] = _array(value, index)
        except Error as error:
            unusable.setdefault(str(name), type(error)(f"`{name}`: {error}"))
    if sample and not feed:
        raise unusable[str(next(iter(sample)))]
    return feed


def read_all(reader: Reader) -> Iterator[object]:
    # ONNX Runtime also stops at an empty dict.
    while (sample := reader.get_next()) is not None and len(sample) > 0:
        yield sample


def _spool(feeds: Iterable[_Feed], folder: Path) -> None:
    """Samples are read more than once, and a stream of them may not fit in memory."""
    folder.mkdir(exist_ok=True)
    count = earlier = len(os.listdir(folder))
    for feed in feeds:
        # np.savez takes names as keywords, so it cannot store an input called "file".
        with zipfile.ZipFile(folder / f"{count:08}.npz", "w") as archive:
            for name, array in feed.items():
                with archive.open(f"{name or 'arr_0'}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        count += 1
    if count == earlier:
        raise Error("no samples were given: the iterator is empty, or was read before; rewind it")


def append_samples(reader: Reader, folder: Path) -> None:
    _spool((_feed(item, index, {}) for index, item in enumerate(read_all(reader))), folder)


def sample_source(
    samples: Samples, scratch: Path, most: int | None, unusable: dict[str, Error]
) -> Path | list[_Feed]:
    """Numbers that are all in memory are shared. Others are copied to the folder `scratch`.

    An entry of a dict that is no array is left out, and `unusable` gets the reason under its name.
    """
    if isinstance(samples, str | os.PathLike):
        return Path(samples)
    items = read_all(samples) if isinstance(samples, Reader) else split_samples(samples)
    feeds = (_feed(item, i, unusable) for i, item in enumerate(itertools.islice(items, most)))
    if isinstance(items, Sequence | np.ndarray):
        shared = list(feeds)
        if not any(_is_text(array) for feed in shared for array in feed.values()):
            return shared
        feeds = (feed for feed in shared)
    _spool(feeds, scratch)
    return scratch
