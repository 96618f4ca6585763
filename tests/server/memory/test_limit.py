"""Under each load a real server stays within its limit, refuses cleanly, and serves a bystander.

RUNNEL_FULL_SIZE=1 makes the limit and the floods four times as large.
"""

import itertools
import os
import queue
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2 as inference

from runnel.v1 import runnel_pb2 as pb
from tests.server.triton.test_store import Redis
from tests.support import triton
from tests.support.command import noise, runnel, shared, write_echo, write_model, write_sum
from tests.support.raw_call import SERVICE, RawCall, chunk, first_value, message, own_channel
from tests.support.server_process import eventually, is_sanitized, serve

FULL_SIZE = "RUNNEL_FULL_SIZE" in os.environ
LIMIT = (1024 if FULL_SIZE else 256) << 20
CALLS = 200 if FULL_SIZE else 50
STATE = 1_000_000
FLOOD = 3_500_000
EXHAUSTED = grpc.StatusCode.RESOURCE_EXHAUSTED
TRITON = "/inference.GRPCInferenceService"

pytestmark = pytest.mark.skipif(is_sanitized(), reason="a sanitizer's own memory is resident too")


def peak_through_drain(server):
    """Returns once the server has gone."""
    server.process.send_signal(signal.SIGTERM)
    peak = 0
    # An exiting process has no such line.
    with suppress(IndexError, OSError):
        while True:
            peak = server.peak_bytes()
            time.sleep(0.005)
    assert server.process.wait(60) == 0
    return peak


def held(server, use):
    return server.metric(f'runnel_memory_held_bytes{{use="{use}"}}')


def refusals(server, work):
    return server.metric(f'runnel_memory_refusals_total{{work="{work}"}}')


@contextmanager
def limited(folder, *flags):
    """A server of `folder`, and a channel. A stream on that, and a Triton sequence, must go on."""
    write_sum(folder / "sum.onnx")
    over = threading.Event()

    def stand_by(call):
        for sequence in itertools.count():
            last = over.wait(0.01)
            event = call.exchange(chunk=chunk([[1, 1]], sequence))
            assert event.HasField("result") and first_value(event.result) == sequence + 1, event
            if last:
                return

    def stand_by_with_triton(client):
        for sequence in itertools.count(1):
            last = over.wait(0.01)
            assert add(client) == sequence + 1
            if last:
                return

    def add(client, **flags):
        inputs = triton.tensors(x=np.ones((1, 2), np.float32))
        return client.infer("sum", inputs, sequence_id=1, **flags).as_numpy("y")[0, 0]

    with (
        serve(folder, f"--limits-memory={LIMIT}", "--threads=2", *flags) as server,
        own_channel(server) as channel,
        RawCall(channel) as call,
        triton.connect(server) as client,
        ThreadPoolExecutor() as threads,
    ):
        add(client, sequence_start=True)
        second = threads.submit(stand_by_with_triton, client)
        bystander = threads.submit(stand_by, call.open("sum"))
        try:
            yield server, channel
        finally:
            over.set()
        bystander.result()
        second.result()
        print(f"peak: {server.peak_bytes() / LIMIT:.2f} of the limit")
        assert server.peak_bytes() <= 1.1 * LIMIT


@pytest.fixture
def redis(tmp_path):
    redis = Redis(tmp_path)
    yield redis
    redis.stop()


def write_large_state(path):
    """Adds "x" [1] to 4 MB of state, and returns the sum so far."""
    return write_model(
        path,
        f"""large (float[1] x, float[{STATE}] state_in) => (float[1] y, float[{STATE}] state_out) {{
            state_out = Add(state_in, x)
            y = ReduceMax(state_out)
        }}""",
    )


