"""Models with many weights, many pixels or work that their data decides, from seeded numbers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.case import Array, Case, State, random_inputs

Shape = Sequence[int | str]


class Net:
    """A graph under construction. Values are known by name."""

    def __init__(self, prefix: str = "v") -> None:
        self.prefix = prefix
        self.graph = onnx.GraphProto(name=prefix)
        self.state: list[State] = []
        self.random = np.random.default_rng(0)

    def input(self, name: str, shape: Shape, kind: int = TensorProto.FLOAT) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def output(self, name: str, value: str, kind: int = TensorProto.FLOAT) -> None:
        self.graph.node.append(helper.make_node("Identity", [value], [name]))
        self.graph.output.append(helper.make_tensor_value_info(name, kind, None))

    def recall(self, name: str, shape: Sequence[int]) -> str:
        """A state input, which `remember` must answer."""
        self.state.append(State(f"state_{name}", f"next_state_{name}", shape))
        return self.input(f"state_{name}", shape)

    def remember(self, state: str, value: str) -> None:
        self.output(f"next_{state}", value)

    def constant(self, array: Array) -> str:
        name = f"{self.prefix}_w{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def ints(self, *values: int) -> str:
        return self.constant(np.array(values, np.int64))

    def weights(self, *shape: int, terms: int) -> str:
        """Scaled so that a sum of `terms` of them keeps the size of its input."""
        values = self.random.random(shape, np.float32)
        return self.constant((values - 0.5) * np.float32(math.sqrt(12 / terms)))

    def nodes(self, outputs: int, op: str, *inputs: str, **attributes: Any) -> list[str]:
        names = [f"{self.prefix}{len(self.graph.node)}_{i}" for i in range(outputs)]
        self.graph.node.append(helper.make_node(op, inputs, names, **attributes))
        return names

    def node(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.nodes(1, op, *inputs, **attributes)[0]

    def dense(self, x: str, width: int) -> str:
        return self.node("Tanh", self.node("MatMul", x, self.weights(width, width, terms=width)))

    def conv(self, x: str, channels: int, outputs: int, stride: int = 1) -> str:
        weights = self.weights(outputs, channels, 3, 3, terms=9 * channels)
        return self.node("Conv", x, weights, pads=[1] * 4, strides=[stride] * 2)

    def conv_gru(self, x: str, name: str, shape: Sequence[int]) -> str:
        """`x` has the `shape` of the state."""
        h, channels = self.recall(name, shape), shape[1]
        gates = self.conv(self.node("Concat", x, h, axis=1), 2 * channels, 2 * channels)
        reset, update = self.nodes(2, "Split", self.node("Sigmoid", gates), axis=1)
        both = self.node("Concat", x, self.node("Mul", reset, h), axis=1)
        candidate = self.node("Tanh", self.conv(both, 2 * channels, channels))
        new = self.node("Add", h, self.node("Mul", update, self.node("Sub", candidate, h)))
        self.remember(h, new)
        return new

    def case(self, path: Path, y: str, **inputs: Array | Sequence[int]) -> Case:
        """Saves the model with `y` as its output. An input that is given as a shape is noise."""
        self.output("y", y)
        opsets = [helper.make_opsetid("", 17)]
        onnx.save(helper.make_model(self.graph, ir_version=8, opset_imports=opsets), path)
        arrays = {
            name: x if isinstance(x, np.ndarray) else random_inputs({name: x}, streams=1)[name]
            for name, x in inputs.items()
        }
        mode = "find" if self.state else "none"
        return Case(path.stem, path, arrays, self.state, state_mode=mode)


def lstm(path: Path, layers: int, hidden: int, steps: int | str = 1) -> Case:
    net = Net()
    x = net.input("x", [steps, 1, hidden])
    for layer in range(layers):
        h, c = (net.recall(f"{kind}{layer}", [1, 1, hidden]) for kind in "hc")
        w, r = (net.weights(1, 4 * hidden, hidden, terms=hidden) for _ in range(2))
        y, last_h, last_c = net.nodes(3, "LSTM", x, w, r, "", "", h, c, hidden_size=hidden)
        net.remember(h, last_h)
        net.remember(c, last_c)
        x = net.node("Squeeze", y, net.ints(1))
    case = net.case(path, x, x=[1, 1, hidden])
    return replace(case, other_shapes=[[2, 1, hidden]]) if isinstance(steps, str) else case


def one_matrix(path: Path, rows: int, columns: int) -> Case:
    net = Net()
    y = net.node(
        "MatMul", net.input("x", [1, "steps", rows]), net.weights(rows, columns, terms=rows)
    )
    return replace(net.case(path, y, x=[1, 1, rows]), other_shapes=[[1, 2, rows]])


def embedding(path: Path, rows: int, width: int) -> Case:
    net = Net()
    ids = net.input("x", [1, "steps"], TensorProto.INT64)
    y = net.dense(net.node("Gather", net.weights(rows, width, terms=12), ids), width)
    case = net.case(path, y, x=net.random.integers(rows, size=(1, 3, 1, 1)))
    return replace(case, other_shapes=[[1, 2]])


def int8_layers(path: Path, layers: int, width: int) -> Case:
    """As ONNX Runtime's dynamic quantiser writes them."""
    net = Net()
    x = net.input("x", [1, "steps", width])
    for _ in range(layers):
        levels, step, zero = net.nodes(3, "DynamicQuantizeLinear", x)
        weights = net.constant(net.random.integers(-63, 64, (width, width), np.int8))
        sums = net.node("MatMulInteger", levels, weights, zero, net.constant(np.zeros((), np.int8)))
        scale = net.node("Mul", step, net.constant(np.array(0.02 / math.sqrt(width), np.float32)))
        x = net.node("Mul", net.node("Cast", sums, to=TensorProto.FLOAT), scale)
    # A sum that rounds the other way moves a quantised activation by a whole level.
    return replace(net.case(path, x, x=[1, 1, width]), other_shapes=[[1, 2, width]], tolerance=0.05)


