"""The form of the written model: encodings, names, versions and what survives from the input."""

import json

import judge
import numpy as np
import onnx
import pytest
from awkward import BATCH_NORM, CASES, image, layer
from judge import Operand
from models import cnn, initializers, nodes, parse
from onnx import helper
from onnxruntime.quantization import qdq_loss_debug

PLAIN = ("--effort", "plain")


@pytest.mark.parametrize(
    ("shape", "node", "axis", "bound"),
    [
        ("1,4,8,8", "Conv(x, w[8,4,3,3])", 0, 64),
        ("1,8,8,8", "Conv<group=2>(x, w[8,4,3,3])", 0, 64),
        ("1,8,8,8", "Conv<group=8>(x, w[8,1,3,3])", 0, 127),
        ("1,4,8,8", "Conv<group=4>(x, w[8,1,3,3])", 0, 64),
        ("1,8,8,8", "Conv<group=8>(x, w[16,1,3,3])", 0, 64),
        ("1,8,8,8", "ConvTranspose(x, w[8,8,2,2])", 1, 127),
        ("8,16", "Gemm(x, w[16,16])", 1, 64),
        ("8,16", "Gemm<transB=1>(x, w[16,16])", 0, 64),
        ("8,16", "MatMul(x, w[16,16])", 1, 64),
    ],
)
def test_each_output_channel_fills_the_range_that_cannot_saturate(job, shape, node, axis, bound):
    result = job(layer(shape, f"[layer] y = {node}").model()).quantize(*PLAIN)
    weight = Operand(result.model, "layer", 1)
    assert weight.codes.dtype == np.int8
    assert not weight.zero_point.any()
    assert weight.axis % weight.codes.ndim == axis
    channels = np.moveaxis(weight.codes.astype(int), axis, 0).reshape(len(weight.scale), -1)
    assert set(np.abs(channels).max(axis=1)) == {bound}


def test_bias_is_int32_at_the_product_of_the_scales(job, effort):
    model = job(CASES["shared_weight_and_bias"].model(), CASES["shared_weight_and_bias"].draw)
    model = model.quantize("--effort", effort).model
    for conv in ("Conv_y", "Conv_faint"):
        data, weight, bias = (Operand(model, conv, index) for index in range(3))
        assert (data.zero_point.dtype, bias.codes.dtype) == (np.uint8, np.int32)
        np.testing.assert_allclose(bias.scale, data.scale * weight.scale, rtol=1e-6)


@pytest.mark.parametrize("name", ["shared_weight_and_bias", "tied_embedding"])
def test_a_shared_weight_is_stored_once_for_each_encoding(job, name):
    result = job(CASES[name].model(), CASES[name].draw).quantize(*PLAIN)
    stored = [a.tobytes() for a in initializers(result.model).values() if a.size >= 64]
    assert 0 < len(stored) == len(set(stored))


def test_names_follow_onnx_runtime(job):
    model = job(cnn()).quantize(*PLAIN).model
    assert initializers(model).keys() >= {
        *("x_scale", "x_zero_point", "ra_scale", "ra_zero_point"),
        *("wa_quantized", "wa_scale", "wa_zero_point"),
        *("ba_quantized", "ba_quantized_scale"),
    }
    wiring = {node.name: (node.input[0], node.output[0]) for node in nodes(model)}
    assert wiring["Conv_a"] == ("x_DequantizeLinear_Output", "ra")
    assert wiring["ra_QuantizeLinear"] == ("ra", "ra_QuantizeLinear_Output")
    assert wiring["ra_DequantizeLinear"][1] == "ra_DequantizeLinear_Output"
    assert wiring["y_QuantizeLinear"][0] == "y_QuantizeLinear_Input"
    assert wiring["y_DequantizeLinear"][1] == "y"


NORMALIZED = image(
    "n = BatchNormalization(h, gain, shift[8], mean[8], variance)  m = Relu(n)", **BATCH_NORM
)


def test_onnx_runtimes_debugger_reads_the_model_beside_the_saved_float_one(job):
    work = job(NORMALIZED.model())
    prepared = work.folder / "prepared.onnx"
    result = work.quantize(*PLAIN, "--save-float", prepared)

    def activations(path):
        augmented = work.folder / "augmented.onnx"
        qdq_loss_debug.modify_model_output_intermediate_tensors(path, augmented)
        return qdq_loss_debug.collect_activations(str(augmented), iter(work.samples))

    weights = qdq_loss_debug.create_weight_matching(str(prepared), str(result.path))
    weight_errors = qdq_loss_debug.compute_weight_error(weights)
    assert len(weight_errors) == 4
    assert min(weight_errors.values()) > 35
    pairs = qdq_loss_debug.create_activation_matching(
        activations(result.path), activations(prepared)
    )
    errors = qdq_loss_debug.compute_activation_error(pairs)
    assert errors.keys() == {"x", "m", "y"}
    assert min(error["xmodel_err"] for error in errors.values()) > 25


