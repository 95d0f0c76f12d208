"""`onnxq.ort` has the names, signatures and defaults of the installed onnxruntime.quantization."""

import importlib
import inspect
import pkgutil
from enum import Enum

import pytest

import onnxq.ort

MODULES = [""] + [
    module.name.removeprefix("onnxq.ort")
    for module in pkgutil.walk_packages(onnxq.ort.__path__, "onnxq.ort.")
    if "._" not in module.name and module.name != "onnxq.ort.alias"
]
# docs/migrating.md gives the same list.
MISSING_NAMES = {
    "CudaQuantizer",  # It packs weights for CUDA's kernels.
    "HQQWeightOnlyQuantConfig",
    "KQuantWeightOnlyQuantConfig",
    "NVAWQWeightOnlyQuantConfig",
}
# These steps make and run an augmented model, and onnxq has none.
MISSING_METHODS = {
    "augment_graph",
    "clear_collected_data",
    "create_inference_session",
    "get_augment_model",
    "merge_range",
    "select_tensors_to_calibrate",
}
# Their other methods are the inner workings of ONNX Runtime's quantizer.
PARTIAL_CLASSES = {"MatMulNBitsQuantizer", "ONNXModel", "ONNXQuantizer", "QDQQuantizer"}


def both(module):
    return [importlib.import_module(p + module) for p in ("onnxq.ort", "onnxruntime.quantization")]


def public(owner):
    return {
        name
        for name in dir(owner)
        if not name.startswith("_") and not inspect.ismodule(getattr(owner, name))
    }


def parameters(function):
    def plain(default):
        return default.__name__ if callable(default) else getattr(default, "name", default)

    return [
        (parameter.name, parameter.kind, plain(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
    ]


@pytest.mark.parametrize(
    ("module", "is_wanted"),
    [
        ("", lambda value: True),
        (".execution_providers.qnn", lambda value: True),
        (".qdq_loss_debug", lambda value: "loss_debug" in getattr(value, "__module__", "")),
        (
            ".matmul_nbits_quantizer",
            lambda value: getattr(value, "__name__", "").endswith(("Config", "NBitsQuantizer")),
        ),
    ],
)
def test_no_name_is_missing(module, is_wanted):
    ours, theirs = both(module)
    wanted = {name for name in public(theirs) if is_wanted(getattr(theirs, name))}
    assert wanted - MISSING_NAMES == set(ours.__all__)


@pytest.mark.parametrize(
    ("module", "name"),
    [(module, name) for module in MODULES for name in getattr(both(module)[0], "__all__", [])],
)
def test_signatures_and_defaults_are_the_same(module, name):
    ours, theirs = (getattr(package, name) for package in both(module))
    if inspect.isclass(theirs) and issubclass(theirs, Enum):
        assert [(str(m), m.value) for m in ours] == [(str(m), m.value) for m in theirs]
        return
    assert parameters(ours) == parameters(theirs)
    if not inspect.isclass(theirs):
        return
    if name not in PARTIAL_CLASSES:
        assert public(theirs) - MISSING_METHODS == public(ours)
    for method in public(ours):
        if callable(getattr(theirs, method)):
            assert parameters(getattr(ours, method)) == parameters(getattr(theirs, method))


def test_types_have_onnxs_numbers():
    ours, theirs = ([kind.tensor_type for kind in package.QuantType] for package in both(""))
    assert ours == theirs


@pytest.mark.parametrize("name", ["IntegerOpsRegistry", "QDQRegistry", "QLinearOpsRegistry"])
def test_a_registry_names_the_same_operators(name):
    ours, theirs = (getattr(package, name) for package in both(".registry"))
    assert ours.keys() == theirs.keys()
