"""What ONNX Runtime's CPU kernels cost, in float and in integers. Rewrites the tables by which
onnxq estimates a plan's speed."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from bench import machine
from bench.consumers import web
from bench.entry import Array, Feed
from bench.settings import Settings
from bench.table import Column, Table

TABLES = Path(__file__).resolve().parents[2] / "src/target"
FEW, MANY = 2, 8
TIMING_SECONDS = 0.15
# The width of a chain of products, its layers, and the rows that it is timed on. The weights of the
# widest do not fit in the cache even in 8 bits, as a real model's do not.
PRODUCTS = [(64, 64, [1, 16, 256]), (384, 48, [16, 128]), (1024, 112, [1, 32])]
PRODUCT_FLAGS = {
    "integer": "",
    "dynamic": "--dynamic",
    "by_token": "--per-token",
    "blocks4": "--weights-only --weight-type int4",
    "blocks8": "--weights-only --overrides blocks8.json",
}
Rows = dict[tuple[str, str], list[float]]  # By kind of work and form.


@dataclass
class Chain:
    """Nodes that each read the one before."""

    channels: int
    nodes: list[onnx.NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)
    latest: str = "x"

    def constant(self, *shape: int) -> str:
        values = np.random.default_rng(0).normal(0, np.prod(shape[1:]) ** -0.5, shape)
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(values.astype(np.float32), name))
        return name

    def add(self, op: str, *others: str, **attributes: Any) -> str:
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, [self.latest, *others], [name], name, **attributes))
        self.latest = name
        return name

    def conv(self, size: int = 1, inputs: int = 0, outputs: int = 0, groups: int = 1) -> str:
        inputs, outputs = inputs or self.channels, outputs or self.channels
        weight = self.constant(outputs, inputs // groups, size, size)
        return self.add("Conv", weight, self.constant(outputs), pads=[size // 2] * 4, group=groups)


@dataclass
class Case:
    """One use of a kernel, on a square image. `step` appends it to a chain that has begun."""

    channels: int
    side: int
    step: Callable[[Chain], object]
    products: int = 0  # For each output element.


def _dense(*widths: int) -> Iterator[Case]:
    for channels in widths:
        for size, side in (1, 7), (1, 40), (3, 20):
            yield Case(channels, side, lambda c, k=size: c.conv(k), channels * size**2)  # type: ignore[misc]


def _depthwise(*widths: int) -> Iterator[Case]:
    for channels in widths:
        for size, side in (3, 6), (3, 44), (5, 22):
            yield Case(channels, side, lambda c, k=size: c.conv(k, groups=c.channels), size**2)  # type: ignore[misc]


def _elementwise(step: Callable[[Chain], object]) -> list[Case]:
    return [Case(channels, side, step) for channels in (24, 64) for side in (4, 24, 72)]


def _stem(chain: Chain, size: int) -> None:
    """Each stem reads three channels that a Slice takes from the one before."""
    for name, value in ("zero", 0), ("three", 3), ("one", 1):
        if all(constant.name != name for constant in chain.constants):
            chain.constants.append(numpy_helper.from_array(np.array([value]), name))
    chain.add("Slice", "zero", "three", "one")
    chain.conv(size, inputs=3)


def _squeeze(chain: Chain) -> None:
    image = chain.latest
    chain.add("GlobalAveragePool")
    chain.add("Mul", image)


def _swish(chain: Chain) -> None:
    image = chain.latest
    chain.add("Sigmoid")
    chain.add("Mul", image)


def _copy(chain: Chain) -> None:
    halves = [f"h{len(chain.nodes)}{side}" for side in "ab"]
    chain.nodes.append(helper.make_node("Split", [chain.latest], halves, axis=1))
    chain.latest = halves[1]
    chain.add("Concat", halves[0], axis=1)


# The rows of the table. Where a step has two nodes, the row is for each of them.
KERNELS: dict[str, tuple[list[Case], int]] = {
    "dense": (list(_dense(16, 32, 96, 256)), 1),
    "dense_unaligned": (list(_dense(10, 22, 58)), 1),
    "stem": (
        [
            Case(channels, side, lambda c, k=size: _stem(c, k), 3 * size**2)  # type: ignore[misc]
            for channels in (16, 32)
            for size, side in ((3, 8), (3, 64), (7, 48))
        ],
        1,
    ),
    "depthwise": (list(_depthwise(16, 64, 192)), 1),
    "depthwise_unaligned": (list(_depthwise(8, 24, 88, 200)), 1),
    "multiply": (_elementwise(lambda c: c.add("Mul", "t0")), 1),
    "swish": (_elementwise(_swish), 2),
    "binary": (_elementwise(lambda c: c.add("Add", "t0")), 1),
    "broadcast": (_elementwise(_squeeze), 2),
    "function": (_elementwise(lambda c: c.add("Sigmoid")), 1),
    "pool": (_elementwise(lambda c: c.add("MaxPool", kernel_shape=[3, 3], pads=[1] * 4)), 1),
    "copy": (_elementwise(_copy), 2),
}


def _model(case: Case, steps: int, between: Callable[[Chain], object] | None) -> onnx.ModelProto:
    chain = Chain(case.channels)
    chain.conv()
    for _ in range(steps):
        case.step(chain)
        if between:
            between(chain)
    chain.conv()
    shape = [1, case.channels, case.side, case.side]
    ports = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, shape)] for n in ("x", chain.latest)
    )
    graph = helper.make_graph(chain.nodes, "chain", next(ports), next(ports), chain.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def _least_nanoseconds(paths: list[Path], feed: Feed, seconds: float) -> list[float]:
    """The models take turns, so that a busy moment slows all alike."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(path, options) for path in paths]
    least = [np.inf] * len(paths)
    deadline, rounds = time.perf_counter() + seconds, 0
    while rounds < 8 or time.perf_counter() < deadline:
        rounds += 1
        for index, session in enumerate(sessions):
            start = time.thread_time_ns()
            session.run(None, feed)
            least[index] = min(least[index], time.thread_time_ns() - start)
    return least


