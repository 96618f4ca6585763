"""A pipeline that denoises and detects, from small models; and telephone calls to send to it."""

import io
import json
import subprocess

import numpy as np
import soundfile

from tests.support.command import SPEECH, VAD, runnel, write_model
from tests.support.server_process import RUNNEL, eventually, serve

PIPELINE = f"""\
input: {{name: audio, sample_rate: 16000}}
stages:
  - {{name: spectrum, stft: {{window: 512, hop: 256, taper: sqrt_hann}}}}
  - {{name: masked, model: mask.onnx}}
  - {{name: clean, istft: spectrum}}
  - {{name: windows, frame: {{window: 320, hop: 320}}}}
  - {{name: probability, model: "{VAD}"}}
  - {{name: speech, segments: {{}}}}
outputs: [clean, probability, speech]
"""
# Seconds of the bundled recording, in a word of each of its phrases.
WORDS = [1.3, 4.0, 6.45]


def write_pipeline(folder):
    """Its mask follows a slow mean, so every sample depends on all the stream's past."""
    spectrum = "float[1,257,1,2]"
    write_model(
        folder / "mask.onnx",
        f"""mask ({spectrum} x, {spectrum} state_in) => ({spectrum} y, {spectrum} state_out)
        <float keep = {{0.99}}, float bias = {{3}}> {{
            kept = Mul(state_in, keep)
            size = Abs(x)
            state_out = Add(kept, size)
            level = Add(state_out, bias)
            gain = Sigmoid(level)
            y = Mul(x, gain)
        }}""",
    )
    (folder / "call.pipeline.yaml").write_text(PIPELINE)
    return folder / "call.pipeline.yaml"


def at_rate(rate, file=SPEECH):
    """The recording, resampled through its spectrum."""
    samples, own = soundfile.read(file)
    length = len(samples) * rate // own
    return np.float32(np.fft.irfft(np.fft.rfft(samples), length) * rate / own).clip(-0.99, 0.99)


def as_mulaw(samples):
    file = io.BytesIO()
    soundfile.write(file, samples, 8000, "ULAW", format="RAW")
    return file.getvalue()


def from_mulaw(codes):
    options = {"samplerate": 8000, "channels": 1, "subtype": "ULAW", "format": "RAW"}
    return soundfile.read(io.BytesIO(bytes(codes)), dtype="float32", **options)[0]


def events(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*.*")}


def check_calls_outlive_a_replica(pipeline, speech, count, seconds, folder):
    """Sends calls in packets of 20 ms to two replicas, kills one, and compares every file."""
    (folder / "calls").mkdir()
    for i in range(count):
        call = np.roll(speech, -997 * i)[: 8000 * seconds - i]
        (folder / f"calls/{i}.ulaw").write_bytes(as_mulaw(call))
    inputs = [f"--input=audio={folder / 'calls'}", "--raw=mulaw"]
    runnel("run", pipeline, *inputs, "--out", folder / "unbroken")

    chunks = 'runnel_chunks_total{model="call"}'
    with serve(pipeline, "--threads=1") as doomed, serve(pipeline, "--threads=1") as other:
        command = [RUNNEL, "stream", f"{doomed.address},{other.address}", "call", *inputs]
        command += [f"--streams={count}", "--chunk=160", "--rate=50", "--out", folder / "broken"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as sender:
            try:
                # Past each stream's first checkpoints, and well before its end.
                eventually(lambda: doomed.metric(chunks) > count / 2 * 40)
                assert doomed.metric('runnel_streams_open{model="call"}') > 0
                doomed.process.kill()
                errors = sender.communicate(timeout=280)[1]
            finally:
                sender.kill()
        assert sender.returncode == 0, errors
        assert other.metric('runnel_resumes_total{model="call"}') > 0

    unbroken, broken = contents(folder / "unbroken"), contents(folder / "broken")
    assert unbroken.keys() == broken.keys()
    assert [name for name in unbroken if unbroken[name] != broken[name]] == []
    for i in range(count):
        assert np.load(folder / f"broken/{i}/clean.npy").shape == (8000 * seconds - i,)
    assert sum(len(events(folder / f"broken/{i}/speech.jsonl")) for i in range(count)) > count / 2
