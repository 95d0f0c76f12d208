"""--target openvino, in OpenVINO's plugin for ONNX Runtime."""

import judge
import numpy as np
import onnxruntime as ort
import onnxruntime_ep_openvino as plugin
import pytest
from models import initializers, nodes, parse
from onnx import numpy_helper


@pytest.fixture(scope="module")
def run_in_openvino():
    ort.register_execution_provider_library("openvino", plugin.get_library_path())
    device = next(d for d in ort.get_ep_devices() if d.ep_name == plugin.get_ep_name())

    def run(path, samples):
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_provider_for_devices([device], {})
        session = ort.InferenceSession(path, options)
        return [session.run(None, sample)[0] for sample in samples]

    return run


def text_detector():
    """Hard-swishes whose channels differ in size, a skip connection, and an upsampling head."""
    model = parse("""(float[1,32,24,24] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, wa[32,32,3,3], ba[32])  ha = HardSwish(a)
        b = Conv<pads=[1,1,1,1]>(ha, wb[32,32,3,3], bb[32])  hb = HardSwish(b)
        c = Conv<pads=[1,1,1,1]>(hb, wc[32,32,3,3], bc[32])  s = Add(c, x)
        u = ConvTranspose<strides=[2,2]>(s, wu[32,16,2,2], bu[16])  r = Relu(u)
        y = ConvTranspose<strides=[2,2]>(r, wy[16,1,2,2], by[1])
    }""")
    gains = np.geomspace(1, 40, 32, dtype=np.float32)
    weights = initializers(model)
    changed = {"wa": weights["wa"] * gains[:, None, None, None]}
    changed["wb"] = weights["wb"] / gains[:, None, None]
    for tensor in model.graph.initializer:
        if tensor.name in changed:
            tensor.CopyFrom(numpy_helper.from_array(changed[tensor.name], tensor.name))
    return model


def test_the_installed_plugin_is_found_and_gives_the_reported_numbers(job, run_in_openvino):
    work = job(text_detector())
    result = work.quantize("--target", "openvino", "--provider", "openvino", verify=True)
    samples = result.verified_samples
    measured = judge.sqnr(
        judge.infer(work.source, samples)["y"], run_in_openvino(result.path, samples)
    )
    verification = result.report["verification"]
    assert measured > 28
    assert verification["worst_sqnr_db"] == pytest.approx(measured, abs=1)
    assert verification["placement"]["cpu_nodes"] == []


def test_what_openvino_fuses_into_a_layer_stays_whole(job):
    result = job(text_detector()).quantize("--target", "openvino")
    assert "equalization" in next(s["name"] for s in result.report["steps"] if s["kept"])
    graph = nodes(result.model)
    writers = {node.output[0]: node.op_type for node in graph}
    assert not nodes(result.model, "ConvTranspose")
    assert len(nodes(result.model, "DepthToSpace")) == 2
    # Each gate reads its Conv directly, and no pair comes before the skip connection's Add.
    convs = {node.output[0] for node in nodes(result.model, "Conv")}
    gated = [n for n in graph if n.op_type in ("HardSwish", "Mul") and convs & set(n.input)]
    assert len(gated) == 2
    assert all(
        writers.get(name) != "DequantizeLinear" for n in nodes(result.model, "Add") for name in n.input
    )


def test_saved_overrides_replay_factors_after_gates(job, tmp_path):
    work, saved = job(text_detector()), tmp_path / "overrides.json"
    wanted = work.quantize("--target", "openvino", "--save-overrides", saved).path.read_bytes()
    assert work.quantize("--target", "openvino", "--overrides", saved).path.read_bytes() == wanted