def conv_gru(path: Path, height: int, width: int) -> Case:
    net = Net()
    x = net.conv(net.input("x", [1, 3, height, width]), 3, 8)
    y = net.conv(net.conv_gru(x, "h", [1, 8, height, width]), 8, 1)
    return net.case(path, y, x=[1, 3, height, width])


def matting(path: Path, height: int, width: int) -> Case:
    """An encoder, and a decoder with a ConvGRU at each of its scales, as in video matting."""
    net = Net()
    channels = [3, 16, 24, 40]
    skips = [net.input("x", [1, 3, height, width])]
    for level in range(3):
        skips.append(net.node("Relu", net.conv(skips[-1], channels[level], channels[level + 1], 2)))
    x = skips[3]
    twice = net.constant(np.array([1, 1, 2, 2], np.float32))
    for level in (3, 2, 1):
        x = net.conv_gru(x, f"h{level}", [1, channels[level], height >> level, width >> level])
        x = net.node(
            "Concat", net.node("Resize", x, "", twice, mode="linear"), skips[level - 1], axis=1
        )
        x = net.node(
            "Relu", net.conv(x, channels[level] + channels[level - 1], channels[level - 1])
        )
    return net.case(path, net.node("Sigmoid", net.conv(x, 3, 1)), x=[1, 3, height, width])


def is_huge(net: Net, x: str) -> str:
    """False for any input here, which only the data can tell."""
    largest = net.node("ReduceMax", x, keepdims=0)
    return net.node("Greater", largest, net.constant(np.array(100, np.float32)))


def one_trip(path: Path, bound: int) -> Case:
    net, body = Net(), Net("body")
    body.input("trip", [], TensorProto.INT64)
    body.input("go", [], TensorProto.BOOL)
    h = body.dense(body.input("h", [1, 256]), 256)
    body.output("go_on", is_huge(body, h), TensorProto.BOOL)
    body.output("next_h", h)
    trips, go = net.constant(np.array(bound)), net.constant(np.array(True))
    y = net.node("Loop", trips, go, net.input("x", [1, 256]), body=body.graph)
    return net.case(path, y, x=[1, 256])


def light_branch(path: Path, layers_not_taken: int) -> Case:
    net, taken, other = Net(), Net("taken"), Net("other")
    x = y = net.input("x", [1, 256])
    taken.output("light", taken.dense(x, 256))
    for _ in range(layers_not_taken):
        y = other.dense(y, 256)
    other.output("heavy", y)
    y = net.node("If", is_huge(net, x), then_branch=other.graph, else_branch=taken.graph)
    return net.case(path, y, x=[1, 256])


def top_k(path: Path, count: int, among: int) -> Case:
    net = Net()
    best, _ = net.nodes(2, "TopK", net.input("x", [1, among]), net.ints(count))
    return net.case(path, best, x=[1, among])


def ring_cache(path: Path, rows: int, width: int) -> Case:
    """Writes one row of the cache, and attends to all."""
    net = Net()
    x, cache = net.input("x", [1, width]), net.recall("cache", [rows, width])
    new = net.node("ScatterND", cache, net.input("at", [1, 1], TensorProto.INT64), x)
    net.remember(cache, new)
    shares = net.node("Softmax", net.node("Gemm", x, new, transB=1))
    at = np.arange(3).reshape(1, 3, 1, 1)
    return net.case(path, net.node("MatMul", shares, new), x=[1, width], at=at)


def scatter(path: Path, count: int) -> Case:
    net = Net()
    x, at = net.input("x", [count]), net.input("at", [count], TensorProto.INT64)
    order = np.stack([net.random.permutation(count) for _ in range(3)])
    return net.case(path, net.node("ScatterElements", x, at, x), x=[count], at=order[None])
