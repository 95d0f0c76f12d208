"""A quantized model takes, gives and says about itself what the float one did."""

import json

import judge
import numpy as np
import onnx
import pytest
from awkward import to_float16
from command import onnxq
from models import cnn, initializers, nodes, parse, uniform
from onnx import TensorProto, helper, numpy_helper

import onnxq as package

FORMS = {
    "standard": [],
    "plain": ["--effort", "plain"],
    "qlinear": ["--format", "qlinear"],
    "weights-only": ["--weights-only"],
    "dynamic": ["--dynamic"],
}


@pytest.fixture(params=FORMS)
def form(request):
    return FORMS[request.param]


@pytest.mark.parametrize("default", ["empty", "zeros"])
def test_inputs_with_defaults_can_still_be_fed(job, form, default):
    rank = "r" if default == "empty" else 4
    model = parse(
        f"""(float[8,32] x, float[32,{rank}] down, float[{rank},32] up) => (float[8,32] y) {{
            h = MatMul(x, w[32,32])  low = MatMul(x, down)  change = MatMul(low, up)
            sum = Add(h, change)  y = MatMul(sum, v[32,32])
        }}""",
        down=np.zeros((32, 0 if default == "empty" else 4)),
        up=np.zeros((0 if default == "empty" else 4, 32)),
    )
    work = job(model)
    result = work.quantize(*form, verify=True)
    assert list(result.model.graph.input) == list(model.graph.input)
    rng = np.random.default_rng(0)
    adapter = {"down": uniform(rng, 32, 4) / 8, "up": uniform(rng, 4, 32) / 2}
    assert result.sqnr([sample | adapter for sample in work.samples])["y"] > 25
    assert result.sqnr()["y"] > 25


def test_the_ports_of_a_search_operators_subgraph_keep_their_names(job, form):
    decoder = parse(
        """(int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask,
            float[2,b,2,p,16] past_0) => (float[b,s,48] logits, float[2,b,2,t,16] present_0) {
            e = Gather(table[48,32], input_ids)
            a, present_0 = com.microsoft.Attention<num_heads=2, unidirectional=1>(
                e, w[32,96], bias[96], attention_mask, past_0)
            logits = MatMul(a, head[32,48])
        }""",
        domains={"com.microsoft": 1},
    )
    model = parse(
        """(int32[1,4] input_ids) => (int32[1,6] logits) {
            logits = com.microsoft.GreedySearch<eos_token_id=47, pad_token_id=47>(input_ids, most)
        }""",
        domains={"com.microsoft": 1},
        most=np.array([6], np.int32),
    )
    model.graph.output[0].name = model.graph.node[0].output[0] = "sequences"
    model.graph.node[0].attribute.append(helper.make_attribute("decoder", decoder.graph))
    work = job(model)
    result = work.quantize(*form, verify=True)
    [inner] = [a.g for a in result.model.graph.node[-1].attribute if a.name == "decoder"]
    assert (inner.input, inner.output) == (decoder.graph.input, decoder.graph.output)
    expected, actual = (
        judge.infer(p, work.samples)["sequences"] for p in (work.source, result.path)
    )
    assert np.mean(np.equal(expected, actual)) > 0.9


@pytest.mark.parametrize(
    "ending",
    [
        "ys = SequenceConstruct(h, g)",
        "empty = SequenceEmpty<dtype=10>()  ys = SequenceInsert(empty, g)",
        """parts = SplitToSequence(g)
           ys = SequenceMap(parts)<body = each (float16[1,16] part) => (float16[1,16] mapped) {
               mapped = MatMul(part, u[16,16]) }>""",
    ],
    ids=["construct", "insert", "map"],
)
def test_sequences_of_float16(job, form, ending):
    model = parse(
        f"""(float[4,16] x) => (seq(float16[n,16]) ys) {{
            h = MatMul(x, w[16,16])  g = MatMul(h, v[16,16])  {ending}
        }}"""
    )
    to_float16(model)
    result = job(model).quantize(*form, verify=True)
    assert list(result.model.graph.output) == list(model.graph.output)
    assert result.sqnr()["ys"] > 25


def test_annotations_stay_with_the_ir_version_that_they_need(job, form):
    model = cnn()
    model.ir_version = 11
    model.configuration.add(name="two devices", num_devices=2)
    for node in nodes(model, "Conv"):
        node.metadata_props.add(key="namespace", value=node.name)
        configuration = node.device_configurations.add(configuration_id="two devices")
        configuration.sharding_spec.add(tensor_name=node.input[0], device=[0, 1])
    model.graph.initializer.append(numpy_helper.from_array(np.float32(0.25), "step"))
    annotation = model.graph.quantization_annotation.add(tensor_name="y")
    annotation.quant_parameter_tensor_names.add(key="SCALE_TENSOR", value="step")

    result = job(model).quantize(*form).model
    layers = nodes(result, "Conv", "QLinearConv")
    assert [n.metadata_props[0].value for n in layers] == ["Conv_a", "Conv_b", "Conv_y"]
    for node in layers:
        assert node.device_configurations[0].sharding_spec[0].tensor_name == node.input[0]
    assert result.configuration == model.configuration
    assert result.graph.quantization_annotation == model.graph.quantization_annotation
    assert initializers(result)["step"] == 0.25
    assert result.ir_version == 11

    del model.configuration[:]
    for node in model.graph.node:
        del node.device_configurations[:]
    assert job(model).quantize(*form).model.ir_version == 10


