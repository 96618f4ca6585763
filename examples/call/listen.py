"""Sends a 16-bit WAV file to a pipeline in 20 ms packets, and prints its events as they come.

usage: python listen.py FILE.wav MODEL [ADDRESS]
"""

import sys
import wave
from collections.abc import Iterable

import runnel


def show(results: Iterable[runnel.Result], model: runnel.Model) -> None:
    names = [output.name for output in model.outputs if output.content == "events"]
    for result in results:
        for name in names:
            for event in result[name]:
                print(name, event)


def main(path: str, model: str, address: str = "localhost:8001") -> None:
    with wave.open(path) as file, runnel.connect(address) as client:
        if file.getsampwidth() != 2:
            sys.exit(f"{path} does not hold 16-bit samples")
        rate, channels = file.getframerate(), file.getnchannels()
        stream = client.stream(model, sample_rate=rate, channels=channels, encoding="pcm16")
        show(stream.map(iter(lambda: file.readframes(rate // 50), b"")), stream.model)
        show(stream.close(), stream.model)


if __name__ == "__main__":
    if not 3 <= len(sys.argv) <= 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
