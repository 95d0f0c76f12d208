"""Samples from PyTorch and Hugging Face, known by their shape so that neither is imported."""

from collections import UserDict
from collections.abc import Iterable, Mapping, Sized
from typing import Any

import numpy as np

from onnxq._errors import UsageError

_TYPES_THAT_NUMPY_LACKS = ("torch.bfloat16", "torch.float8")


def is_tensor(value: object) -> bool:
    return hasattr(value, "detach") and hasattr(value, "cpu")


def to_numpy(value: Any) -> Any:
    """A tensor may be on a GPU, or have a gradient. Other values are returned as they are."""
    if not is_tensor(value):
        return value
    value = value.detach().cpu()
    if str(value.dtype).startswith(_TYPES_THAT_NUMPY_LACKS):
        value = value.float()
    return value.numpy()


def without_label(sample: object) -> object:
    """A Dataset gives (input, label) as a tuple, and a DataLoader as a list."""
    if not isinstance(sample, tuple | list) or not sample:
        return sample
    first = sample[0]
    if is_tensor(first) or isinstance(first, Mapping):
        return first
    if not isinstance(first, np.ndarray):
        return sample
    # A list of arrays of one shape is a batch.
    is_batch = isinstance(sample, list) and all(np.shape(item) == first.shape for item in sample)
    return sample if is_batch else first


def _rows(batch: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The output of a tokenizer or processor has a row for each text or image."""
    columns = {name: to_numpy(column) for name, column in batch.items()}
    tokens = columns.get("input_ids", [[]])
    if len(tokens) > 0 and np.ndim(tokens[0]) == 0:  # One text, with no batch axis.
        return [columns]
    counts = {len(column) if isinstance(column, Sized) else 0 for column in columns.values()}
    if len(counts) != 1:
        raise UsageError(
            f"the columns {', '.join(columns)} differ in length, so they cannot be split into "
            "samples; give a list of dicts, one for each run"
        )
    return [{name: values[i : i + 1] for name, values in columns.items()} for i in range(*counts)]


def split_samples(samples: Any) -> Iterable[object]:
    """Gives each sample of a collection that cannot simply be iterated over."""
    if isinstance(samples, Mapping):
        if isinstance(samples, UserDict) or "input_ids" in samples:
            return _rows(samples)
        if any(hasattr(part, "features") for part in samples.values()):
            raise UsageError(
                f"the samples are a dataset with the splits {', '.join(samples)}; give one split"
            )
        raise UsageError("the samples are one dict; give a list of dicts, one for each run")
    if not isinstance(samples, Iterable) and hasattr(samples, "__len__"):
        # A map-style Dataset need not raise IndexError at its end.
        return (samples[index] for index in range(len(samples)))
    items: Iterable[object] = to_numpy(samples)
    return items
