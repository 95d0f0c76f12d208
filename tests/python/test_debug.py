"""`onnxq debug` finds where precision went, in models from any tool."""

import json
import shlex

import numpy as np
import onnx
import pytest
from command import onnxq
from debugging import Case, deep, edited, rename_everything, scale_initializer
from models import cnn, initializers, nodes, parse, uniform
from onnx import helper
from onnxruntime.quantization import QuantType, qdq_loss_debug

RESIDUAL = """(float[1,4,8,8] x) => (y) {
    a = Conv<pads=[1,1,1,1]>(x, wa[8,4,3,3], ba[8])
    ra = Relu(a)
    left = Conv<pads=[1,1,1,1]>(ra, wl[8,8,3,3], bl[8])
    right = Conv<pads=[1,1,1,1]>(ra, wr[8,8,3,3], br[8])
    s = Add(left, right)
    p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(s)
    f = Flatten(p)
    y = Gemm(f, wy[128,10], by[10])
}"""
NORMALIZED = """(float[1,4,8,8] x) => (y) {
    c = Conv<pads=[1,1,1,1]>(x, wc[8,4,3,3], bc[8])
    n = BatchNormalization(c, gain, shift[8], mean[8], variance)
    r = Relu(n)
    y = Conv(r, wy[4,8,1,1], by[4])
}"""


@pytest.fixture
def case(job):
    return lambda *args, **kwargs: Case(job(*args, **kwargs))


def normalized():
    return parse(NORMALIZED, gain=np.linspace(0.5, 3, 8), variance=np.linspace(2, 0.5, 8))


def figures(report, key):
    return {name: entry[key] for name, entry in report["activation_sqnr_db"].items()}


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("activations", [QuantType.QUInt8, QuantType.QInt8])
def test_agrees_with_onnx_runtime(case, per_channel, activations):
    work = case(parse(RESIDUAL), count=5).by_ort(
        per_channel=per_channel, activation_type=activations
    )
    report = work.debug()

    matching = qdq_loss_debug.create_weight_matching(work.source, work.quantized)
    weights = qdq_loss_debug.compute_weight_error(matching)
    assert report["weight_sqnr_db"].keys() == weights.keys()
    for name in ("wa", "wl", "wr", "wy"):
        assert report["weight_sqnr_db"][name] == pytest.approx(weights[name], abs=0.1)

    theirs = work.activation_errors_by_ort()
    assert figures(report, "xmodel_err") == pytest.approx(
        {name: entry["xmodel_err"] for name, entry in theirs.items()}, abs=0.1
    )
    assert figures(report, "qdq_err")["left"] == pytest.approx(theirs["left"]["qdq_err"], abs=0.1)
    # It compares what the deleted Relu would have cut off.
    assert theirs["ra"]["qdq_err"] < 10 < 35 < figures(report, "qdq_err")["ra"]
    assert report["unmatched"] == []


@pytest.mark.parametrize(
    "options",
    [
        {"weight_type": QuantType.QUInt8},
        {"weight_type": QuantType.QInt16, "activation_type": QuantType.QUInt16},
        {"extra_options": {"AddQDQPairToWeight": True}},
        {"extra_options": {"DedicatedQDQPair": True}},
    ],
)
def test_reads_other_encodings_and_scalars(case, options):
    model = parse(
        RESIDUAL.replace("s = Add(", "h = Mul(left, k)\n s = Add(").replace(
            "(left, right", "(h, right"
        ),
        k=0.7,
    )
    report = case(model).by_ort(**options).debug()
    assert {"wa", "wl", "wr", "wy", "k"} <= report["weight_sqnr_db"].keys()
    assert min(report["weight_sqnr_db"].values()) > 35
    assert min(figures(report, "xmodel_err").values()) > 20
    assert report["unmatched"] == []


def test_reads_four_bit_weights(case):
    report = case(cnn(21)).by_ort(weight_type=QuantType.QInt4).debug("--skip-activations")
    assert 12 < report["weight_sqnr_db"]["wb"] < 28


