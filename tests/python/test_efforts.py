"""What goes beyond `--effort plain`: the steps, budgets and tuning."""

import judge
import numpy as np
import onnx
import pytest
from awkward import CASES
from command import ROOT, onnxq
from models import cnn, draw_samples, initializers, parse, save_samples, uniform

MOBILE_BLOCK = """(float[1,8,12,12] x) => (y) {
    h = Conv(x, w1[16,8,1,1], b1[16])
    a = HardSwish(h)
    d = Conv<group=16, pads=[1,1,1,1]>(a, w2[16,1,3,3], b2[16])
    m = ReduceMean<axes=[2,3]>(d)
    e = Conv(m, w3[16,16,1,1], b3[16])
    g = HardSigmoid(e)
    s = Mul(d, g)
    t = Sigmoid(s)
    u = Mul(s, t)
    r = Reshape(u, groups)
    p = Transpose<perm=[0,2,1,3,4]>(r)
    shuffled = Reshape(p, image)
    y = Conv(shuffled, w4[8,16,1,1], b4[8])
}"""

# The last Conv is a good one to quantize by any measure that pools boxes with scores.
YOLO_HEAD = """(float[1,8,8,8] x) => (y) {
    h = Conv(x, w1[16,8,1,1], b1[16])
    f = Relu(h)
    [box_head] offsets = Conv(f, w2[4,16,1,1], b2[4])
    [score_head] logits = Conv(f, w3[4,16,1,1], b3[4])
    centres = Add(offsets, grid)
    boxes = Mul(centres, stride)
    scores = Sigmoid(logits)
    y = Concat<axis=1>(boxes, scores)
}"""


def mobile_block():
    return parse(MOBILE_BLOCK, groups=[1, 2, 8, 12, 12], image=[1, 16, 12, 12])


def test_a_mobile_block_is_one_integer_region(job):
    result = job(mobile_block()).quantize()
    kernels = judge.kernels(result.path)
    assert (kernels["QuantizeLinear"], kernels["DequantizeLinear"]) == (1, 1)
    assert result.report["effort"] == "standard"
    assert result.sqnr()["y"] > 25


@pytest.mark.parametrize("level", ["standard", "max"])
def test_the_steps_recover_what_uneven_channels_lose(job, level):
    gains = np.geomspace(0.03, 1, 16)
    rng = np.random.default_rng(0)
    first = rng.normal(size=(16, 8, 1, 1)) * gains[:, None, None, None]
    second = rng.normal(size=(8, 16, 3, 3)) / gains[:, None, None]
    text = "(float[1,8,12,12] x) => (y) { h = Conv(x, first)  r = Relu(h)  y = Conv(r, second) }"
    work = job(parse(text, first=first, second=second), count=20)
    unseen = draw_samples(onnx.load(work.source), 8, seed=5)
    plain = work.quantize("--effort", "plain").sqnr(unseen)["y"]
    result = work.quantize("--effort", level)
    assert result.report["calibration"]["held_out"] == 4
    assert judge.integer_layers(result.path) == 2
    assert result.sqnr(unseen)["y"] > plain + 8


@pytest.mark.parametrize("flags", [("--effort", "max"), ("--min-sqnr", 45)])
def test_searches_give_the_same_bytes_on_any_thread_count(job, flags):
    work = job(mobile_block(), count=21)
    one, three = (work.quantize(*flags, "--threads", n).path.read_bytes() for n in (1, 3))
    assert one == three


@pytest.mark.parametrize("name", sorted(CASES))
def test_max_effort_handles_every_awkward_model(job, name):
    result = job(CASES[name].model(), CASES[name].draw).quantize("--effort", "max", verify=True)
    assert min(result.sqnr().values()) > 20


def test_scores_survive_beside_boxes_and_a_budget_sees_their_damage(job):
    work = job(parse(YOLO_HEAD, grid=20.0, stride=32.0), count=40)

    def sqnr_of_whole_and_scores(result):
        expected, actual = (
            np.concatenate(judge.infer(path, work.samples)["y"])
            for path in (result.source, result.path)
        )
        return judge.sqnr(expected, actual), judge.sqnr(expected[:, 4:], actual[:, 4:])

    whole, scores = sqnr_of_whole_and_scores(work.quantize())
    assert 35 < scores < whole - 10
    budget = scores + 5  # The output as a whole has met this already.
    result = work.quantize("--min-sqnr", budget)
    assert sqnr_of_whole_and_scores(result)[1] > budget - 1
    assert not result.layers["score_head"]["integer"]


