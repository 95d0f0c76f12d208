"""What `onnxq.ort` does, often beside ONNX Runtime's quantizer doing the same."""

import subprocess
import sys

import judge
import ml_dtypes
import numpy as np
import onnx
import pytest
from command import BARE_ENVIRONMENT, ROOT
from judge import Operand
from models import cnn, mobile_net, nodes, parse, transformer
from onnxruntime import quantization
from onnxruntime.quantization import qdq_loss_debug as their_debug

import onnxq
from onnxq import ort
from onnxq.ort import matmul_nbits_quantizer as nbits
from onnxq.ort import qdq_loss_debug
from onnxq.ort.execution_providers.qnn import get_qnn_qdq_config, qnn_preprocess_model

pytestmark = pytest.mark.filterwarnings("ignore::onnxq.QuantizationWarning")
UINT8 = {"activation_type": ort.QuantType.QUInt8, "reduce_range": True}


class Reader(ort.CalibrationDataReader):
    def __init__(self, samples):
        self.samples = samples
        self.set_range(0, len(samples))

    def get_next(self):
        return next(self.left, None)

    def __len__(self):
        return len(self.samples)

    def set_range(self, start_index, end_index):
        self.left = iter(self.samples[start_index:end_index])


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sqnr(work, path=None):
    runs = (judge.infer(model, work.samples) for model in (work.source, path or work.output))
    return judge.sqnr(*runs)


def run_script(name, work, package):
    source = (ROOT / f"tests/python/ort_scripts/{name}.py").read_text()
    script = {}
    exec(source.replace("from onnxruntime.quantization", f"from {package}"), script)
    return script["main"](
        str(work.source),
        lambda start=0, end=None: Reader(work.samples[start:end]),
        str(work.output),
    )


@pytest.mark.parametrize(
    ("name", "model", "kernel"),
    [
        ("image_classification", mobile_net, "QLinearConv"),
        ("bert_dynamic", transformer, "MatMulIntegerToFloat"),
        ("bert_tensorrt", transformer, "QuantizeLinear"),
        ("qnn", transformer, "QuantizeLinear"),
        ("int4", transformer, "MatMulNBits"),
    ],
)
def test_a_script_runs_with_only_its_imports_changed(job, name, model, kernel):
    theirs, ours = job(model()), job(model())
    run_script(name, theirs, "onnxruntime.quantization")
    run_script(name, ours, "onnxq.ort")
    onnx.save(onnx.load(ours.output), "inline.onnx")
    assert judge.kernels("inline.onnx")[kernel] > 0
    assert max(10, sqnr(theirs) - 3) < sqnr(ours) < 100
    if name == "qnn":
        assert onnxq.inspect(ours.output, target="qnn")["violations"] == []
        assert len(nodes(onnx.load(ours.output), "Gelu", "LayerNormalization")) == 2


def test_the_example_runs_with_either_import(tmp_path):
    script = (ROOT / "examples/python/migrated.py").read_text()
    models = []
    for source in (script, script.replace("from onnxq.ort", "from onnxruntime.quantization")):
        arguments = [ROOT / "examples/fashion", tmp_path / "int8.onnx"]
        subprocess.run([sys.executable, "-c", source, *arguments], env=BARE_ENVIRONMENT, check=True)
        models.append(onnx.load(tmp_path / "int8.onnx"))
        assert judge.integer_layers(tmp_path / "int8.onnx") >= len(nodes(models[-1], "Conv"))
    assert [model.producer_name == "onnx.quantize" for model in models] == [False, True]


def test_quantizing_needs_no_onnx_package(job):
    script = """import sys; sys.modules["onnx"] = None
from onnxq.ort import quantize_dynamic; quantize_dynamic("model.onnx", "int8.onnx")"""
    work = job(transformer())
    subprocess.run(
        [sys.executable, "-c", script], cwd=work.folder, env=BARE_ENVIRONMENT, check=True
    )
    assert judge.integer_layers(work.output) == 5


@pytest.mark.parametrize("package", ["onnxq.ort", "onnxruntime.quantization"])
def test_the_debug_functions_give_onnx_runtimes_figures(job, package):
    work = job(cnn())
    run_script("image_classification", work, package)
    results = []
    for debug in (qdq_loss_debug, their_debug):
        activations = []
        for path in (work.output, "prepared.onnx"):
            debug.modify_model_output_intermediate_tensors(path, "all.onnx")
            activations.append(debug.collect_activations("all.onnx", Reader(work.samples)))
        errors = debug.compute_activation_error(debug.create_activation_matching(*activations))
        results.append(
            {(name, kind): errors[name][kind] for name in errors for kind in errors[name]}
        )
        results[-1] |= debug.compute_weight_error(
            debug.create_weight_matching("prepared.onnx", str(work.output))
        )
    assert {("ra", "qdq_err"), ("rb", "xmodel_err"), "wa", "wy"} <= results[0].keys()
    capped = [{key: min(db, 60) for key, db in result.items()} for result in results]
    assert capped[0] == pytest.approx(capped[1], abs=0.01)


