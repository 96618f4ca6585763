"""Models as PyTorch and Keras export them, against those frameworks' own results."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from tests.conformance.engine import Refused, assert_close

FOLDER = Path(__file__).parent / "exports"
# PyTorch drops the projection from this one, and leaves an LSTM that cannot be computed.
BROKEN = "dynamo_proj_size"
NAMES = sorted({path.stem for path in FOLDER.glob("*.onnx")} - {BROKEN})

TORCH = ["torchscript", "dynamo"]
# Those whose chunks add up to one long run, with the number of state tensors that it takes.
STREAMING = {
    **{f"{exporter}_state": 2 for exporter in TORCH},
    **{f"{exporter}_causal": 3 for exporter in TORCH},
    **{f"{exporter}_denoiser": 3 for exporter in TORCH},
    "torchscript_stacked": 5,
    "torchscript_elman": 2,
    "torchscript_loop": 1,
    "keras_stacked": 3,
    "keras_loops": 5,
    "keras_state": 2,
    "keras_loop_state": 1,
    "keras_causal": 3,
    "keras_convolutional_cell": 2,
}
# Those of a fixed number of steps, with the inputs that are their state.
STEPPING = {
    **{f"{exporter}_cells": ["a", "b", "d"] for exporter in TORCH},
    **{f"{exporter}_projected": ["h", "c"] for exporter in TORCH},
    "keras_unrolled": ["a", "b"],
}
ALONE = [
    *(f"{exporter}_{case}" for exporter in TORCH for case in ["attention", "recogniser"]),
    *["torchscript_packed", "keras_attention", "keras_masked", "keras_autoencoder"],
]
# Those whose layers run forward, and so would forget, with a word from the refusal.
REFUSED = {
    "torchscript_masked": "looks ahead",
    "torchscript_spectrogram": "'/STFT' looks ahead",
    # Their time axis has a name, but only one size.
    "dynamo_stacked": "fixed block",
    "dynamo_elman": "cannot be carried",
}


def read(name):
    arrays = np.load(FOLDER / f"{name}.npz")
    inputs, outputs = (
        {key.removeprefix(side): arrays[key] for key in arrays if key.startswith(side)}
        for side in ("input:", "output:")
    )
    return FOLDER / f"{name}.onnx", inputs, outputs


@pytest.mark.parametrize("name", NAMES)
def test_a_whole_sequence_matches_the_framework(engine, name):
    path, inputs, expected = read(name)
    found = engine.load(path).run(inputs)
    assert found.keys() == expected.keys()
    assert_close(found, expected)


@pytest.mark.parametrize("name", STREAMING)
def test_uneven_chunks_match_the_framework(engine, name):
    path, inputs, expected = read(name)
    engine.load(path, "find")
    assert len(engine.state) == STREAMING[name], engine.summary
    cuts = itertools.pairwise([0, 1, 4, 4, 6, 12])
    chunks = [engine.run({"x": inputs["x"][:, start:end]})["y"] for start, end in cuts]
    assert_close({"y": np.concatenate(chunks, 1)}, expected)


@pytest.mark.parametrize("name", STEPPING)
def test_the_state_of_unrolled_cells_is_found_and_carried(engine, name):
    path, inputs, expected = read(name)
    fed_back = dict(zip(STEPPING[name], list(expected.values())[1:], strict=True))
    second = engine.load(path).run(inputs | fed_back)
    engine.load(path, "find")
    assert sorted(engine.state) == sorted(STEPPING[name])
    assert_close(engine.run(inputs), expected)
    assert_close(engine.run(inputs), second)


@pytest.mark.parametrize("name", ALONE)
def test_a_model_that_cannot_stream_runs_each_chunk_alone(engine, name):
    path, inputs, expected = read(name)
    assert engine.load(path, "find").state == []
    assert_close(engine.run(inputs), expected)
    assert_close(engine.run(inputs), expected)


@pytest.mark.parametrize("name", REFUSED)
def test_a_model_that_would_forget_is_refused(engine, name):
    with pytest.raises(Refused, match=f"{REFUSED[name]}.*StateMode::kNone"):
        engine.load(FOLDER / f"{name}.onnx", "find")


def test_a_model_that_returns_its_last_step_asks_what_is_meant(engine):
    path, inputs, expected = read("keras_last")
    with pytest.raises(Refused, match=r"StateMode::kCarry.*StateMode::kNone"):
        engine.load(path, "find")
    engine.load(path, "carry").run({"x": inputs["x"][:, :5]})
    assert_close(engine.run({"x": inputs["x"][:, 5:]}), expected)


def test_an_lstm_exported_with_proj_size_is_refused(engine):
    with pytest.raises(Refused, match="proj_size"):
        engine.load(FOLDER / f"{BROKEN}.onnx")
