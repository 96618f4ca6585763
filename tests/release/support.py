import functools
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from tests.support.command import SPEECH, VAD
from tests.support.server_process import ROOT, RUNNEL
from tests.support.web import CLOSE, call, gathered, open_socket, receive, rest

SPEECH_PIPELINE = ROOT / "examples/call/speech.pipeline.yaml"
WORK = ROOT / "build/release"
WORK.mkdir(parents=True, exist_ok=True)
JOBS = os.environ.get("JOBS", str(os.cpu_count()))


def run(*command, **options):
    words = [str(part) for part in command]
    done = subprocess.run(words, capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{' '.join(words)}\n{done.stdout}{done.stderr}"
    return done.stdout


def build(source, folder, *options, within=()):
    """`within` is a command that runs another in its environment."""
    cache = "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"
    run(*within, "cmake", "-S", source, "-B", folder, "-GNinja", cache, *options)
    run(*within, "cmake", "--build", folder, "--parallel", JOBS)


def run_ctest(folder, within=()):
    options = ["-j", JOBS, "--output-on-failure", "--no-tests=error"]
    print(run(*within, "ctest", "--test-dir", folder, *options))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def speech_from(*arguments):
    with tempfile.TemporaryDirectory() as out:
        run(RUNNEL, *arguments, f"--input=audio={SPEECH}", "--out", out)
        return np.load(Path(out) / "speech.npy").ravel()


@functools.cache
def expected_speech():
    speech = speech_from("run", VAD)
    assert speech.min() < 0.1 and speech.max() > 0.9
    return speech


def assert_serves(address, *flags):
    """The server may be another build, whose results need not be the same bits."""
    speech = speech_from("stream", address, "vad", *flags)
    np.testing.assert_allclose(speech, expected_speech(), atol=1e-4)


def posted(server, model, recording=SPEECH):
    status, answer, _ = call(server, f"/v1/run/{model}", recording.read_bytes())
    assert status == 200, answer
    return answer


def speech_through_websocket(server, origin=None, midway=lambda: None):
    """The segments that SPEECH_PIPELINE finds in the bundled recording."""
    first, second = np.array_split(soundfile.read(SPEECH, dtype="int16")[0], 2)
    options = {"origin": origin, "ping_interval": None}
    with open_socket(server, "speech", options, encoding="pcm16") as stream:
        stream.send(first.tobytes())
        results = [receive(stream)]
        midway()
        stream.send(second.tobytes())
        stream.send(CLOSE)
        return gathered(results + rest(stream), "speech")