@pytest.mark.parametrize(
    "settings", [{}, {"symmetric": True}, {"moving_average": True, "averaging_constant": 0.3}]
)
def test_a_calibrator_gives_onnx_runtimes_ranges(job, settings):
    work, found = job(cnn()), []
    for package in (ort, quantization):
        calibrator = package.create_calibrator(work.source, ["Relu"], extra_options=settings)
        for start in range(0, 16, 4):
            calibrator.collect_data(Reader(work.samples[start : start + 4]))
        found.append({k: np.ravel(v.range_value) for k, v in calibrator.compute_data().items()})
    assert found[0].keys() == found[1].keys() == {"a", "ra", "b", "rb"}
    for name, ends in found[0].items():
        assert ends == pytest.approx(found[1][name], rel=1e-5)


def test_a_histogram_calibrator_counts_every_reader(job):
    work = job(cnn())
    work.samples[0]["x"] *= 100
    work.samples[-1]["x"] = -50 * np.abs(work.samples[-1]["x"])
    calibrator = ort.create_calibrator(
        work.source,
        calibrate_method=ort.CalibrationMethod.Percentile,
        extra_options={"percentile": 98},
    )
    with pytest.raises(onnxq.UsageError, match="collect_data"):
        calibrator.compute_data()
    for part in (work.samples[:8], work.samples[8:]):
        calibrator.collect_data(Reader(part))
    limit = np.percentile(np.abs([sample["x"] for sample in work.samples]), 98)
    found = np.ravel(calibrator.compute_data()["x"].range_value)
    assert found == pytest.approx([-limit, limit], rel=0.02)


@pytest.mark.parametrize("stride", [None, 4])
def test_a_moving_average_gives_onnx_runtimes_scales(job, stride):
    work, ranges = job(cnn()), []
    extra = {
        "CalibMovingAverage": True,
        "CalibMovingAverageConstant": 0.3,
        "CalibStridedMinMax": stride,
    }
    for package, options in ((ort, extra), (quantization, extra), (ort, {})):
        reader, uint8 = Reader(work.samples), package.QuantType.QUInt8
        package.quantize_static(
            work.source, work.output, reader, activation_type=uint8, extra_options=options
        )
        ranges.append(Operand(onnx.load(work.output), "Conv_y", 0).range[1])
    assert ranges[0] == pytest.approx(ranges[1], rel=1e-4)
    assert ranges[0] < 0.98 * ranges[2]


@pytest.mark.parametrize(("writer", "user"), [(ort, quantization), (quantization, ort), (ort, ort)])
def test_saved_ranges_pass_between_the_tools(job, writer, user):
    work = job(mobile_net())
    calibrator = writer.create_calibrator(work.source)
    calibrator.collect_data(Reader(work.samples))
    ranges = calibrator.compute_data()
    ranges["x"] = writer.TensorData(lowest=np.float32([-2]), highest=np.float32([2]))
    writer.save_tensors_data(ranges, "ranges.json")
    assert user.load_tensors_data("ranges.json")["ra"].highest == ranges["ra"].highest
    options = UINT8 | {"activation_type": user.QuantType.QUInt8}
    user.quantize_static(work.source, work.output, calibration_cache_path="ranges.json", **options)
    assert Operand(onnx.load(work.output), "Conv_a", 0).range == pytest.approx((-2, 2), abs=0.02)
    assert judge.integer_layers(work.output) == 5
    assert sqnr(work) > 25


