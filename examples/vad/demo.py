"""Serves the bundled detector, streams a recording from four clients, and draws what they hear."""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
import wave
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER = Path(__file__).parent
RUNNEL = os.environ.get("RUNNEL_BINARY", "runnel")
CHUNK, CHUNKS_A_SECOND = 320, 50
COLUMNS_A_SECOND = 8
BARS = " ▁▂▃▄▅▆▇█"
# What is in the recording, by second.
SCRIPT = {0.5: "speech", 2.7: "beep", 3.6: "speech", 5.1: "knocks", 6.2: "speech"}


@contextmanager
def server() -> Iterator[str]:
    command = [RUNNEL, "serve", str(FOLDER / "vad.onnx")]
    free_ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with subprocess.Popen([*command, *free_ports], stderr=subprocess.PIPE, text=True) as process:
        try:
            for line in process.stderr or []:
                print(line, end="")
                if ready := re.search(r"listening on (\S+:\d+)", line):
                    yield ready[1]
                    return
            sys.exit("the server did not start")
        finally:
            process.terminate()


def start_client(address: str, samples: list[float], path: Path) -> subprocess.Popen[str]:
    path.write_bytes(array("f", [sample / 32768 for sample in samples]))
    command = [RUNNEL, "stream", address, "vad", f"--input=audio={path}", "--raw=f32", "--rate=200"]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def bars(levels: list[float]) -> str:
    """One character for each eighth of a second. Levels run from 0 to 1."""
    columns: dict[int, list[float]] = {}
    for chunk, level in enumerate(levels):
        columns.setdefault(chunk * COLUMNS_A_SECOND // CHUNKS_A_SECOND, []).append(level)
    return "".join(BARS[round(8 * sum(column) / len(column))] for column in columns.values())


def ruler(marks: dict[float, str]) -> str:
    line = ""
    for second, text in marks.items():
        line = line.ljust(round(second * COLUMNS_A_SECOND)) + text
    return line


def draw(rows: dict[str, str]) -> None:
    print("\n".join(f"{name:>14} {row}" for name, row in rows.items()), flush=True)


def follow(clients: dict[str, subprocess.Popen[str]]) -> None:
    """Draws the timelines as they grow, or only once if this is no terminal."""
    heard: dict[str, list[float]] = {name: [] for name in clients}
    for lines in zip(*(client.stdout or [] for client in clients.values()), strict=True):
        for speech, line in zip(heard.values(), lines, strict=True):
            speech.append(json.loads(line)["outputs"]["speech"][0][0])
        if sys.stdout.isatty():
            draw({name: bars(speech) for name, speech in heard.items()})
            print(f"\033[{len(heard)}A", end="")
    draw({name: bars(speech) for name, speech in heard.items()})


def main() -> None:
    with wave.open(str(FOLDER / "speech.wav")) as file:
        samples = [float(x) for x in array("h", file.readframes(file.getnframes()))]
    noise = random.Random(0)
    recordings = {
        "as recorded": samples,
        "20 dB quieter": [x / 10 for x in samples],
        "in loud hiss": [x + noise.gauss(0, 600) for x in samples],
        "1 s early": samples[16_000:] + samples[:4000] * 4,
    }
    peaks = [max(samples[i : i + CHUNK]) for i in range(0, len(samples), CHUNK)]

    with server() as address, tempfile.TemporaryDirectory() as folder:
        print("\nThe recording:")
        draw({"": ruler(SCRIPT), "loudness": bars([min(1, peak / 4000) for peak in peaks])})
        print(f"\nThe probability of speech, for {len(recordings)} clients at once:")
        clients = {
            name: start_client(address, x, Path(folder, name)) for name, x in recordings.items()
        }
        follow(clients)
        draw({"seconds": ruler({second: str(second) for second in range(9)})})
        if any(client.wait() for client in clients.values()):
            sys.exit("a client failed")


if __name__ == "__main__":
    main()