def test_a_budget_that_already_holds_changes_nothing(job):
    work = job(cnn())
    assert work.quantize("--min-sqnr", 10).path.read_bytes() == work.quantize().path.read_bytes()


def test_a_budget_holds_on_the_eval_samples(job, effort, tmp_path):
    model = mobile_block()
    unseen = draw_samples(model, 8, seed=5)
    flags = ("--effort", effort, "--eval", save_samples(tmp_path / "eval", unseen))
    result = job(model).quantize(*flags, "--min-sqnr", 44)
    assert result.sqnr(unseen)["y"] > 43.9
    assert "budget" in result.stdout


def test_an_agreement_budget_holds_on_the_example(tmp_path):
    example = ROOT / "examples/fashion"
    data = ("-c", example / "calibration", "--eval", example / "eval")
    output = ("-o", tmp_path / "int8.onnx", "--min-agreement", 1)
    summary = onnxq("quantize", example / "model.onnx", *data, *output).stdout
    assert "top-1 agreement 100.0%" in summary


def test_an_impossible_budget_writes_nothing_and_says_what_was_reached(job):
    message = job(cnn()).fail("--min-sqnr", 140, code=3)
    assert "reached" in message
    assert "dB against --min-sqnr 140" in message


@pytest.mark.parametrize("value", [99, -0.1, "nan"])
def test_an_agreement_must_be_a_fraction(job, value):
    assert "fraction" in job(cnn()).fail(f"--min-agreement={value}", code=2)


def test_a_tuned_model_stores_8_bit_weights_except_where_kept(job):
    work = job(parse(YOLO_HEAD, grid=20.0, stride=32.0))
    result = work.quantize("--tune", "--keep-fp32", "score_head", "--min-sqnr", 30, verify=True)
    types = sorted(str(w.dtype) for w in initializers(result.model).values() if w.size >= 64)
    assert types == ["float32", "int8", "int8"]
    assert result.report["verification"]["worst_sqnr_db"] > 30
    assert "tuning" in result.stdout or "on this machine" in result.report["form_reason"]


def test_a_thin_stem_stays_in_float_when_rounding_the_input_does_the_harm(job):
    """The first Conv takes differences of inputs that share a large, varying offset."""
    text = """(float[1,2,16,16] x) => (y) {
        a = Conv(x, differences)  b = Conv<pads=[1,1,1,1]>(a, wb[64,8,3,3])  r = Relu(b)
        y = Conv<pads=[1,1,1,1]>(r, wy[64,64,3,3])  }"""
    differences = np.outer(np.linspace(0.5, 1, 8), [1, -1]).reshape(8, 2, 1, 1)

    def draw(rng, _):
        return {"x": uniform(rng, 1, 2, 16, 16) + 30 * uniform(rng, 1, 1, 16, 16)}

    result = job(parse(text, differences=differences), draw).quantize("--prefer", "integers")
    assert "much of the error" in result.layers["Conv_a"]["reason"]
    assert judge.integer_layers(result.path) == 2
    assert result.sqnr()["y"] > 30


def test_layers_run_in_float_when_integers_ruin_the_model(job):
    """Every layer carries a large offset that only the last one cancels, so none can be spared."""
    text = """(float[1,64,16,16] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, first)  b = Conv<pads=[1,1,1,1]>(a, second)
        y = Conv<pads=[1,1,1,1]>(b, differences)  }"""
    same = np.pad(np.eye(64)[..., None, None], [(0, 0), (0, 0), (1, 1), (1, 1)])
    shifted = np.roll(same, 1, axis=1)

    def draw(rng, _):
        return {"x": uniform(rng, 1, 64, 16, 16) + 100 * uniform(rng, 1, 1, 16, 16)}

    work = job(parse(text, first=same, second=shifted, differences=same - shifted), draw)
    result = work.quantize()
    assert judge.integer_layers(result.path) == 0
    assert "far off" in result.report["form_reason"]
    assert result.sqnr()["y"] > 30
    assert judge.integer_layers(work.quantize("--prefer", "integers").path) > 0
