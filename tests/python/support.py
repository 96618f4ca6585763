import numpy as np
import soundfile

from tests.support.command import SPEECH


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
