"""Detectors in Ultralytics' layouts, with masks, key points and angles."""

import re

import judge
import numpy as np
import pytest
from models import parse
from onnx import helper
from test_verdicts import changed, compared, level

COUNT = 16  # Candidates, on a grid over a 64 x 64 image.
CENTRES = np.array([(8 + 16 * x, 8 + 16 * y) for y in range(4) for x in range(4)], float)
# Each piece has a constant of its own, through which a test can ruin it alone.
PIECES = """flat = Reshape(x, rows)
    t = MatMul(flat, w[768,2])  centre = Add(t, centres)
    u = MatMul(flat, v[768,2])  size = Add(u, sides)  half = Mul(size, half_of)
    start = Sub(centre, half)  end = Add(centre, half)
    box = Concat<axis=2>(centre, size)  corners = Concat<axis=2>(start, end)
    z = MatMul(flat, c[768,3])  logits = Sub(z, low)  true = Sigmoid(logits)
    p = Gather<axis=2>(true, order)
    best = ReduceMax<axes=[2]>(p)  label = ArgMax<axis=2>(p)  kind = Cast<to=1>(label)
    m = MatMul(flat, k[768,4])  weights = Mul(m, mask_sign)  prototypes = Conv(x, q[4,3,2,2])
    place = Add(centre, shift)  nose = Concat<axis=2>(place, best)
    points = Concat<axis=2>(nose, nose)  flat_points = Concat<axis=2>(place, place)
    a = MatMul(flat, r[768,1])  angle = Add(a, turn)"""
RUINS = {
    "classes": {"order": lambda order: np.roll(order, 1)},
    "masks": {"mask_sign": np.negative},
    "key points": {"shift": lambda shift: shift + 2},
    "angles": {"turn": lambda turn: turn + np.pi / 2},
}
# The task in the metadata, the columns of a row, and the detail that they hold.
LAYOUTS = {
    "finished": ("detect", "corners, best, kind", None),
    "finished masks": ("segment", "corners, best, kind, weights", "masks"),
    "finished key points": ("pose", "corners, best, kind, points", "key points"),
    "finished angles": ("obb", "box, best, kind, angle", "angles"),
    "finished rt-detr": ("detect", "shares, best, kind", None),
    "anchors masks": ("segment", "box, p, weights", "masks"),
    "anchors key points": ("pose", "box, p, points", "key points"),
    "anchors flat key points": ("pose", "box, p, flat_points", "key points"),
    "anchors angles": ("obb", "box, p, angle", "angles"),
}


def detector(outputs, tail, low=0.5):
    return parse(
        f"(float[1,3,64,64] x) => ({outputs}) {{ {PIECES}  {tail} }}".replace("true", "sure"),
        rows=[1, COUNT, 768],
        centres=CENTRES,
        sides=[18.0, 4.0] if "angle" in tail else [12.0, 12.0],
        half_of=0.5,
        low=low,
        order=[0, 1, 2],
        mask_sign=1.0,
        shift=0.0,
        turn=0.0,
        side=64.0,
        last=[2],
        wide=[1, COUNT, 2, 3],
        square=[1, COUNT, 2, 2],
    )


def ultralytics(name, has_metadata=True):
    task, columns, _ = LAYOUTS[name]
    finish = "Identity" if "finished" in name else "Transpose<perm=[0,2,1]>"
    tail = f"shares = Div(box, side)  joined = Concat<axis=2>({columns})  y = {finish}(joined)"
    model = detector("y, prototypes" if task == "segment" else "y", tail)
    if has_metadata:
        shape = "[2, 2]" if "flat" in name else "[2, 3]"
        helper.set_model_props(model, {"task": task, "stride": "32", "kpt_shape": shape})
    return model


