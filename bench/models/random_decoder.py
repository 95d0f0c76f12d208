"""A decoder of about Llama-3.2-1B's shape with random weights, for time and memory only."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

WIDTH, LAYERS, VOCABULARY, HEAD_SIZE = 2048, 16, 128256, 64
HEADS = WIDTH // HEAD_SIZE
CACHES = [f"{layer}.{kind}" for layer in range(LAYERS) for kind in ("key", "value")]

START = f"""
    two = Constant<value_float = 2.0>()
    epsilon = Constant<value_float = 0.00001>()
    scale = Constant<value_float = {HEAD_SIZE**-0.5}>()
    zero = Constant<value_float = 0.0>()
    hidden = Constant<value_float = -3.0e38>()
    gain = Constant<value_floats = {[1.0, 0.5] * (WIDTH // 2)}>()
    one = Constant<value_int = 1>()
    by_head = Constant<value_ints = [0, 0, {HEADS}, {HEAD_SIZE}]>()
    by_token = Constant<value_ints = [0, 0, {WIDTH}]>()
    key_axes = Constant<value_ints = [1, 2]>()
    query_axes = Constant<value_ints = [1, 3]>()
    ones = Max(attention_mask, one)
    places = CumSum<exclusive = 1>(ones, one)
    length = Shape<start = 1>(input_ids)
    first_new = Neg(length)
    end = Shape<start = 1>(attention_mask)
    token_axis = Constant<value_ints = [1]>()
    new_places = Slice(places, first_new, end, token_axis)
    key_places = Unsqueeze(places, key_axes)
    query_places = Unsqueeze(new_places, query_axes)
    is_future = Greater(key_places, query_places)
    key_flags = Unsqueeze(attention_mask, key_axes)
    is_padding = Less(key_flags, one)
    is_hidden = Or(is_future, is_padding)
    mask = Where(is_hidden, hidden, zero)
    stream0 = Gather(table, input_ids)
"""


def _norm(source: str, name: str) -> str:
    return f"""
    {name}_squares = Pow({source}, two)
    {name}_mean = ReduceMean<axes = [-1]>({name}_squares)
    {name}_power = Add({name}_mean, epsilon)
    {name}_root = Sqrt({name}_power)
    {name}_unit = Div({source}, {name}_root)
    {name} = Mul({name}_unit, gain)
    """


def _layer(i: int) -> str:
    projections = "".join(
        f"""
        {kind}_flat{i} = MatMul(normed{i}, w_{kind}{i})
        {kind}_split{i} = Reshape({kind}_flat{i}, by_head)
        {kind}{i} = Transpose<perm = [0, 2, 1, 3]>({kind}_split{i})
        """
        for kind in ("query", "key", "value")
    )
    return f"""
    {_norm(f"stream{i}", f"normed{i}")} {projections}
    "present.{i}.key" = Concat<axis = 2>("past_key_values.{i}.key", key{i})
    "present.{i}.value" = Concat<axis = 2>("past_key_values.{i}.value", value{i})
    keys{i} = Transpose<perm = [0, 1, 3, 2]>("present.{i}.key")
    products{i} = MatMul(query{i}, keys{i})
    scaled{i} = Mul(products{i}, scale)
    masked{i} = Add(scaled{i}, mask)
    attention{i} = Softmax(masked{i})
    heads{i} = MatMul(attention{i}, "present.{i}.value")
    tokens{i} = Transpose<perm = [0, 2, 1, 3]>(heads{i})
    joined{i} = Reshape(tokens{i}, by_token)
    attended{i} = MatMul(joined{i}, w_out{i})
    middle{i} = Add(stream{i}, attended{i})
    {_norm(f"middle{i}", f"renormed{i}")}
    gate{i} = MatMul(renormed{i}, w_gate{i})
    up{i} = MatMul(renormed{i}, w_up{i})
    sigmoid{i} = Sigmoid(gate{i})
    silu{i} = Mul(gate{i}, sigmoid{i})
    gated{i} = Mul(silu{i}, up{i})
    down{i} = MatMul(gated{i}, w_down{i})
    stream{i + 1} = Add(middle{i}, down{i})
    """


def save(path: Path) -> int:
    """Returns the weights' bytes. They go straight to their file, which takes little memory."""
    past = (f'float[1, {HEADS}, past, {HEAD_SIZE}] "past_key_values.{name}"' for name in CACHES)
    present = (f'float[1, {HEADS}, total, {HEAD_SIZE}] "present.{name}"' for name in CACHES)
    model = onnx.parser.parse_model(f"""
    <ir_version: 8, opset_import: ["": 17]>
    decoder (int64[1, n] input_ids, int64[1, total] attention_mask,
             {", ".join(past)}) => (float[1, n, {VOCABULARY}] logits, {", ".join(present)}) {{
        {START} {"".join(map(_layer, range(LAYERS)))} {_norm(f"stream{LAYERS}", "last")}
        logits = MatMul(last, head)
    }}""")
    shapes = {"table": (VOCABULARY, WIDTH), "head": (WIDTH, VOCABULARY)}
    for i in range(LAYERS):
        shapes |= {f"w_{kind}{i}": (WIDTH, WIDTH) for kind in ("query", "key", "value", "out")}
        shapes |= {f"w_{kind}{i}": (WIDTH, 3 * WIDTH) for kind in ("gate", "up")}
        shapes[f"w_down{i}"] = (3 * WIDTH, WIDTH)
    generator = np.random.default_rng(0)
    data = path.with_suffix(".weights")
    with data.open("wb") as file:
        for name, shape in shapes.items():
            values = generator.standard_normal(shape, np.float32)
            values *= 1 if name == "table" else shape[0] ** -0.5
            tensor = model.graph.initializer.add(name=name, dims=shape)
            tensor.data_type, tensor.data_location = tensor.FLOAT, tensor.EXTERNAL
            place = {"location": data.name, "offset": file.tell(), "length": values.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            values.tofile(file)
    onnx.save(model, path)
    return data.stat().st_size


def prompt(tokens: int, seed: int) -> dict[str, NDArray[np.generic]]:
    ids = np.random.default_rng(seed).integers(0, VOCABULARY, (1, tokens))
    empty = np.zeros((1, HEADS, 0, HEAD_SIZE), np.float32)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        **{f"past_key_values.{name}": empty for name in CACHES},
    }
