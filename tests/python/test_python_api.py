"""The Python package, as built in build/python."""

import _thread
import json
import signal
import subprocess
import sys
import threading

import generate
import judge
import numpy as np
import pytest
from command import BARE_ENVIRONMENT
from models import cnn, mobile_net

import onnxq

pytestmark = pytest.mark.filterwarnings("ignore::onnxq.QuantizationWarning")
QUICK = {"effort": "plain", "no_verify": True}


class Reader:
    def __init__(self, samples):
        self.samples = iter(samples)

    def get_next(self):
        return next(self.samples, None)


def test_models_and_samples_in_every_form_give_the_commands_model(job):
    work = job(cnn())
    runtime = onnxq._runtime.find_runtime()
    expected = work.quantize("--effort", "plain", "--runtime", runtime).path.read_bytes()
    arrays = [sample["x"] for sample in work.samples]

    def one_buffer():
        buffer = np.empty_like(arrays[0])
        for array in arrays:
            buffer[...] = array
            yield buffer

    for model in (work.source, str(work.source), work.source.read_bytes(), cnn()):
        assert onnxq.quantize(model, calibration=arrays, **QUICK).model == expected
    for samples in (
        work.calibration,
        work.samples,
        iter(work.samples),
        Reader(work.samples),
        one_buffer(),
        np.concatenate(arrays),
        [np.asfortranarray(array).astype(">f8") for array in arrays],
    ):
        assert onnxq.quantize(cnn(), calibration=samples, **QUICK).model == expected


def test_results_are_readable(job):
    work = job(mobile_net())
    seen = []
    result = onnxq.quantize(
        work.source,
        work.output,
        work.samples,
        keep_fp32="Conv_a,<b>",
        progress=lambda *s: seen.append(s),
    )
    assert (result.path, result.model) == (work.output, work.output.read_bytes())
    assert result.sqnr_db == json.loads(result.to_json())["verification"]["worst_sqnr_db"] > 30
    assert result.speedup > 0
    assert not result["layers"][0]["integer"]
    assert " dB" in repr(result)
    assert "&lt;b&gt;" in result._repr_html_()
    assert ("verifying", 3, 3) in seen

    report = onnxq.debug(work.source, result, iter(work.samples), sensitivity=True)
    assert min(report["weight_sqnr_db"].values()) > 25
    assert report._repr_html_().startswith("<iframe")
    assert onnxq.inspect(result, target="tensorrt")["violations"]


def test_statistics_round_trip(job):
    work = job(cnn())
    stats = work.folder / "model.stats"
    assert onnxq.calibrate(cnn(), stats, work.samples)["samples"] == 16
    direct = onnxq.quantize(cnn(), calibration=work.samples, **QUICK)
    assert onnxq.quantize(cnn(), stats=[stats], **QUICK).model == direct.model


def test_a_budget_on_the_users_metric(job):
    work = job(mobile_net())
    expected = judge.infer(work.source, work.samples)["y"]

    def metric(path):
        return min(judge.sqnr(expected, judge.infer(path, work.samples)["y"]), 100)

    wanted = metric(onnxq.quantize(work.source, work.output, work.samples, **QUICK).path) + 5
    result = onnxq.quantize(
        work.source, work.output, work.samples, metric=metric, max_drop=100 - wanted, **QUICK
    )
    assert metric(result.path) >= wanted
    with pytest.raises(onnxq.BudgetError, match="a metric of"):
        onnxq.quantize(work.source, calibration=work.samples, metric=metric, max_drop=0, **QUICK)


def test_the_users_exceptions_come_back_as_themselves(job):
    work, mine = job(cnn()), KeyError("mine")

    def throw(*_):
        raise mine

    for arguments in (
        {"calibration": map(throw, [0])},
        {"calibration": work.samples, "metric": throw},
        {"calibration": work.samples, "progress": throw},
    ):
        with pytest.raises(KeyError) as caught:
            onnxq.quantize(work.source, work.output, **arguments)
        assert caught.value is mine
        assert not work.output.exists()


@pytest.mark.parametrize(
    ("arguments", "error", "said"),
    [
        ({"model": b"junk"}, onnxq.Error, "not a whole ONNX model"),
        ({"model": 3}, TypeError, "not int"),
        ({"effort": "huge"}, onnxq.UsageError, '"plain", "standard"'),
        ({"max_samples": -1}, onnxq.UsageError, "max_samples is -1"),
        ({"efort": "max"}, TypeError, "efort"),
        ({"calibration": []}, onnxq.Error, "no samples"),
        ({"calibration": iter([])}, onnxq.Error, "read before"),
        ({"calibration": [np.zeros((1, 5))]}, onnxq.Error, "sample 0"),
        ({"calibration": [[1j]]}, onnxq.Error, "arrays of numbers"),
    ],
)
def test_errors_are_exceptions(arguments, error, said):
    with pytest.raises(error, match=said):
        onnxq.quantize(**{"model": cnn(), **arguments})


def test_warnings_point_at_the_caller():
    with pytest.warns(onnxq.QuantizationWarning, match="matches no node") as caught:
        onnxq.quantize(cnn(), keep_fp32=["nothing"], quiet=True)
    assert caught[0].filename == __file__


@pytest.fixture
def ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and Python then leaves it so."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("ctrl_c")
def test_other_threads_run_and_ctrl_c_cancels(job):
    work, started = job(mobile_net()), threading.Event()
    thread = threading.Thread(target=lambda: (started.wait(), _thread.interrupt_main()))
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        onnxq.quantize(
            work.source, work.output, work.samples * 2000, progress=lambda *_: started.set()
        )
    thread.join()
    assert sorted(path.name for path in work.folder.iterdir()) == ["model.onnx", "samples"]


@pytest.mark.parametrize("order", ["onnxq, onnx, onnxruntime", "onnxruntime, onnx, onnxq"])
def test_any_order_of_imports(job, order):
    use = "onnxruntime.InferenceSession(onnxq.quantize(onnx.load('model.onnx')).model)"
    script = f"import {order}; {use}"
    subprocess.run(
        [sys.executable, "-c", script], cwd=job(cnn()).folder, env=BARE_ENVIRONMENT, check=True
    )


def test_the_generated_files_are_current():
    for path, content in generate.generated_files().items():
        assert path.read_text() == content, "run ./dev generate"
