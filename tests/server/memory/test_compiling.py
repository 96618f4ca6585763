"""A chunk whose plan takes long to compile harms no other, and holds nothing up."""

import signal
from pathlib import Path

import grpc
import numpy as np
import pytest

from runnel.v1 import runnel_pb2 as pb
from tests.support import triton
from tests.support.command import write_model
from tests.support.raw_call import SERVICE, RawCall, chunk, first_value, own_channel
from tests.support.server_process import eventually, serve

PRODUCTS = 300
# Its plan takes five million million multiply-adds to compile.
LONG = np.ones(2500)


def write_slow(path):
    """Returns the sum of "x" [width]. Compiling multiplies many matrices of that width."""
    products = "\n".join(f"m{i + 1} = MatMul(m{i}, m0)" for i in range(PRODUCTS))
    return write_model(
        path,
        f"""slow (float[width] x) => (float[1] y) {{
            width = Shape(x)
            square = Concat<axis = 0>(width, width)
            zeros = ConstantOfShape(square)
            m0 = EyeLike(zeros)
            {products}
            same = MatMul(x, m{PRODUCTS})
            y = ReduceSum(same)
        }}""",
    )


@pytest.fixture
def server(tmp_path):
    for name in ("slow", "other"):
        write_slow(tmp_path / f"{name}.onnx")
    with serve(tmp_path, "--state=none", "--limits-model-bytes=64GiB") as server:
        yield server


def compiles(server, result):
    return server.metric(f'runnel_compiles_total{{model="slow",result="{result}"}}')


def is_compiling(server):
    return server.metric('runnel_memory_held_bytes{use="compiling"}') > 0 and any(
        name_of(task) == "runnel-compile"
        for task in Path(f"/proc/{server.process.pid}/task").iterdir()
    )


def name_of(task):
    try:
        return (task / "comm").read_text().strip()
    except OSError:
        return None


def test_other_shapes_compile_meanwhile_and_the_last_to_cancel_stops_it(server):
    with own_channel(server) as channel, RawCall(channel) as others:
        with RawCall(channel) as first:
            with RawCall(channel) as second:
                for call in (first, second):
                    call.open("slow").send(chunk=chunk(LONG))
                eventually(lambda: is_compiling(server))
                for stream, model in enumerate(["other", "slow"]):
                    event = others.open(model, stream).exchange(stream, chunk=chunk(np.ones(37)))
                    assert first_value(event.result) == 37
            eventually(lambda: server.metric('runnel_streams_open{model="slow"}') == 2)
            assert compiles(server, "cancelled") == 0
        eventually(lambda: compiles(server, "cancelled") == 1)
        assert (compiles(server, "done"), compiles(server, "failed")) == (1, 0)
        eventually(lambda: not is_compiling(server))


@pytest.mark.parametrize("flags", [{}, {"sequence_id": 1, "sequence_start": True}])
def test_a_triton_call_that_is_cancelled_stops_its_compile(server, flags):
    with triton.connect(server) as client:
        inputs = triton.tensors(x=np.float32(LONG))
        call = client.async_infer("slow", inputs, lambda result, error: None, **flags)
        eventually(lambda: is_compiling(server))
        call.cancel()
        eventually(lambda: compiles(server, "cancelled") == 1)


def test_a_stream_that_waits_for_its_plan_gets_its_checkpoint_in_a_drain(server):
    with own_channel(server) as channel, RawCall(channel) as call:
        assert call.open("slow").exchange(chunk=chunk([1, 2])).HasField("result")
        call.send(chunk=chunk(LONG, 1))
        request = pb.RunRequest(open=pb.Open(model="slow"), chunks=[chunk(LONG)])
        run = channel.unary_unary(f"{SERVICE}/Run").future(request.SerializeToString())
        answers = []
        with triton.connect(server) as client:
            inputs = triton.tensors(x=np.float32(LONG))
            client.async_infer("slow", inputs, lambda result, error: answers.append(error))
            eventually(lambda: server.metric('runnel_streams_open{model="slow"}') == 3)
            eventually(lambda: is_compiling(server))
            server.process.send_signal(signal.SIGTERM)
            assert call.event().failure.code == grpc.StatusCode.CANCELLED.value[0]
            closed = call.event().closed
            assert closed.code == grpc.StatusCode.UNAVAILABLE.value[0]
            assert closed.checkpoint.next_sequence == 1
            assert run.code() == grpc.StatusCode.UNAVAILABLE
            assert eventually(lambda: answers)[0].status() == "StatusCode.UNAVAILABLE"
    assert server.process.wait(60) == 0


def test_a_shape_that_failed_to_compile_is_refused_without_another_try(tmp_path):
    model = write_model(
        tmp_path / "slow.onnx",
        """pairs (float[width] x) => (float[1,1] y) <int64[2] shape = {-1, 2}> {
            pairs = Reshape(x, shape)
            y = ReduceSum(pairs)
        }""",
    )
    with (
        serve(model, "--state=none") as server,
        own_channel(server) as channel,
        RawCall(channel) as call,
    ):
        call.open("slow")
        failures = [call.exchange(chunk=chunk(np.full(101, value))).failure for value in range(3)]
        assert "Reshape" in failures[0].message
        assert failures == [failures[0]] * 3
        assert compiles(server, "failed") == 1
        assert first_value(call.exchange(chunk=chunk(np.ones(100))).result) == 100