def test_folded_nodes_are_recorded_as_provenance(job):
    model = job(NORMALIZED.model()).quantize(*PLAIN).model
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    provenance = json.loads(metadata["onnxq.provenance"])
    assert provenance["version"] == 1
    assert set(provenance["nodes"]["Conv_h"]) >= {"Conv_h", "BatchNormalization_n"}


def test_the_saved_float_model_is_tidied(job):
    model = image(
        """n = BatchNormalization(h, gain, shift[8], mean[8], variance)
        dead = Exp(n)
        same = Identity(n)
        offset = Neg(c[8,1,1])
        m = Sum(same, same, offset)""",
        unused=np.ones(100),
        **BATCH_NORM,
    ).model()
    model.graph.node[0].doc_string = "a stack trace"
    work = job(model)
    work.quantize(*PLAIN, "--save-float", work.folder / "prepared.onnx")
    prepared = onnx.load(work.folder / "prepared.onnx")
    assert {node.op_type for node in nodes(prepared)} == {"Conv", "Add"}
    assert not any(node.doc_string for node in nodes(prepared))
    assert "unused" not in initializers(prepared)


def test_metadata_and_declarations_survive(job, effort):
    model = cnn(shape="batch,4,height,8")
    labels = {"labels": "chêne\n松", "empty": ""}
    helper.set_model_props(model, labels)
    model.doc_string, model.domain, model.model_version = "Finds trees.", "org.example", 3
    model.graph.name, model.graph.doc_string = "forest", "Three layers."
    model.graph.input[0].doc_string = "A photograph."
    model.graph.input[0].type.denotation = "IMAGE"
    out = job(model).quantize("--effort", effort).model
    assert labels.items() <= {entry.key: entry.value for entry in out.metadata_props}.items()
    assert (out.doc_string, out.domain, out.model_version) == ("Finds trees.", "org.example", 3)
    assert (out.graph.name, out.graph.doc_string) == ("forest", "Three layers.")
    assert (out.graph.input, out.graph.output) == (model.graph.input, model.graph.output)


@pytest.mark.parametrize(
    ("given", "opset", "ir_version"), [(7, 13, 7), (12, 13, 7), (17, 17, 8), (21, 21, 10)]
)
def test_versions_are_no_higher_than_needed(job, given, opset, ir_version):
    model = cnn(given)
    model.ir_version = 10
    result = job(model).quantize()
    [imported] = result.model.opset_import
    assert 13 <= imported.version <= opset
    assert result.model.ir_version == helper.find_min_ir_version_for([imported]) <= ir_version
    assert result.report["output"]["opset"] == imported.version
    assert result.report["output"]["ir_version"] == result.model.ir_version


@pytest.mark.parametrize(
    "big", ["ConstantOfShape<value=float[1] {0.5}>(size)", "Expand(half, size)"]
)
def test_folding_does_not_inflate_the_file(job, big):
    text = f"""(float[1,16] x) => (y) {{
        h = MatMul(x, w[16,16])  big = {big}  y = Add(h, big)
    }}"""
    work = job(parse(text, size=[1 << 15, 16], half=0.5), count=2)
    prepared = work.folder / "prepared.onnx"
    result = work.quantize("--save-float", prepared)
    assert max(result.path.stat().st_size, prepared.stat().st_size) < 5000
    assert result.sqnr()["y"] > 30


def test_a_deliberate_default_can_still_be_overridden(job):
    text = """(float[8,16] x, float gain) => (y) {
        h = MatMul(x, w[16,16])  y = Mul(h, gain)
    }"""
    result = job(parse(text, gain=2.0)).quantize()
    overridden = [{**sample, "gain": np.array(-5, np.float32)} for sample in result.samples]
    assert result.sqnr()["y"] > 30
    assert result.sqnr(overridden)["y"] > 30


def test_quantizing_the_result_again_keeps_it_right(job):
    first = job(cnn()).quantize(*PLAIN)
    second = job(first.model).quantize(*PLAIN, verify=True)
    assert second.sqnr()["y"] > 60
    assert judge.kernels(second.path) == judge.kernels(first.path)
