"""Checkpoints of 0.1.0 open on models that have since gained a sample rate."""

import wave
from pathlib import Path

import numpy as np
import onnx
import pytest

import runnel
from tests.support.command import SPEECH, VAD
from tests.support.server_process import serve

RELEASED = Path(__file__).parent / "released"


def values(stream, chunks):
    return np.float32([result.value for result in stream.map(chunks)])


@pytest.mark.parametrize("name", ["vad", "vad_framed"])
def test_the_bundled_model_goes_on(name):
    with wave.open(str(SPEECH)) as file:
        pcm = np.frombuffer(file.readframes(32000), np.int16)
    framed = name == "vad_framed"
    before, after = (
        np.split(pcm.reshape(-1, 100), [161]) if framed else np.split(pcm.reshape(-1, 320), [50])
    )
    checkpoint = (RELEASED / f"{name}.checkpoint").read_bytes()
    with (
        serve(VAD, *(["--frame=audio=320:320"] if framed else [])) as server,
        runnel.connect(server.address) as client,
    ):
        assert client.describe("vad").sample_rate == 16000
        unbroken = values(client.stream("vad"), [*before, *after])
        resumed = values(client.stream("vad", checkpoint=checkpoint), after)
        afresh = values(client.stream("vad"), after)
    # Another kind of CPU may have written it.
    np.testing.assert_allclose(resumed, unbroken[50:], atol=1e-5)
    assert abs(afresh[0] - resumed[0]) > 0.01


def resume_sum(model, *flags):
    """The checkpoint is of a running sum that has had 0.25, 0.5 and 0.125."""
    checkpoint = (RELEASED / f"{model.stem}.checkpoint").read_bytes()
    with serve(model, "--frame=x=2:2", *flags) as server, runnel.connect(server.address) as client:
        stream = client.stream(model.stem, checkpoint=checkpoint, sample_rate=8000)
        return values(stream, [[0.25]]).tolist()


def test_a_model_whose_rate_is_a_pinned_input_goes_on():
    assert resume_sum(RELEASED / "told.onnx", "--set=sr=8000") == [[[0.375, 0.75]]]


def test_a_model_whose_rate_is_in_its_file_goes_on():
    assert resume_sum(RELEASED / "labelled.onnx") == [[[0.375, 0.75]]]


def test_a_model_that_now_needs_the_unscaled_flag_goes_on():
    assert resume_sum(RELEASED / "labelled.onnx", "--unscaled") == [[[0.375, 0.75]]]


def test_an_entry_of_metadata_may_be_added_but_the_graph_may_not_change(tmp_path):
    model, path = onnx.load(RELEASED / "labelled.onnx"), tmp_path / "labelled.onnx"
    model.metadata_props.add(key="licence", value="MIT")
    onnx.save(model, path)
    assert resume_sum(path) == [[[0.375, 0.75]]]
    model.graph.node[0].op_type = "Sub"
    onnx.save(model, path)
    with pytest.raises(runnel.RunnelError, match="other weights"):
        resume_sum(path)
