"""Runs the `runnel` command, and gives it models and data."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.support.server_process import ROOT, RUNNEL

VAD = ROOT / "examples/vad/vad.onnx"
SPEECH = ROOT / "examples/vad/speech.wav"
# Public models and recordings, which are not in the repository.
DATA = Path(os.environ.get("RUNNEL_TEST_DATA", "no test data"))
ZOO_CASES = sorted(path.parent.name for path in DATA.glob("zoo/*/case.json"))


def runnel(*arguments, status=0, **options):
    """The finished process, with its output as text. Fails the test on another exit status."""
    done = subprocess.run([RUNNEL, *map(str, arguments)], capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    return done


def printed(done, output):
    """One output of each line that `run` or `stream` printed."""
    return np.float32([json.loads(line)["outputs"][output] for line in done.stdout.splitlines()])


def shared(path):
    if "RUNNEL_TEST_DATA" not in os.environ:
        pytest.skip("RUNNEL_TEST_DATA is not set")
    return DATA / path


def write_model(path, graph, **weights):
    """`graph` is in ONNX's text format."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def write_echo(path, shape, element="float"):
    """Returns "x" as "y"."""
    tensor = f"{element}[{','.join(map(str, shape))}]"
    return write_model(path, f"echo ({tensor} x) => ({tensor} y) {{ y = Identity(x) }}")


def write_sum(path):
    """Takes "x" [1,2], and returns the sum of all so far as "y"."""
    return write_model(
        path,
        """sum (float[1,2] x, float[1,2] state_in) => (float[1,2] y, float[1,2] state_out) {
            state_out = Add(state_in, x)
            y = Identity(state_out)
        }""",
    )


def write_gru(path, seed=0, hidden=8):
    """Takes "x" [steps,1,4] and returns "y" [steps,1,1,hidden]. It is slow to forget."""
    random = np.random.default_rng(seed)
    bias = np.zeros((1, 6 * hidden), np.float32)
    bias[0, :hidden] = 4
    return write_model(
        path,
        f"""gru (float[steps,1,4] x) => (float[steps,1,1,{hidden}] y) {{
            y = GRU<hidden_size = {hidden}>(x, w, r, b)
        }}""",
        w=np.float32(random.normal(size=(1, 3 * hidden, 4))),
        r=np.float32(random.normal(size=(1, 3 * hidden, hidden)) / hidden**0.5),
        b=bias,
    )


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def save(path, array):
    np.save(path, array)
    return path


def write_heavy_model(path, hidden=512, steps=96, damping=16):
    """By default about a millisecond for each chunk "x" [1,1,4], and a short "y"."""
    return write_model(
        path,
        f"""heavy (float[1,1,4] x, float[1,1,{hidden}] h)
            => (float[1,1,1] y, float[1,1,{hidden}] hn)
        <int64[3] repeats = {{{steps}, 1, 1}}> {{
            steps = Tile(x, repeats)
            all, hn = GRU<hidden_size = {hidden}>(steps, w, r, , , h)
            y = ReduceSum(hn)
        }}""",
        w=noise(1, 3 * hidden, 4),
        r=noise(1, 3 * hidden, hidden) / damping,
    )