def test_streams_with_large_state_are_refused_and_the_open_ones_go_on(tmp_path):
    write_large_state(tmp_path / "large.onnx")
    with limited(tmp_path) as (server, _), own_channel(server) as channel, RawCall(channel) as call:
        for stream in range(10 * CALLS):
            call.send(stream, open=pb.Open(model="large", checkpoint_interval=2))
        events = [call.event() for _ in range(10 * CALLS)]
        opened = [event.stream for event in events if event.HasField("opened")]
        refused = [event.closed for event in events if event.HasField("closed")]
        assert 0.5 * LIMIT < len(opened) * 4 * STATE < 0.8 * LIMIT
        assert {closed.code for closed in refused} == {EXHAUSTED.value[0]}
        assert "no memory for another stream" in refused[0].message
        assert refusals(server, "stream") == len(refused)
        assert held(server, "state") == pytest.approx(len(opened) * 4 * STATE, rel=0.01)

        # Every stream makes a checkpoint at once, and then another as it closes.
        for sequence in range(2):
            for stream in opened:
                call.send(stream, chunk=chunk([stream], sequence))
        for stream in opened:
            call.send(stream, close=pb.Close(checkpoint=True))
        seen = {stream: [] for stream in opened}
        for _ in range(4 * len(opened)):
            event = call.event()
            kind = event.WhichOneof("kind")
            seen[event.stream].append(first_value(event.result) if kind == "result" else kind)
        assert seen == {s: [s, 2 * s, "checkpoint", "closed"] for s in opened}
        call.open("large", checkpoint=event.closed.checkpoint.data)


def test_a_full_server_hands_every_stream_its_checkpoint_in_a_drain(tmp_path):
    with (
        serve(write_large_state(tmp_path / "large.onnx"), f"--limits-memory={LIMIT}") as server,
        own_channel(server) as channel,
        RawCall(channel) as call,
    ):
        streams = 0
        while call.exchange(streams, open=pb.Open(model="large")).HasField("opened"):
            assert call.exchange(streams, chunk=chunk([1])).HasField("result")
            streams += 1
        with ThreadPoolExecutor() as threads:
            peak = threads.submit(peak_through_drain, server)
            for _ in range(streams):
                assert len(call.expect("closed").checkpoint.data) > 4 * STATE
        assert 0.5 * LIMIT < peak.result() <= 1.1 * LIMIT


def test_triton_sequences_with_large_state_are_refused_and_the_open_ones_go_on(tmp_path):
    write_large_state(tmp_path / "large.onnx")
    with limited(tmp_path) as (server, _), triton.connect(server) as client:

        def add(sequence, **flags):
            inputs = triton.tensors(x=np.float32([1]))
            return client.infer("large", inputs, sequence_id=sequence, **flags).as_numpy("y")[0]

        opened = 0
        with triton.refused("RESOURCE_EXHAUSTED", "no memory for another stream"):
            while opened < LIMIT / (4 * STATE):
                add(opened + 1, sequence_start=True)
                opened += 1
        assert opened * 4 * STATE > 0.5 * LIMIT
        assert [add(sequence + 1) for sequence in range(opened)] == [2] * opened


def triton_request(x):
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
    return inference.ModelInferRequest(
        model_name="echo", inputs=[tensor], raw_input_contents=[x.tobytes()]
    ).SerializeToString()


@pytest.mark.parametrize("connections", ["own", "shared"])
@pytest.mark.parametrize("protocol", ["native", "triton"])
def test_calls_that_send_much_and_do_not_read_are_ended(protocol, connections, tmp_path):
    write_echo(tmp_path / "echo.onnx", [FLOOD])
    x = np.ones(FLOOD, np.float32)
    with limited(tmp_path) as (server, bystanders), ExitStack() as stack:
        channels = [
            stack.enter_context(own_channel(server)) if connections == "own" else bystanders
            for _ in range(CALLS)
        ]
        if protocol == "native":
            request = message(chunk=chunk(x))
            calls = [stack.enter_context(RawCall(channel)).open("echo") for channel in channels]
        else:
            request = triton_request(x)
            method = f"{TRITON}/ModelStreamInfer"
            calls = [stack.enter_context(RawCall(channel, method)) for channel in channels]
        for call in calls:
            call.send_bytes(request)

        eventually(lambda: any(call.responses.done() for call in calls))
        for ended in (call.responses for call in calls if call.responses.done()):
            assert ended.code() == EXHAUSTED
            assert "the server has no memory" in ended.details()
        eventually(lambda: server.metric("runnel_memory_used_bytes") < 0.8 * LIMIT)
        with RawCall(bystanders) as newcomer:
            eventually(lambda: newcomer.exchange(open=pb.Open(model="sum")).HasField("opened"))
        stack.close()
        # This answer comes behind what the flood had under way, which may still raise the memory.
        with RawCall(bystanders) as behind:
            behind.exchange(open=pb.Open(model="sum"))
        eventually(lambda: server.metric("runnel_memory_used_bytes") < 0.75 * LIMIT)
        eventually(lambda: server.metric("runnel_queued_bytes") < 1e6)
        with RawCall(bystanders) as newcomer:
            assert (
                newcomer.open("echo").exchange(chunk=chunk(x)).result.outputs[0].data == x.tobytes()
            )


