"""Sequences shared between replicas through a real Redis."""

import shutil
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.support.command import write_echo
from tests.support.redis import PASSWORD, Redis, Relay
from tests.support.server_process import eventually, serve
from tests.support.triton import (
    StreamingCall,
    add,
    connect,
    refused,
    request,
    total,
    write_summing_model,
)

# How a record of each phase starts after its stamp: the format, the phase, and a length.
STORED, HELD = b"\x01\x00\x20\0\0\0", b"\x01\x01\x20\0\0\0"
RESTARTS = 'runnel_sequence_restarts_total{model="sum"}'


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as redis:
        yield redis


@pytest.fixture
def replica(redis, tmp_path):
    """Starts a replica, which comes with a `client`."""
    write_summing_model(tmp_path / "sum/1/model.onnx")
    with ExitStack() as stack:

        def start(*flags, url=redis.url):
            timeout = [] if "--store-timeout" in flags else ["--store-timeout", "30s"]
            server = stack.enter_context(serve(tmp_path / "sum", "--store", url, *timeout, *flags))
            server.client = stack.enter_context(connect(server))
            return server

        yield start


def retried(client, *arguments, **options):
    def attempt():
        try:
            return add(client, *arguments, **options)
        except InferenceServerException as error:
            assert error.status() in ("StatusCode.UNAVAILABLE", "StatusCode.ABORTED"), error

    return eventually(attempt)


def test_each_unary_call_may_land_on_any_replica(replica):
    a, b = replica(), replica()
    assert [add((a, b)[i % 2].client, 1, 1, start=i == 0) for i in range(6)] == [1, 2, 3, 4, 5, 6]
    with refused("INVALID_ARGUMENT", "'x'"):
        add(a.client, np.nan, 1, start=True)
    with refused("INVALID_ARGUMENT", "'x'"):
        add(a.client, np.nan, 1)
    assert add(b.client, 1, 1) == 7
    b.process.kill()  # What it answered, it had stored.
    assert add(a.client, 1, 1, end=True) == 8
    with refused("NOT_FOUND", "unknown"):
        add(a.client, 1, 1)
    assert add(a.client, 3, 1, start=True) == 3


def test_two_replicas_cannot_both_advance_a_sequence(replica):
    a, b = replica(), replica()
    add(a.client, 0, 1, start=True)
    with ThreadPoolExecutor(2) as pool:
        runs = pool.map(lambda server: [retried(server.client, 1, 1) for _ in range(50)], (a, b))
    assert sorted(value for run in runs for value in run) == list(range(1, 101))


def test_a_retried_request_is_not_applied_twice(replica):
    a, b = replica().client, replica().client
    assert [add(client, 1, 1, start=True, request_id="0") for client in (a, b)] == [1, 1]
    assert [add(client, 1, 1, request_id="1") for client in (a, b, a)] == [2, 2, 2]
    with refused("INVALID_ARGUMENT", "with other contents"):
        add(b, 5, 1, request_id="1")
    assert add(b, 1, 1, request_id="2") == 3
    with refused("ALREADY_EXISTS", "already applied"):
        add(a, 1, 1, request_id="1")
    assert [add(client, 1, 1, end=True, request_id="3") for client in (a, b)] == [4, 4]
    assert add(a, 1, 1, start=True, request_id="0") == 1
    assert add(b, 1, 1, request_id="1") == 2


def test_a_sequence_stays_on_the_version_that_it_began_with(replica, tmp_path):
    add(replica().client, 1, 1, start=True)
    write_summing_model(tmp_path / "sum/2/model.onnx", weight=10)
    newer = replica().client
    assert (add(newer, 1, 1), add(newer, 1, 2, start=True)) == (2, 10)


