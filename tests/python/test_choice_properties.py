"""What holds of the choice for any model: pins change nothing, and the report tells the truth."""

import re
from functools import cache

import judge
import numpy as np
import onnx
import pytest
from command import ROOT, Job, onnxq
from models import draw_samples, initializers, nodes, uniform
from random_models import KINDS

EXAMPLE = ROOT / "examples/fashion"
UNEVEN = 0.03
# Each kind with even channels, and with channels that call for equalization.
MODELS = [(kind, seed, gain) for kind in KINDS for seed, gain in ((0, 1.0), (1, UNEVEN))]
KERNELS = {
    "integers": {"QLinearConv", "QLinearMatMul", "QGemm", "MatMulIntegerToFloat"},
    "dynamic integers": {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"},
    "8-bit blocks": {"MatMulNBits"},
}


def name_of(value):
    return "-".join(map(str, value)) if isinstance(value, tuple) else None


each_model = pytest.mark.parametrize("model", MODELS, ids=name_of)


def build(model):
    kind, seed, quietest = model
    return KINDS[kind](seed, quietest)


@pytest.fixture(scope="module")
def default(tmp_path_factory):
    """`default(model)` is the result without options, made once."""
    return cache(
        lambda model: Job(tmp_path_factory.mktemp("job"), build(model), count=10).quantize()
    )


def winner(result):
    [kept] = [step for step in result.report["steps"] if step["kept"]]
    return kept


def weighted_layers(model):
    stored = initializers(model)
    return [n for n in nodes(model, "Conv", "Gemm", "MatMul") if n.input[1] in stored]


def rounded_layers(result):
    layers = weighted_layers(onnx.load(result.source))
    return [layer.name for layer in layers if result.layers[layer.name]["integer"]]


def all_operators(result):
    return ",".join(sorted({node.op_type for node in nodes(onnx.load(result.source))}))


PINS = {
    "effort": lambda _: ["--effort", "standard"],
    "target": lambda _: ["--target", "ort-cpu", "--prefer", "auto"],
    "weight type": lambda _: ["--weight-type", "int8"],
    "weight symmetry": lambda _: ["--weight-symmetry", "symmetric"],
    "float type": lambda _: ["--float-type", "float32"],
    "operators": lambda result: ["--op-types", all_operators(result)],
    "loose error": lambda result: ["--min-sqnr", result.sqnr()["y"] - 6],
}


@each_model
@pytest.mark.parametrize("pin", PINS)
def test_pinning_what_would_be_chosen_changes_no_byte(job, default, model, pin):
    free = default(model)
    assert rounded_layers(free)
    pinned = job(build(model), count=10).quantize(*PINS[pin](free))
    assert winner(pinned) == winner(free)
    assert pinned.path.read_bytes() == free.path.read_bytes()


@each_model
def test_a_loose_size_limit_changes_no_byte(job, default, model):
    free = default(model).path.read_bytes()
    pinned = job(build(model), count=10).quantize("--max-size", 1.5e-6 * len(free))
    assert pinned.path.read_bytes() == free


@each_model
def test_pinning_the_form_that_would_be_chosen_changes_no_byte(job, default, model):
    free = default(model)
    pins = {
        "qdq": [["--prefer", "calibrated"], ["--activation-type", "uint8"]],
        "dynamic": [["--dynamic"]],
    }
    work = job(build(model), count=10)
    for flags in pins[free.report["form"]]:
        assert work.quantize(*flags).path.read_bytes() == free.path.read_bytes(), flags


@pytest.mark.parametrize("seed", [0, 1])
def test_keeping_in_float_what_stayed_there_changes_no_byte(job, default, seed):
    model = ("transformer", seed, UNEVEN if seed else 1.0)
    free = default(model)
    in_float = [name for name, layer in free.layers.items() if layer["weight_bits"] == 32]
    assert in_float
    pinned = job(build(model), count=10).quantize("--keep-fp32", ",".join(in_float))
    # The provenance, which is outside the graph, may record the option.
    assert pinned.model.graph.SerializeToString() == free.model.graph.SerializeToString()


def weights_and_codes(result):
    """For each layer, its float weight and its codes, as [output, input, window]."""
    source = onnx.load(result.source)
    floats, stored = initializers(source), initializers(result.model)
    for layer in weighted_layers(source):
        name, weight = layer.input[1], floats[layer.input[1]]
        [codes] = [
            value
            for key, value in stored.items()
            if key.startswith(f"{name}_") and value.shape == weight.shape
        ]
        assert codes.dtype == np.int8
        yield tuple(
            (array if layer.op_type == "Conv" else array.T)
            .reshape(*weight.shape[:2][:: 1 if layer.op_type == "Conv" else -1], -1)
            .astype(np.float64)
            for array in (weight, codes)
        )


def traces_of_steps(result):
    """The widest ratio of two inputs' factors, and the most codes that are not the nearest.

    Each output has its own scale and each input may have a factor, so least squares finds both.
    """
    ratio, moved = 1.0, 0.0
    for weight, codes in weights_and_codes(result):
        scaled, factors = weight, 1.0
        for _ in range(10):
            for axes in ((1, 2), (0, 2)):
                gain = (scaled * codes).sum(axes, keepdims=True)
                gain /= (scaled * scaled).sum(axes, keepdims=True)
                scaled = scaled * gain
            factors = factors * gain
        ratio = max(ratio, np.quantile(factors, 0.9) / np.quantile(factors, 0.1))
        moved = max(moved, np.mean(np.abs(scaled - codes) > 0.6))
    return ratio, moved


@each_model
def test_the_steps_that_are_reported_are_those_in_the_output(default, model):
    result = default(model)
    form, *steps = winner(result)["name"].split(", ")
    assert winner(result)["name"] in result.stdout
    ratio, moved = traces_of_steps(result)
    assert "fitting" in steps
    assert moved > 0.03
    assert ("equalization" in steps) == (model[2] == UNEVEN)
    assert ratio > 2 if "equalization" in steps else ratio < 1.2
    label, count, total = re.fullmatch(r"(.+) in (\d+) of (\d+) layers", form).groups()
    kernels = judge.kernels(result.path)
    assert sum(kernels[op] for op in KERNELS[label]) == int(count) == len(rounded_layers(result))
    assert int(total) == len(weighted_layers(build(model)))


@pytest.mark.parametrize("kind", KINDS)
def test_a_plain_run_leaves_no_trace_of_a_step(job, kind):
    result = job(build((kind, 1, UNEVEN)), count=10).quantize("--effort", "plain")
    ratio, moved = traces_of_steps(result)
    assert not re.search("fitting|equalization", result.stdout)
    assert ratio < 1.2
    assert moved < 0.01


def mean_sqnr(result):
    return np.mean([result.sqnr([sample])["y"] for sample in result.verified_samples])


@each_model
@pytest.mark.parametrize("flags", [(), ("--min-sqnr", 37)], ids=name_of)
def test_the_kept_finalists_figure_is_the_outputs(job, default, model, flags):
    result = job(build(model), count=10).quantize(*flags) if flags else default(model)
    assert winner(result)["sqnr_db"] == pytest.approx(mean_sqnr(result), abs=0.05)


@each_model
def test_an_alternatives_flags_give_a_model_of_its_kind(job, default, model):
    usual = default(model)
    assert usual.report["alternatives"]
    work = job(build(model), count=10)
    for alternative in usual.report["alternatives"]:
        assert f"`{alternative['flags']}`: {alternative['name']}" in usual.stdout
        flags = alternative["flags"].split()
        result = work.quantize(*flags)
        kernels = judge.kernels(result.path)
        if flags[0] == "--weights-only":
            assert judge.integer_layers(result.path) == 0
            assert result.path.stat().st_size < 0.3 * work.source.stat().st_size
        elif flags[0] == "--prefer":
            assert judge.integer_layers(result.path) >= judge.integer_layers(usual.path)
            assert not any(op.startswith("Dynamic") for op in kernels)
        else:
            assert flags[0] == "--min-sqnr"
            assert result.sqnr(result.verified_samples)["y"] >= float(flags[1])
            assert judge.integer_layers(result.path) > 0 or "integers" not in alternative["name"]
        if "sqnr_db" in alternative:
            # The estimate takes fitting to gain 3 dB, and on uneven channels it may gain nothing.
            tolerance = 4 if model[2] == UNEVEN else 3
            assert mean_sqnr(result) == pytest.approx(alternative["sqnr_db"], abs=tolerance)


def one_sided(shape):
    """Half of the input's channels are nearly silent."""
    gains = np.where(np.arange(shape[-3 if len(shape) == 4 else -1]) % 2, 1, 0.05)
    gains = gains[:, None, None] if len(shape) == 4 else gains
    return lambda rng, _: {"x": uniform(rng, *shape) * gains.astype(np.float32)}


def positive(shape):
    return lambda rng, _: {"x": np.abs(uniform(rng, *shape))}


@pytest.mark.parametrize(
    ("model", "count", "side"),
    [
        *((model, *poor) for model in MODELS for poor in ((1, None), (4, None), (10, positive))),
        *((model, 10, one_sided) for model in MODELS),
    ],
    ids=name_of,
)
def test_poor_samples_leave_the_default_close_to_plain(job, model, count, side):
    unseen = draw_samples(build(model), 4, seed=5)
    work = job(build(model), side and side(unseen[0]["x"].shape), count)
    plain = work.quantize("--effort", "plain").sqnr(unseen)["y"]
    assert work.quantize().sqnr(unseen)["y"] > plain - 3


@cache
def fashion(folder):
    """The example's images, and the float model's logits for them."""
    images = np.concatenate([np.load(path) for path in sorted((EXAMPLE / folder).iterdir())])
    images = images[:256].astype(np.float32)
    return images, logits(EXAMPLE / "model.onnx", images)


def logits(path, images):
    [name] = [port.name for port in onnx.load(path).graph.input]
    return judge.infer(path, [{name: images}])["logits"][0]


@pytest.mark.parametrize(
    "pick",
    [
        pytest.param(lambda images, labels: images[labels < 2], id="tops and trousers"),
        pytest.param(lambda images, labels: images[np.isin(labels, (5, 7, 9))], id="shoes"),
        pytest.param(lambda images, _: images[:32], id="32 images"),
        pytest.param(lambda images, _: images[:5], id="5 images"),
        pytest.param(lambda images, _: images[None, :8], id="one batch"),
    ],
)
def test_poor_samples_of_the_example_leave_the_default_close_to_plain(tmp_path, pick):
    images, scores = fashion("calibration")
    unseen, expected = fashion("eval")
    np.save(tmp_path / "few.npy", pick(images, scores.argmax(1)))

    def sqnr(*flags):
        files = (EXAMPLE / "model.onnx", "-c", tmp_path / "few.npy", "-o", tmp_path / "int8.onnx")
        onnxq("quantize", *files, "--no-verify", *flags)
        return judge.sqnr(expected, logits(tmp_path / "int8.onnx", unseen))

    assert sqnr() > sqnr("--effort", "plain") - 3


def test_a_model_with_one_form_is_equalized_where_that_measures_better(job):
    work = job(build((next(iter(KINDS)), 1, UNEVEN)), count=10)
    flags = ["--target", "qnn", "--activation-type", "uint8"]
    plain = work.quantize(*flags, "--effort", "plain").simulated_sqnr()
    result = work.quantize(*flags)
    assert len(result.report["steps"]) == 2
    assert "equalization" in winner(result)["name"]
    assert result.simulated_sqnr() > plain + 3