def test_matches_by_structure_when_every_name_differs(case):
    work = case(parse(RESIDUAL)).by_ort()
    named = work.debug()
    edited(work.quantized, rename_everything)
    anonymous = work.debug()
    assert anonymous["weight_sqnr_db"] == named["weight_sqnr_db"]
    assert anonymous["activation_sqnr_db"] == named["activation_sqnr_db"]


@pytest.mark.parametrize("tool", ["ort", "ort after folding", "onnxq"])
def test_takes_the_original_model_whatever_was_folded(case, tool):
    work = case(normalized())
    work = (
        work.by_onnxq("--effort", "plain") if tool == "onnxq" else work.by_ort(fold=tool != "ort")
    )
    report = work.debug("--sensitivity")
    assert min(report["weight_sqnr_db"][name] for name in ("wc", "wy")) > 30
    assert {"x", "r", "y"} <= figures(report, "xmodel_err").keys()
    assert min(figures(report, "xmodel_err").values()) > 20
    assert not any(weight.get("fitted") for weight in report["weights"])
    first = next(layer for layer in report["sensitivity"] if layer["layer"] == "Conv_c")
    assert 25 < first["weights_sqnr_db"] < 60
    assert 25 < first["activations_sqnr_db"] < 60


def test_follows_provenance_through_gates_and_uneven_channels(case, effort):
    rng = np.random.default_rng(0)
    gains = np.geomspace(0.2, 6, 16).astype(np.float32)
    model = parse(
        """(float[1,8,12,12] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, wa, ba[16])
            h = HardSwish(a)
            d = Conv<group=16, pads=[1,1,1,1]>(h, wd, bd[16])
            r = Relu(d)
            half = Mul(r, factor)
            y = Conv(half, wy[8,16,1,1], by[8])
        }""",
        wa=uniform(rng, 16, 8, 3, 3) * gains.reshape(-1, 1, 1, 1) / 3,
        wd=uniform(rng, 16, 1, 3, 3) / gains.reshape(-1, 1, 1, 1),
        factor=0.5,
    )
    report = case(model, count=32).by_onnxq("--effort", effort).debug("--sensitivity")
    assert min(report["weight_sqnr_db"][name] for name in ("wa", "wd", "wy")) > 30
    compared = [tensor for tensor in report["activations"] if "sqnr_db" in tensor]
    assert {"Conv_a", "Conv_d", "Conv_y"} <= {tensor["layer"] for tensor in compared}
    assert min(tensor["sqnr_db"] for tensor in compared) > 12
    assert min(tensor["qdq_sqnr_db"] for tensor in compared) > 25
    assert min(layer["sqnr_db"] for layer in report["sensitivity"]) > 12


def test_says_what_it_could_not_match(case):
    work = case(cnn()).by_ort()

    def add_a_detour(model):
        last = nodes(model, "Conv")[-1]
        detour = [
            helper.make_node("Abs", [last.input[0]], ["extra"]),
            helper.make_node("QuantizeLinear", ["extra", "rb_scale", "rb_zero_point"], ["codes"]),
            helper.make_node("DequantizeLinear", ["codes", "rb_scale", "rb_zero_point"], ["back"]),
        ]
        last.input[0] = "back"
        position = list(model.graph.node).index(last)
        for node in reversed(detour):
            model.graph.node.insert(position, node)

    edited(work.quantized, add_a_detour)
    report = work.debug()
    assert list(report["activation_sqnr_db"]["extra"]) == ["qdq_err"]
    assert report["unmatched"] == [
        {"name": "extra", "reason": "the float model has no such tensor"}
    ]
    assert "`extra`: the float model has no such tensor" in work.stdout


