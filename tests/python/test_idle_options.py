"""An option works, is refused, or is said to have no effect."""

import pytest
from command import onnxq
from models import cnn


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["-c", "{samples}/."], "--calibration is given 2 times"),
        (["--mean", "1,2,3,4"], "image preprocessing is not applied"),
        (["--eval", "{samples}"], "--eval has no effect with --no-verify"),
        (["--method", "mse", "--percentile", "99"], "--percentile has no effect"),
        (["--dynamic", "--method", "mse"], "--method has no effect"),
        (["--dynamic", "--float-bias"], "--float-bias has no effect"),
        (["--weights-only", "--keep-clamps"], "--keep-clamps has no effect"),
        (["--weights-only", "--stats", "{samples}/000.npz"], "--stats has no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_idle_option_is_mentioned(job, flags, words):
    work = job(cnn())
    assert words in work.quantize(*(flag.format(samples=work.calibration) for flag in flags)).stderr


def test_a_plain_run_mentions_nothing(job):
    assert "note" not in job(cnn()).quantize().stderr


@pytest.mark.parametrize("percentile", [95, 99.999])
def test_a_percentile_asks_for_its_method(job, percentile):
    work = job(cnn())
    implied = work.quantize("--percentile", percentile)
    model = implied.path.read_bytes()
    assert implied.report["calibration"]["method"] == "percentile"
    explicit = work.quantize("--percentile", percentile, "--method", "percentile")
    assert explicit.path.read_bytes() == model


def test_a_method_without_tables_is_mentioned(job):
    work = job(cnn())
    arguments = [work.source, "-c", work.calibration, "-o", work.folder / "stats"]
    assert "--tensorrt" in onnxq("calibrate", *arguments, "--method", "mse").stderr