@pytest.mark.parametrize("source", ["ours", "theirs", "average"])
def test_ranges_alone_keep_an_attention_mask(job, source):
    text = """(float[1,8,16] x, bool[1,8,8] hidden) => (y) {
        scores = MatMul(x, wq[16,8])  mask = Where(hidden, lowest, zero)  masked = Add(scores, mask)
        p = Softmax(masked)  y = MatMul(p, wv[8,16])
    }"""
    model = parse(text, lowest=np.finfo(np.float32).min, zero=0.0)
    work = job(model, lambda rng, _: {"hidden": ~np.tri(8, dtype=bool)[None]})
    if source == "average":
        arguments = {"extra_options": {"CalibMovingAverage": True}}
    else:
        package = ort if source == "ours" else quantization
        calibrator = package.create_calibrator(work.source)
        calibrator.collect_data(Reader(work.samples))
        package.save_tensors_data(calibrator.compute_data(), "ranges.json")
        arguments = {"calibration_cache_path": "ranges.json"}
    arguments |= {"op_types_to_quantize": ["MatMul", "Add", "Softmax"], **UINT8}
    ort.quantize_static(work.source, work.output, Reader(work.samples), **arguments)
    assert judge.integer_layers(work.output) == 2
    assert sqnr(work) > 25


def test_onnxqs_own_cache_is_reused_and_loads(job):
    work, models = job(cnn()), []
    for reader in (Reader(work.samples), None):
        ort.quantize_static(work.source, work.output, reader, calibration_cache_path="c", **UINT8)
        models.append(Operand(onnx.load(work.output), "Conv_b", 0).range)
    assert models[0] == models[1]
    assert np.ravel(ort.load_tensors_data("c")["ra"].range_value) == pytest.approx(models[0])


@pytest.mark.parametrize(
    "content", [b"", b"[]", b"\xff\x00", b'{"CLS": "TensorsData", "data": {"x": 1}}']
)
def test_a_damaged_cache_is_named(tmp_path, content):
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(onnxq.Error, match=r"bad\.json"):
        ort.load_tensors_data("bad.json")
    with pytest.raises(onnxq.Error, match=r"bad\.json"):
        ort.quantize_static(cnn(), "int8.onnx", calibration_cache_path="bad.json")


def test_the_table_holds_each_magnitude(tmp_path):
    def write(lowest, highest):
        ranges = {"x": (np.float32(lowest), np.float32(highest))}
        ort.write_calibration_table(ort.TensorsData(ort.CalibrationMethod.MinMax, ranges), "out")

    with pytest.raises(onnxq.Error, match="'x' has the range"):
        write(0, np.nan)
    assert not (tmp_path / "out").exists()
    write(-156, 149)
    assert (tmp_path / "out/calibration.cache").read_text() == "x 156\n"
    assert quantization.load_tensors_data("out/calibration.json")["x"].range_value == (-156, 149)


def test_get_qdq_config(job):
    work = job(mobile_net())
    config = ort.get_qdq_config(
        work.source,
        Reader(work.samples),
        activation_type=ort.QuantType.QUInt16,
        per_channel=True,
        nodes_to_exclude=lambda model, node: node.op_type == "Gemm",
    )
    ort.quantize(work.source, work.output, config)
    model = onnx.load(work.output)
    assert Operand(model, "Conv_p", 0).zero_point.dtype == np.uint16
    assert nodes(model, "Gemm")[0].input[1] == "wy"
    assert sqnr(work) > 35


def test_preprocessing_folds_and_can_keep_the_weights_apart(job, tmp_path):
    text = """(float[1,4,8,8] x) => (y) {
        a = Conv(x, w[32,4,3,3])  y = BatchNormalization(a, gain[32], shift[32], mean[32], spread)
    }"""
    work = job(parse(text, spread=np.linspace(0.5, 2, 32)))
    flags = ["--save_as_external_data", "--external_data_location", "weights.bin"]
    command = [sys.executable, "-m", "onnxq.ort.preprocess", "--input", work.source, "--output"]
    subprocess.run([*command, "out/model.onnx", *flags], env=BARE_ENVIRONMENT, check=True)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"model.onnx", "weights.bin"}
    assert [node.op_type for node in nodes(onnx.load("out/model.onnx"))] == ["Conv"]
    assert sqnr(work, "out/model.onnx") > 100


def test_qnn_gets_fixed_sizes_and_channels_last(job):
    work = job(cnn(shape="n,4,8,6"))
    layout = {"inputs_to_make_channel_last": ["x"], "outputs_to_make_channel_last": ["y"]}
    qnn_preprocess_model(
        work.source, "last.onnx", dynamic_input_shapes=[("x", "1,4,8,6")], **layout
    )
    onnx.checker.check_model("last.onnx", full_check=True)
    first = [{"x": sample["x"][:1]} for sample in work.samples]
    last = [{"x": sample["x"].transpose(0, 2, 3, 1)} for sample in first]
    config = get_qnn_qdq_config("last.onnx", Reader(last), per_channel=True)
    ort.quantize("last.onnx", work.output, config)
    assert onnxq.inspect(work.output, target="qnn")["violations"] == []
    expected = [y.transpose(0, 2, 3, 1) for y in judge.infer(work.source, first)["y"]]
    assert judge.sqnr(expected, judge.infer("last.onnx", last)["y"]) > 100
    assert judge.sqnr(expected, judge.simulate(work.output, last)) > 25
    with pytest.raises(onnxq.UsageError, match=r"write \?,4,8,6"):
        qnn_preprocess_model(work.source, "bad.onnx", dynamic_input_shapes=[("x", "1,3,8,6")])


