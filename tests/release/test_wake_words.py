"""The recipe for openWakeWord, against that project's own code and models from PyPI."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr

from tests.support.command import runnel

# The last release whose wheel holds its models.
UPSTREAM = "openwakeword==0.4.0"
SCORE = """
import json, sys, soundfile
from openwakeword.model import Model
model = Model(wakeword_model_paths=sys.argv[2:])
pcm = soundfile.read(sys.argv[1], dtype="int16")[0]
steps = [model.predict(pcm[at : at + 1280]) for at in range(0, len(pcm) - 1279, 1280)]
print(json.dumps({word: [float(step[word]) for step in steps] for word in steps[0]}))
"""


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    folder = tmp_path_factory.mktemp("upstream")
    subprocess.run([sys.executable, "-m", "pip", "install", "-qt", folder, UPSTREAM], check=True)
    return folder


def run(upstream, audio, out):
    models = upstream / "openwakeword/resources/models"
    runnel("run", models, "--recipe=openwakeword", f"--input=audio={audio}", "--out", out)


def test_its_scores_are_upstreams_once_the_history_is_the_streams_own(upstream, tmp_path):
    subprocess.run(["espeak-ng", "-ven-us", "-s140", "-w", tmp_path / "a.wav", "hey jarvis"])
    speech, rate = soundfile.read(tmp_path / "a.wav")
    soundfile.write(
        tmp_path / "a.wav", np.pad(soxr.resample(speech, rate, 16000), 48000) / 2, 16000
    )
    words = sorted(upstream.glob("openwakeword/resources/models/hey_*.onnx"))
    command = [sys.executable, "-c", SCORE, tmp_path / "a.wav", *words]
    expected = json.loads(subprocess.check_output(command, cwd=upstream))
    run(upstream, tmp_path / "a.wav", tmp_path / "out")
    assert max(expected["hey_jarvis_v0.1"]) > 0.9
    for word, scores in expected.items():
        got = np.load(tmp_path / f"out/{word}.npy").ravel()
        np.testing.assert_allclose(got[26 : len(scores)], scores[26:], atol=1e-4)
    (event,) = (tmp_path / "out/words.jsonl").read_text().splitlines()
    assert json.loads(event)["name"] == "hey_jarvis_v0.1"


def test_it_does_not_fire_on_the_start_of_silence_or_noise(upstream, tmp_path):
    (tmp_path / "in").mkdir()
    for level in 0, 0.001, 0.01, 0.1, 0.3:
        noise = np.random.default_rng(0).normal(0, level, 40_000)
        soundfile.write(tmp_path / f"in/{level}.wav", noise, 16000)
    run(upstream, tmp_path / "in", tmp_path / "out")
    assert [path.read_text() for path in tmp_path.glob("out/*/words.jsonl")] == [""] * 5
