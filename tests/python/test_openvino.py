"""--target openvino, in OpenVINO."""

import judge
import numpy as np
import pytest
from command import onnxq
from models import initializers, nodes, parse
from onnx import numpy_helper

from bench.consumers.openvino_cpu import Compiled


def text_detector():
    """Hard-swishes whose channels differ in size, a skip connection, and an upsampling head."""
    model = parse("""(float[1,32,24,24] x) => (y) {
        a = Conv<pads=[1,1,1,1]>(x, wa[32,32,3,3], ba[32])  ha = HardSwish(a)
        b = Conv<pads=[1,1,1,1]>(ha, wb[32,32,3,3], bb[32])  hb = HardSwish(b)
        c = Conv<pads=[1,1,1,1]>(hb, wc[32,32,3,3], bc[32])  s = Add(c, x)
        u = ConvTranspose<strides=[2,2]>(s, wu[32,16,2,2], bu[16])  r = Relu(u)
        y = ConvTranspose<strides=[2,2]>(r, wy[16,1,2,2], by[1])
    }""")
    gains = np.geomspace(1, 200, 32, dtype=np.float32)
    weights = initializers(model)
    changed = {"wa": weights["wa"] * gains[:, None, None, None]}
    changed["wb"] = weights["wb"] / gains[:, None, None]
    for tensor in model.graph.initializer:
        if tensor.name in changed:
            tensor.CopyFrom(numpy_helper.from_array(changed[tensor.name], tensor.name))
    return model


def test_layers_run_in_integers_with_their_gates_and_give_the_reported_numbers(job):
    work = job(text_detector())
    result = work.quantize("--target", "openvino", verify=True)
    assert "equalization" in next(s["name"] for s in result.report["steps"] if s["kept"])
    assert not nodes(result.model, "ConvTranspose")
    compiled, samples = Compiled(result.path), result.verified_samples
    outputs = [compiled.run(None, sample)[0] for sample in samples]
    measured = judge.sqnr(judge.infer(work.source, samples)["y"], outputs)
    assert measured > 28
    assert result.report["verification"]["worst_sqnr_db"] == pytest.approx(measured, abs=1)
    assert compiled.integer_layers() in ("4 of 5", "5 of 5")
    kernels = [op.get_rt_info() for op in compiled.model.get_runtime_model().get_ops()]
    layers = [k for k in kernels if k["layerType"].astype(str) == "Convolution"]
    assert sum("Swish" in k["originalLayersNames"].astype(str) for k in layers) == 2


def test_the_installed_plugin_is_found(job):
    """It takes only Intel's devices, so on another CPU it is loaded and has none to offer."""
    process = onnxq("inspect", job(text_detector()).source, "--provider", "openvino", code=None)
    assert process.returncode == 0 or "openvino_plugin.so` offers no device" in process.stderr


def test_saved_overrides_replay_factors_after_gates(job, tmp_path):
    work, saved = job(text_detector()), tmp_path / "overrides.json"
    wanted = work.quantize("--target", "openvino", "--save-overrides", saved).path.read_bytes()
    assert work.quantize("--target", "openvino", "--overrides", saved).path.read_bytes() == wanted
