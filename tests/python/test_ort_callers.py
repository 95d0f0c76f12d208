"""What scripts and libraries ask of `onnxq.ort` beyond its main functions."""

import itertools
import subprocess
import sys

import judge
import numpy as np
import onnx
import pytest
from command import BARE_ENVIRONMENT
from judge import Operand
from models import cnn, mobile_net, nodes, parse
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import quant_utils as their_utils
from onnxruntime.quantization.execution_providers import qnn as their_qnn
from test_ort import Reader, sqnr

import onnxq
from onnxq import ort
from onnxq.ort import quant_utils
from onnxq.ort.execution_providers import qnn
from onnxq.ort.onnx_quantizer import ONNXQuantizer

pytestmark = pytest.mark.filterwarnings("ignore::onnxq.QuantizationWarning")
INTEGERS = ["UINT8", "INT8", "UINT16", "INT16", "UINT4", "INT4"]
WIDE = ort.QuantType.QUInt16


def test_types_may_be_numbers(job):
    by_enum, by_number = job(cnn()), job(cnn())
    for work, kind in [(by_enum, lambda name: name), (by_number, lambda name: name.tensor_type)]:
        ort.quantize_static(
            work.source,
            work.output,
            Reader(work.samples),
            activation_type=kind(ort.QuantType.QUInt8),
            weight_type=kind(ort.QuantType.QUInt8),
            extra_options={"TensorQuantOverrides": {"ra": [{"quant_type": kind(WIDE)}]}},
        )
    assert by_number.output.read_bytes() == by_enum.output.read_bytes()
    assert Operand(onnx.load(by_number.output), "Conv_b", 0).zero_point.dtype == np.uint16
    with pytest.raises(onnxq.UsageError, match="1 is no type of codes"):
        ort.quantize_dynamic(by_enum.source, by_enum.output, weight_type=TensorProto.FLOAT)


@pytest.mark.parametrize("excluded", [None, ["Gemm_y"]])
@pytest.mark.parametrize(
    "makers",
    [
        (ort.get_qdq_config, quantization.get_qdq_config),
        (qnn.get_qnn_qdq_config, their_qnn.get_qnn_qdq_config),
    ],
)
def test_a_config_has_the_fields_that_onnx_runtime_fills_in(job, makers, excluded):
    work = job(mobile_net())
    ours, theirs = (make(work.source, Reader([]), nodes_to_exclude=excluded) for make in makers)
    assert sorted(theirs.op_types_to_quantize) == ours.op_types_to_quantize
    assert ("Gemm" in ours.op_types_to_quantize) == (excluded is None)
    assert ours.nodes_to_exclude == theirs.nodes_to_exclude
    for key, value in theirs.extra_options.items():
        assert key == "TensorQuantOverrides" or ours.extra_options[key] == value, key


def test_an_operator_that_is_taken_off_a_configs_list_stays_in_float(job):
    work = job(mobile_net())
    config = ort.get_qdq_config(work.source, Reader(work.samples))
    config.op_types_to_quantize.remove("Gemm")
    ort.quantize(work.source, work.output, config)
    model = onnx.load(work.output)
    assert nodes(model, "Gemm")[0].input[1] == "wy"
    assert Operand(model, "Conv_p", 0).zero_point.dtype == np.uint8


@pytest.mark.parametrize("skip_optimization", [False, True])
def test_preprocessing_raises_an_old_opset(job, skip_optimization):
    text = """(float[1,4,8,8] x) => (float[1,8,16,16] y) {
        a = Conv(x, w[8,4,1,1])  y = Upsample<mode="nearest">(a, scales)
    }"""
    work = job(parse(text, 9, scales=np.float32([1, 1, 2, 2])))
    ort.quant_pre_process(work.source, work.output, skip_optimization)
    model = onnx.load(work.output)
    assert quant_utils.get_opset_version(model) >= 11
    assert not nodes(model, "Upsample")
    assert sqnr(work) > 100


def forked():
    return parse("""(float[1,4,8,8] x) => (y, z) {
        a = Conv(x, wa[8,4,3,3], ba[8])
        y = Conv(a, wy[4,8,1,1], by[4])
        z = Conv(a, wz[4,8,1,1], bz[4])
    }""")


def quantize_with(work, overrides, how="reader"):
    if how == "reader":
        config = ort.get_qdq_config(
            work.source, Reader(work.samples), tensor_quant_overrides=overrides, reduce_range=True
        )
        ort.quantize(work.source, work.output, config)
    else:
        ort.quantize_static(
            work.source,
            work.output,
            Reader(work.samples),
            activation_type=ort.QuantType.QUInt8,
            reduce_range=True,
            extra_options={"TensorQuantOverrides": overrides, "CalibMovingAverage": how == "mean"},
            calibration_cache_path=work.folder / "cache",
        )
    onnx.checker.check_model(work.output, full_check=True)
    return onnx.load(work.output)


