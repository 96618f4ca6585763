"""examples/triton: from a Triton model repository to a served model, with the client unchanged."""

import shutil
import subprocess
import sys
import wave

import numpy as np
import onnxruntime

from tests.support.server_process import ROOT, serve

EXAMPLE = ROOT / "examples/triton"
VAD = ROOT / "examples/vad"


def reference():
    with wave.open(str(VAD / "speech.wav")) as recording:
        samples = np.frombuffer(recording.readframes(-1), np.int16).astype(np.float32) / 32768
    session = onnxruntime.InferenceSession(VAD / "vad.onnx")
    state = np.zeros((1, 1, 64), np.float32)
    for frame in samples[: len(samples) // 320 * 320].reshape(-1, 1, 320):
        speech, state = session.run(["speech", "next_state"], {"audio": frame, "state": state})
        yield speech.item()


def test_a_converted_repository_serves_the_triton_client(tmp_path):
    (tmp_path / "vad/1").mkdir(parents=True)
    shutil.copy(EXAMPLE / "config.pbtxt", tmp_path / "vad")
    shutil.copy(VAD / "vad.onnx", tmp_path / "vad/1/model.onnx")
    config = tmp_path / "runnel.yaml"
    config.write_bytes(subprocess.check_output([sys.executable, EXAMPLE / "convert.py", tmp_path]))
    with serve("--config", config) as server:
        command = [sys.executable, EXAMPLE / "client.py", server.address, VAD / "speech.wav"]
        printed = subprocess.check_output(command)
    np.testing.assert_allclose(np.array(printed.split(), float), list(reference()), atol=1e-4)
