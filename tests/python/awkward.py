"""Models that are each awkward in one way, but numerically easy for a correct quantizer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from models import Draw, graphs, nodes, parse, uniform
from onnx import TensorProto, helper, numpy_helper

LOWEST = float(np.finfo(np.float32).min)


@dataclass
class Case:
    text: str
    # How many Convs and matrix products the runtime must run in integers, at least.
    integer: int
    opset: int = 17
    constants: dict[str, Any] = field(default_factory=dict)
    domains: dict[str, int] = field(default_factory=dict)
    edit: Callable[[onnx.ModelProto], object] | None = None
    draw: Draw | None = None
    save: dict[str, Any] = field(default_factory=dict)

    def model(self) -> onnx.ModelProto:
        model = parse(self.text, self.opset, self.domains, **self.constants)
        if self.edit:
            self.edit(model)
        return model


def image(middle: str, opset: int = 17, **constants: object) -> Case:
    """`middle` makes `m`, with 8 channels, from `h` [1,8,8,8], between two Convs."""
    text = f"""(float[1,4,8,8] x) => (float[n,4,rows,columns] y) {{
        h = Conv<pads=[1,1,1,1]>(x, wh[8,4,3,3], bh[8])
        {middle}
        y = Conv(m, wy[4,8,1,1], by[4])
    }}"""
    return Case(text, 2, opset, constants)


def rows(middle: str, opset: int = 17, **constants: object) -> Case:
    """`middle` makes `m`, with 16 columns, from `h` [8,16], between two MatMuls."""
    text = f"""(float[8,16] x) => (float[rows,16] y) {{
        h = MatMul(x, wh[16,16])
        {middle}
        y = MatMul(m, wy[16,16])
    }}"""
    return Case(text, 2, opset, constants)


def changed(case: Case, **changes: Any) -> Case:
    return Case(**{**vars(case), **changes})


def weights_in_constant_nodes(model: onnx.ModelProto) -> None:
    while model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))


def weights_as_inputs(model: onnx.ModelProto) -> None:
    for tensor in model.graph.initializer:
        declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        model.graph.input.append(declared)


def ir_version_3(model: onnx.ModelProto) -> None:
    weights_as_inputs(model)
    model.ir_version = 3


def all_nodes_named(name: str) -> Callable[[onnx.ModelProto], None]:
    def rename(model: onnx.ModelProto) -> None:
        for node in nodes(model):
            node.name = name

    return rename


def to_float16(model: onnx.ModelProto) -> None:
    for graph in graphs(model.graph):
        for tensor in graph.initializer:
            if tensor.data_type == TensorProto.FLOAT:
                values = numpy_helper.to_array(tensor).astype(np.float16)
                tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        for value in [*graph.input, *graph.output]:
            if value.type.tensor_type.elem_type == TensorProto.FLOAT:
                value.type.tensor_type.elem_type = TensorProto.FLOAT16


def scale_weight(name: str, gains: object) -> Callable[[onnx.ModelProto], None]:
    """Multiplies an initializer by `gains` along its first axis."""

    def scale(model: onnx.ModelProto) -> None:
        [tensor] = [t for t in model.graph.initializer if t.name == name]
        values = (numpy_helper.to_array(tensor).T * np.float32(gains)).T
        tensor.CopyFrom(numpy_helper.from_array(values, name))

    return scale


def attention(masking: str, **constants: object) -> Case:
    """`masking` makes `masked` from `scores`, where `keep` is true or `pad` is 0."""
    text = f"""(float[8,16] x, bool[8] keep) => (float[8,16] y) {{
        q = MatMul(x, wq[16,16])
        k = MatMul(x, wk[16,16])
        v = MatMul(x, wv[16,16])
        kt = Transpose(k)
        raw = MatMul(q, kt)
        scores = Div(raw, two)
        hidden = Not(keep)
        pad = Cast<to=1>(hidden)
        {masking}
        p = Softmax(masked)
        mixed = MatMul(p, v)
        y = MatMul(mixed, wy[16,16])
    }}"""
    constants = {"two": 2.0, **constants}
    return Case(text, 4, 17, constants, draw=lambda _, i: {"keep": np.arange(8) < 3 + i % 6})


RELU = image("m = Relu(h)")
ADD_MASK = "penalty = Mul(pad, low)  masked = Add(scores, penalty)"
BATCH_NORM = {"gain": np.linspace(-1.5, 2, 8), "variance": np.linspace(0.5, 2, 8)}
IF = Case(
    """(float[8,16] x, bool flag) => (float[8,16] y) {
        h = MatMul(x, w[16,16])
        r = Relu(h)
        y = If(flag)<
            then_branch = yes () => (float[8,16] a) { a = MatMul(r, w) },
            else_branch = no () => (float[8,16] b) { b = MatMul(h, v[16,16]) }>
    }""",
    1,
)
LOOP = Case(
    """(float[8,16] x) => (float[8,16] y, float[3,8,16] steps) {
        h = MatMul(x, w[16,16])
        y, steps = Loop(three, , h)<body = step (int64 i, bool go, float[8,16] s)
                => (bool more, float[8,16] next, float[8,16] seen) {
            more = Identity(go)
            seen = MatMul(s, v[16,16])
            next = Tanh(seen)
        }>
    }""",
    1,
    constants={"three": 3},
)

STORAGE = {
    "constant_nodes": changed(RELU, edit=weights_in_constant_nodes),
    "weights_as_inputs": changed(RELU, edit=weights_as_inputs),
    "ir_version_3": changed(RELU, opset=8, edit=ir_version_3),
    "external_data": changed(RELU, save={"save_as_external_data": True, "size_threshold": 0}),
    "unnamed_nodes": changed(RELU, edit=all_nodes_named("")),
    "float16": changed(RELU, edit=to_float16),
    "float16_if": changed(IF, edit=to_float16),
    "float16_loop": changed(LOOP, edit=to_float16),
    "float16_island": rows("a = Cast<to=10>(h)  b = Tanh(a)  m = Cast<to=1>(b)"),
    "computed_weight": changed(
        rows("t = Transpose(w[16,16])  u = Mul(t, half)  m = MatMul(h, u)", half=0.25), integer=3
    ),
    "taken_names": rows(
        """h_quantized = Mul(h, h_scale[16])
        h_QuantizeLinear_Output = Add(h_quantized, x_zero_point[16])
        [h_QuantizeLinear] wh_quantized = Tanh(h_QuantizeLinear_Output)
        y_QuantizeLinear_Input = Add(wh_quantized, wh_scale[16])
        x_DequantizeLinear_Output = Neg(y_QuantizeLinear_Input)
        m = Add(x_DequantizeLinear_Output, h)"""
    ),
    "partly_quantized": changed(
        image(
            """codes = QuantizeLinear(h, step, zero)
            real = DequantizeLinear(codes, step, zero)
            w = DequantizeLinear(w_codes, w_step)
            m = Conv(real, w)""",
            step=0.02,
            zero=np.uint8(128),
            w_codes=(np.arange(64) * 37 % 127 - 63).astype(np.int8).reshape(8, 8, 1, 1),
            w_step=0.01,
        ),
        integer=3,
    ),
}

OPSETS = {
    **{f"opset_{opset}": changed(RELU, opset=opset) for opset in range(7, 24)},
    "upsample_7": image('m = Upsample<mode="nearest", scales=[1.0,1.0,2.0,2.0]>(h)', 7),
    "upsample_9": image('m = Upsample<mode="linear">(h, s)', 9, s=[1.0, 1, 2, 2]),
    "resize_10_up": image("m = Resize(h, s)", 10, s=[1.0, 1, 1.5, 2.5]),
    "resize_10_down": image("m = Resize(h, s)", 10, s=[1.0, 1, 0.4, 0.75]),
    "resize_10_up_and_down": image("m = Resize(h, s)", 10, s=[1.0, 1, 1.5, 0.75]),
    "resize_10_linear": image('m = Resize<mode="linear">(h, s)', 10, s=[1.0, 1, 2, 2]),
    "resize_11": image(
        'm = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(h, roi, s)',
        11,
        roi=np.empty(0),
        s=[1.0, 1, 2, 2],
    ),
    "resize_10_given_scales": Case(
        """(float[1,4,8,8] x, float[4] s) => (float[1,8,rows,columns] y) {
            h = Conv(x, w[8,4,1,1])  y = Resize(h, s)
        }""",
        1,
        10,
        draw=lambda _, i: {"s": np.float32([1, 1, 0.75 + i % 2, 0.75])},
    ),
    "clip_attributes": image("m = Clip<min=0.0, max=1.0>(h)", 7),
    "clip_one_attribute": image("m = Clip<max=0.5>(h)", 10),
    "pad_attributes": image("m = Pad<pads=[0,0,1,1,0,0,2,0], value=3.0>(h)", 9),
    "slice_attributes": image("m = Slice<starts=[1,-5], ends=[7,1000], axes=[2,3]>(h)", 9),
    "topk_attribute": image("m, where = TopK<k=3>(h)", 9),
    "split_attribute": image("a, m = Split<axis=2, split=[3,5]>(h)", 11),
    "dropout_attribute": image("m, mask = Dropout<ratio=0.5>(h)", 7),
    "squeeze_attributes": image(
        """a = ReduceSum<axes=[2]>(h)  b = Squeeze<axes=[2]>(a)  m = Unsqueeze<axes=[3]>(b)""", 11
    ),
    "batch_norm_7": image(
        "m = BatchNormalization<spatial=1>(h, gain, shift[8], mean[8], variance)", 7, **BATCH_NORM
    ),
    "scatter_9": rows("m = Scatter<axis=1>(h, at, new[1,2])", 9, at=[[3, 5]]),
    **{
        f"{op.lower()}_11": Case(
            f"""(float[n,4,2,2] x) => (y, z) {{
                y = Conv(x, w[4,4,1,1])
                z = {op}<axis={axis}>({source})
            }}""",
            1,
            11,
        )
        for op, axis, source in [("Softmax", 2, "y"), ("LogSoftmax", 1, "y"), ("Hardmax", 2, "x")]
    },
    "softmax_11_in_a_branch": Case(
        """(float[2,4,16] x, bool flag) => (float[2,4,16] y) {
            h = MatMul(x, w[16,16])
            y = If(flag)<
                then_branch = yes () => (float[2,4,16] a) { a = Softmax(h) },
                else_branch = no () => (float[2,4,16] b) { b = Softmax<axis=0>(h) }>
        }""",
        1,
        11,
    ),
}

STRUCTURE = {
    "if_reads_outer_scope": IF,
    "loop": LOOP,
    "scan": Case(
        """(float[4,16] x, float[5,4,16] inputs) => (float[4,16] y, float[5,4,16] all) {
            h = MatMul(x, w[16,16])
            y, all = Scan(h, inputs)<num_scan_inputs=1, body = step (float[4,16] s, float[4,16] e)
                    => (float[4,16] next, float[4,16] out) {
                out = Gemm(e, v[16,16], c[16])
                next = Add(s, out)
            }>
        }""",
        1,
    ),
    "siblings_reuse_names": Case(
        """(float[8,16] x, bool flag) => (float[8,16] y) {
            h = MatMul(x, w[16,16])
            y = If(flag)<
                then_branch = g () => (float[8,16] o) { t = MatMul(h, v[16,16])  o = Relu(t) },
                else_branch = g () => (float[8,16] o) { t = Mul(h, ten)  o = MatMul(t, v[16,16]) }>
        }""",
        1,
        constants={"ten": 10.0},
    ),
    "nested_functions": Case(
        """(float[8,16] x) => (float[8,16] y) {
            h = local.Block<slope=0.3>(x, w[16,16])
            y = local.Block<slope=0.7>(h, v[16,16])
        }
        <domain: "local", opset_import: ["": 17, "local": 1]>
        Block<slope>(a, b) => (c) { t = local.Dense(a, b)  c = LeakyRelu<alpha: float = @slope>(t) }
        <domain: "local", opset_import: ["": 17]>
        Dense(a, b) => (c) { c = MatMul(a, b) }""",
        2,
        domains={"local": 1},
        edit=lambda model: [scale_weight(name, 0.25)(model) for name in "wv"],
    ),
    "microsoft_operators": changed(
        rows("g = com.microsoft.BiasGelu(h, b[16])  m = com.microsoft.QuickGelu(g)"),
        domains={"com.microsoft": 1},
    ),
    "unused_domains": changed(RELU, domains={"ai.onnx.ml": 3, "com.microsoft": 1}),
    "unsorted_nodes": changed(RELU, edit=lambda model: model.graph.node.reverse()),
    "output_feeds_relu": Case(
        """(float[8,16] x) => (y, h) {
            h = MatMul(x, w[16,16])  r = Relu(h)  y = MatMul(r, v[16,16])
        }""",
        2,
    ),
    "outputs_that_compute_nothing": Case(
        """(float[8,16] x) => (y, again, copy, float[8,16] x, float[2] table) {
            y = MatMul(x, w[16,16])  again = Identity(y)  copy = Identity(x)
        }""",
        1,
        constants={"table": [1.0, 2.0]},
    ),
    "weight_is_an_output": Case("(float[8,6] x) => (y, float[6,8] w) { y = MatMul(x, w[6,8]) }", 1),
    "output_feeds_relu_conv": Case(
        """(float[1,4,8,8] x) => (y, h) {
            h = Conv(x, w[8,4,3,3])  r = Relu(h)  y = Conv(r, v[4,8,1,1])
        }""",
        2,
    ),
    "branch_and_outer_graph_read_one_tensor": Case(
        """(float[1,4,8,8] x, bool flag) => (float[1,4,8,8] y) {
            h = Conv(x, w[4,4,1,1])
            y = If(flag)<
                then_branch = yes () => (a) { a = Relu(h) },
                else_branch = no () => (b) { b = Conv(x, v[4,4,1,1]) }>
        }""",
        2,
    ),
    "unused_input": Case("(float[8,16] x, float[3] idle) => (y) { y = MatMul(x, w[16,16]) }", 1),
    "shared_weight_and_bias": Case(
        """(float[1,4,8,8] x, float[1,4,8,8] z) => (y, faint) {
            y = Conv(x, w[4,4,3,3], b[4])
            faint = Conv(z, w, b)
        }""",
        2,
        draw=lambda rng, _: {"z": uniform(rng, 1, 4, 8, 8) / 10},
    ),
    "weight_shared_across_axes": changed(rows("m = Gemm<transB=1>(h, wh)"), integer=3),
    "tied_embedding": Case(
        """(int64[n] ids) => (y) {
            e = Gather(table[32,16], ids)
            h = MatMul(e, w[16,16])
            t = Transpose(table)
            y = MatMul(h, t)
        }""",
        2,
    ),
    "square_of_a_tensor": rows("m = Mul(h, h)"),
    "residual_sum": image("c = Conv(h, w[8,8,1,1])  s = Sum(h, c, c)  m = Relu(s)"),
    "batch_norm_of_a_shared_tensor": image(
        "n = BatchNormalization(h, gain, shift[8], mean[8], variance)  m = Add(n, h)", **BATCH_NORM
    ),
    "zipmap_output": Case(
        """(float[8,16] x) => (seq(map(int64, float)) y) {
            h = Gemm(x, w[16,3], b[3])
            p = Softmax(h)
            y = ai.onnx.ml.ZipMap<classlabels_int64s=[4,5,6]>(p)
        }""",
        1,
        domains={"ai.onnx.ml": 1},
    ),
    "sequence_output": Case(
        "(float[8,16] x) => (y) { h = MatMul(x, w[16,16])  y = SplitToSequence(h) }", 1
    ),
}


def layer(shape: str, body: str, integer: int = 1, **constants: object) -> Case:
    return Case(f"(float[{shape}] x) => (y) {{ {body} }}", integer, constants=constants)


LAYERS = {
    "conv_1d": layer("2,4,16", "y = Conv<dilations=[2]>(x, w[8,4,3], b[8])"),
    "conv_3d": layer("1,4,4,4,4", "y = Conv(x, w[8,4,2,2,2], b[8])"),
    "conv_same_padding": layer("1,4,7,7", 'y = Conv<auto_pad="SAME_LOWER">(x, w[8,4,2,2])'),
    "depthwise": layer("1,8,8,8", "y = Conv<group=8>(x, w[8,1,3,3], b[8])"),
    "depthwise_multiplier": layer("1,4,8,8", "y = Conv<group=4>(x, w[8,1,3,3], b[8])"),
    "conv_computed_bias": layer(
        "1,4,8,8", "b = ReduceMax<axes=[0,2,3], keepdims=0>(x)  y = Conv(x, w[4,4,3,3], b)", 0
    ),
    "conv_computed_weight": image("w = Reshape(h, shape)  m = Conv(h, w)", shape=[8, 8, 2, 4]),
    "grouped_conv_transpose": layer(
        "1,8,4,4", "y = ConvTranspose<group=2, strides=[2,2]>(x, w[8,3,2,2], b[6])", 0
    ),
    "conv_transpose_batch_norm": image(
        """t = ConvTranspose<group=2>(h, w[8,4,2,2])
        m = BatchNormalization(t, gain, shift[8], mean[8], variance)""",
        **BATCH_NORM,
    ),
    "gemm_alpha": layer("16,16", "y = Gemm<alpha=2.5, transB=1>(x, w[16,16], b[16])"),
    "gemm_beta": layer("16,16", "y = Gemm<beta=-3.0, transA=1>(x, w[16,16], b[16])"),
    "gemm_scalar_c": layer("8,16", "y = Gemm(x, w[16,12], c)", c=0.75),
    "gemm_row_c": layer("8,16", "y = Gemm(x, w[16,12], c[1,12])"),
    "gemm_column_c": layer("12,16", "y = Gemm(x, w[16,12], c[12,1])", 0),
    "gemm_matrix_c": layer("4,16", "y = Gemm<beta=2.0>(x, w[16,12], c[4,12])", 0),
    "gemm_computed_c": layer("8,16", "y = Gemm<beta=0.5>(x, w[16,16], x)", 0),
    "gemm_constant_left": layer("16,8", "y = Gemm(w[12,16], x)", 0),
    "matmul_constant_left": layer("16,8", "y = MatMul(w[12,16], x)", 0),
    "matmul_vector_weight": layer("8,64", "y = MatMul(x, w[64])", 0),
    "matmul_vector_input": layer("16", "y = MatMul(x, w[16,12])"),
    "matmul_stacked_weight": layer("3,8,16", "y = MatMul(x, w[3,16,12])"),
    "matmul_bias_static": layer("2,8,16", "h = MatMul(x, w[16,12])  y = Add(h, b[12])"),
    "matmul_bias_then_float": layer(
        "2,8,16", "h = MatMul(x, w[16,12])  a = Add(b[12], h)  y = Erf(a)"
    ),
    "matmul_bias_dynamic": layer("n,t,16", "h = MatMul(x, w[16,12])  y = Add(h, b[12])"),
    "matmul_relu_then_float": layer("8,16", "h = MatMul(x, w[16,16])  r = Relu(h)  y = Tanh(r)"),
    "gemm_relu_then_float": layer("8,16", "h = Gemm(x, w[16,16], b[16])  r = Relu(h)  y = Tanh(r)"),
    "clip_off_zero": image("m = Clip(h, low, high)", low=0.25, high=1.0),
    "clip_below_zero": image("m = Clip(h, low, high)", low=-1.0, high=-0.25),
    "clip_off_the_grid": image("m = Clip(h, low, high)", low=-0.3337, high=0.7),
    "clip_computed_bound": image("high = ReduceMax<keepdims=0>(x)  m = Clip(h, , high)"),
    "average_pool_dilations": image("m = AveragePool<kernel_shape=[2,2], dilations=[2,2]>(h)", 19),
    "average_pool_unit_dilations": image(
        "m = AveragePool<kernel_shape=[2,2], dilations=[1,1]>(h)", 19
    ),
    "average_pool_ceil_mode": image(
        """m = AveragePool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1], ceil_mode=1,
            count_include_pad=1>(h)"""
    ),
    "max_pool_indices": image(
        """p, at = MaxPool<kernel_shape=[1,1]>(h)
        f = Cast<to=1>(at)  s = Sin(f)  m = Add(p, s)"""
    ),
    "resize_cubic": image('m = Resize<mode="cubic">(h, , s)', s=[1.0, 1, 2, 2]),
    "resize_extrapolates": image(
        """m = Resize<coordinate_transformation_mode="tf_crop_and_resize",
            extrapolation_value=5.0>(h, roi, , size)""",
        roi=[0.0, 0, -0.5, 0, 1, 1, 1.5, 1],
        size=[1, 8, 8, 8],
    ),
    "pad_with_a_value": image("m = Pad(h, pads, v)", pads=[0, 0, 1, 1] * 2, v=-4.0),
    "per_channel_add_and_mul": image("r = Relu(h)  a = Mul(r, g[8,1,1])  m = Add(a, s[8,1,1])"),
    "negative_scalar": image("r = Relu(h)  a = Mul(r, k)  m = Div(a, k)", k=-3.0),
    "scalar_over_tensor": image("s = Sigmoid(h)  a = Add(s, one)  m = Div(one, a)", one=1.0),
    "scalar_adds_a_dimension": Case(
        """(float[16] x) => (y) {
            h = MatMul(x, w[16,16])  r = Relu(h)  m = Mul(r, k)  y = MatMul(m, v[16,16])
        }""",
        2,
        constants={"k": [[2.0]]},
    ),
}

VALUES = {
    "bias_overflows_int32": changed(RELU, edit=scale_weight("wy", [1, 1e-9, 1, 1e-12])),
    "zero_channel": changed(RELU, edit=scale_weight("wy", [1, 0, 1, 1])),
    "zero_activation": changed(
        image("dead = Conv(h, w[8,8,1,1])  c = Conv(dead, v[8,8,1,1], b[8])  m = Add(h, c)"),
        edit=scale_weight("w", 0),
    ),
    "denormal_weight": changed(RELU, edit=scale_weight("wy", 1e-41)),
    "tiny_inputs": changed(rows("m = Relu(h)"), draw=lambda r, _: {"x": uniform(r, 8, 16) / 1e9}),
    "huge_inputs": changed(rows("m = Relu(h)"), draw=lambda r, _: {"x": uniform(r, 8, 16) * 1e15}),
    "mask_1e4": attention(ADD_MASK, low=-1e4),
    "mask_1e9": attention(ADD_MASK, low=-1e9),
    "mask_lowest": attention(ADD_MASK, low=LOWEST),
    "mask_subtracted": attention("cut = Mul(pad, big)  masked = Sub(scores, cut)", big=1e4),
    "mask_constant": attention("masked = Add(scores, c)", c=np.repeat([0, -1e4], 4)),
    "mask_where_infinity": attention("masked = Where(keep, scores, low)", low=-np.inf),
    "mask_where_1e4": attention("masked = Where(keep, scores, low)", low=-1e4),
    "decode_tail": Case(
        """(float[1,4,8,8] x) => (y) {
            h = Conv(x, w[8,4,1,1], b[8])
            flat = Reshape(h, shape)
            offsets, logits = Split<axis=1>(flat)
            cells = Add(offsets, grid)
            boxes = Mul(cells, stride)
            scores = Sigmoid(logits)
            y = Concat<axis=1>(boxes, scores)
        }""",
        1,
        constants={"shape": [1, 8, -1], "grid": np.linspace(0, 20, 4)[:, None], "stride": 32.0},
    ),
    "softmax_over_a_long_axis": layer(
        "4,16", "h = MatMul(x, w[16,512])  p = Softmax(h)  y = MatMul(p, v[512,16])"
    ),
    "log_of_a_softmax": layer(
        "8,16", "h = MatMul(x, w[16,16])  s = Mul(h, k)  p = Softmax(s)  y = Log(p)", k=8.0
    ),
}

INPUTS = {
    "varying_shapes": layer("n,4,rows,columns", "h = Conv(x, w[8,4,3,3])  y = Relu(h)"),
    "empty_tensor": Case(
        """(float[8,16] x, float[n,16] past) => (float[all,16] y) {
            a = MatMul(past, u[16,16])
            b = MatMul(x, v[16,16])
            both = Concat<axis=0>(a, b)
            y = MatMul(both, w[16,16])
        }""",
        3,
        draw=lambda rng, i: {"past": uniform(rng, i % 2 * 5, 16)},
    ),
    "integers_stay_exact": Case(
        """(int64[n] ids, bool[n,1] keep) => (float[n,4,4] y, next) {
            next = Add(ids, one)
            e = Gather(table[33,16], next)
            h = MatMul(e, w[16,16])
            kept = Where(keep, h, zero)
            count = Shape<end=1>(h)
            shape = Concat<axis=0>(count, heads)
            y = Reshape(kept, shape)
        }""",
        1,
        constants={"one": 1, "zero": 0.0, "heads": [4, 4]},
    ),
    "float_shape_arithmetic": Case(
        """(float[1,4,rows,columns] x) => (float[1,4,a,b] y) {
            h = Conv(x, w[8,4,1,1])
            shape = Shape(h)
            f = Cast<to=1>(shape)
            grown = Mul(f, factors)
            size = Cast<to=7>(grown)
            m = Resize(h, , , size)
            y = Conv(m, v[4,8,1,1])
        }""",
        2,
        constants={"factors": [1.0, 1, 3, 7]},
    ),
    "uint8_image": Case(
        """(uint8[1,8,8,3] x) => (y) {
            f = Cast<to=1>(x)
            t = Transpose<perm=[0,3,1,2]>(f)
            s = Div(t, k)
            y = Conv(s, w[8,3,3,3], b[8])
        }""",
        1,
        constants={"k": 255.0},
    ),
}

CASES = STORAGE | OPSETS | STRUCTURE | LAYERS | VALUES | INPUTS