@pytest.mark.parametrize("how", ["reader", "cache", "mean"])
@pytest.mark.parametrize("receivers", [{"Conv_y"}, None])
def test_a_converted_tensor_reaches_its_receivers_in_the_second_type(job, receivers, how):
    work = job(forked())
    convert = {"quant_type": WIDE} | ({"recv_nodes": receivers} if receivers else {})
    model = quantize_with(work, {"a": [{"convert": convert}]}, how)
    assert Operand(model, "Conv_y", 0).zero_point.dtype == np.uint16
    assert Operand(model, "Conv_z", 0).zero_point.dtype == (np.uint8 if receivers else np.uint16)
    assert {node.op_type for node in nodes(model)} == {"Conv", "QuantizeLinear", "DequantizeLinear"}
    producers = {node.output[0]: node.op_type for node in nodes(model)}
    requantized = [
        node
        for node in nodes(model, "QuantizeLinear")
        if producers.get(node.input[0]) == "DequantizeLinear"
    ]
    assert len(requantized) == 1
    assert sqnr(work) > (15 if how == "mean" else 30)


def test_a_converted_output_keeps_its_name(job):
    work = job(forked())
    convert = {"quant_type": ort.QuantType.QUInt8, "scale": np.float32(0.5), "zero_point": 128}
    quantize_with(work, {"y": [{"quant_type": WIDE, "convert": convert}]})
    values = judge.flatten(judge.infer(work.output, work.samples)["y"])
    assert np.array_equal(values, np.round(values * 2) / 2)
    assert len(np.unique(values)) > 3


@pytest.mark.parametrize(
    ("tensor", "convert", "message"),
    [
        ("wa", {"quant_type": WIDE}, "for an activation"),
        ("a", {"quant_type": WIDE, "recv_nodes": {"Conv_a"}}, "do not read 'a'"),
        ("a", {}, "without a 'quant_type'"),
    ],
)
def test_a_senseless_conversion_is_refused(job, tensor, convert, message):
    work = job(forked())
    with pytest.raises(onnxq.UsageError, match=message):
        quantize_with(work, {tensor: [{"convert": convert}]})
    assert not work.output.exists()


@pytest.mark.parametrize("floats", [np.float32, np.float16])
@pytest.mark.parametrize("name", INTEGERS)
def test_the_helpers_give_onnx_runtimes_numbers(name, floats):
    kind = getattr(TensorProto, name)
    rng = np.random.default_rng(0)
    arrays = [rng.normal(mean, 1, 99) for mean in (-9, 0, 0.3, 9)] + [np.zeros(3), np.full(3, 1e-3)]
    flags = [False, True]
    for data, symmetric, reduced, least in itertools.product(arrays, flags, flags, [None, 0.25]):
        arguments = data.astype(floats), kind, symmetric, reduced, least
        ours, theirs = quant_utils.quantize_data(*arguments), their_utils.quantize_data(*arguments)
        for actual, expected in zip(ours, theirs, strict=True):
            assert actual.dtype == expected.dtype
            assert actual.tolist() == expected.tolist(), arguments[1:]
    clipped = kind, arrays[1], np.float32(0.1), 2, 1, 5
    assert quant_utils.quantize_nparray(*clipped).tolist() == (
        their_utils.quantize_nparray(*clipped).tolist()
    )
    assert quant_utils.get_qrange_for_qType(kind) == 2 ** int(name.partition("INT")[2]) - 1


def test_the_helpers_for_messages(job):
    work = job(cnn(), save_as_external_data=True)
    assert quant_utils.model_has_external_data(work.source)
    weights = onnx.load(work.source).graph.initializer
    found = quant_utils.find_by_name("wb", weights)
    assert quant_utils.tensor_proto_to_array(found).shape == (8, 8, 3, 3)
    assert quant_utils.find_by_name("absent", weights) is None


def test_the_quantizer_class_writes_qlinear_operators_from_a_calibrators_ranges(job):
    work = job(cnn())
    calibrator = ort.create_calibrator(work.source)
    calibrator.collect_data(Reader(work.samples))
    mode, types = ort.QuantizationMode.QLinearOps, (TensorProto.INT8, TensorProto.UINT8)
    selection = [], [], ["Conv", "Relu", "LSTM"]
    quantizer = ONNXQuantizer(
        onnx.load(work.source),
        True,
        True,
        mode,
        True,
        *types,
        calibrator.compute_data(),
        *selection,
    )
    assert len(nodes(quantizer.quantize_model(), "QLinearConv")) == 3
    quantizer.model.save_model_to_file(work.output)
    assert sqnr(work) > 25


@pytest.mark.parametrize(
    ("first", "printed"),
    [("", "onnxq.ort.quant_utils"), ("import onnxruntime.quantization", "imported already")],
)
def test_the_alias_must_come_before_the_callers_import(first, printed):
    script = f"""{first}
import onnxq.ort.alias
onnxq.ort.alias.install()
from onnxruntime.quantization.quant_utils import QuantType
print(QuantType.__module__)"""
    process = subprocess.run(
        [sys.executable, "-c", script], env=BARE_ENVIRONMENT, capture_output=True, text=True
    )
    assert printed in process.stdout + process.stderr
