"""Public models and recordings through `run` and `stream`."""

import json
import re

import numpy as np
import pytest

from tests.support.command import ZOO_CASES, runnel, shared
from tests.support.server_process import serve


@pytest.mark.parametrize("name", ZOO_CASES)
def test_a_zoo_case_matches_and_streaming_gives_the_same_bits(name, tmp_path):
    folder = shared(f"zoo/{name}")
    case = json.loads((folder / "case.json").read_text())
    model = [folder / "model.onnx", *case["flags"]]
    inputs = [f"--input={key}={folder / path}" for key, path in case["inputs"].items()]
    runnel("run", *model, *inputs, "--out", tmp_path / "run")

    report = json.loads(runnel("inspect", *model, "--json").stdout)
    pairs = {(state["output"], state["input"]) for state in report["state"] if state["output"]}
    assert pairs == {(state["output"], state["input"]) for state in case["state"]}
    if "unsettled_shape" in report:
        for key, path in case["inputs"].items():
            model += ["--shape", f"{key}=" + ",".join(map(str, np.load(folder / path).shape[2:]))]
    with serve(*model) as server:
        runnel("stream", server.address, name, *inputs, "--out", tmp_path / "stream")

    for output in report["outputs"]:
        file = re.sub(r"[^A-Za-z0-9_.-]", "_", output["name"]) + ".npy"
        got, expected = np.load(tmp_path / "run" / file), np.load(folder / "expected" / file)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        assert np.abs(got - expected).max() <= case["tolerance"] * max(1, np.abs(expected).max())
        assert (tmp_path / "stream" / file).read_bytes() == (tmp_path / "run" / file).read_bytes()


def test_a_recording_gives_sileros_probabilities(tmp_path):
    model = [shared("zoo/silero_v6"), "--set", "sr=16000"]
    files = ["--input", f"input={shared('audio/speech.wav')}", "--out", tmp_path]
    runnel("run", *model, "--frame", "input=576:512", *files)
    got = np.load(tmp_path / "output.npy")
    assert got.shape == (1875, 1, 1)
    assert np.abs(got.ravel() - np.load(shared("audio/speech.silero_v6.npy")).ravel()).max() < 1e-4
    assert "--frame" in runnel("run", *model, *files, status=1).stderr


def narrow_outputs(*arguments):
    """What `compare` finds for the only output, in bf16 and in int8."""
    _, bf16, int8 = json.loads(runnel("compare", *arguments, "--json").stdout)["precisions"]
    return bf16["outputs"] + int8["outputs"] or pytest.skip(int8["not_narrowed"])


def test_silero_keeps_its_decisions_in_narrow_arithmetic():
    model = [shared("zoo/silero_v6"), "--set=sr=16000", "--frame=input=576:512"]
    for output in narrow_outputs(*model, f"--input=input={shared('audio/speech.wav')}"):
        assert output["same_decisions"] >= 0.995


def test_dtln_stays_within_30_db_in_narrow_arithmetic(tmp_path):
    for part in 1, 2:
        (tmp_path / f"model_{part}.onnx").symlink_to(shared(f"zoo/dtln_{part}/model.onnx"))
    audio = f"--input=audio={shared('audio/noisy.wav')}"
    for output in narrow_outputs(tmp_path, "--recipe=dtln", audio):
        assert output["signal_to_error_db"] is None or output["signal_to_error_db"] >= 30
        assert output["same_decisions"] is None
