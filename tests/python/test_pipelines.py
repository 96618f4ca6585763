"""Pipelines and recipes in the process."""

import numpy as np
import pytest
import soundfile

import runnel
from tests.python.support import packets, plain, speech
from tests.support import command
from tests.support.command import SPEECH, shared


@pytest.mark.parametrize(
    ("options", "form"),
    [
        ({}, lambda samples: samples / 32768),
        ({"sample_rate": 24000, "encoding": "pcm16"}, np.ndarray.tobytes),
        ({"sample_rate": 44100, "channels": 2}, lambda samples: np.stack([samples] * 2, 1)),
        ({"encoding": "mulaw"}, lambda samples: np.uint8(samples >> 8).tobytes()),
    ],
)
def test_a_pipeline_gives_a_servers_results_and_checkpoints(places, options, form):
    pieces = [form(piece) for piece in packets(speech()[:48000], 1111)]

    def run(first, second):
        with first("voice", **options) as stream:
            results = list(stream.map(pieces[:20]))
            stream.set_state({name: value / 2 for name, value in stream.state().items()})
            checkpoint = stream.checkpoint()
        with second("voice", checkpoint=checkpoint, **options) as stream:
            results += stream.map(pieces[20:])
            forked = stream.fork().close()
            assert plain(stream.close()) == plain(forked) != []
            return plain([checkpoint, *results, *forked])

    assert run(places.local, places.remote) == run(places.remote, places.local)


def test_a_whole_file_comes_back_aligned_with_its_events(places, tmp_path):
    whole = places.models["voice"].run(SPEECH)
    np.testing.assert_allclose(whole["same"], speech("float32"), atol=1e-5)
    assert len(whole["speech"]) == 3
    assert all(event["start"] < event["end"] for event in whole["speech"])
    soundfile.write(tmp_path / "stereo.flac", np.stack([speech()] * 2, 1), 22050)
    assert places.models["voice"].run(tmp_path / "stereo.flac")["same"].shape == speech().shape


@pytest.mark.parametrize(
    "stage", [{"speech.threshold": 1}, {"speech": {"threshold": np.float32(1)}}]
)
def test_a_keyword_overrides_a_stage(places, stage):
    assert runnel.load(places.paths["voice"], stage=stage).run(SPEECH)["speech"] == []


def test_a_pipeline_prints_what_inspect_says(places):
    assert f"{places.models['voice']}\n" == command.runnel("inspect", places.paths["voice"]).stdout


def test_the_silero_recipe_gives_the_published_probabilities():
    model = runnel.load(shared("zoo/silero_v6/model.onnx"), recipe="silero-vad")
    got = model.run(shared("audio/speech.wav"))["probability"].ravel()
    np.testing.assert_allclose(
        got, np.load(shared("audio/speech.silero_v6.npy")).ravel(), atol=1e-4
    )
