"""MNN as a contestant: see contestant.cc, whose part this plays.

MNN's wheel has no C API. So that Python costs it nothing, only the one call that runs the model is
timed, and not the copying of inputs and state. Its converter is called directly, as its
`mnnconvert` command reports usage to its makers.
"""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

Arrays = dict[str, Any]
ROUND_SECONDS = 2e-3


def seconds_per_step(step: Callable[[], object], duration: float) -> float:
    rounds: list[float] = []
    steps, end = 1, time.process_time() + duration
    while time.process_time() < end or not rounds:
        start = time.process_time()
        for _ in range(steps):
            step()
        if (seconds := time.process_time() - start) < ROUND_SECONDS:
            steps *= 2
        else:
            rounds.append(seconds / steps)
    return min(rounds)


class Session:
    """MNN's quickest interface. It has no control flow, which its recurrent layers may need."""

    def __init__(self, mnn: Any, _inputs: list[str], outputs: list[str]) -> None:
        self.mnn, self.outputs = mnn, outputs
        self.interpreter = mnn.Interpreter("model.mnn")
        self.session = self.interpreter.createSession({"numThread": 1, "precision": "high"})
        self.step: Callable[[], Any] = partial(self.interpreter.runSession, self.session)

    def run(self, inputs: Arrays) -> Arrays:
        layout = self.mnn.Tensor_DimensionType_Caffe
        for name, values in inputs.items():
            tensor = self.interpreter.getSessionInput(self.session, name)
            tensor.copyFrom(self.mnn.Tensor(values.shape, tensor.getDataType(), values, layout))
        self.step()
        outputs = {}
        for name in self.outputs:
            tensor = self.interpreter.getSessionOutput(self.session, name)
            host = self.mnn.Tensor(tensor.getShape(), tensor.getDataType(), layout)
            tensor.copyToHostTensor(host)
            outputs[name] = np.array(host.getNumpyData())
        return outputs


class Module:
    def __init__(self, mnn: Any, inputs: list[str], outputs: list[str]) -> None:
        self.expr, self.outputs = mnn._expr, outputs
        self.module = importlib.import_module("MNN.nn").load_module_from_file(
            "model.mnn", inputs, outputs, shape_mutable=False, rearrange=True, thread_num=1
        )

    def run(self, inputs: Arrays) -> Arrays:
        expr = self.expr
        given = [
            expr.const(x, list(x.shape), expr.NCHW, expr.float if x.dtype.kind == "f" else expr.int)
            for x in inputs.values()
        ]
        self.step: Callable[[], Any] = partial(self.module.onForward, given)
        results = [np.array(expr.convert(y, expr.NCHW).read()) for y in self.step()]
        return dict(zip(self.outputs, results, strict=True))


def compete(interface: str, duration: float) -> dict[str, object]:
    task = json.loads(Path("task.json").read_text())
    convert = ["", "-f", "ONNX", "--modelFile", task["model"], "--MNNModel", "model.mnn"]
    importlib.import_module("_tools").mnnconvert(convert)
    mnn = importlib.import_module("_mnncengine")
    pairs = task["state"]
    engine = (Session if interface == "mnn" else Module)(
        mnn,
        [*(port["name"] for port in task["inputs"]), *(pair["input"] for pair in pairs)],
        [*(port["name"] for port in task["outputs"]), *(pair["output"] for pair in pairs)],
    )
    state = {pair["input"]: np.zeros(pair["shape"], np.float32) for pair in pairs}
    for chunk in range(task["chunks"]):
        inputs = {}
        for i, port in enumerate(task["inputs"]):
            kind = {1: np.float32, 6: np.int32, 7: np.int64}[port["onnx_type"]]
            values = np.fromfile(f"input{i}", kind).reshape(-1, *port["shape"])[chunk, ...]
            inputs[port["name"]] = values.astype(np.int32 if kind is np.int64 else kind)
        outputs = engine.run(inputs | state)
        state = {pair["input"]: outputs[pair["output"]].reshape(pair["shape"]) for pair in pairs}
        for i, port in enumerate(task["outputs"]):
            with open(f"output{i}", "ab") as file:
                file.write(outputs[port["name"]].tobytes())
    return {"seconds": seconds_per_step(engine.step, duration), "version": mnn.version()}


if __name__ == "__main__":
    # MNN prints its progress.
    with os.fdopen(os.dup(1), "w") as report:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        json.dump(compete(sys.argv[1], float(sys.argv[2])), report)