@pytest.mark.parametrize("form", ["default", "qdq", "rtn", "gptq"])
def test_four_bit_weights(job, form):
    work = job(transformer())
    arguments = {
        "default": {},
        "qdq": {"quant_format": ort.QuantFormat.QDQ, "is_symmetric": True},
        "rtn": {"algo_config": nbits.RTNWeightOnlyQuantConfig()},
        "gptq": {"algo_config": nbits.GPTQWeightOnlyQuantConfig(Reader(work.samples))},
    }[form]
    quantizer = nbits.MatMulNBitsQuantizer(
        str(work.source), block_size=64, nodes_to_exclude=["MatMul_y"], **arguments
    )
    quantizer.process()
    quantizer.model.save_model_to_file(work.output)
    written = nodes(onnx.load(work.output), "DequantizeLinear" if form == "qdq" else "MatMulNBits")
    settings = [{attribute.name: attribute.i for attribute in n.attribute} for n in written]
    assert [(s["block_size"], s.get("accuracy_level")) for s in settings] == [(64, None)] * 4
    assert 15 < sqnr(work) < 40


def test_extra_options_are_mapped(job):
    work = job(cnn())
    extra = {
        "ActivationSymmetric": True,
        "AddQDQPairToWeight": True,
        "QuantizeBias": False,
        "OpTypesToExcludeOutputQuantizatioin": ["Conv"],
        "CalibMovingAverage": False,
        "ActivationRestrictedAsymmetric": False,
        "BlockSize": 0,
        "EnableSubgraph": True,
        "TensorQuantOverrides": {
            "x": [{"quant_type": quantization.QuantType.QInt16}],
            "ra": [{"scale": np.array(0.5, np.float32), "zero_point": np.array(0, np.int8)}],
        },
    }
    ort.quantize_static(work.source, work.output, Reader(work.samples), extra_options=extra)
    model = onnx.load(work.output)
    quantized = {node.input[0] for node in nodes(model, "QuantizeLinear")}
    assert quantized == {"x", "ra", "rb", "wa", "wb", "wy"}
    assert Operand(model, "Conv_a", 0).zero_point.dtype == np.int16
    assert Operand(model, "Conv_b", 0).scale == 0.5
    assert Operand(model, "Conv_y", 0).zero_point == 0


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"extra_options": {"Unknown": 1}}, "Unknown"),
        ({"extra_options": {"BlockSize": 32}}, "BlockSize"),
        ({"extra_options": {"ActivationRestrictedAsymmetric": True}}, "RestrictedAsymmetric"),
        ({"weight_type": ort.QuantType.QFLOAT8E4M3FN}, "both operands"),
    ],
)
def test_what_is_unsupported_is_named(job, arguments, said):
    work = job(cnn())
    with pytest.raises(onnxq.UsageError, match=said):
        ort.quantize_static(work.source, work.output, Reader(work.samples), **arguments)


@pytest.mark.parametrize("per_channel", [False, True])
def test_float8(job, per_channel):
    work = job(cnn())
    ort.quantize_static(
        work.source,
        work.output,
        Reader(work.samples),
        per_channel=per_channel,
        activation_type=ort.QuantType.QFLOAT8E4M3FN,
        weight_type=ort.QuantType.QFLOAT8E4M3FN,
        calibrate_method=ort.CalibrationMethod.Distribution,
    )
    model = onnx.load(work.output)
    for operand in (0, 1):
        assert Operand(model, "Conv_b", operand).zero_point.dtype == ml_dtypes.float8_e4m3fn
    wanted, got = (judge.simulate(path, work.samples) for path in (work.source, work.output))
    assert 20 < judge.sqnr(wanted, got) < 35


def test_quantize_dynamic(job):
    work = job(transformer())
    with pytest.raises(onnxq.UsageError, match="MatMulConstBOnly"):
        ort.quantize_dynamic(work.source, work.output, extra_options={"MatMulConstBOnly": False})
    ort.quantize_dynamic(work.source, work.output, weight_type=quantization.QuantType.QUInt8)
    assert judge.integer_layers(work.output) == 5
    assert sqnr(work) > 28