@pytest.mark.parametrize("has_metadata", [True, False], ids=["metadata", "bare"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_each_part_of_a_detection_must_match(job, name, has_metadata):
    model, detail = ultralytics(name, has_metadata), LAYOUTS[name][2]
    work = job(model, count=8)
    flags = [] if has_metadata else ["--task", "detection"]
    sound = compared(work, changed(model, centres=lambda centres: centres + 0.01), *flags)
    assert (sound["task"]["score"], level(sound)) == (1, "good")
    assert sound["task"].get("also_matched") == detail
    for ruin in filter(None, ["classes", detail]):
        report = compared(work, changed(model, **RUINS[ruin]), *flags)
        assert report["task"]["score"] < 0.1, ruin
        assert level(report) == "poor"


@pytest.mark.parametrize(
    ("output", "tail", "ruin"),
    [
        ("masks", "masks = Reshape(weights, square)", "masks"),
        ("keypoints", "keypoints = Reshape(points, wide)", "key points"),
    ],
)
def test_named_outputs_tell_the_task_and_their_details_are_scored(job, output, tail, ruin):
    named = "labels = Squeeze(label, last)  boxes = Identity(corners)  scores = Squeeze(best, last)"
    model = detector(f"labels, boxes, scores, {output}", f"{named}  {tail}")
    work = job(model, count=8)
    assert compared(work, model)["task"]["score"] == 1
    for each in "classes", ruin:
        assert compared(work, changed(model, **RUINS[each]))["task"]["score"] < 0.1


def test_the_evidence_is_counted_in_detections(job):
    model = detector("y", "y = Concat<axis=2>(corners, best, kind)", low=2.05)
    work = job(model, count=62)
    report = compared(work, model, "--task", "detection")
    found = np.sum(np.array(judge.infer(work.source, work.samples)["y"])[..., 4] > 0.3)
    assert 15 < found <= 36
    assert (report["task"]["cases"], report["task"]["decisive"]) == (found, False)
    assert re.search(rf"62 samples with {found} detections, too few", report["verdict"]["text"])


# As Ultralytics exports with nms=True: a threshold, suppression, and rows of a fixed number.
CANDIDATES = {
    "NonZero": """sure = Greater(score, least)  at = NonZero(sure)  passed = Squeeze(at, first)
        box = Gather(all, passed)  kept = Gather(score, passed)""",
    "Compress": """sure = Greater(score, least)
        box = Compress<axis=0>(all, sure)  kept = Compress<axis=0>(score, sure)""",
}
CHOICES = {
    "NonMaxSuppression": """boxes = Unsqueeze(box, first)  scores = Unsqueeze(kept, both)
        picked = NonMaxSuppression(boxes, scores, most, overlap)
        rows = Gather<axis=1>(picked, two)""",
    "TopK": "count = Shape(kept)  k = Min(count, most)  top, rows = TopK(kept, k)",
}


@pytest.mark.parametrize("choice", CHOICES)
@pytest.mark.parametrize("candidates", CANDIDATES)
def test_a_threshold_before_a_choice_is_given_too(job, effort, candidates, choice):
    text = f"""(float[256,16] x) => (float[1,256,4] y) {{
        raw = MatMul(x, w[16,4])  all = Mul(raw, side)
        z = MatMul(x, v[16,1])  column = Sigmoid(z)  score = Squeeze(column)
        {CANDIDATES[candidates]}  {CHOICES[choice]}
        found = Gather(box, rows)  n = Shape(rows)  missing = Sub(most, n)
        pads = Concat<axis=0>(first, first, missing, first)  padded = Pad(found, pads)
        update = Unsqueeze(padded, first)  y = ScatterND(empty, image, update)
    }}"""
    constants = {"first": [0], "both": [0, 1], "most": [256], "two": 2, "image": [[0]]}
    model = parse(
        text, side=100.0, least=0.5, overlap=[0.7], empty=np.zeros((1, 256, 4)), **constants
    )
    result = job(model, count=30).quantize("--effort", effort, verify=True)
    checked = result.report["verification"]
    assert checked["worst_sqnr_db"] > 30
    assert 0.9 < next(c for c in checked["choices"] if c["op"] == "Greater")["agreement"] < 1
