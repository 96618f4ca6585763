"""What one Python stream does when its server goes, changes or tires of it."""

import numpy as np
import pytest

import runnel
from tests.support.command import write_sum
from tests.support.server_process import eventually, serve

# No outgoing connection takes a port of this address, so a server can have its port again.
ANY_PORT = "127.0.0.2:0"


@pytest.fixture
def model(tmp_path):
    return write_sum(tmp_path / "sum.onnx")


def add(stream, value):
    return stream.send([value, 0])[0].value[0, 0]


def test_a_replay_leaves_out_a_chunk_that_was_refused(model):
    with serve(model, "--listen", ANY_PORT) as first, runnel.connect(first.address) as client:
        stream = client.stream("sum")
        assert add(stream, 1) == 1
        with pytest.raises(runnel.InvalidArgumentError):
            add(stream, np.nan)
        first.process.kill()
        first.process.wait()
        answer = stream.submit([2, 0])
        with serve(model, "--listen", first.address):
            assert answer.result()[0].value[0, 0] == 3
        assert client.resumes == 1


def test_without_resuming_a_lost_server_ends_the_stream(model):
    with serve(model) as server, runnel.connect(server.address) as client:
        stream = client.stream("sum", checkpoint_interval=0)
        assert add(stream, 1) == 1
        server.process.kill()
        server.process.wait()
        with pytest.raises(runnel.UnavailableError):
            add(stream, 1)
    with pytest.raises(runnel.UnavailableError, match=server.address):
        runnel.connect(server.address, connect_timeout=0.2)


def test_an_idle_stream_opens_again_when_it_is_used(model):
    with (
        serve(model, "--limits-idle-timeout=100ms") as server,
        runnel.connect(server.address) as client,
        client.stream("sum") as stream,
    ):
        assert add(stream, 1) == 1
        eventually(lambda: server.metric('runnel_streams_open{model="sum"}') == 0)
        assert add(stream, 2) == 3


def test_a_full_server_sends_streams_to_another_or_says_so(model):
    with serve(model, "--limits-streams=2") as small, serve(model) as roomy:
        with runnel.connect([small.address, roomy.address]) as client:
            assert [add(client.stream("sum"), 1) for _ in range(8)] == [1] * 8
        with (
            runnel.connect(small.address, connect_timeout=1) as client,
            pytest.raises(runnel.OverloadedError),
        ):
            [client.stream("sum") for _ in range(3)]
