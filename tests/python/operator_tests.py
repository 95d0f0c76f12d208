"""ONNX's own operator tests, with every input after the first made a constant, put through
`--weights-only`. `python tests/python/operator_tests.py` runs them all and lists those that fail.
"""

import os
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
from command import onnxq
from onnx import numpy_helper

FOLDER = Path(onnx.__file__).parent / "backend/test/data/node"


def read_value(path, declared):
    kind = declared.type.WhichOneof("value")
    if kind == "sequence_type":
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    if kind == "optional_type":
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(str(path)))


def load_case(folder):
    """The model, what it is fed, and what it must give."""
    model, data = onnx.load(folder / "model.onnx"), folder / "test_data_set_0"
    feed = {}
    for index, declared in enumerate(list(model.graph.input)):
        path = data / f"input_{index}.pb"
        if index > 0 and declared.type.HasField("tensor_type"):
            model.graph.initializer.append(onnx.load_tensor(str(path)))
            model.graph.initializer[-1].name = declared.name
            model.graph.input.remove(declared)
        else:
            feed[declared.name] = read_value(path, declared)
    model.ir_version = max(model.ir_version, 4)
    outputs = enumerate(model.graph.output)
    return model, feed, [read_value(data / f"output_{i}.pb", port) for i, port in outputs]


def matches(expected, actual, tolerance):
    """`tolerance` is a share of the largest finite value."""
    if isinstance(expected, list):
        pairs = zip(expected, actual, strict=True)
        return all(matches(wanted, got, tolerance) for wanted, got in pairs)
    if expected is None or np.shape(expected) != np.shape(actual):
        return expected is None and actual is None
    if expected.dtype.kind != "f":
        return np.array_equal(expected, actual)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(actual, expected, rtol=0, atol=tolerance * largest + 1e-6, equal_nan=True)


def run(path, feed):
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return ort.InferenceSession(path, options).run(None, feed)


def passes_full_check(path):
    try:
        onnx.checker.check_model(path, full_check=True)
    except onnx.shape_inference.InferenceError:
        return False
    return True


def check_case(folder, scratch):
    """None if the runtime itself fails the test; else what is wrong, which is "" for nothing."""
    source, output = scratch / "model.onnx", scratch / "out.onnx"
    try:
        model, feed, expected = load_case(folder)
        onnx.save(model, source)
        if not matches(expected, run(source, feed), tolerance=2e-3):
            return None
    except Exception:
        return None
    try:
        onnxq("quantize", source, "--weights-only", "-o", output)
        onnx.checker.check_model(output, full_check=passes_full_check(source))
        return "" if matches(expected, run(output, feed), tolerance=0.02) else "other results"
    except Exception as error:
        return " ".join(str(error).split())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        faults = {case.name: check_case(case, Path(temporary)) for case in sorted(FOLDER.iterdir())}
    runnable = {name: fault for name, fault in faults.items() if fault is not None}
    for name, fault in runnable.items():
        if fault:
            print(f"{name}: {fault}")
    print(
        f"{list(runnable.values()).count('')} of {len(runnable)} in ONNX Runtime {ort.__version__}"
    )