def test_a_stored_sequence_finds_a_model_that_a_reload_has_replaced_or_removed(replica, tmp_path):
    first, second = (tmp_path / f"sum/{version}/model.onnx" for version in (1, 2))
    server = replica("--reload-interval", "50ms")
    add(server.client, 1, 1, start=True)
    write_summing_model(first, weight=10)
    eventually(lambda: add(server.client, 1, 2, start=True, end=True) == 10)
    assert add(server.client, 1, 1) == 2
    write_summing_model(second, weight=100)
    shutil.rmtree(first.parent)
    eventually(lambda: not server.client.is_model_ready("sum", "1"))
    assert add(server.client, 1, 1, model_version="1") == 3
    with refused("NOT_FOUND", "no version 1"):
        add(server.client, 1, 2, start=True, model_version="1")


def test_a_drain_stores_the_sequences_of_a_streaming_call(replica):
    a, b = replica(), replica()
    with StreamingCall(a) as call:
        for sequence in range(1, 21):
            call.add(sequence, sequence, start=True)
        for _ in range(200):
            call.send(1, 1)
        a.process.terminate()
        assert a.process.wait() == 0
        answered = [1]
        while not isinstance(reply := call.reply(), Exception):
            answered.append(total(reply))
        assert "draining" in str(reply)
    with StreamingCall(b) as call:
        assert call.add(1, 1) == answered[-1] + 1
        assert [call.add(1, sequence) for sequence in range(2, 21)] == list(range(3, 22))
    assert add(replica().client, 1, 20) == 22


def test_a_drain_answers_the_requests_that_it_has_accepted(replica, redis):
    server = replica()
    errors = 'runnel_errors_total{model="sum",code="INVALID_ARGUMENT"}'
    with StreamingCall(server) as call:
        with redis.frozen():
            for index in range(20):
                call.send(1, 1, start=index == 0)
            call.send(7)  # Refused with no store, which shows that all before it have been read.
            eventually(lambda: server.metric(errors) == 1)
            server.process.terminate()
            eventually(lambda: not server.client.is_server_ready())
            with pytest.raises(urllib.error.HTTPError, match="503"):
                server.page("/readyz")
        assert [total(call.reply()) for _ in range(20)] == [*range(1, 21)]
    assert add(replica().client, 1, 1) == 21


def test_a_held_sequence_is_stored_by_a_unary_request_and_when_idle(replica):
    a, b = replica("--limits-idle-timeout", "500ms"), replica()
    with StreamingCall(a) as call:
        call.add(1, 1, start=True)
        assert [add(a.client, 1, 1), add(b.client, 1, 1), call.add(1, 1)] == [2, 3, 4]
        assert [retried(b.client, 1, 1), call.add(1, 1, end=True)] == [5, 6]


def test_after_a_crash_the_client_is_told_and_never_gets_an_older_state(replica):
    a, b = replica(), replica()
    add(b.client, 1, 1, start=True)
    with StreamingCall(a) as call:
        assert call.add(1, 1) == 2
        with refused("UNAVAILABLE", "in use by a streaming call on another replica"):
            add(b.client, 1, 1)
        assert call.add(1, 1) == 3
        a.process.kill()
    with refused("DATA_LOSS", "state was lost"):
        add(b.client, 1, 1)
    assert add(b.client, 5, 1, start=True) == 5


def test_a_request_resent_after_a_broken_call_is_not_applied_twice(replica):
    a, b = replica(), replica()
    with StreamingCall(a) as call:
        call.add(1, 1, start=True, request_id="0")
        call.add(1, 1, request_id="1")
        call.client.stop_stream(cancel_requests=True)
    with refused("ALREADY_EXISTS", "already applied"):
        add(b.client, 1, 1, request_id="1")
    assert add(b.client, 1, 1, request_id="2") == 3


