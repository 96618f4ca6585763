import numpy as np
import soundfile

from tests.support.command import SPEECH, VAD


def write_pipeline(folder):
    """With an output of each kind: audio, rows and events."""
    path = folder / "voice.pipeline.yaml"
    path.write_text(
        f"""
        input: {{name: audio, sample_rate: 16000}}
        stages:
          - {{name: spectrum, stft: {{window: 512, hop: 256, taper: sqrt_hann}}}}
          - {{name: same, istft: spectrum}}
          - {{name: windows, frame: {{window: 320, hop: 320}}}}
          - {{name: probability, model: {VAD}}}
          - {{name: speech, segments: {{}}}}
        outputs: [same, probability, speech]
        """
    )
    return path


def speech(dtype="int16"):
    return soundfile.read(SPEECH, dtype=dtype)[0]


def packets(samples, size):
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def plain(value):
    """Comparable with ==, bit for bit."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes(), value.flags.writeable
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, list):
        return [plain(each) for each in value]
    if hasattr(value, "outputs"):
        return value.position, plain(value.outputs), value.update
    return value
