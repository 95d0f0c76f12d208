"""Small seeded models, written in ONNX's text syntax, and samples for them."""

import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

Sample = dict[str, np.ndarray]
# Given a generator and a sample's index, the inputs that should not be drawn the usual way.
Draw = Callable[[np.random.Generator, int], Sample]

_WEIGHT = re.compile(r"\b(?!(?:float|double|u?int|bool|string)\d*\[)([a-z]\w*)\[([\d,]+)\]")


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph and every graph nested in it."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs(attribute.g)


def nodes(model: onnx.ModelProto, *ops: str) -> list[onnx.NodeProto]:
    """The nodes of these operators, or all nodes, subgraphs included."""
    return [n for g in graphs(model.graph) for n in g.node if not ops or n.op_type in ops]


def initializers(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    return {t.name: numpy_helper.to_array(t) for g in graphs(model.graph) for t in g.initializer}


def uniform(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.uniform(-1, 1, shape).astype(np.float32)


def _random_weight(rng: np.random.Generator, op: str, shape: list[int]) -> np.ndarray:
    """Values that roughly keep the variance, with rows and columns of different magnitude."""
    values = uniform(rng, *shape)
    if len(shape) == 1:
        return values / 4
    for axis in {0, 1, len(shape) - 1}:
        gains = rng.uniform(0.7, 1.3, shape[axis])
        values *= gains.reshape([-1 if i == axis else 1 for i in range(len(shape))])
    fan_in = {"Conv": np.prod(shape[1:]), "ConvTranspose": shape[0]}.get(op)
    if op in ("MatMul", "Gemm"):
        fan_in = shape[-2]
    return values * np.float32(np.sqrt(3 / (fan_in or 3)))


def _constant(value: object) -> np.ndarray:
    array = np.asarray(value)
    return array.astype(np.float32) if array.dtype == np.float64 else array


def parse(
    text: str, opset: int = 17, domains: dict[str, int] | None = None, **constants: object
) -> onnx.ModelProto:
    """Builds a model from `(inputs) => (outputs) { nodes }` and any functions after it.

    Beyond ONNX's syntax:
    - an argument such as `w[8,4,3,3]` is a random initializer `w` of the graph that names it;
    - `constants` become initializers too, float32 or int64 unless they are arrays of another type;
    - outputs without a type get the inferred one;
    - a node without a name is called after its operator and first output, as in `Conv_h`.
    """
    model = onnx.parser.parse_model("<ir_version: 8> main " + _WEIGHT.sub(r'"\1[\2]"', text))
    model.opset_import.append(helper.make_opsetid("", opset))
    model.ir_version = max(4, helper.find_min_ir_version_for(model.opset_import))
    model.opset_import.extend(helper.make_opsetid(*entry) for entry in (domains or {}).items())
    if model.functions:
        model.ir_version = max(8, model.ir_version)
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(_constant(value), name))
    rng = np.random.default_rng(zlib.crc32("".join(text.split()).encode()))
    for graph in graphs(model.graph):
        for node in graph.node:
            node.name = node.name or f"{node.op_type}_{node.output[0]}"
            for index, argument in enumerate(node.input):
                if match := _WEIGHT.fullmatch(argument):
                    shape = [int(size) for size in match[2].split(",")]
                    weight = _random_weight(rng, node.op_type, shape)
                    graph.initializer.append(numpy_helper.from_array(weight, match[1]))
                    node.input[index] = match[1]
    model = onnx.shape_inference.infer_shapes(model)
    for graph in graphs(model.graph):
        del graph.value_info[:]
    return model


def cnn(opset: int = 17, shape: str = "1,4,8,8", **constants: object) -> onnx.ModelProto:
    """Three ordinary Convs, for tests that are about something else."""
    return parse(
        f"""(float[{shape}] x) => (y) {{
            a = Conv<pads=[1,1,1,1]>(x, wa[8,4,3,3], ba[8])
            ra = Relu(a)
            b = Conv<pads=[1,1,1,1]>(ra, wb[8,8,3,3], bb[8])
            rb = Relu(b)
            y = Conv(rb, wy[4,8,1,1], by[4])
        }}""",
        opset,
        **constants,
    )


def draw_samples(
    model: onnx.ModelProto, count: int, draw: Draw | None = None, seed: int = 0
) -> list[Sample]:
    """Floats in [-1, 1), integers in [0, 32) and booleans; named dimensions vary from 4 to 9."""
    rng = np.random.default_rng(seed)
    defaulted = {tensor.name for tensor in model.graph.initializer}
    samples = []
    for index in range(count):
        sample = draw(rng, index) if draw else {}
        sizes: dict[str, int] = {}
        for value in model.graph.input:
            if value.name in defaulted | sample.keys() or value.type.HasField("optional_type"):
                continue
            dtype = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            shape = [
                dim.dim_value or sizes.setdefault(dim.dim_param, int(rng.integers(4, 10)))
                for dim in value.type.tensor_type.shape.dim
            ]
            if dtype.kind == "f":
                array = uniform(rng, *shape)
            elif dtype.kind == "b":
                array = rng.random(shape) < 0.7 if shape else index % 2 == 0
            else:
                array = rng.integers(0, 32, shape)
            sample[value.name] = np.asarray(array, dtype)
        samples.append(sample)
    return samples


def save_samples(folder: Path, samples: list[Sample]) -> Path:
    """Writes 000.npz, 001.npz and so on."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, sample in enumerate(samples):
        np.savez(folder / f"{index:03}.npz", **sample)
    return folder


def mobile_net() -> onnx.ModelProto:
    """Depthwise Conv, Relu6, a residual Add, Concat, pools and a classifier."""
    return parse(
        """(float[1,3,16,16] x) => (y) {
            a = Conv<pads=[1,1,1,1]>(x, wa[16,3,3,3], ba[16])
            ra = Relu(a)
            d = Conv<pads=[1,1,1,1], group=16>(ra, wd[16,1,3,3], bd[16])
            rd = Clip(d, zero, six)
            p = Conv(rd, wp[16,16,1,1], bp[16])
            sum = Add(p, ra)
            most = MaxPool<kernel_shape=[2,2], strides=[2,2]>(sum)
            mean = AveragePool<kernel_shape=[2,2], strides=[2,2]>(rd)
            both = Concat<axis=1>(most, mean)
            c = Conv(both, wc[16,32,1,1], bc[16])
            rc = Relu(c)
            pooled = GlobalAveragePool(rc)
            flat = Flatten(pooled)
            y = Gemm<transB=1>(flat, wy[16,16], by[16])
        }""",
        13,
        zero=0.0,
        six=6.0,
    )


def offset_differences() -> tuple[onnx.ModelProto, Draw]:
    """The first layer takes differences of inputs that share a large offset."""
    text = """(float[1,2,16,16] x) => (y) {
        a = Conv(x, differences)  b = Conv<pads=[1,1,1,1]>(a, wb[32,8,3,3])  r = Relu(b)
        y = Conv<pads=[1,1,1,1]>(r, wy[32,32,3,3])  }"""
    differences = np.outer(np.linspace(0.5, 1, 8), [1, -1]).reshape(8, 2, 1, 1)
    return (
        parse(text, differences=differences),
        lambda rng, _: {"x": uniform(rng, 1, 2, 16, 16) + 60 * uniform(rng, 1, 1, 16, 16)},
    )


def transformer() -> onnx.ModelProto:
    """One block, with LayerNorm and GELU spelled out as old exporters do."""
    return parse(
        """(int64[1,8] ids) => (y) {
            e = Gather(table[32,48], ids)
            mean = ReduceMean<axes=[-1]>(e)  d = Sub(e, mean)  square = Pow(d, two)
            variance = ReduceMean<axes=[-1]>(square)  padded = Add(variance, epsilon)
            deviation = Sqrt(padded)  unit = Div(d, deviation)
            scaled = Mul(unit, gamma)  n = Add(scaled, beta[48])
            q = MatMul(n, wq[48,48])  k = MatMul(n, wk[48,48])  v = MatMul(n, wv[48,48])
            kt = Transpose<perm=[0,2,1]>(k)  raw = MatMul(q, kt)  scores = Div(raw, seven)
            p = Softmax(scores)  mixed = MatMul(p, v)  stream = Add(mixed, e)
            up = MatMul(stream, wu[48,80])  h = Add(up, bu[80])
            z = Div(h, root)  erf = Erf(z)  gate = Add(erf, one)  g = Mul(h, gate)  a = Mul(g, half)
            y = MatMul(a, wy[80,24])
        }""",
        13,
        two=2.0,
        epsilon=1e-5,
        gamma=np.linspace(0.5, 1.5, 48),
        seven=7.0,
        root=2**0.5,
        one=1.0,
        half=0.5,
    )