@pytest.mark.parametrize("ids", ["abcd", [""] * 4])
def test_requests_sent_ahead_of_a_failed_one_do_not_run(ids, replica, redis):
    server = replica()
    with StreamingCall(server) as call:
        call.add(1, 1, start=True)
        # A start that waits for Redis holds back the responses behind it.
        with redis.frozen():
            call.send(5, 2, start=True)
            for value, request_id in zip([np.nan, 10, 100], ids, strict=False):
                call.send(value, 1, request_id=request_id)
            aborted = 'runnel_errors_total{model="sum",code="ABORTED"} 2'
            eventually(lambda: aborted in server.page("/metrics"))
        assert total(call.reply()) == 5
        codes = [call.reply().message().split(":")[0] for _ in range(3)]
        assert codes == ["INVALID_ARGUMENT", "ABORTED", "ABORTED"]
        if ids[3]:
            with pytest.raises(InferenceServerException, match="an earlier one failed"):
                call.add(1000, 1, request_id=ids[3])
        assert [call.add(10, 1, request_id=ids[1]), call.add(100, 1, request_id=ids[2])] == [
            11,
            111,
        ]


def test_a_stored_sequence_expires(replica, redis):
    client = replica("--store-expiry", "200ms").client
    add(client, 1, 1, start=True)
    eventually(lambda: len(redis.run("keys", "runnel:sequence:*").split()) == 1)
    with refused("FAILED_PRECONDITION", "expired after 200ms"):
        add(client, 1, 1)


def test_slow_redis_gives_unavailable_and_blocks_no_worker(replica, redis, tmp_path):
    server = replica(
        write_echo(tmp_path / "echo.onnx", [1, 2]), "--threads", "1", "--store-timeout", "1s"
    )
    retried(server.client, 1, 1, start=True, request_id="0")
    with ThreadPoolExecutor(1) as pool, redis.frozen():
        waiting = pool.submit(add, server.client, 1, 1)
        served_meanwhile = 0
        while not waiting.done():
            server.client.infer(**request(1, model="echo"))
            served_meanwhile += 1
            time.sleep(0.01)
        assert served_meanwhile > 2
        with refused("UNAVAILABLE", "shared store is unavailable"):
            waiting.result()
    assert retried(server.client, 1, 1, request_id="1") == 2
    assert server.metric("runnel_store_failures_total") > 0


def test_a_write_whose_reply_is_lost_is_not_applied_twice(replica, redis):
    add(replica().client, 1, 1, start=True)
    with Relay(redis, STORED) as relay:
        client = replica(url=relay.url).client
        with refused("UNAVAILABLE", "shared store"):
            add(client, 1, 1, request_id="1")
        assert [retried(client, 1, 1, request_id=id) for id in "12"] == [2, 3]


def test_a_hold_whose_reply_is_lost_loses_no_state(replica, redis):
    add(replica().client, 1, 1, start=True)
    with Relay(redis, HELD) as relay, StreamingCall(replica(url=relay.url)) as call:
        call.send(1, 1)
        assert "UNAVAILABLE" in str(call.reply())
        assert call.add(1, 1) == 2


def test_absent_redis_never_resets_a_state(replica, redis):
    server = replica()
    add(server.client, 1, 1, start=True)
    with StreamingCall(server) as call:
        call.add(1, 2, start=True)
        redis.stop()
        with refused("UNAVAILABLE", "shared store is unavailable"):
            add(server.client, 1, 1)
        assert call.add(1, 2) == 2
    # The call has ended, and its sequence waits for Redis, which comes back empty.
    redis.start()
    eventually(lambda: redis.run("keys", "runnel:sequence:*"))
    assert add(server.client, 1, 2) == 3
    with refused("NOT_FOUND", "lost when Redis was flushed, or restarted"):
        add(server.client, 1, 1)
    assert server.metric("runnel_store_losses_total") == 1


def test_the_password_may_be_in_a_file_and_is_never_logged(replica, redis, tmp_path):
    plain = f"redis://127.0.0.1:{redis.port}"
    (tmp_path / "password").write_text(PASSWORD + "\r\n")
    for server in replica("--store-password-file", tmp_path / "password", url=plain), replica():
        assert add(server.client, 1, 1, start=True, end=True) == 1
        assert "word" not in server.log().replace(str(tmp_path), "")
    with pytest.raises(RuntimeError, match="NOAUTH"):
        replica(url=plain)
    with pytest.raises(RuntimeError, match="WRONGPASS") as caught:
        replica(url=redis.url.replace("word", "secret"))
    assert "secret" not in str(caught.value)