@pytest.mark.parametrize("method", [f"{SERVICE}/Run", f"{TRITON}/ModelInfer"])
def test_a_flood_of_large_unary_calls_is_answered_or_refused(method, tmp_path):
    write_echo(tmp_path / "echo.onnx", [FLOOD])
    x = np.ones(FLOOD, np.float32)
    run = pb.RunRequest(open=pb.Open(model="echo"), chunks=[chunk(x)])
    request = run.SerializeToString() if method.endswith("Run") else triton_request(x)
    with limited(tmp_path) as (server, bystanders), ExitStack() as stack:
        channels = [stack.enter_context(own_channel(server)) for _ in range(CALLS)]
        calls = [channel.unary_unary(method, None, len).future(request) for channel in channels]
        assert {call.code() for call in calls} - {grpc.StatusCode.OK} <= {EXHAUSTED}
        eventually(lambda: server.metric("runnel_memory_used_bytes") < 0.75 * LIMIT)
        stack.close()
        eventually(lambda: server.metric("runnel_memory_used_bytes") < 0.5 * LIMIT)
        assert bystanders.unary_unary(method, None, len)(request) > x.nbytes


def test_stored_sequences_with_large_state_outlast_a_flood_and_a_drain(tmp_path, redis):
    write_large_state(tmp_path / "large.onnx")
    inputs = triton.tensors(x=np.float32([1]))
    store = (f"--store={redis.url}", "--store-timeout=60s")
    with limited(tmp_path, *store) as (server, _), triton.connect(server) as client:
        outcomes = queue.SimpleQueue()
        for sequence in range(1000, 1000 + 2 * CALLS):
            flags = {"sequence_id": sequence, "sequence_start": True}
            client.async_infer("large", inputs, lambda result, error: outcomes.put(error), **flags)
        errors = [outcomes.get(timeout=120) for _ in range(2 * CALLS)]
        assert None in errors
        assert {e.status() for e in errors if e} <= {"StatusCode.RESOURCE_EXHAUSTED"}

    with (
        serve(tmp_path, f"--limits-memory={LIMIT}", *store) as server,
        triton.connect(server) as client,
    ):
        client.start_stream(lambda result, error: outcomes.put(error))
        for refused in itertools.count(1):
            client.async_stream_infer("large", inputs, sequence_id=refused, sequence_start=True)
            if outcomes.get(timeout=60):
                break
        assert refused * 4 * STATE > 0.5 * LIMIT
        assert peak_through_drain(server) <= 1.1 * LIMIT
    with serve(tmp_path, *store) as server, triton.connect(server) as client:
        for sequence in range(1, refused):
            assert client.infer("large", inputs, sequence_id=sequence).as_numpy("y")[0] == 2


def test_a_stored_sequence_goes_on_while_new_streams_are_refused(tmp_path, redis):
    write_large_state(tmp_path / "large.onnx")
    flags = [f"--store={redis.url}", "--store-timeout=60s"]
    inputs = triton.tensors(x=np.ones((1, 2), np.float32))
    with (
        limited(tmp_path, *flags) as (server, _),
        triton.connect(server) as client,
        own_channel(server) as channel,
        RawCall(channel) as call,
    ):
        client.infer("sum", inputs, sequence_id=2, sequence_start=True)
        # They are charged at once, and there are more of each size than fit.
        for stream, model in enumerate(["large"] * 2 * CALLS + ["sum"] * 5000):
            call.send(stream, open=pb.Open(model=model))
        refused = [call.event().HasField("closed") for _ in range(2 * CALLS + 5000)]
        assert sum(refused) > 2 * CALLS
        assert client.infer("sum", inputs, sequence_id=2).as_numpy("y")[0, 0] == 2


