import ast
import json
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from difflib import SequenceMatcher

import numpy as np
import pytest

from examples.call import listen
from tests.support.command import shared
from tests.support.server_process import ROOT, RUNNEL, serve

EXAMPLES = ROOT / "examples"
# Seconds of the bundled recording: in a word of each phrase, and in each other sound.
SPEECH, OTHER_SOUNDS = [1.3, 4.0, 6.45], [0.2, 3.0, 5.35, 7.8]


def run(*command):
    environment = os.environ | {"RUNNEL_BINARY": str(RUNNEL), "PYTHONUTF8": "1"}
    return subprocess.check_output(command, text=True, env=environment)


def test_the_demo_draws_speech_where_the_recording_has_it():
    lines = run(sys.executable, EXAMPLES / "vad/demo.py").splitlines()
    rows = {line[:14].strip(): line[15:] for line in lines}
    for client, shift in {"as recorded": 0, "in loud hiss": 0, "1 s early": 1}.items():
        assert all(rows[client][int(8 * (second - shift))] in "▆▇█" for second in SPEECH)
        assert all(rows[client][int(8 * (second - shift))] in " ▁▂▃" for second in OTHER_SOUNDS[1:])


def heard(capsys, recording, model, server):
    listen.main(str(recording), model, server.address)
    events = defaultdict(list)
    for line in capsys.readouterr().out.splitlines():
        name, event = line.split(" ", 1)
        events[name].append(ast.literal_eval(event))
    return events


def within(segments, second):
    return any(each["start"] <= second <= each["end"] for each in segments)


def test_segments_of_the_bundled_recording(capsys):
    with serve(EXAMPLES / "call/speech.pipeline.yaml") as server:
        segments = heard(capsys, EXAMPLES / "vad/speech.wav", "speech", server)["speech"]
    assert len(segments) == 3
    assert all(within(segments, second) for second in SPEECH)
    assert not any(within(segments, second) for second in OTHER_SOUNDS)


def test_a_call_is_denoised_detected_and_transcribed(capsys, tmp_path):
    (tmp_path / "gtcrn.onnx").symlink_to(shared("zoo/gtcrn/model.onnx"))
    (tmp_path / "silero_vad.onnx").symlink_to(shared("zoo/silero_v6/model.onnx"))
    (tmp_path / "zipformer").symlink_to(shared("transducer"))
    with serve(shutil.copy(EXAMPLES / "call/call.pipeline.yaml", tmp_path)) as server:
        events = heard(capsys, shared("transducer/utterance_1.wav"), "call", server)
    expected = json.loads(shared("transducer/expected.json").read_bytes())["utterance_1.wav"]
    # Those tokens are of the recording as it is, and these of what the denoiser leaves.
    said = "".join(each["text"] for each in events["utterances"])
    assert SequenceMatcher(None, said, "".join(expected)).ratio() > 0.8
    assert len(events["speech_started"]) == len(events["speech"]) > 0


@pytest.mark.parametrize("rows", [1, 25])
def test_streamed_readings_give_what_pytorch_gives_for_them_all(rows, tmp_path):
    with serve(EXAMPLES / "sensor/pump.onnx") as server:
        readings = f"--input=readings={EXAMPLES}/sensor/readings.csv"
        run(
            RUNNEL, "stream", server.address, "pump", readings, f"--chunk={rows}", "--out", tmp_path
        )
    expected = np.loadtxt(EXAMPLES / "sensor/expected.csv")
    np.testing.assert_allclose(np.load(tmp_path / "fault.npy").ravel(), expected, atol=1e-4)
    assert expected[:110].max() < 0.5 < expected[140:].min()
