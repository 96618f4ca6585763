"""Prints the speech segments of a 16-bit mono WAV file, sent in 20 ms packets.

usage: python segments.py FILE.wav [ADDRESS [MODEL]]
"""

import sys
import wave
from collections.abc import Iterable, Iterator

import numpy as np

import runnel

SHORTEST_SPEECH = 0.25  # Seconds.


def segments(results: Iterable[runnel.Result], rate: int) -> Iterator[tuple[float, float]]:
    """Speech starts at a probability of 0.5, and ends once it has been under 0.35 for 0.2 s."""
    start, end = None, 0.0
    for result in results:
        second, speech = result.position / rate, result.value.item()
        if speech >= (0.5 if start is None else 0.35):
            start, end = second if start is None else start, second
        elif start is not None and second - end > 0.2:
            yield start, end
            start = None
    if start is not None:
        yield start, end


def main(path: str, address: str = "localhost:8001", model: str = "silero_vad") -> None:
    with wave.open(path) as file, runnel.connect(address) as client:
        if file.getsampwidth() != 2:
            sys.exit(f"{path} does not hold 16-bit samples")
        rate, channels = file.getframerate(), file.getnchannels()
        packets = iter(lambda: file.readframes(rate // 50), b"")
        with client.stream(model, sample_rate=rate, channels=channels) as vad:
            results = vad.map(np.frombuffer(packet, np.int16) for packet in packets)
            for start, end in segments(results, rate):
                if end - start > SHORTEST_SPEECH:
                    print(f"{start:.2f} s to {end:.2f} s")


if __name__ == "__main__":
    if not 2 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