def test_a_message_that_would_swell_when_parsed_ends_its_call(tmp_path):
    empty_command = pb.StreamRequest(commands=[{}]).SerializeToString()
    with limited(tmp_path, f"--limits-message-bytes={LIMIT // 8}") as (_, channel):
        with RawCall(channel) as call, pytest.raises(grpc.RpcError, match="no memory") as caught:
            call.send_bytes(empty_command * (LIMIT // 20))
            call.event()
        assert caught.value.code() == EXHAUSTED


def write_tables(path):
    """Takes "x" [width]. Each plan has a table of its own, with 1,000 numbers for each of width."""
    return write_model(
        path,
        """tables (float[width] x) => (float[1] y)
        <float zero = {0}, float one = {1}, float step = {0.001}> {
            width = Size(x)
            end = Cast<to = 1>(width)
            places = Range(zero, end, step)
            shifted = Add(places, end)
            table = Sin(shifted)
            most = ReduceMax(x)
            scaled = Mul(table, most)
            y = ReduceMax(scaled)
        }""",
    )


def test_plans_of_many_widths_make_way_for_each_other_and_for_streams(tmp_path):
    write_tables(tmp_path / "tables.onnx")
    write_large_state(tmp_path / "large.onnx")
    (tmp_path / "runnel.yaml").write_text("models: [{name: tables, state: none}]")
    flags = ("--limits-plans=1000", "--config", tmp_path / "runnel.yaml")
    with limited(tmp_path, *flags) as (server, channel), RawCall(channel) as call:
        call.open("tables")
        for sequence, width in enumerate(range(1000, 1000 + LIMIT // 3_000_000)):
            event = call.exchange(chunk=chunk(np.full(width, 2), sequence))
            assert first_value(event.result) == pytest.approx(2, abs=1e-3)
        assert 0.15 * LIMIT < held(server, "plans") <= 0.25 * LIMIT

        failure = call.exchange(chunk=chunk(np.ones(LIMIT // 4000), sequence + 1)).failure
        assert failure.code == EXHAUSTED.value[0]
        assert "no memory for compiling" in failure.message
        assert call.exchange(chunk=chunk(np.ones(LIMIT // 4000), sequence + 1)).HasField("failure")
        assert server.metric('runnel_compiles_total{model="tables",result="failed"}') == 1
        for more in range(1, LIMIT // 30_000_000):
            assert call.exchange(chunk=chunk(np.ones(2000 + more), sequence + more)).HasField(
                "result"
            )

        for stream in range(2, 2 + int(0.55 * LIMIT / (4 * STATE))):
            command = pb.Open(model="large")
            eventually(lambda s=stream, c=command: call.exchange(s, open=c).HasField("opened"))


def test_a_real_model_at_many_widths(tmp_path):
    (tmp_path / "ocr.onnx").symlink_to(shared("zoo/ppocr_crnn/model.onnx"))
    with limited(tmp_path) as (_, channel), RawCall(channel) as call:
        call.open("ocr")
        for sequence in range(155 if FULL_SIZE else 20):
            event = call.exchange(chunk=chunk(noise(1, 3, 32, 320 + 4 * sequence), sequence))
            assert event.HasField("result"), event


def write_heavy(path, megabytes, value=1):
    rows = megabytes * 1_000_000 // 4000
    return write_model(
        path,
        f"heavy (float[1,1000] x) => (float[1,{rows}] y) {{ y = MatMul(x, w) }}",
        w=noise(1000, rows) + np.float32(value),
    )


def test_a_model_that_does_not_fit_stops_the_start(tmp_path):
    model = write_heavy(tmp_path / "heavy.onnx", 60)
    done = runnel("serve", model, "--limits-memory=64MiB", "--listen=127.0.0.1:0", status=1)
    assert re.search(r"heavy\.onnx: .*no memory.*limit of 64\.0 MiB.*--limits-memory", done.stderr)


def test_a_reload_that_does_not_fit_waits_until_it_does(tmp_path):
    folder = tmp_path / "models"
    write_large_state(folder / "large.onnx")
    with limited(folder, "--reload-interval=100ms") as (server, channel):
        before = held(server, "models")
        with RawCall(channel) as call:
            streams = 0
            while call.exchange(streams, open=pb.Open(model="large")).HasField("opened"):
                assert call.exchange(streams, chunk=chunk([1])).HasField("result")
                streams += 1
            write_heavy(tmp_path / "heavy.onnx", LIMIT // 7_000_000).rename(folder / "heavy.onnx")
            eventually(lambda: refusals(server, "load") > 0)
            eventually(lambda: re.search("heavy.onnx: .*no memory", server.log()))
            assert first_value(call.exchange(0, chunk=chunk([1], 1)).result) == 2
        eventually(lambda: "loaded heavy" in server.log())
        assert held(server, "models") - before > LIMIT / 8

        (folder / "heavy.onnx").unlink()
        eventually(lambda: "removed heavy" in server.log())
        with RawCall(channel) as call:
            for stream in range(streams - 2):
                command = pb.Open(model="large")
                eventually(lambda s=stream, c=command: call.exchange(s, open=c).HasField("opened"))
        assert held(server, "models") == pytest.approx(before, abs=1e6)
