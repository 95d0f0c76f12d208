"""Every awkward model gives a valid, small, accurate model that really runs in integers."""

import judge
import numpy as np
import onnx
import pytest
from awkward import CASES, RELU, all_nodes_named
from models import draw_samples, graphs, initializers, nodes


def declarations(model):
    defaulted = initializers(model)
    return [v for v in model.graph.input if v.name not in defaulted], list(model.graph.output)


def leftovers(model):
    """Initializers, nodes and domains that nothing uses."""
    used = {name for node in nodes(model) for name in node.input}
    used |= {value.name for graph in graphs(model.graph) for value in graph.output}
    return [
        *(initializers(model).keys() - used),
        *(node.name for node in nodes(model) if used.isdisjoint(node.output)),
        *({entry.domain for entry in model.opset_import} - {n.domain for n in nodes(model)}),
    ]


def wide_constants(model):
    """The large ones that are not stored in 8 bits, scales and offsets aside."""
    return [
        name
        for name, array in initializers(model).items()
        if array.size >= 64
        and array.itemsize > 1
        and not name.endswith(("_scale", "_step", "_zero"))
    ]


@pytest.mark.parametrize("name", CASES)
def test_quantizes(job, effort, name):
    case = CASES[name]
    model = case.model()
    work = job(model, case.draw, **case.save)
    prepared = work.folder / "prepared.onnx"
    result = work.quantize("--effort", effort, "--save-float", prepared, verify=True)

    unseen = draw_samples(model, 20, case.draw)[16:]
    expected, actual, unquantized = (
        judge.infer(path, unseen) for path in (work.source, result.path, prepared)
    )
    onnx.checker.check_model(prepared, full_check=True)
    for output, values in expected.items():
        exact = judge.flatten(values).dtype.kind != "f"
        assert judge.sqnr(values, unquantized[output]) >= (50 if "float16" in name else 100)
        assert judge.sqnr(values, actual[output]) >= (np.inf if exact else 20)

    assert declarations(result.model) == declarations(model)
    assert leftovers(result.model) == []
    assert not nodes(result.model, "Constant")
    assert wide_constants(result.model) == []
    if effort == "plain":
        assert judge.integer_layers(result.path) >= case.integer
    counted = result.report["verification"]["kernels"]
    assert counted["integer"] <= counted["weighted"]
    assert counted["integer"] == sum(layer["integer"] for layer in result.report["layers"])


def test_duplicate_node_names_are_made_unique(job, effort):
    """The runtime refuses such a model, so its twin with proper names is the reference."""
    twin, model = job(RELU.model()), RELU.model()
    all_nodes_named("layer")(model)
    result = job(model).quantize("--effort", effort, verify=True)
    expected, actual = (judge.infer(p, twin.samples)["y"] for p in (twin.source, result.path))
    assert judge.sqnr(expected, actual) > 30


FORMS = {
    "qlinear": ["--format", "qlinear"],
    "weights-only": ["--weights-only"],
    "folded": ["--weights-only", "--fold-at-load", "--weight-type", "uint8"],
    "dynamic": ["--dynamic"],
    "16 bits": ["--activation-type", "uint16", "--effort", "plain"],
    "tensorrt": ["--target", "tensorrt", "--effort", "plain"],
    "openvino": ["--target", "openvino", "--effort", "plain"],
    "qnn": ["--target", "qnn", "--activation-type", "uint16", "--effort", "plain"],
}


# QNN's least range, its rounding of every probability, and TensorRT's lack of uint8.
UNSUITED = {"tiny_inputs": ["qnn"], "log_of_a_softmax": ["qnn"], "partly_quantized": ["tensorrt"]}


@pytest.mark.parametrize("name", CASES)
def test_quantizes_in_every_other_form(job, name):
    case = CASES[name]
    model = case.model()
    work = job(model, case.draw, **case.save)
    expected = judge.simulate(work.source, work.samples)
    for form, flags in FORMS.items():
        if form in UNSUITED.get(name, ()):
            continue
        result = work.quantize(*flags)
        assert declarations(result.model) == declarations(model), form
        assert leftovers(result.model) == [], form
        if "--target" in flags:
            assert judge.sqnr(expected, judge.simulate(result.path, work.samples)) > 20, form
            assert form == "qnn" or result.report["violations"] == [], form
            continue
        assert min(result.sqnr().values()) >= 20, form
        assert form == "16 bits" or wide_constants(result.model) == [], form