def test_a_start_restarts_a_live_sequence_and_its_retry_does_not(replica):
    a, b = replica(), replica()
    assert [add(a.client, 1, 1, start=True, request_id="0"), add(a.client, 1, 1)] == [1, 2]
    assert [add(b.client, 5, 1, start=True, request_id="again") for _ in range(2)] == [5, 5]
    assert add(a.client, 1, 1) == 6
    with StreamingCall(b) as call:
        assert call.add(1, 1) == 7
        with pytest.raises(InferenceServerException, match="INVALID_ARGUMENT"):
            call.add(np.nan, 1, start=True)
        assert call.add(1, 1) == 8
        assert [call.add(20, 1, start=True, request_id="0") for _ in range(2)] == [20, 20]
        assert call.add(1, 1) == 21
    assert (a.metric(RESTARTS), b.metric(RESTARTS)) == (0, 2)


@pytest.mark.parametrize("flushed", [False, True])
def test_a_start_takes_a_sequence_from_the_replica_that_holds_it(flushed, replica, redis):
    a, b = replica(), replica()
    with StreamingCall(a) as call:
        assert [call.add(1, 1, start=True), call.add(1, 2, start=True)] == [1, 1]
        if flushed:
            redis.run("flushall")
        assert add(b.client, 100, 1, start=True) == 100
        # One id is one sequence, wherever it is asked for.
        assert [call.add(1, 1), call.add(1, 2)] == [101, 2]
    assert b.metric(RESTARTS) == 1


def test_after_new_weights_a_sequence_follows_on_update_and_can_start_or_end(replica, tmp_path):
    old = replica().client
    for sequence in range(1, 5):
        add(old, 1, sequence, start=True)
    write_summing_model(tmp_path / "sum/1/model.onnx", weight=10)
    new = replica().client
    with refused("FAILED_PRECONDITION", "other weights.*--on-update keep"):
        add(new, 1, 1)
    assert [add(old, 1, 1), add(new, 1, 1, start=True)] == [2, 10]
    new.infer("sum", [], sequence_id=2, sequence_end=True)
    with refused("NOT_FOUND", "unknown"):
        add(old, 1, 2)
    for sequence, update, totals in (3, "keep", [20, 30]), (4, "restart", [10, 20]):
        client = replica("--on-update", update).client
        results = [client.infer(**request(1, sequence)) for _ in totals]
        assert [total(result) for result in results] == totals
        told = [result.get_response().parameters["update"].string_param for result in results]
        assert told == [update, ""]


def test_state_that_redis_dropped_is_not_said_to_have_expired(replica, redis):
    server = replica()
    add(server.client, 1, 1, start=True)
    record = min(redis.run("keys", "runnel:sequence:*").split())
    redis.run("del", record)
    with refused("DATA_LOSS", "Redis evicted its state"):
        add(server.client, 1, 1)
    assert server.metric("runnel_store_losses_total") == 1
    redis.run("set", record, "not a record")
    with refused("DATA_LOSS", "damaged"):
        add(server.client, 1, 1)
    assert add(server.client, 5, 1, start=True) == 5


def test_sequences_go_on_after_a_planned_failover(replica, redis, tmp_path):
    with Redis(tmp_path) as standby, Relay(redis) as address:
        standby.follow(redis)
        server = replica(url=address.url)
        add(server.client, 1, 1, start=True)
        redis.fail_over(standby)
        with refused("UNAVAILABLE", "(?i)read.?only"):
            add(server.client, 1, 1, request_id="1")
        address.redis = standby
        assert retried(server.client, 1, 1, request_id="1") == 2
        assert server.metric("runnel_store_losses_total") == 0
