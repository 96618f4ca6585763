"""Wrote the fixtures beside it, with RUNNEL_BINARY set to release 0.1.0. They must never change."""

from pathlib import Path

import numpy as np
import onnx

import runnel
from tests.support.command import write_model
from tests.support.server_process import serve

FIXTURES = Path(__file__).parent / "fixtures"
GRU = "GRU<hidden_size = 2>"
# For each model: its graph, the flags that it was served with, and the shape of a chunk.
MODELS = {
    "convolution": (
        "(float[1,2,t] x) => (float[1,2,t] y) { y = Conv<pads = [2, 0]>(x, taps) }",
        [],
        (1, 2, 3),
    ),
    "half_exposed": (
        f"""(float[1,1,2] x, float[1,1,2] h) => (float[1,1,1,2] y, float[1,1,2] hn) {{
            all, lower = {GRU}(x, w, r)
            y, hn = {GRU}(lower, w, r, , , h)
        }}""",
        [],
        (1, 1, 2),
    ),
    "default_over_free_time": (
        f"""(float[t,1,2] x, float[1,1,2] start) => (float[t,1,1,2] y, float[1,1,2] hn) {{
            y, hn = {GRU}(x, w, r, , , start)
        }}""",
        [],
        (3, 1, 2),
    ),
    "default_over_a_block": (
        f"""(float[3,1,2] x, float[1,1,2] start) => (float[3,1,1,2] y, float[1,1,2] hn) {{
            y, hn = {GRU}(x, w, r, , , start)
        }}""",
        [],
        (3, 1, 2),
    ),
    "one_step_with_a_sum": (
        f"""(float[1,2] x) => (float[1,1,1,2] y) {{
            shape = Constant<value_ints = [1, 1, 2]>()
            axis = Constant<value_int = 0>()
            step = Reshape(x, shape)
            total = CumSum(step, axis)
            y = {GRU}(total, w, r, , , start)
        }}""",
        ["--state", "carry"],
        (1, 2),
    ),
}

if __name__ == "__main__":
    random = np.random.default_rng(1)
    for name, (graph, flags, shape) in MODELS.items():
        shapes = {"taps": (2, 2, 3), "w": (1, 6, 2), "r": (1, 6, 2), "start": (1, 1, 2)}
        weights = {key: np.float32(random.normal(size=size)) for key, size in shapes.items()}
        path = write_model(FIXTURES / f"{name}.onnx", f"{name} {graph}", **weights)
        onnx.checker.check_model(path)
        first, second = np.float32(random.normal(size=(2, *shape)))
        with serve(path, *flags) as server, runnel.connect(server.address) as client:
            stream = client.stream(name)
            stream.send(first)
            checkpoint = np.frombuffer(stream.checkpoint(), np.uint8)
            y = stream.send(second)[0]["y"]
        np.savez(FIXTURES / f"{name}.npz", checkpoint=checkpoint, x=second, y=y)