@dataclass
class Bench:
    onnxq: Path
    target: str
    least_nanoseconds: Callable[[list[Path], Feed, float], list[float]]


def _quantize(bench: Bench, source: Path, output: Path, *options: str) -> None:
    """The samples, and any file that `options` name, lie beside the model."""
    flags = ["--effort", "plain", "--no-verify", "--quiet", "--target", bench.target, *options]
    command: list[str | Path] = [bench.onnxq, "quantize", source, "-c", "samples.npy", "-o", output]
    subprocess.run([*command, *flags], check=True, capture_output=True, cwd=source.parent)


def _step_nanoseconds(
    bench: Bench, case: Case, between: Callable[[Chain], object] | None = None
) -> tuple[float, float]:
    """In float and in integers, from the difference between a short chain and a long one."""
    shape = (4, 1, case.channels, case.side, case.side)
    samples = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "samples.npy", samples)
        paths = []
        for steps in (FEW, MANY):
            source, output = folder / f"{steps}.onnx", folder / f"{steps}-int8.onnx"
            onnx.save(_model(case, steps, between), source)
            _quantize(bench, source, output)
            paths += [source, output]
        times = bench.least_nanoseconds(paths, {"x": samples[0]}, TIMING_SECONDS)
    return (times[2] - times[0]) / (MANY - FEW), (times[3] - times[1]) / (MANY - FEW)


def _least_squares(terms: Array, wanted: Array) -> Array:
    """With no factor negative."""
    width = terms.shape[1]
    best, least = np.zeros(width), np.inf
    for count in range(1, width + 1):
        for used in map(list, combinations(range(width), count)):
            costs = np.zeros(width)
            costs[used] = np.linalg.lstsq(terms[:, used], wanted)[0]
            error = np.sum((terms @ costs - wanted) ** 2)
            if costs.min() >= 0 and error < least:
                best, least = costs, error
    return best


def _fit_terms(terms: Array, times: list[float]) -> list[float]:
    """Nanoseconds for each term, with the least relative error."""
    measured = np.maximum(times, 0)
    costs = _least_squares(terms, measured)
    # Relative to the measured time alone, one that noise made too short would outweigh all others.
    for _ in range(4):
        scales = np.maximum(np.maximum(measured, terms @ costs), 200)
        costs = _least_squares(terms / scales[:, None], measured / scales)
    return [float(f"{cost:.3g}") for cost in costs]


def _fit(cases: list[Case], times: list[float]) -> list[float]:
    sizes = np.array([case.channels * case.side**2 for case in cases], float)
    terms = np.stack([sizes * [case.products for case in cases], sizes, np.ones_like(sizes)], 1)
    return _fit_terms(terms, times)


