"""Keywords, messages, and what a model says of itself."""

import re
import subprocess
import sys

import _runnel_engine
import numpy as np
import pytest

import runnel
from runnel.version import VERSION
from tests.support import command
from tests.support.command import VAD, write_echo, write_model
from tests.support.server_process import ROOT

UNSETTLED = """blur (float[1,1,n] x, float[1,1,1] state_in)
    => (float[1,1,1] y, float[1,1,1] state_out) {
    mean = ReduceMean<axes = [2]>(x)
    state_out = Add(state_in, mean)
    y = Identity(state_out)
}"""


def test_the_keywords_are_the_table_of_model_settings():
    assert set(runnel.ModelOptions.__annotations__) == set(_runnel_engine.KEYWORDS)
    with pytest.raises(TypeError, match=r"\['frames'\]; expected .*'frame'"):
        runnel.load(VAD, frames={})


@pytest.mark.parametrize(
    "frame", [{"audio": (320, 160)}, {"audio": "320:160"}, "audio=320:160", ["audio=320:160"]]
)
def test_a_model_prints_what_inspect_says(frame):
    said = command.runnel("inspect", VAD, "--frame=audio=320:160").stdout
    assert f"{runnel.load(VAD, frame=frame)}\n" == said


def test_keywords_take_arrays_paths_and_free_sizes(places, tmp_path):
    start = command.save(tmp_path / "start=.npy", np.float32([[5, 6]]))
    model = runnel.load(
        places.paths["mixed"],
        set={"n": np.int64([2**53 + 1])},
        state=[{"count_out": "count_in"}, "state_out=state_in"],
        initial={"state_in": start, "count_in": 2},
        output=["total", "y"],
        unscaled=False,
    )
    (result,) = model.stream().send([1, 1])
    assert (result["total"].tolist(), result["y"].tolist()) == ([2**53 + 3], [[6, 7]])
    echo = runnel.load(write_echo(tmp_path / "echo.onnx", "ab"), shape={"x": (None, 3)})
    assert echo.describe().inputs[0].shape == (None, 3)


def test_a_refusal_names_keywords_that_work(tmp_path):
    path = write_model(tmp_path / "blur.onnx", UNSETTLED)
    with pytest.raises(runnel.InvalidArgumentError) as refusal:
        runnel.load(path)
    message = str(refusal.value)
    assert "--" not in message and "ModelOptions" not in message
    advice = re.sub(r"[A-Z]+", "8", re.search(r"shape=\{.*?\}", message)[0])
    assert eval(f"runnel.load(path, {advice})").describe().inputs[0].shape[:2] == (1, 1)


def test_a_wrong_value_or_file_is_named(tmp_path):
    with pytest.raises(runnel.InvalidArgumentError, match="precision: expected one of"):
        runnel.load(VAD, precision="f64")
    with pytest.raises(runnel.RunnelError, match=r"gone\ufffd\.onnx"):
        runnel.load(tmp_path / "gone\udcff.onnx")
    with pytest.raises(runnel.InvalidArgumentError, match="null"):
        runnel.load(f"{VAD}\0.txt")


@pytest.mark.parametrize("element", ["bfloat16", "float16", "double", "bool", "uint8", "int32"])
def test_each_type_comes_back_as_it_went(element, tmp_path):
    model = runnel.load(write_echo(tmp_path / "echo.onnx", [3], element))
    (result,) = model.stream().send([1, 0, 1])
    assert (result.value.tolist(), result.value.dtype) == (
        [1, 0, 1],
        model.describe().outputs[0].dtype,
    )


def test_closing_a_model_closes_its_streams(places):
    with runnel.load(places.paths["sum"]) as model:
        stream = model.stream()
        stream.send([1, 2])
    for use in lambda: stream.send([1, 2]), stream.checkpoint, model.stream:
        with pytest.raises(runnel.ClosedError, match="the model is closed"):
            use()


def test_a_stream_keeps_its_model_alive(places):
    stream = runnel.load(places.paths["sum"]).stream()
    assert stream.send([1, 2])[0].value.tolist() == [[1, 2]]


def test_the_engine_and_the_client_are_of_one_version():
    project = (ROOT / "python/pyproject.toml").read_text()
    assert f'version = "{VERSION}"' in project and f'"runnel-client=={VERSION}"' in project
    assert _runnel_engine.VERSION == VERSION


def test_without_the_engine_load_says_how_to_get_it():
    done = subprocess.run(
        [sys.executable, "-c", "import runnel; runnel.load('model.onnx')"],
        env={"PYTHONPATH": str(ROOT / "client/python")},
        capture_output=True,
        text=True,
    )
    assert "needs the runnel-engine wheel" in done.stderr
    assert "./dev package" in done.stderr
