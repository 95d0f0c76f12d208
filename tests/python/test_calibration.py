"""How samples become ranges."""

import numpy as np
import pytest
from awkward import CASES, LOWEST
from judge import Operand
from models import cnn, parse, uniform

METHODS = ["minmax", "percentile", "entropy", "mse"]
DENSE = "(float[n,64] x) => (y) { [first] h = MatMul(x, w[64,16])  y = MatMul(h, v[16,16]) }"


def input_range(work, method, *args):
    result = work.quantize("--effort", "plain", "--method", method, *args)
    assert result.report["calibration"]["method"] == method
    return Operand(result.model, "first", 0).range


def test_minmax_spans_every_sample_and_zero(job):
    def draw(rng, index):
        return {"x": 2 + index * np.abs(uniform(rng, 8, 64)).round()}

    work = job(parse(DENSE), draw, count=9)
    assert input_range(work, "minmax") == pytest.approx((0, 10))
    assert input_range(work, "minmax", "--max-samples", 1)[1] < 10


@pytest.mark.parametrize("method", METHODS)
def test_every_method_is_accurate_on_samples_of_varying_shapes(job, effort, method):
    result = job(cnn(shape="n,4,rows,columns")).quantize("--effort", effort, "--method", method)
    held_out = 0 if effort == "plain" else 3
    assert result.report["calibration"] == {"samples": 16, "held_out": held_out, "method": method}
    assert result.sqnr()["y"] > 25


def test_the_methods_clip_a_heavy_tail_each_in_its_own_way(job):
    work = job(parse(DENSE), lambda rng, _: {"x": rng.laplace(size=(2048, 64)).astype(np.float32)})
    widths = {method: np.ptp(input_range(work, method)) for method in METHODS}
    assert len(set(widths.values())) == len(METHODS)
    for method in METHODS[1:]:
        assert 0.3 < widths[method] / widths["minmax"] < 0.95, method


@pytest.mark.parametrize("method", ["percentile", "entropy"])
def test_one_outlier_in_a_million_is_clipped(job, method):
    def draw(rng, index):
        x = rng.normal(size=(1024, 64)).astype(np.float32)
        x[0, 0] = 300 if index == 5 else 0
        return {"x": x}

    low, high = input_range(job(parse(DENSE), draw), method)
    assert -6 < low < -2.5
    assert 2.5 < high < 50


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, LOWEST])
def test_a_special_value_in_one_sample_poisons_no_range(job, method, poison):
    def draw(rng, index):
        x = uniform(rng, 32, 64)
        x[1, 2] = poison if index == 0 else 0
        return {"x": x}

    result = job(parse(DENSE), draw).quantize("--method", method)
    assert result.sqnr(result.samples[1:])["y"] > 25


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("value", [0, 0.3, np.nan])
def test_constant_samples_give_usable_scales(job, method, value):
    work = job(parse(DENSE), lambda *_: {"x": np.full((4, 64), value, np.float32)}, count=2)
    if np.isnan(value):
        assert "NaN" in work.quantize("--method", method).stderr
    else:
        low, high = input_range(work, method)
        assert low <= value <= high * 1.01 < np.inf
        assert high > low


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ["varying_shapes", "mask_lowest", "siblings_reuse_names"])
def test_the_thread_count_does_not_change_a_byte(job, effort, method, name):
    work = job(CASES[name].model(), CASES[name].draw, count=33)
    flags = ("--effort", effort, "--method", method, "--threads")
    one, two = (work.quantize(*flags, threads).path.read_bytes() for threads in (1, 2))
    assert one == two
