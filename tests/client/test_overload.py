"""Both clients keep every result, bit for bit, while an overloaded server hands streams back."""

import numpy as np
import pytest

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
