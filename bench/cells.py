"""Bare GRU, LSTM and RNN cells, with input size equal to hidden size."""

from dataclasses import dataclass

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bench.case import Array, Arrays, Case, State, random_inputs
from bench.programs import PEERS

# For each of oneDNN's gates, its place in ONNX's order.
GATE_ORDER = {"LSTM": [0, 2, 3, 1], "GRU": [0, 1, 2], "RNN": [0]}
# Each stream's share of the steps. The first is the mean, so that one stream stands for many.
RAGGED = np.array([0.6, 1.0, 0.2, 0.8, 0.4])


@dataclass(frozen=True)
class Cell:
    kind: str
    hidden: int
    steps: int = 1
    form: str = ""  # "ragged", "bidirectional", or empty for a forward cell that carries state.

    @property
    def name(self) -> str:
        return "_".join(filter(None, [self.kind.lower(), f"{self.hidden}x{self.steps}", self.form]))


CELLS = [
    *(Cell("LSTM", hidden) for hidden in (8, 32, 67, 128, 256, 512, 1024)),
    *(Cell("GRU", hidden) for hidden in (8, 37, 128, 256, 512, 1024)),
    *(Cell("RNN", hidden) for hidden in (8, 128, 333)),
    Cell("LSTM", 24, 1000),
    Cell("LSTM", 128, 100),
    Cell("GRU", 64, 100),
    Cell("GRU", 256, 10),
    Cell("RNN", 64, 100),
    Cell("LSTM", 64, 50, "ragged"),
    Cell("GRU", 128, 50, "ragged"),
    Cell("LSTM", 64, 50, "bidirectional"),
    Cell("GRU", 128, 50, "bidirectional"),
]


def peer_weights(kind: str, w: Array, r: Array, b: Array) -> Arrays:
    """oneDNN's gate order, and one bias, to which GRU adds its candidate's recurrent bias."""
    order = GATE_ORDER[kind]
    bias = b.sum(axis=1)[:, order]
    if kind == "GRU":
        bias = np.concatenate([bias[:, :2], b[:, :, 2]], axis=1)
    return {"W": w[:, order], "R": r[:, order], "B": bias}


def cell_model(cell: Cell, state: list[State], w: Array, r: Array, b: Array) -> onnx.ModelProto:
    def floats(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    directions, hidden = len(w), cell.hidden
    lengths = "lengths" if cell.form == "ragged" else ""
    node = helper.make_node(
        cell.kind,
        ["x", "W", "R", "B", lengths, *(s.input for s in state)],
        ["y", *(s.output for s in state)],
        hidden_size=hidden,
        direction="bidirectional" if directions == 2 else "forward",
        linear_before_reset=1 if cell.kind == "GRU" else None,
    )
    inputs = [floats("x", cell.steps, "batch", hidden)]
    inputs += [floats(s.input, 1, "batch", hidden) for s in state]
    if lengths:
        inputs.append(helper.make_tensor_value_info(lengths, TensorProto.INT32, ["batch"]))
    outputs = [floats("y", cell.steps, directions, "batch", hidden)]
    outputs += [floats(s.output, 1, "batch", hidden) for s in state]
    weights = [
        numpy_helper.from_array(w.reshape(directions, -1, hidden), "W"),
        numpy_helper.from_array(r.reshape(directions, -1, hidden), "R"),
        numpy_helper.from_array(b.reshape(directions, -1), "B"),
    ]
    graph = helper.make_graph([node], cell.name, inputs, outputs, weights)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def cell_case(cell: Cell) -> Case:
    random = np.random.default_rng(0)

    def draw(*shape: int) -> Array:
        return np.asarray(random.uniform(-1, 1, shape) / np.sqrt(cell.hidden), np.float32)

    directions = 2 if cell.form == "bidirectional" else 1
    gates, hidden = len(GATE_ORDER[cell.kind]), cell.hidden
    w, r = draw(2, directions, gates, hidden, hidden)
    b = draw(directions, 2, gates, hidden)
    names = "" if cell.form else "hc" if cell.kind == "LSTM" else "h"
    state = [State(f"{name}_in", f"{name}_out", [1, 1, hidden]) for name in names]
    path = PEERS / "cells" / f"{cell.name}.onnx"
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(cell_model(cell, state, w, r, b), path)

    inputs = random_inputs({"x": [cell.steps, 1, hidden]}, streams=len(RAGGED))
    if cell.form == "ragged":
        inputs["lengths"] = np.tile(cell.steps * RAGGED[:, None, None], (3, 1)).astype(np.int32)
    return Case(
        cell.name,
        path,
        inputs,
        state,
        state_mode="find" if state else "none",
        output_axes={"y": 2},
        cell=cell.kind,
        weights=peer_weights(cell.kind, w, r, b),
    ).expect("y")
