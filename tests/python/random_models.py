"""Seeded CNNs, MLPs and transformers of random sizes, large enough for integers to pay."""

import numpy as np
import onnx
from models import parse


def _weight(rng: np.random.Generator, fan_in: int, *shape: int) -> np.ndarray:
    return rng.normal(0, np.sqrt(2 / fan_in), shape)


def _gains(rng: np.random.Generator, count: int, quietest: float) -> np.ndarray:
    return rng.permutation(np.geomspace(quietest, 1, count))


def random_cnn(seed: int, quietest: float = 1.0) -> onnx.ModelProto:
    """Conv_a's channels have gains from `quietest` to 1, which Conv_b undoes."""
    rng = np.random.default_rng(seed)
    first, second, third = (int(size) for size in rng.choice([32, 48, 64], 3))
    gains = _gains(rng, first, quietest)
    return parse(
        f"""(float[1,16,16,16] x) => (y) {{
            a = Conv<pads=[1,1,1,1]>(x, wa, ba)  ra = Relu(a)
            b = Conv<pads=[1,1,1,1]>(ra, wb, bb[{second}])  rb = Relu(b)
            c = Conv<pads=[1,1,1,1], strides=[2,2]>(rb, wc, bc[{third}])  rc = Relu(c)
            y = Conv(rc, wy, by[32])
        }}""",
        wa=_weight(rng, 144, first, 16, 3, 3) * gains[:, None, None, None],
        ba=rng.normal(0, 0.1, first) * gains,
        wb=_weight(rng, 9 * first, second, first, 3, 3) / gains[:, None, None],
        wc=_weight(rng, 9 * second, third, second, 3, 3),
        wy=_weight(rng, third, 32, third, 1, 1),
    )


def random_mlp(seed: int, quietest: float = 1.0) -> onnx.ModelProto:
    """Gemm_a's outputs have gains from `quietest` to 1, which Gemm_b undoes."""
    rng = np.random.default_rng(seed)
    first, second = (int(size) for size in rng.choice([160, 192, 256], 2))
    gains = _gains(rng, first, quietest)
    return parse(
        f"""(float[96,128] x) => (y) {{
            a = Gemm(x, wa, ba)  ra = Relu(a)
            b = Gemm(ra, wb, bb[{second}])  rb = Relu(b)
            y = Gemm(rb, wy, by[64])
        }}""",
        wa=_weight(rng, 128, 128, first) * gains,
        ba=rng.normal(0, 0.1, first) * gains,
        wb=_weight(rng, first, first, second) / gains[:, None],
        wy=_weight(rng, second, second, 64),
    )


def random_transformer(seed: int, quietest: float = 1.0) -> onnx.ModelProto:
    """One block. The first norm has gains from `quietest` to 1, which its readers undo."""
    rng = np.random.default_rng(seed)
    width = int(rng.choice([128, 160]))
    inner = width * int(rng.choice([2, 3]))
    gains = _gains(rng, width, quietest)
    return parse(
        f"""(float[1,48,{width}] x) => (y) {{
            n = LayerNormalization(x, gains)
            q = MatMul(n, wq)  k = MatMul(n, wk)  v = MatMul(n, wv)
            kt = Transpose<perm=[0,2,1]>(k)  raw = MatMul(q, kt)  scores = Div(raw, root)
            p = Softmax(scores)  mixed = MatMul(p, v)  o = MatMul(mixed, wo)  stream = Add(o, x)
            m = LayerNormalization(stream, ones)
            up = MatMul(m, wup)  h = Relu(up)  down = MatMul(h, wdown)  y = Add(down, stream)
        }}""",
        gains=gains,
        ones=np.ones(width),
        root=2 * np.sqrt(width),
        **{f"w{name}": _weight(rng, width, width, width) / gains[:, None] for name in "qkv"},
        wo=_weight(rng, width, width, width),
        wup=_weight(rng, width, width, inner),
        wdown=_weight(rng, inner, inner, width),
    )


KINDS = {"cnn": random_cnn, "mlp": random_mlp, "transformer": random_transformer}
