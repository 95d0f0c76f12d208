"""Downloads from the Hugging Face hub, and export from PyTorch.

Here and in the callers, PyTorch and its companions are imported inside functions: they take
seconds to load, and a run on cached models does not need them.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bench.entry import Feed
from bench.errors import ModelUnavailable


@contextmanager
def downloading(repository: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:  # The hub client's errors, and those of transformers, derive from it.
        raise ModelUnavailable(f"cannot download {repository} ({type(error).__name__})") from error


def export_classifier(model: Any, example: Feed, free_axes: dict[int, str], path: Path) -> None:
    """Trace a model whose arguments are in the order of `example`."""
    import torch

    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            model.eval(),
            tuple(torch.from_numpy(array) for array in example.values()),
            path,
            input_names=list(example),
            output_names=["logits"],
            dynamic_axes={**dict.fromkeys(example, free_axes), "logits": {0: "batch"}},
            opset_version=17,
            dynamo=False,
        )


def export_output(model: Any, pick: Callable[[Any], Any], example: Feed, path: Path) -> None:
    """Trace a model for inputs of the example's size, keeping the one tensor that `pick` gives."""
    import torch

    model.register_forward_hook(lambda _model, _inputs, result: pick(result))
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        arguments = tuple(torch.from_numpy(array) for array in example.values())
        names = {"input_names": list(example), "output_names": ["output"]}
        torch.onnx.export(model.eval(), arguments, path, **names, opset_version=17, dynamo=False)
