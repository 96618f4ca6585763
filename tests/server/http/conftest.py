import json

import numpy as np
import pytest
import soundfile

from tests.support.command import SPEECH, VAD, runnel, write_echo
from tests.support.triton import write_summing_model
from tests.support.web import serve_http, write_pipeline


@pytest.fixture(scope="package")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_pipeline(folder / "call.pipeline.yaml")
    write_summing_model(folder / "sum.onnx")
    write_echo(folder / "ids.onnx", ["n"], "int64")
    write_echo(folder / "flags.onnx", [2], "bool")
    write_echo(folder / "wide.onnx", [1, 65536])
    (folder / "runnel.yaml").write_text(f"""
models:
  - path: call.pipeline.yaml
  - path: sum.onnx
  - {{path: ids.onnx, state: none}}
  - path: flags.onnx
  - path: wide.onnx
  - {{path: {VAD}, name: framed, frame: {{audio: "320:320"}}}}
  - {{path: {VAD}, name: "plain vad"}}""")
    return folder


@pytest.fixture(scope="package")
def server(models):
    with serve_http("--config", models / "runnel.yaml", "--threads=2") as server:
        yield server


@pytest.fixture(scope="package")
def speech():
    return soundfile.read(SPEECH, dtype="int16")[0]


@pytest.fixture(scope="package")
def expected(models):
    """What `runnel run` makes of the recording."""
    out = models / "out"
    runnel("run", models / "call.pipeline.yaml", "--input", f"audio={SPEECH}", "--out", out)
    events = [json.loads(line) for line in (out / "speech.jsonl").read_text().splitlines()]
    assert events
    return {
        "probability": np.load(out / "probability.npy").ravel(),
        "clean": soundfile.read(out / "clean.wav", dtype="float32")[0],
        "speech": events,
    }