@pytest.mark.parametrize(
    ("constant", "factor", "part", "cause"),
    [
        ("r17_scale", 25, "activations", "unused range"),
        ("r17_scale", 0.1, "activations", "clipping"),
        ("w17_scale", 1.5, "weights", None),
    ],
)
def test_sensitivity_finds_a_planted_scale(case, constant, factor, part, cause):
    work = case(deep(30)).by_ort(reduce_range=True)
    edited(work.quantized, lambda model: scale_initializer(model, constant, factor))
    report = work.debug("--sensitivity", "--threads", 1)
    first, second = report["sensitivity"][:2]
    assert first["layer"] == report["findings"][0]["layer"] == "Conv_c17"
    assert first[f"{part}_sqnr_db"] == pytest.approx(first["sqnr_db"], abs=1)
    assert first["sqnr_db"] < second["sqnr_db"] - 6
    assert cause in (None, report["findings"][0]["cause"])
    assert work.debug("--sensitivity", "--threads", 3) == report


def test_figures_of_a_tensor(case):
    work = case(cnn(), count=5).by_ort()
    edited(work.quantized, lambda model: scale_initializer(model, "x_scale", 0.5))
    x = next(tensor for tensor in work.debug()["activations"] if tensor["name"] == "x")
    values = np.concatenate([sample["x"] for sample in work.job.samples])
    constants = initializers(onnx.load(work.quantized))
    scale, zero = constants["x_scale"], int(constants["x_zero_point"])
    steps = np.rint(values / scale) + zero
    codes = np.clip(steps, 0, 255)
    after = ((codes - zero) * scale).ravel()
    assert x["clipped"] == pytest.approx(np.mean(steps != codes), abs=1e-3)
    assert x["codes_used"] == len(np.unique(codes)) / 256
    assert x["cosine"] == pytest.approx(
        values.ravel() @ after / np.linalg.norm(values) / np.linalg.norm(after), abs=1e-5
    )
    assert x["channel_spread"] == pytest.approx(1, abs=0.05)


def test_diagnosis_ends_in_a_command_that_works(case):
    gains = np.array([60, 1, 1, 1, 1, 1, 1, 1], np.float32).reshape(-1, 1, 1, 1)
    rng = np.random.default_rng(0)
    model = parse(
        """(float[1,4,8,8] x) => (y) {
            a = Conv(x, wa)
            y = Conv(a, wy)
        }""",
        wa=uniform(rng, 8, 4, 1, 1) * gains,
        wy=uniform(rng, 4, 8, 1, 1) / gains.reshape(1, -1, 1, 1),
    )
    model.graph.node[0].name = "it's,first"
    work = case(model).by_ort(per_channel=True, reduce_range=True)
    report = work.debug("--sensitivity")
    assert ("it's,first", "uneven channels") in [
        (f["layer"], f["cause"]) for f in report["findings"]
    ]
    command = shlex.split(work.stdout.splitlines()[-1])
    assert command == shlex.split(report["command"])
    assert "matches no node" not in onnxq(*command[1:]).stderr
    assert work.quantized.with_suffix(".retry.onnx").is_file()


def test_saturation_is_blamed_only_where_it_happens(case):
    model = parse("(float[4,64] x) => (y) { y = MatMul(x, w) }", w=np.ones((64, 16)))
    work = case(model, lambda rng, _: {"x": rng.uniform(0.6, 1, (4, 64)).astype(np.float32)})
    report = work.by_ort().debug()
    assert report["weights"][0]["may_saturate"]
    assert report["simulated_sqnr_db"] > 40
    saturates = report["outputs"][0]["sqnr_db"] < 30
    assert [f["cause"] for f in report["findings"]] == (["saturation"] if saturates else [])
    assert "may_saturate" not in work.by_onnxq().debug()["weights"][0]


def test_tensors_in_a_loop_are_compared_iteration_by_iteration(case):
    model = parse(
        """(float[4,16] x) => (float[4,16] y) {
            y = Loop<body = step (int64 i, bool go, float[4,16] h) => (bool on, float[4,16] next) {
                on = Identity(go)
                m = MatMul(h, w[16,16])
                next = Tanh(m)
            }>(three, yes, x)
        }""",
        three=3,
        yes=True,
    )
    report = case(model).by_onnxq("--effort", "plain").debug("--sensitivity")
    assert figures(report, "xmodel_err")["h"] > 25
    assert report["weight_sqnr_db"]["w"] > 30


