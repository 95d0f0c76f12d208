"""`debug` and `inspect` follow every awkward model through whatever onnxq did to it."""

import pytest
from awkward import CASES
from debugging import Case


@pytest.mark.parametrize("name", CASES)
def test_is_analysed(job, name):
    case = CASES[name]
    work = Case(job(case.model(), case.draw, **case.save)).by_onnxq("--prefer", "calibrated")
    if work.inspect("-c", work.job.calibration)["model"]["form"] != "qdq":
        assert case.integer == 0
        return
    report = work.debug("--sensitivity")
    # These models are numerically easy, so a low figure is a comparison of the wrong things.
    tensors = [
        t for t in report["weights"] + report["activations"] if max(map(abs, t["range"])) > 1e-30
    ]
    assert [
        entry for entry in tensors + report["sensitivity"] if entry.get("sqnr_db", 99) < 15
    ] == []
    assert [entry for entry in tensors if entry.get("qdq_sqnr_db", 99) < 20] == []
    assert any("sqnr_db" in entry for entry in report["activations"])
