"""An LSTM transducer with seeded weights, laid out as icefall exports it for sherpa-onnx."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper

from bench.scale_models import Net, Shape

PARTS = ("encoder", "decoder", "joiner")


@dataclass(frozen=True)
class Sizes:
    """By default those of the released model, which has 83 million weights."""

    layers: int = 12
    width: int = 512
    hidden: int = 1024
    feed_forward: int = 2048
    tokens: int = 500
    # Makes a token come about as seldom as in speech.
    blank_bias: float = 1.8


def linear(net: Net, x: str, inputs: int, outputs: int) -> str:
    product = net.node("MatMul", x, net.weights(inputs, outputs, terms=inputs))
    return net.node("Add", product, net.weights(outputs, terms=1000))


def swish(net: Net, x: str) -> str:
    return net.node("Mul", x, net.node("Sigmoid", x))


def normalised(net: Net, x: str) -> str:
    power = net.node("ReduceMean", net.node("Mul", x, x), axes=[-1])
    floor = net.constant(np.array(0.25, np.float32))
    return net.node("Div", x, net.node("Sqrt", net.node("Add", power, floor)))


def subsampled(net: Net, x: str, width: int) -> str:
    """From nine frames of 80 bins to one row."""
    x = net.node("Unsqueeze", x, net.ints(1))
    for channels, outputs, stride in (1, 8, 1), (8, 32, 2), (32, 128, 2):
        weights = net.weights(outputs, channels, 3, 3, terms=9 * channels)
        x = swish(net, net.node("Conv", x, weights, strides=[stride] * 2))
    return normalised(net, linear(net, net.node("Flatten", x), 128 * 18, width))


def projected_lstm(net: Net, x: str, h: str, c: str, sizes: Sizes) -> tuple[str, str]:
    gates = net.node("Add", *(linear(net, v, sizes.width, 4 * sizes.hidden) for v in (x, h)))
    enter, forget, candidate, leave = net.nodes(4, "Split", gates, axis=1)
    kept = net.node("Mul", net.node("Sigmoid", forget), c)
    c = net.node(
        "Add", kept, net.node("Mul", net.node("Sigmoid", enter), net.node("Tanh", candidate))
    )
    h = net.node("Mul", net.node("Sigmoid", leave), net.node("Tanh", c))
    return net.node("MatMul", h, net.weights(sizes.hidden, sizes.width, terms=sizes.hidden)), c


def save(net: Net, path: Path, outputs: dict[str, tuple[str, Shape]], **metadata: object) -> None:
    for name, (value, shape) in outputs.items():
        net.graph.node.append(helper.make_node("Identity", [value], [name]))
        net.graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    model = helper.make_model(net.graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)


def write_encoder(path: Path, sizes: Sizes) -> None:
    net = Net()
    x = subsampled(net, net.input("x", ["N", 9, 80]), sizes.width)
    shapes: list[Shape] = [[sizes.layers, "N", sizes.width], [sizes.layers, "N", sizes.hidden]]
    states = [net.input(f"state{i}", shape) for i, shape in enumerate(shapes)]
    new_states: list[list[str]] = [[], []]
    for layer in range(sizes.layers):
        h, c = (net.node("Gather", state, net.constant(np.array(layer))) for state in states)
        h, c = projected_lstm(net, x, h, c, sizes)
        for new_state, value in zip(new_states, (h, c), strict=True):
            new_state.append(net.node("Unsqueeze", value, net.ints(0)))
        x = net.node("Add", x, h)
        inner = swish(net, linear(net, x, sizes.width, sizes.feed_forward))
        x = normalised(net, net.node("Add", x, linear(net, inner, sizes.feed_forward, sizes.width)))
    y = net.node("Unsqueeze", linear(net, x, sizes.width, sizes.width), net.ints(1))
    outputs: dict[str, tuple[str, Shape]] = {"encoder_out": (y, ["N", 1, sizes.width])}
    for i, shape in enumerate(shapes):
        outputs[f"new_state{i}"] = net.node("Concat", *new_states[i], axis=0), shape
    save(
        net,
        path,
        outputs,
        model_type="lstm",
        T=9,
        decode_chunk_len=4,
        num_encoder_layers=sizes.layers,
        d_model=sizes.width,
        rnn_hidden_size=sizes.hidden,
    )


def write_decoder(path: Path, sizes: Sizes) -> None:
    net = Net()
    y = net.input("y", ["N", 2], TensorProto.INT64)
    # A stream starts with -1 in its context, which stands for no token.
    present = net.node("Cast", net.node("GreaterOrEqual", y, net.ints(0)), to=TensorProto.FLOAT)
    rows = net.node("Gather", net.weights(sizes.tokens, sizes.width, terms=1), y)
    rows = net.node("Mul", rows, net.node("Unsqueeze", present, net.ints(2)))
    columns = net.node("Transpose", rows, perm=[0, 2, 1])
    mixed = net.node("Conv", columns, net.weights(sizes.width, 1, 2, terms=2), group=sizes.width)
    out = linear(net, net.node("Relu", net.node("Flatten", mixed)), sizes.width, sizes.width)
    save(
        net,
        path,
        {"decoder_out": (out, ["N", sizes.width])},
        context_size=2,
        vocab_size=sizes.tokens,
    )


def write_joiner(path: Path, sizes: Sizes) -> None:
    net = Net()
    both = [net.input(f"{part}_out", ["N", sizes.width]) for part in PARTS[:2]]
    weights = net.weights(sizes.width, sizes.tokens, terms=sizes.width)
    logits = net.node("MatMul", net.node("Tanh", net.node("Add", *both)), weights)
    bias = np.zeros(sizes.tokens, np.float32)
    bias[0] = sizes.blank_bias
    logits = net.node("Add", logits, net.constant(bias))
    save(net, path, {"logit": (logits, ["N", sizes.tokens])}, joiner_dim=sizes.width)


def write_transducer(folder: Path, sizes: Sizes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for part, write in zip(PARTS, (write_encoder, write_decoder, write_joiner), strict=True):
        write(folder / f"{part}.onnx", sizes)
    tokens = ["<blk>", *(f"▁w{i}" for i in range(1, sizes.tokens))]
    lines = (f"{token} {i}\n" for i, token in enumerate(tokens))
    (folder / "tokens.txt").write_text("".join(lines), encoding="utf-8")
    return folder
