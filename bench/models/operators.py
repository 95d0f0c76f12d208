"""A small model for each of ONNX's operators on tensors of numbers, in its commonest use.

Each reads `x` and `z`, which are normal noise, and `p`, which lies between 0.2 and 0.9. A name
such as `w[8,4]` is a random constant of that shape.
"""

import re

import numpy as np
import onnx
import onnx.parser

from bench.entry import Feed

SHAPE = (1, 4, 6, 8)
INPUTS = ("x", "z", "p")

_OF_ANY = """Abs Asinh Atan Ceil Celu Cos Cosh Dropout Elu Erf Exp Flatten Floor Gelu
    GlobalAveragePool GlobalLpPool GlobalMaxPool HardSigmoid HardSwish Hardmax Identity LeakyRelu
    LogSoftmax LpNormalization MeanVarianceNormalization Mish Neg Relu Round Selu Shrink Sigmoid
    Sign Sin Sinh Softmax Softplus Softsign Swish Tanh ThresholdedRelu Transpose Trilu"""
_OF_POSITIVE = "Acos Asin Atanh Log Sqrt Tan"
_OF_TWO = "Add Max Mean Min Mul Sub Sum"
_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_COMPARISONS = "Equal Greater GreaterOrEqual Less LessOrEqual"
_CHOICE = "y = Where(c, x, z)"
_SEQUENCE = "s = Reshape(x, steps)"

GRAPHS = {
    **{op: f"y = {op}(x)" for op in _OF_ANY.split()},
    **{op: f"y = {op}(p)" for op in _OF_POSITIVE.split()},
    **{op: f"y = {op}(x, z)" for op in _OF_TWO.split()},
    **{f"Reduce{op}": f"y = Reduce{op}(p, last)" for op in _REDUCTIONS.split()},
    **{op: f"c = {op}(x, z)  {_CHOICE}" for op in _COMPARISONS.split()},
    **{
        op: f"a = Less(x, z)  b = Less(x, p)  c = {op}(a, b)  {_CHOICE}"
        for op in ("And", "Or", "Xor")
    },
    **{op: f"i = {op}<axis=3>(x)  y = GatherElements<axis=3>(x, i)" for op in ("ArgMax", "ArgMin")},
    **{op: f"c = {op}(x)  {_CHOICE}" for op in ("IsInf", "IsNaN")},
    "Acosh": "a = Add(p, two)  y = Acosh(a)",
    "Attention": "y = Attention(x, z, p)",
    "AveragePool": "y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(x)",
    "BatchNormalization": "y = BatchNormalization(x, g[4], b[4], m[4], variances)",
    "Cast": "c = Less(x, z)  f = Cast<to=1>(c)  y = Mul(f, p)",
    "Clip": "y = Clip(x, zero, two)",
    "Concat": "y = Concat<axis=1>(x, z)",
    "Conv": "y = Conv(x, w[8,4,3,3])",
    "ConvTranspose": "y = ConvTranspose<strides=[2,2]>(x, w[4,8,2,2])",
    "CumSum": "y = CumSum(x, three)",
    "DepthToSpace": "y = DepthToSpace<blocksize=2>(x)",
    "Div": "y = Div(x, p)",
    "Einsum": 'y = Einsum<equation="bhij,bhkj->bhik">(x, z)',
    "Expand": "y = Expand(x, doubled)",
    "Gather": "y = Gather<axis=1>(x, picks)",
    "GatherElements": "y = GatherElements<axis=3>(x, places)",
    "GatherND": "y = GatherND(x, pairs)",
    "Gemm": "f = Flatten<axis=3>(x)  y = Gemm(f, w[8,5])",
    "GridSample": "g = Reshape(p, grid)  y = GridSample(x, g)",
    "GroupNormalization": "y = GroupNormalization<num_groups=2>(x, g[4], b[4])",
    "GRU": f"{_SEQUENCE}  y = GRU<hidden_size=4>(s, w[1,12,32], r[1,12,4])",
    "InstanceNormalization": "y = InstanceNormalization(x, g[4], b[4])",
    "LayerNormalization": "y = LayerNormalization(x, g[8], b[8])",
    "LpPool": "y = LpPool<kernel_shape=[2,2]>(x)",
    "LRN": "y = LRN<size=3>(x)",
    "LSTM": f"{_SEQUENCE}  y = LSTM<hidden_size=4>(s, w[1,16,32], r[1,16,4])",
    "MatMul": "y = MatMul(x, w[8,5])",
    "MaxPool": "y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)",
    "Mod": "y = Mod<fmod=1>(p, half)",
    "Not": f"a = Less(x, z)  c = Not(a)  {_CHOICE}",
    "Pad": "y = Pad(x, margins)",
    "Pow": "y = Pow(p, two)",
    "PRelu": "y = PRelu(x, slope[4,1,1])",
    "Reciprocal": "a = Mul(p, two)  y = Reciprocal(a)",
    "Reshape": "y = Reshape(x, steps)",
    "Resize": 'y = Resize<mode="linear">(x, , , larger)',
    "RMSNormalization": "y = RMSNormalization(x, g[8])",
    "RNN": f"{_SEQUENCE}  y = RNN<hidden_size=4>(s, w[1,4,32], r[1,4,4])",
    "RoiAlign": "y = RoiAlign<output_height=2, output_width=2, sampling_ratio=2>(x, box, first)",
    "RotaryEmbedding": "y = RotaryEmbedding(x, c[1,6,4], s[1,6,4])",
    "ScatterElements": "y = ScatterElements<axis=3>(x, places, u[1,4,6,2])",
    "ScatterND": "y = ScatterND(x, pairs, u[2,6,8])",
    "Slice": "y = Slice(x, first, second, last)",
    "SpaceToDepth": "y = SpaceToDepth<blocksize=2>(x)",
    "Split": "a, b = Split<axis=1, num_outputs=2>(x)  y = Add(a, b)",
    "Squeeze": "y = Squeeze(x, first)",
    "Tile": "y = Tile(x, repeats)",
    "TopK": "y, i = TopK(x, second)",
    "Unsqueeze": "y = Unsqueeze(x, first)",
    "Where": f"c = Less(x, p)  {_CHOICE}",
}
OPSETS = {"Attention": 23, "RMSNormalization": 23, "RotaryEmbedding": 23, "Swish": 24}
USUAL_OPSET = 21

