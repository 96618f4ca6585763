"""A model to time, with its inputs and the outputs that it must give."""

import argparse
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from bench.programs import ROOT

Array = NDArray[Any]
# Each is [streams, chunks, *shape].
Arrays = dict[str, Array]


@dataclass(frozen=True)
class State:
    input: str
    output: str
    shape: Sequence[int]


@dataclass
class Case:
    name: str
    model: Path
    inputs: Arrays
    state: list[State]
    expected: Arrays = field(default_factory=dict)
    tolerance: float = 1e-4
    pinned: dict[str, str] = field(default_factory=dict)
    state_mode: str = "find"
    hidden_start: str = "find"
    # Where an output's batch axis is, if not first.
    output_axes: dict[str, int] = field(default_factory=dict)
    # Those of each input in a chunk that needs another plan, whose compiling is then timed.
    other_shapes: list[list[int]] = field(default_factory=list)
    # For a bare cell: its operator, and its weights as the peers that read no ONNX take them.
    cell: str = ""
    weights: Arrays = field(default_factory=dict)

    def expect(self, *outputs: str) -> "Case":
        """Takes the expected outputs from ONNX Runtime, one stream and one chunk at a time."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        session = onnxruntime.InferenceSession(self.model, options)
        names = [*outputs, *(state.output for state in self.state)]
        streams, chunks = next(iter(self.inputs.values())).shape[:2]
        pinned = {name: np.array(json.loads(value)) for name, value in self.pinned.items()}
        results = []
        for stream in range(streams):
            carried = {state.input: np.zeros(state.shape, np.float32) for state in self.state}
            for chunk in range(chunks):
                feed = {name: array[stream, chunk, ...] for name, array in self.inputs.items()}
                results.append(session.run(names, feed | pinned | carried))
                carried = dict(zip(carried, results[-1][len(outputs) :], strict=True))
        for i, name in enumerate(outputs):
            stacked = np.stack([result[i] for result in results])
            self.expected[name] = stacked.reshape(streams, chunks, *stacked.shape[1:])
        return self

    def flags(self) -> list[str]:
        """For the `runnel` command."""
        flags = [f"--set={name}={value}" for name, value in self.pinned.items()]
        flags += [f"--output={name}" for name in self.expected]
        words = {"state": self.state_mode, "initial": self.hidden_start}
        return flags + [f"--{flag}={word}" for flag, word in words.items() if word != "find"]


def random_inputs(shapes: Mapping[str, Sequence[int]], chunks: int = 3, streams: int = 3) -> Arrays:
    random = np.random.default_rng(0)
    return {
        name: random.uniform(-1, 1, (streams, chunks, *shape)).astype(np.float32)
        for name, shape in shapes.items()
    }


def read_case(folder: Path) -> Case:
    """Reads a folder laid out as the tests' zoo is: model.onnx, case.json and .npy files."""
    spec = json.loads((folder / "case.json").read_text())
    parser = argparse.ArgumentParser()
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--state", default="find")
    parser.add_argument("--initial", default="find")
    flags, _ = parser.parse_known_args(spec["flags"])
    state = [State(**pair) for pair in spec["state"]]
    returned = [name for name in spec["expected"] if all(name != s.output for s in state)]
    return Case(
        name=folder.name,
        model=folder / "model.onnx",
        inputs={name: np.load(folder / path) for name, path in spec["inputs"].items()},
        state=state,
        expected={name: np.load(folder / spec["expected"][name]) for name in returned},
        tolerance=spec["tolerance"],
        pinned=dict(setting.split("=") for setting in flags.set),
        state_mode=flags.state,
        hidden_start=flags.initial,
    )


def zoo() -> dict[str, Path]:
    data = os.environ.get("RUNNEL_TEST_DATA")
    return {path.name: path for path in sorted(Path(data, "zoo").iterdir())} if data else {}


def bundled_case() -> Case:
    state = [State("state", "next_state", [1, 1, 64])]
    inputs = random_inputs({"audio": [1, 320]})
    return Case("vad", ROOT / "examples/vad/vad.onnx", inputs, state).expect("speech")
