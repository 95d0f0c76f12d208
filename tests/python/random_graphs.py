"""Seeded random graphs of ordinary operators, and a search for faults in their quantized forms.

`python tests/python/random_graphs.py FIRST LAST` tries a range of seeds and prints what it finds.
"""

import os
import sys
import tempfile
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import judge
import numpy as np
import onnx
from command import Job
from onnx import TensorProto, helper, numpy_helper

FORMS = {
    "standard": [],
    "plain": ["--effort", "plain"],
    "qlinear": ["--format", "qlinear"],
    "qlinear plain": ["--format", "qlinear", "--effort", "plain"],
    "int8": ["--activation-type", "int8", "--effort", "plain"],
    "16 bits": ["--activation-type", "uint16", "--effort", "plain"],
    "all operators": ["--all-operators", "--effort", "plain"],
    "weights only": ["--weights-only"],
    "dynamic": ["--dynamic"],
}


class Builder:
    """Grows a graph from one image. Any earlier tensor may be read again, which makes skips."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick([13, 17, 18, 19, 22])
        self.nodes, self.constants, self.weights = [], [], {}
        self.shapes = {"x": (self.pick([1, 2]), self.pick([3, 4, 8]), *[self.pick([5, 6, 8])] * 2)}

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(self, shape, fan_in):
        """Now and then, one that another layer has too."""
        if shape not in self.weights or self.rng.random() < 0.7:
            self.weights[shape] = self.constant(self.rng.normal(0, fan_in**-0.5, shape))
        return self.weights[shape]

    def bias(self, size):
        return [self.constant(self.rng.normal(0, 0.5, size))] if self.rng.random() < 0.8 else []

    def add(self, op, inputs, shape, **attributes):
        name = f"t{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], f"{op}_{name}", **attributes))
        self.shapes[name] = tuple(shape)
        return name

    def layer(self, x):
        shape = self.shapes[x]
        if len(shape) == 4 and self.rng.random() < 0.85:
            size, is_depthwise = self.pick([1, 3]), self.rng.random() < 0.2
            outputs = shape[1] if is_depthwise else self.pick([shape[1], shape[1], 4, 8, 16])
            inputs = 1 if is_depthwise else shape[1]
            weight = self.weight((outputs, inputs, size, size), inputs * size**2)
            return self.add(
                "Conv",
                [x, weight, *self.bias(outputs)],
                (shape[0], outputs, *shape[2:]),
                pads=[size // 2] * 4,
                group=shape[1] // inputs,
            )
        outputs = self.pick([shape[-1], shape[-1], 1, 8])
        result = (*shape[:-1], outputs)
        if len(shape) == 2 and self.rng.random() < 0.6:
            weight = self.weight((outputs, shape[1]), shape[1])
            alpha, beta = self.pick([1.0, 1.0, -0.5]), self.pick([1.0, 1.0, 2.0])
            inputs = [x, weight, *self.bias(outputs)]
            return self.add("Gemm", inputs, result, transB=1, alpha=alpha, beta=beta)
        return self.add("MatMul", [x, self.weight((shape[-1], outputs), shape[-1])], result)

    def scalar_step(self, x):
        op = self.pick(["Mul", "Mul", "Div", "Add", "Sub"])
        inputs = [x, self.constant(self.pick([0.25, 0.5, 2.0, 3.0, -1.5]))]
        swaps = op != "Div" and self.rng.random() < 0.3
        return self.add(op, inputs[::-1] if swaps else inputs, self.shapes[x])

    def broadcast(self, x):
        shape = self.shapes[x]
        axis = self.rng.integers(1, len(shape))
        sizes = (shape[axis] if shape[axis] > 1 else 3, *[1] * (len(shape) - axis - 1))
        values = self.constant(self.rng.uniform(0.5, 1.5, sizes))
        return self.add(self.pick(["Add", "Mul"]), [x, values], np.broadcast_shapes(shape, sizes))

    def clamp(self, x):
        if self.rng.random() < 0.6:
            return self.add("Relu", [x], self.shapes[x])
        bounds = self.pick([(0, 6), (0, 1), (-1, 1), (0.25, 2), (-2, 0.5)])
        return self.add("Clip", [x, *map(self.constant, bounds)], self.shapes[x])

    def activation(self, x):
        op = self.pick(["Sigmoid", "LeakyRelu", "Tanh", "HardSigmoid", "Softmax", "gate"])
        shape = self.shapes[x]
        if op == "gate":
            gate = self.add(self.pick(["Sigmoid", "HardSigmoid"]), [x], shape)
            return self.add("Mul", [x, gate], shape)
        return self.add(op, [x], shape, **({"axis": self.pick([1, -1])} if op == "Softmax" else {}))

    def join(self, x):
        shape = self.shapes[x]
        fitting = [
            name
            for name, other in self.shapes.items()
            if len(other) == len(shape)
            and all(a in (1, b) for a, b in zip(other, shape, strict=True))
        ]
        other, op = self.pick(fitting), self.pick(["Add", "Add", "Add", "Mul", "Concat"])
        if op == "Concat" and self.shapes[other] == shape and shape[1] <= 16:
            return self.add(op, [x, other], (shape[0], 2 * shape[1], *shape[2:]), axis=1)
        return self.add("Mul" if op == "Mul" else "Add", [x, other], shape)

    def spatial(self, x):
        if len(self.shapes[x]) != 4:
            return self.layer(x)
        n, c, h, w = self.shapes[x]
        op = self.pick(
            ["MaxPool", "AveragePool", "GlobalAveragePool", "Resize", "Pad", "DepthToSpace"]
        )
        lists_axes = self.opset >= 18 and self.rng.random() < 0.6
        if op == "Resize" and h * w <= 64:
            attributes = {"mode": self.pick(["nearest", "linear"])}
            if lists_axes:
                attributes |= {"axes": [3, 2], "antialias": int(attributes["mode"] == "linear")}
            scales = self.constant([2, 1] if lists_axes else [1, 1, 1, 2])
            return self.add(op, [x, "", scales], (n, c, h, 2 * w), **attributes)
        if op == "Pad":
            pads = [1, 0] if lists_axes else [0, 0, 1, 0, 0, 0, 0, 0]
            axes = ["", self.constant([-2], np.int64)] if lists_axes else []
            inputs = [x, self.constant(pads, np.int64), *axes]
            return self.add(op, inputs, (n, c, h + 1, w), mode=self.pick(["constant", "edge"]))
        if op == "DepthToSpace" and c % 4 == 0:
            return self.add(op, [x], (n, c // 4, 2 * h, 2 * w), blocksize=2)
        if op in ("MaxPool", "AveragePool") and min(h, w) > 1:
            # With padding, the last window of ceil_mode starts in it, and only opset 22 drops that.
            ceil, pad = self.pick([(0, 0), (1, 0), (1, int(self.opset >= 22))])
            sizes = [size // 2 + 1 if pad else (size + ceil) // 2 for size in (h, w)]
            window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [pad] * 4}
            return self.add(op, [x], (n, c, *sizes), ceil_mode=ceil, **window)
        return self.add("GlobalAveragePool", [x], (n, c, 1, 1))

    def move(self, x):
        shape = self.shapes[x]
        op = self.pick(["Transpose", "Flatten", "Reshape", "Slice"])
        if op == "Transpose":
            order = [int(axis) for axis in self.rng.permutation(len(shape))]
            return self.add(op, [x], [shape[axis] for axis in order], perm=order)
        if op == "Slice" and shape[1] > 2:
            bounds = [self.constant([value], np.int64) for value in (1, shape[1], 1)]
            return self.add(op, [x, *bounds], (shape[0], shape[1] - 1, *shape[2:]))
        if op == "Reshape" and len(shape) == 4:
            rows = (*shape[:2], shape[2] * shape[3])
            return self.add(op, [x, self.constant(rows, np.int64)], rows)
        return self.add("Flatten", [x], (shape[0], int(np.prod(shape[1:]))))

    def residual_block(self, x):
        """The skip keeps `x` whole, so that a clamp on the way cannot fold into its range."""
        y = x = self.layer(x)
        for step in (self.scalar_step, self.pick([self.clamp, self.clamp, self.activation])):
            y = step(y)
        y = self.layer(y)
        return self.add("Add", [y, x], self.shapes[x]) if self.shapes[y] == self.shapes[x] else y

    def build(self):
        steps = [self.layer] * 3 + [self.scalar_step, self.clamp, self.join] * 2
        steps += [self.broadcast, self.activation, self.spatial, self.move, self.residual_block]
        latest = self.layer("x")
        for _ in range(self.rng.integers(3, 10)):
            source = latest if self.rng.random() < 0.85 else self.pick(list(self.shapes))
            latest = self.pick(steps)(source)
        self.layer(latest)
        read = {name for node in self.nodes for name in node.input}
        outputs = [name for name in self.shapes if name not in read]
        outputs += [
            name for name in list(self.shapes)[1:] if name in read and self.rng.random() < 0.05
        ]

        def declare(name):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, self.shapes[name])

        graph = helper.make_graph(
            self.nodes, "random", [declare("x")], [*map(declare, outputs)], self.constants
        )
        opsets = [helper.make_opsetid("", self.opset)]
        ir_version = helper.find_min_ir_version_for(opsets)
        return helper.make_model(graph, opset_imports=opsets, ir_version=ir_version)


def by_output(runs):
    return [[run[i] for run in runs] for i in range(len(runs[0]))]


def lowest_sqnr(expected, actual, scale):
    """An output that is nearly all zero, after a Relu or a mean, has little signal of its own. So
    noise is measured against at least `scale`."""
    figures = []
    for wanted, got in zip(expected, actual, strict=True):
        if np.shape(wanted) != np.shape(got) or not np.isfinite(got).all():
            return -np.inf
        noise = np.mean(np.square(np.subtract(wanted, got))) + 1e-30
        figures.append(10 * np.log10(max(np.mean(np.square(wanted)), scale**2) / noise))
    return min(figures)


def find_faults(seed, folder):
    """What is wrong with each form of one graph, with the runtime's optimizations on and off."""
    model = Builder(seed).build()
    onnx.checker.check_model(model, full_check=True)
    work = Job(folder, model, count=12)
    expected = by_output(judge.simulate(work.source, work.samples))
    prepared = folder / "prepared.onnx"
    faults = []
    for form, flags in FORMS.items():
        try:
            path = work.quantize(*flags, "--threads", 1, "--save-float", prepared).path
            runs = {
                "rewritten": (by_output(judge.simulate(prepared, work.samples)), 80),
                "as written": (by_output(judge.simulate(path, work.samples)), 16),
                "optimized": (list(judge.infer(path, work.samples).values()), 16),
            }
        except Exception as error:
            faults.append(f"{form}: {error}")
            continue
        for name, (actual, least) in runs.items():
            if (sqnr := lowest_sqnr(expected, actual, scale=0.1)) < least:
                faults.append(f"{form}, {name}: {sqnr:.1f} dB")
    return faults


if __name__ == "__main__":
    for number in range(int(sys.argv[1]), int(sys.argv[2]) + 1):
        with tempfile.TemporaryDirectory() as scratch:
            for fault in find_faults(number, Path(scratch)):
                print(f"seed {number}, {fault}", flush=True)
