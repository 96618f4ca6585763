"""Keys in a server: callers, expiry, updates, limits and drains."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

import runnel
from runnel.v1 import runnel_pb2 as pb
from tests.support.command import noise, write_heavy_model, write_model
from tests.support.keys import outcomes, send
from tests.support.server_process import eventually, is_sanitized, serve
from tests.support.triton import write_summing_model

WIDE = """wide (float[1] x, float[{0}] state_in) => (float[1] total, float[{0}] state_out) {{
    state_out = Add(state_in, x)
    total = ReduceMax(state_out)
}}"""
PIPELINE = """
input: {name: audio, sample_rate: 16000}
stages:
  - {name: pairs, frame: {window: 2, hop: 2}}
  - {name: total, model: {path: sum.onnx, output: total}}
outputs: [total]
"""


@pytest.fixture(params=["memory", "redis"])
def store(request):
    return "memory" if request.param == "memory" else request.getfixturevalue("redis").url


def test_keys_are_private_to_their_caller(replica, store, tmp_path):
    (tmp_path / "tokens").write_text("a: one\na: two\nb: three\n")
    for token in "one", "two", "three":
        (tmp_path / token).write_text(token)
    server = replica(
        "--store", store, "--token-file", tmp_path / "tokens", token_file=tmp_path / "one"
    )
    assert send(server.keyed, ("k", 1), ("mine", 1)) == [1, 1]
    with runnel.connect(server.address, token_file=tmp_path / "three") as client:
        other = client.keyed("sum")
        assert (other.list(), other.get("k"), other.delete("k")) == ([], {}, 0)
        assert send(other, ("k", 10)) == [10]
    with runnel.connect(server.address, token_file=tmp_path / "two") as client:
        assert send(client.keyed("sum"), ("k", 1)) == [2]
    with grpc.insecure_channel(server.address) as channel:
        for method in "SendEvents", "GetKeys", "SetKeys", "DeleteKeys", "ListKeys":
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                channel.unary_unary("/runnel.v1.KeyService/" + method)(b"")


def test_an_idle_key_expires(replica, store):
    keyed = replica("--store", store, "--key-expiry", "300ms").keyed
    send(keyed, ("a", 1, 9))
    eventually(lambda: not keyed.list())
    assert (keyed.get("a"), send(keyed, ("a", 5, 1))) == ({}, [5])


def test_a_retrained_model_follows_on_update(replica, redis):
    store = ["--store", redis.url]
    old = replica(*store).keyed
    send(old, *[(key, 1, 1) for key in ("keep", "restart", "set", "delete")])
    new = replica(*store, weight=10).keyed
    refused, late, started = new.send(["keep", "keep", "new"], np.ones((3, 2)), offsets=[2, 1, 1])
    assert "other weights" in str(refused.error) and "--on-update keep" in str(refused.error)
    assert (late.outcome, started.outcome) == ("late", "started")
    new.set({"set": {}})
    assert (new.delete("delete"), send(new, ("set", 1), ("delete", 1))) == (1, [10, 10])
    for update, told, totals in ("keep", "kept", [20, 30]), ("restart", "restarted", [10, 20]):
        server = replica(*store, "--on-update", update, weight=10)
        results = server.keyed.send([update] * 2, np.ones((2, 2)))
        assert [(r.outcome, r.position) for r in results] == [(told, 1), ("applied", 2)]
        assert [result["total"][0, 0] for result in results] == totals
        assert server.metric(f'runnel_keyed_events_total{{model="sum",outcome="{told}"}}') == 1
        assert server.metric('runnel_chunks_total{model="sum"}') == 2
        assert server.metric('runnel_keyed_request_seconds_count{model="sum"}') == 1
        assert server.metric("runnel_store_shared") == 1


def test_keep_leaves_state_of_another_layout_as_it_is(replica, redis, tmp_path):
    old = replica("--store", redis.url).keyed
    send(old, ("a", 1))
    model = write_model(tmp_path / "wide/sum.onnx", WIDE.format(2))
    with serve(model, "--store", redis.url, "--on-update", "keep") as server:
        (result,) = runnel.connect(server.address).keyed("sum").send(["a"], [[1]])
    assert "another layout" in str(result.error)
    assert send(old, ("a", 1)) == [2]


def test_a_pipeline_keeps_its_buffers_by_key_and_through_a_restart(redis, tmp_path):
    def start(weight, *flags):
        write_summing_model(tmp_path / f"{weight}/sum.onnx", weight)
        (path := tmp_path / f"{weight}/sums.pipeline.yaml").write_text(PIPELINE)
        server = stack.enter_context(serve(path, "--store", redis.url, *flags))
        return stack.enter_context(runnel.connect(server.address))

    def totals(keyed, *samples):
        (result,) = keyed.send(["a"], [np.float32(samples)])
        return result.outcome, result.value.reshape(-1, 2).tolist()

    with ExitStack() as stack:
        old = start(1)
        assert totals(old.keyed("sums"), 1, 2, 3) == ("started", [[1, 2]])
        assert totals(old.keyed("sums"), 4, 5) == ("applied", [[4, 6]])
        new = start(10, "--on-update", "restart").keyed("sums")
        assert totals(new, 6, 7, 8) == ("restarted", [[50, 60], [120, 140]])

        pieces = np.split(noise(3000) / 9, [7, 1000, 1001])
        results = old.keyed("sums", sample_rate=44100).send(["b"] * 4, pieces)
        with old.stream("sums", sample_rate=44100) as stream:
            for piece, result in zip(pieces, results, strict=True):
                assert result.value.tobytes() == stream.send(piece)[0].value.tobytes()


def test_replicas_that_share_no_store_do_not_pass_for_one(replica):
    servers = [replica(), replica()]
    keyed = runnel.connect([server.address for server in servers]).keyed("sum")
    assert [send(keyed, ("a", 1, offset)) for offset in range(3)] == [[1], [2], [3]]
    next(server for server in servers if server.keyed.list()).process.kill()
    with pytest.raises(runnel.DataLossError, match="another replica"):
        send(keyed, ("a", 1, 3))
    assert outcomes(keyed, "a") == ["started"]


def test_a_drain_answers_what_it_has_taken_and_sends_the_rest_on(replica, redis):
    servers = [replica("--store", redis.url) for _ in range(2)]
    keyed = runnel.connect([server.address for server in servers]).keyed("sum")
    totals = send(keyed, ("a", 1))
    busy = next(
        server for server in servers if '_chunks_total{model="sum"} 1' in server.page("/metrics")
    )
    for step in range(40):
        if step == 5:
            threading.Timer(0.002, busy.process.terminate).start()
        totals += send(keyed, ("a", 1, step))
    assert busy.process.wait() == 0
    assert totals + send(keyed, ("a", 1)) == [*range(1, 43)]


def test_requests_that_wait_for_redis_hold_up_no_stream(replica, redis):
    server = replica("--store", redis.url, "--threads", "1")
    with ThreadPoolExecutor(8) as pool:
        with redis.frozen():
            waiting = [pool.submit(send, server.keyed, (key, 1)) for key in range(8)]
            eventually(lambda: server.metric("runnel_queued_bytes") > 0)
            with server.client.stream("sum") as stream:
                assert [stream.send([1, 1])[0]["total"][0, 0] for _ in range(3)] == [1, 2, 3]
            assert not any(each.done() for each in waiting)
        assert [each.result() for each in waiting] == [[1]] * 8


def test_a_request_past_a_limit_or_that_does_not_add_up_applies_nothing(replica):
    server = replica("--limits-message-commands", "100", "--limits-result-bytes", "1000")
    for count, words in (101, "the limit is 100"), (100, "limit of 1000 bytes"):
        with pytest.raises(runnel.InvalidArgumentError, match=words):
            outcomes(server.keyed, *range(count))
    row = pb.Tensor(type=pb.DATA_TYPE_FLOAT32, shape=[1, 2], data=bytes(8))
    with grpc.insecure_channel(server.address) as channel:
        for events, offsets in (0, []), (3, []), (2**32 - 1, []), (1, [1, 2]):
            blocks = [pb.EventBlock(events=events, tensors=[row])]
            request = pb.SendEventsRequest(model="sum", keys=["a"], offsets=offsets, blocks=blocks)
            with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
                channel.unary_unary("/runnel.v1.KeyService/SendEvents")(request.SerializeToString())
    assert server.keyed.list() == []


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer's own memory would count")
def test_keys_in_memory_stop_short_of_the_limit_and_lose_nothing(tmp_path):
    model = write_model(tmp_path / "wide.onnx", WIDE.format(16384))
    with serve(model, "--limits-memory", "200MiB") as server:
        client = runnel.connect(server.address)
        keyed = client.keyed("wide")
        results = keyed.send(range(4000), np.ones((4000, 1)))
        stored = [result.key for result in results if result.applied]
        assert 500 < len(stored) < 4000
        assert all(isinstance(r.error, runnel.OverloadedError) for r in results if not r.applied)
        assert server.metric("runnel_memory_resident_bytes") < 200 << 20
        assert client.stream("wide").send([1])[0].value == 1
        assert {result.value[0] for result in keyed.send(stored, np.ones((len(stored), 1)))} == {2}
        keyed.delete(stored)
        assert eventually(lambda: keyed.send(["new"], [[1]])[0].applied)


def test_keyed_calls_count_as_time_in_use(tmp_path):
    model = write_heavy_model(tmp_path / "heavy.onnx")
    with serve(model, "--store=memory") as server, runnel.connect(server.address) as client:
        before = server.cpu_seconds()
        client.keyed("heavy").send(["a"] * 500, noise(500, 1, 1, 4))
        used = server.cpu_seconds() - before
        assert server.metric("runnel_worker_busy_seconds_total") > used / 2
