"""Both clients keep every result, bit for bit, while an overloaded server hands streams back."""

import statistics

import numpy as np
import pytest

from runnel.v1 import runnel_pb2 as pb
from tests.client.mock_server import mock_server, tensor
from tests.client.senders import LIBRARIES, Transcript, sender
from tests.support.command import noise, runnel, save, write_heavy_model
from tests.support.server_process import serve

STREAMS = 50


@pytest.mark.parametrize("library", LIBRARIES)
def test_streams_that_are_handed_back_lose_nothing(library, tmp_path):
    model = write_heavy_model(tmp_path / "heavy.onnx")
    chunks = noise(1, 800, 1, 1, 4)
    runnel("run", model, f"--input=x={save(tmp_path / 'one.npy', chunks)}", "--out", tmp_path)
    file = save(tmp_path / "all.npy", chunks.repeat(STREAMS, axis=0))
    with (
        serve(model, "--threads=1", "--limits-shared-delay=200ms") as server,
        sender(library, [server.address], "heavy", file, "--rate=100") as process,
    ):
        transcript = Transcript(process, np.load(tmp_path / "y.npy").repeat(STREAMS, axis=0))
        while server.metric('runnel_resumes_total{model="heavy"}') == 0:
            transcript.take(STREAMS)
        transcript.take(20 * STREAMS)
        assert server.metric('runnel_handbacks_total{model="heavy",reason="overload"}') > 0


def test_the_cpp_client_states_the_pace_of_its_mean_stream():
    paces = []

    def answer(request, command):
        paces.extend([request.pace] * request.HasField("pace"))
        return pb.Result(count=1, sequence=command.chunk.sequence, outputs=[tensor()])

    with mock_server(answer) as address:
        runnel("load", address, "m", "--streams=10", "--rate=20", "--duration=1s", "--no-resume")
    # Wide enough for a client that stalls, and far from the call's 200.
    assert 5 < statistics.median(paces) < 80
