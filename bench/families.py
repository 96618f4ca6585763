"""Families of streaming models, at sizes drawn from a seed.

Each file has a free batch axis, so that peers can batch it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
from onnxruntime.quantization import QuantType, quantize_dynamic

from bench.case import Case, State
from bench.programs import PEERS
from bench.scale_models import Net

LONG_CHUNK = 100


class Draft(Net):
    def __init__(self, path: Path, seed: int) -> None:
        super().__init__()
        self.path = path
        self.sizes = np.random.default_rng([seed, *path.stem.split("_")[0].encode()])

    def size(self, low: int, high: int, multiple: int = 1) -> int:
        return int(self.sizes.integers(low // multiple, high // multiple + 1)) * multiple

    def carried(self, *shape: int | str) -> str:
        """A state input. Its named axis is the batch."""
        name = f"state_{len(self.state)}"
        sizes = [1 if isinstance(size, str) else size for size in shape]
        self.state.append(State(name, f"next_{name}", sizes))
        return self.input(name, shape)

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self.node("MatMul", x, self.weights(inputs, outputs, terms=inputs))
        return self.node("Add", product, self.weights(outputs, terms=100))

    def swap(self, x: str, *order: int) -> str:
        return self.node("Transpose", x, perm=order)

    def reshape(self, x: str, *shape: int) -> str:
        return self.node("Reshape", x, self.ints(*shape))

    def norm(self, x: str, width: int) -> str:
        return self.node("LayerNormalization", x, *(self.weights(width, terms=4) for _ in "sb"))

    def after_cache(self, x: str, axis: int, *shape: int) -> str:
        """Puts the steps of a cache, of `shape` after its batch axis, in front of `x`."""
        cache = self.carried("batch", *shape)
        joined = self.node("Concat", cache, x, axis=axis)
        bounds = self.ints(-shape[axis - 1]), self.ints(2**31), self.ints(axis)
        self.remember(cache, self.node("Slice", joined, *bounds))
        return joined

    def cell(self, kind: str, x: str, inputs: int, hidden: int, *state: str, ways: int = 1) -> str:
        """From [steps,rows,inputs] to [steps,rows,ways*hidden]."""
        sums = hidden * (4 if kind == "LSTM" else 3)
        w, r = (self.weights(ways, sums, depth, terms=3 * depth) for depth in (inputs, hidden))
        y, *last = self.nodes(
            1 + len(state),
            kind,
            *(x, w, r, self.weights(ways, 2 * sums, terms=100), "", *state),
            hidden_size=hidden,
            direction="forward" if ways == 1 else "bidirectional",
            linear_before_reset=1 if kind == "GRU" else None,
        )
        for name, value in zip(state, last, strict=True):
            self.remember(name, value)
        return self.reshape(self.swap(y, 0, 2, 1, 3), 0, 0, ways * hidden)


def fsmn(net: Draft, steps: int) -> Case:
    """Dense layers around causal depthwise filters, each with a cache."""
    width, inner, taps = net.size(200, 400, 10), net.size(96, 192, 16), net.size(8, 24)
    x = net.node("Relu", net.linear(net.input("x", ["batch", "steps", 80]), 80, width))
    for _ in range(net.size(4, 8)):
        x = net.linear(x, width, inner)
        past = net.after_cache(net.swap(x, 0, 2, 1), 2, inner, taps - 1)
        memory = net.node("Conv", past, net.weights(inner, 1, taps, terms=4 * taps), group=inner)
        x = net.node("Add", x, net.swap(memory, 0, 2, 1))
        x = net.node("Relu", net.linear(x, inner, width))
    return net.case(net.path, net.linear(x, width, 8), x=[1, steps, 80])


def tcn(net: Draft, steps: int) -> Case:
    """Gated, dilated causal convolutions."""
    channels, taps = net.size(16, 64, 8), net.size(2, 4)
    x = net.input("x", ["batch", channels, "steps"])
    for layer in range(net.size(6, 10)):
        dilation = 1 << layer % 5
        past = net.after_cache(x, 2, channels, (taps - 1) * dilation)
        weights = net.weights(2 * channels, channels, taps, terms=channels * taps)
        a, b = net.nodes(2, "Split", net.node("Conv", past, weights, dilations=[dilation]), axis=1)
        gated = net.node("Mul", net.node("Tanh", a), net.node("Sigmoid", b))
        mixed = net.node("Conv", gated, net.weights(channels, channels, 1, terms=channels))
        x = net.node("Add", x, mixed)
    return net.case(net.path, x, x=[1, channels, steps])


def attention(net: Draft, steps: int) -> Case:
    """Transformer layers over sliding caches of keys and values."""
    heads, each, context = net.size(2, 6), net.size(16, 48, 8), net.size(32, 128, 8)
    width = heads * each
    x = net.input("x", ["batch", steps, width])
    for _ in range(net.size(2, 6)):
        normal = net.norm(x, width)
        q, k, v = (
            net.swap(net.reshape(net.linear(normal, width, width), 0, 0, heads, each), 0, 2, 1, 3)
            for _ in "qkv"
        )
        k, v = (net.after_cache(new, 2, heads, context, each) for new in (k, v))
        scale = net.constant(np.array(1 / math.sqrt(each), np.float32))
        scores = net.node("Mul", net.node("MatMul", q, net.swap(k, 0, 1, 3, 2)), scale)
        mixed = net.swap(net.node("MatMul", net.node("Softmax", scores), v), 0, 2, 1, 3)
        x = net.node("Add", x, net.linear(net.reshape(mixed, 0, 0, width), width, width))
        wide = net.node("Relu", net.linear(net.norm(x, width), width, 2 * width))
        x = net.node("Add", x, net.linear(wide, 2 * width, width))
    return net.case(net.path, x, x=[1, steps, width])


def bins(net: Draft) -> Case:
    """One narrow GRU, run over every bin of a spectrum."""
    rows, inputs, hidden = net.size(129, 513), net.size(2, 12), net.size(6, 24)
    x = net.input("x", [1, rows, inputs])
    y = net.cell("GRU", x, inputs, hidden, net.recall("h", [1, rows, hidden]))
    return net.case(net.path, net.node("Sigmoid", net.linear(y, hidden, 2)), x=[1, rows, inputs])


def dualpath(net: Draft) -> Case:
    """Small convolutions, and tiny GRUs across bands and then along time."""
    bands, channels = net.size(24, 48), net.size(8, 24, 4)
    x = net.input("x", [1, 2, 1, 2 * bands + 1])
    x = net.node("Conv", x, net.weights(channels, 2, 1, 3, terms=6), strides=[1, 2])
    x = net.reshape(net.swap(net.node("Relu", x), 3, 0, 2, 1), bands, 1, channels)
    for block in range(net.size(2, 4)):
        across = net.cell("GRU", x, channels, channels // 2, ways=2)
        x = net.node("Add", x, net.norm(net.linear(across, channels, channels), channels))
        h = net.recall(f"h{block}", [1, bands, channels])
        along = net.swap(net.cell("GRU", net.swap(x, 1, 0, 2), channels, channels, h), 1, 0, 2)
        x = net.node("Add", x, net.norm(net.linear(along, channels, channels), channels))
    y = net.node("Tanh", net.linear(x, channels, 2))
    return net.case(net.path, y, x=[1, 2, 1, 2 * bands + 1])


def stack(net: Draft, steps: int, kind: str, least: int, most: int) -> Case:
    """Recurrent layers between two dense ones."""
    hidden = net.size(least, most, 4)
    x = net.linear(net.swap(net.input("x", ["batch", "steps", 64]), 1, 0, 2), 64, hidden)
    for _ in range(2):
        state = [net.carried(1, "batch", hidden) for _ in range(2 if kind == "LSTM" else 1)]
        x = net.cell(kind, x, hidden, hidden, *state)
    return net.case(net.path, net.swap(net.linear(x, hidden, 32), 1, 0, 2), x=[1, steps, 64])


def dense(net: Draft, least: int, most: int) -> Case:
    widths = [net.size(least, most, 4) for _ in range(4)]
    x = net.input("x", ["batch", widths[0]])
    for inputs, outputs in pairwise(widths):
        x = net.node("Relu", net.linear(x, inputs, outputs))
    return net.case(net.path, x, x=[1, widths[0]])


def image(net: Draft) -> Case:
    """3x3 convolutions and pooling over a window of a spectrogram."""
    shape = [1, net.size(32, 64, 8), net.size(64, 160, 8)]
    x, channels = net.input("x", ["batch", *shape]), 1
    for level in range(3):
        for _ in range(net.size(1, 2)):
            outputs = net.size(16, 32, 8) << level
            x, channels = net.node("Relu", net.conv(x, channels, outputs)), outputs
        x = net.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    return net.case(net.path, net.node("GlobalAveragePool", x), x=[1, *shape])


Family = Callable[[Draft], Case]


def quantised(family: Family, weights: QuantType, per_channel: bool = False) -> Family:
    def make(net: Draft) -> Case:
        case = family(net)
        logging.disable(logging.WARNING)
        quantize_dynamic(case.model, case.model, weight_type=weights, per_channel=per_channel)
        logging.disable(logging.NOTSET)
        # A sum that rounds the other way moves a quantised activation by a whole level.
        return replace(case, tolerance=0.05)

    return make


SHORT: dict[str, Family] = {
    "fsmn_short": partial(fsmn, steps=4),
    "tcn_short": partial(tcn, steps=2),
    "attention_step": partial(attention, steps=1),
    "attention_short": partial(attention, steps=8),
    "bins_step": bins,
    "dualpath_step": dualpath,
    "gru_step": partial(stack, steps=1, kind="GRU", least=48, most=200),
    "lstm_step": partial(stack, steps=1, kind="LSTM", least=48, most=200),
}
LONG: dict[str, Family] = {
    "fsmn_long": partial(fsmn, steps=LONG_CHUNK),
    "tcn_long": partial(tcn, steps=4 * LONG_CHUNK),
    "attention_long": partial(attention, steps=LONG_CHUNK),
    "gru_long": partial(stack, steps=LONG_CHUNK, kind="GRU", least=48, most=200),
    "lstm_long": partial(stack, steps=LONG_CHUNK, kind="LSTM", least=48, most=200),
    "narrow_long": partial(stack, steps=10 * LONG_CHUNK, kind="LSTM", least=8, most=32),
}
QUANTISED: dict[str, Family] = {
    f"{name}_{form}": quantised(family, *settings)
    for name, family in {
        "smalldense": partial(dense, least=32, most=128),
        "middense": partial(dense, least=200, most=800),
        "widedense": partial(dense, least=2000, most=3000),
        "smalllstm": partial(stack, steps=1, kind="LSTM", least=16, most=60),
        "widelstm": partial(stack, steps=1, kind="LSTM", least=256, most=768),
    }.items()
    for form, settings in {"int8": (QuantType.QInt8,), "uint8": (QuantType.QUInt8, True)}.items()
}
IMAGES: dict[str, Family] = {"image_window": image}
FAMILIES = SHORT | LONG | QUANTISED | IMAGES


def family_case(name: str, seed: int) -> Case:
    path = PEERS / f"families/{seed}/{name}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    return FAMILIES[name](Draft(path, seed)).expect("y")