WORDS = ["plain", "naïve", "", "日本語", "two words", "🙂"]


def word_model():
    model = parse(
        """(string[1,3] words) => (float[1,3,16] y) {
            ids = ai.onnx.ml.LabelEncoder<values_int64s=[0,1,2,3,4,5]>(words)
            e = Gather(table[6,16], ids)  y = MatMul(e, w[16,16])
        }""",
        domains={"ai.onnx.ml": 2},
    )
    model.graph.node[0].attribute.append(helper.make_attribute("keys_strings", WORDS))
    return model


def test_text_samples_in_every_format_give_one_model(job):
    work = job(word_model(), lambda rng, _: {"words": rng.choice(WORDS, (1, 3))})
    result = work.quantize(verify=True)
    assert result.sqnr()["y"] > 25
    expected = result.path.read_bytes()

    stacked = np.concatenate([sample["words"] for sample in work.samples])
    sources = {
        "stacked.npy": stacked,
        "columns.npy": np.asfortranarray(stacked.astype(stacked.dtype.newbyteorder(">"))),
        "bytes.npy": np.char.encode(stacked, "utf-8"),
    }
    for name, array in sources.items():
        np.save(work.folder / name, array)
    lines = [json.dumps({"words": row.tolist()}) for row in stacked]
    (work.folder / "lines.jsonl").write_text("\n".join(lines))
    onnxq("samples", work.calibration, "-o", work.folder / "copied")
    assert np.load(min((work.folder / "copied").iterdir())).tolist() == stacked[:1].tolist()
    for name in [*sources, "lines.jsonl", "copied"]:
        onnxq("quantize", work.source, "-c", work.folder / name, "-o", work.output)
        assert work.output.read_bytes() == expected, name
    objects = [{"words": sample["words"].astype(object)} for sample in work.samples]
    assert package.quantize(work.source, calibration=objects).model == expected


def test_an_optional_input_may_be_given_or_left_out(job, form):
    model = parse(
        """(float[4,16] x, optional(float[4,16]) extra) => (float[4,16] y) {
            given = OptionalHasElement(extra)
            sum = If(given)<
                then_branch = yes () => (float[4,16] both) {
                    e = OptionalGetElement(extra)  both = Add(x, e) },
                else_branch = no () => (float[4,16] alone) { alone = Identity(x) }>
            y = MatMul(sum, w[16,16])
        }""",
        18,
    )
    work = job(model, lambda rng, i: {"extra": 3 * uniform(rng, 4, 16)} if i % 2 else {})
    assert work.quantize(*form, verify=True).sqnr()["y"] > 25


def test_an_opset_newer_than_onnxq_knows_is_kept(job):
    model = cnn()
    model.opset_import[0].version = onnx.defs.onnx_opset_version() + 1
    work = job(model)
    process = onnxq("quantize", work.source, "--no-verify", "-o", work.output)
    assert "knows the operators of" in process.stderr
    assert onnx.load(work.output).opset_import == model.opset_import


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("ImageScaler", {"scale": 0.5, "bias": [1.0, 0.0, -1.0, 0.5]}),
        ("Affine", {"alpha": 2.0, "beta": -0.5}),
        ("Scale", {"scale": 3.0}),
        ("ScaledTanh", {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", {"alpha": 0.25}),
        ("Crop", {"border": [1, 2, 0, 1]}),
        ("Crop", {"border": [1, 2, 0, 0], "scale": [4, 5]}),
        ("MeanVarianceNormalization", {}),
        ("MeanVarianceNormalization", {"across_channels": 1}),
        ("MeanVarianceNormalization", {"normalize_variance": 0}),
    ],
    ids=str,
)
def test_retired_operators_keep_their_meaning(job, op, attributes):
    model = cnn(7, "2,4,8,8")
    model.graph.node[0].input[0] = "old"
    model.graph.node.insert(0, helper.make_node(op, ["x"], ["old"], **attributes))
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info("y", TensorProto.FLOAT, [2, 4, "h", "w"])
    )
    work = job(model)
    prepared = work.folder / "prepared.onnx"
    assert work.quantize("--save-float", prepared).sqnr()["y"] > 25
    assert judge.sqnr(*(judge.infer(p, work.samples)["y"] for p in (work.source, prepared))) > 100
