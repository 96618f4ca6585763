import numpy as np
import soundfile
import soxr

import runnel
from tests.support.command import shared


def silero():
    return shared("zoo/silero_v6/model.onnx")


def gtcrn():
    return shared("zoo/gtcrn/model.onnx")


def recording(name, rate, seconds=20):
    samples = soundfile.read(shared(f"audio/{name}.wav"), dtype="int16")[0][: 16000 * seconds]
    samples = samples if rate == 16000 else soxr.resample(samples, 16000, rate)
    return samples[: len(samples) // rate * rate]


def cleaned(samples, rate):
    """What the recipe makes of them with no framework, which must be far from what went in."""
    clean = runnel.load(gtcrn(), recipe="gtcrn").run(samples, sample_rate=rate)["clean"]
    assert np.std(clean - np.float32(samples)) > 0.2 * np.std(samples)
    return clean
