"""`onnxq costs`, and how its file steers `quantize`."""

import json
import sys

import judge
import pytest
from command import ROOT, onnxq
from models import parse

STORED = ROOT / "tests/python/costs_v1.json"
# A device on which a Conv takes 400 ns, and for each multiply-add 0.03 in float or 0.01 on codes.
KNOWN_DEVICE = """
import json, math, sys, onnx

def nanoseconds(path, shape):
    if len(shape) == 3:
        return 1000
    graph = onnx.load(path).graph
    sizes = {tensor.name: math.prod(tensor.dims) for tensor in graph.initializer}
    coded = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "DequantizeLinear"}
    weights = [node.input[1] for node in graph.node if node.op_type == "Conv"]
    each = [sizes[coded[w]] * 0.01 if w in coded else sizes[w] * 0.03 for w in weights]
    return 7000 + sum(400 + cost * shape[2] * shape[3] for cost in each)

jobs = json.load(open(sys.argv[1]))
times = [[nanoseconds(path, job["shape"]) for path in job["models"]] for job in jobs]
json.dump(times, open(sys.argv[2], "w"))
"""


def timer(folder, source):
    program = folder / "timer"
    program.write_text(f"#!{sys.executable}\n{source}")
    program.chmod(0o755)
    return program


def separable_net():
    return parse("""(float[1,32,32,32] x) => (y) {
        a = Conv(x, wa[32,32,1,1], ba[32])  ra = Relu(a)
        d = Conv<pads=[1,1,1,1], group=32>(ra, wd[32,1,3,3], bd[32])  rd = Relu(d)
        y = Conv(rd, wy[32,32,1,1], by[32])
    }""")


def edited(folder, change):
    document = json.loads(STORED.read_text())
    change(document)
    path = folder / "costs.json"
    path.write_text(json.dumps(document))
    return path


def with_integers_taking(share):
    def change(document):
        document["target"] = "ort-arm"
        for forms in document["prices"].values():
            forms["integer"] = {term: cost * share for term, cost in forms["fp32"].items()}

    return change


def test_this_machine_is_measured_and_its_file_is_taken(job, tmp_path):
    path = tmp_path / "new folder/costs.json"
    summary = onnxq("costs", "-o", path).stdout
    document = json.loads(path.read_text())
    assert (document["version"], document["target"]) == (1, "ort-cpu")
    stored = json.loads(STORED.read_text())["prices"]
    assert {w: list(f) for w, f in document["prices"].items()} == {
        w: list(f) for w, f in stored.items()
    }
    assert all(price["product"] > 0 for price in document["prices"]["dense"].values())
    assert f"--target ort-cpu --costs '{path}'" in summary
    assert job(separable_net()).quantize("--costs", path).sqnr()["y"] > 25


def test_the_prices_of_a_known_device_are_recovered(tmp_path):
    path = tmp_path / "costs.json"
    onnxq("costs", "--target", "ort-arm", "--timer", timer(tmp_path, KNOWN_DEVICE), "-o", path)
    document = json.loads(path.read_text())
    assert document["target"] == "ort-arm"
    for work in "dense", "dense_unaligned", "stem", "depthwise", "depthwise_unaligned":
        for form, product in ("fp32", 0.03), ("integer", 0.01):
            wanted = {"product": product, "element": 0, "call": 400, "weight": 0}
            assert document["prices"][work][form] == pytest.approx(wanted, abs=1e-5), work


@pytest.mark.parametrize(("share", "integer_layers"), [(0.3, 3), (1.5, 0)])
def test_a_thin_model_gets_integers_only_where_the_device_gains(
    job, tmp_path, share, integer_layers
):
    costs = edited(tmp_path, with_integers_taking(share))
    result = job(separable_net()).quantize("--target", "ort-arm", "--costs", costs)
    assert judge.integer_layers(result.path) == integer_layers
    assert result.simulated_sqnr() > 25


@pytest.mark.parametrize("target", ["ort-cpu", "ort-vnni"])
def test_a_stored_file_serves_both_x86_targets_however_it_was_saved(job, tmp_path, target):
    work = job(separable_net())
    wanted = work.quantize("--target", target, "--costs", STORED).path.read_bytes()
    resaved = tmp_path / "resaved.json"
    resaved.write_text(STORED.read_text(), encoding="utf-16", newline="\r\n")
    assert work.quantize("--target", target, "--costs", resaved).path.read_bytes() == wanted


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(version=2), "upgrade onnxq"),
        (lambda d: d.pop("version"), "`version` is null"),
        (lambda d: d.update(format="onnxq-overrides"), "holds no kernel costs"),
        (lambda d: d.update(prices=[]), "`prices` is []"),
        (lambda d: d["prices"].pop("stem"), "no `fp32` price for `stem`"),
        (lambda d: d["prices"].update(dence={}), '"dence"; it must be one of dense'),
        (lambda d: d["prices"]["pool"].update(int8={}), '"int8"; it must be one of'),
        (lambda d: d["prices"]["pool"]["fp32"].update(call=-1), "`pool`, `fp32`: `call` is -1"),
        (lambda d: d["prices"]["pool"]["fp32"].update(call="7"), '`call` is "7"'),
        (lambda d: d["prices"]["pool"]["fp32"].update(cal=7), "the key `cal` is unknown"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(job, tmp_path, change, words):
    message = job(separable_net()).fail("--costs", edited(tmp_path, change))
    assert words in message
    assert "costs.json" in message


def test_a_file_for_another_target_names_the_flag_to_give(job, tmp_path):
    costs = edited(tmp_path, with_integers_taking(1))
    assert "give --target ort-arm" in job(separable_net()).fail("--costs", costs, code=2)


def test_costs_that_cannot_count_are_noted(job):
    result = job(separable_net()).quantize("--costs", STORED, "--effort", "plain")
    assert "--costs has no effect at --effort plain" in result.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--target", "ort-arm"], "run `onnxq costs` on the device"),
        (["--target", "wasm"], "--timer"),
        (["--target", "qnn"], "costs would not serve it"),
    ],
)
def test_a_target_that_cannot_be_timed_here_is_refused(tmp_path, flags, words):
    assert words in onnxq("costs", *flags, "-o", tmp_path / "costs.json", code=2).stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("raise SystemExit('no phone is attached')", "no phone is attached"),
        ("", "wrote no times"),
        ("import sys; open(sys.argv[2], 'w').write('[[1, 2]]')", "wrote no times"),
    ],
)
def test_a_timer_that_fails_leaves_no_file(tmp_path, source, words):
    path = tmp_path / "costs.json"
    assert words in onnxq("costs", "--timer", timer(tmp_path, source), "-o", path, code=1).stderr
    assert not path.exists()