def test_flags(case):
    work = case(parse(RESIDUAL)).by_ort()
    assert work.debug()["samples"] == 5
    assert "(8 of 8)" in work.stdout
    assert work.debug("--max-samples", 7, "--top", 2)["samples"] == 7
    assert work.stdout.count("(2 of ") == 2
    work.debug("--top", 0)
    rows = work.stdout.split("Activation SQNR")[1].splitlines()[2:10]
    worst_first = [float(row.split()[0]) for row in rows]
    assert worst_first == sorted(worst_first)

    assert set(work.debug("--op-types", " Add , Relu")["activation_sqnr_db"]) == {
        "ra",
        "left",
        "right",
        "s",
    }
    assert len(work.debug("--op-types", "")["activation_sqnr_db"]) == 8
    assert "no Q/DQ pair is next to" in work.debug("--op-types", "conv")["warnings"][0]
    assert work.debug("--skip-weights")["weight_sqnr_db"] == {}

    path = work.job.folder / "new/folder/report.json"
    onnxq(*work.models, "--skip-activations", "--json-report", path)
    report = json.loads(path.read_text())
    assert report["activation_sqnr_db"] == {}
    assert len(report["weight_sqnr_db"]) == 8


def test_values_that_are_not_finite_give_valid_json(case):
    work = case(cnn(), count=5).by_ort()
    np.savez(work.job.calibration / "000.npz", x=np.full((1, 4, 8, 8), np.nan, np.float32))
    assert figures(work.debug("--sensitivity"), "xmodel_err")["x"] > 35


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--skip-weights", "--skip-activations"], "nothing to compare"),
        (["--skip-activations", "--sensitivity"], "drop one"),
        (["--max-samples", 0], "at least 1"),
        (["--top", -1], "0 or more"),
        ([], "--calib-data-dir"),
    ],
)
def test_wrong_usage(flags, message):
    process = onnxq("debug", "--float-model", "f.onnx", "--qdq-model", "q.onnx", *flags, code=2)
    assert message in process.stderr


def test_says_what_a_model_without_pairs_is(case):
    work = case(cnn())
    onnx.save(cnn(), work.quantized)
    assert "it is a float model" in work.fail()
    work.by_ort()
    onnx.save(parse("(float[1,4,8,8] image) => (y) { y = Relu(image) }"), work.source)
    assert "inputs are `image`, but the quantized model's are `x`" in work.fail()


def test_weights_restored_at_load_are_compared(case):
    weight = uniform(np.random.default_rng(0), 16, 8)
    step = np.abs(weight).max(axis=0) / 127
    work = case(parse("(float[4,16] x) => (y) { y = MatMul(x, w) }", w=weight))
    stored = parse(
        """(float[4,16] x) => (y) {
            steps = Cast<to=1>(codes)
            restored = Mul(steps, step)
            y = MatMul(x, restored)
        }""",
        codes=np.rint(weight / step).astype(np.int8),
        step=step,
    )
    onnx.save(stored, work.quantized)
    report = work.debug()
    assert 45 < report["weight_sqnr_db"]["w"] < 55
    assert report["outputs"][0]["sqnr_db"] > 40
    assert "only its weights are quantized" in report["warnings"][0]


def test_a_detector_is_judged_before_its_selection(case):
    model = parse(
        """(float[1,16,8] x) => (int64[n,3] y) {
            boxes = MatMul(x, wb[8,4])
            logits = MatMul(x, ws[8,2])
            scores = Transpose<perm=[0,2,1]>(logits)
            y = NonMaxSuppression(boxes, scores, most)
        }""",
        most=[5],
    )
    report = case(model).by_ort(reduce_range=True).debug()
    assert [output["name"] for output in report["outputs"]] == ["boxes", "scores"]
    assert min(figures(report, "xmodel_err")[name] for name in ("boxes", "scores")) > 30