_CONSTANTS = {
    "box": [[1.0, 1.0, 5.0, 4.0]],
    "doubled": [2, 4, 6, 8],
    "first": [0],
    "grid": [1, 12, 8, 2],
    "half": 0.5,
    "larger": [1, 4, 12, 16],
    "last": [3],
    "margins": [0, 0, 1, 1, 0, 0, 1, 1],
    "pairs": [[0, 1], [0, 3]],
    "picks": [2, 0],
    "places": np.tile([5, 2], (1, 4, 6, 1)).tolist(),
    "repeats": [1, 1, 2, 1],
    "second": [2],
    "steps": [6, 1, 32],
    "three": 3,
    "two": 2.0,
    "variances": [0.5, 1.0, 1.5, 2.0],
    "zero": 0.0,
}
_RANDOM_CONSTANT = re.compile(r"(\w+)\[([\d,]+)\](?=[,)])")


def build(op: str) -> onnx.ModelProto:
    rng = np.random.default_rng(0)
    graph = GRAPHS[op]
    words = set(re.findall(r"\w+", graph))
    constants = {name: np.array(_CONSTANTS[name]) for name in sorted(words & _CONSTANTS.keys())}
    for name, sizes in _RANDOM_CONSTANT.findall(graph):
        constants[name] = rng.uniform(-1, 1, [int(size) for size in sizes.split(",")])
    used = [name for name in INPUTS if name in words]
    inputs = ", ".join(f"float{list(SHAPE)} minus_{name}" for name in used)
    # At the edge of a graph, a provider may skip the pairs and run an operator in float.
    before = "  ".join(f"{name} = Conv(minus_{name}, negation)" for name in used)
    constants["negation"] = -np.eye(SHAPE[1])[:, :, None, None]
    after = "row = Reshape(y, one_row)  minus_y = Conv(row, minus_one)"
    constants |= {"one_row": np.array([1, 1, 1, -1]), "minus_one": -np.ones((1, 1, 1, 1))}
    body = _RANDOM_CONSTANT.sub(r"\1", graph)
    model = onnx.parser.parse_model(
        f'<ir_version: 11, opset_import: ["": {OPSETS.get(op, USUAL_OPSET)}]>'
        f"trial ({inputs}) => (float[1,1,1,n] minus_y) {{ {before}  {body}  {after} }}"
    )
    for name, values in constants.items():
        typed = values.astype(np.float32 if values.dtype.kind == "f" else np.int64)
        model.graph.initializer.append(onnx.numpy_helper.from_array(typed, name))
    return onnx.shape_inference.infer_shapes(model)


def draw(model: onnx.ModelProto, rng: np.random.Generator) -> Feed:
    return {
        port.name: -(
            rng.uniform(0.2, 0.9, SHAPE) if port.name == "minus_p" else rng.normal(size=SHAPE)
        ).astype(np.float32)
        for port in model.graph.input
    }