def _product_model(width: int, layers: int) -> onnx.ModelProto:
    """As in a transformer, a float operator follows each product and its bias."""
    chain = Chain(width)
    for _ in range(layers):
        chain.add("MatMul", chain.constant(width, width))
        chain.add("Add", chain.constant(width))
        chain.add("Abs")
    shape: list[int | str] = [1, "rows", width]
    ports = (
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, shape)] for n in ("x", chain.latest)
    )
    graph = helper.make_graph(chain.nodes, "chain", next(ports), next(ports), chain.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)


def _measure_products(bench: Bench, forms: list[str]) -> Rows:
    terms, times = [], []
    for width, layers, row_counts in PRODUCTS:
        samples = np.random.default_rng(0).normal(size=(1, max(row_counts), width)).astype("f4")
        model = _product_model(width, layers)
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            np.save(folder / "samples.npy", samples)
            paths = [folder / "float.onnx", *(folder / f"{form}.onnx" for form in forms)]
            onnx.save(model, paths[0])
            for form, path in zip(forms, paths[1:], strict=True):
                products = [node.name for node in model.graph.node if node.op_type == "MatMul"]
                pinned = {"version": 2, "nodes": dict.fromkeys(products, "int8-blocks")}
                (folder / "blocks8.json").write_text(json.dumps(pinned))
                _quantize(bench, paths[0], path, *PRODUCT_FLAGS[form].split())
            for rows in row_counts:
                feed = {"x": np.ascontiguousarray(samples[:, :rows])}
                terms.append([rows * width**2, rows * width, 1, width**2])
                times.append(
                    np.divide(bench.least_nanoseconds(paths, feed, TIMING_SECONDS), layers)
                )
    return {
        ("product", form): _fit_terms(np.array(terms, float), [row[i] for row in times])
        for i, form in enumerate(["floating", *forms])
    }


def _measure(bench: Bench, product_forms: list[str]) -> Rows:
    rows = {}
    for name, (cases, nodes) in KERNELS.items():
        times = [_step_nanoseconds(bench, case) for case in cases]
        for i, form in enumerate(("floating", "integer")):
            rows[name, form] = _fit(cases, [pair[i] / nodes for pair in times])
    # Neg has no integer kernel, so between integer layers it takes a conversion each way.
    cases = _elementwise(Chain.conv)
    extra = [
        np.subtract(
            _step_nanoseconds(bench, case, lambda c: c.add("Neg")), _step_nanoseconds(bench, case)
        )
        for case in cases
    ]
    for i, form in enumerate(("floating", "integer")):
        rows["conversion", form] = _fit(cases, [pair[i] / 2 for pair in extra])
    return rows | _measure_products(bench, product_forms)


def _format_rows(rows: Rows) -> list[str]:
    return [
        f"{{Work::{work}, Form::{form}, {{{', '.join(f'{cost:g}' for cost in costs)}}}}},"
        for (work, form), costs in rows.items()
    ]


def _write_table(rows: Rows, target: str, runtime: str) -> None:
    header = [
        f"// Written by `./dev bench kernels`, with {runtime}",
        "// on {cpu} ({features}).".format_map(machine.describe()),
        "// Nanoseconds for each product, output element, call and weight.",
    ]
    (TABLES / f"{target.replace('-', '_')}_costs.inc").write_text(
        "\n".join([*header, *_format_rows(rows)]) + "\n"
    )


def run(settings: Settings, _scratch: Path) -> Table:
    terms = ("product", "element", "call", "weight")
    columns = {"target": Column("Target"), "work": Column("Work"), "form": Column("Form")}
    columns |= {term: Column(f"For each {term}", "{:g} ns") for term in terms}
    table = Table("Costs of ONNX Runtime's kernels on one thread", columns)
    native = "ort-vnni" if "vnni" in machine.describe()["features"] else "ort-cpu"
    with web.start() as browser:
        for target, runtime, timer, forms in (
            (
                native,
                f"ONNX Runtime {onnxruntime.__version__}",
                _least_nanoseconds,
                [*PRODUCT_FLAGS],
            ),
            (
                "wasm",
                "onnxruntime-web under Node",
                browser.least_nanoseconds,
                ["integer", "dynamic", "by_token"],
            ),
        ):
            rows = _measure(Bench(settings.onnxq, target, timer), forms)
            for (work, form), costs in rows.items():
                table.add(
                    target=target,
                    work=work,
                    form=form,
                    **dict(zip(terms, [*costs, 0], strict=False)),
                )
            _write_table(rows, target, runtime)
    table.notes.append(f"Rewrote the costs of {native} and wasm; build again to use them.")
    return table
