"""Sequences shared between replicas through a real Redis."""

import select
import shutil
import signal
import socket
import socketserver
import subprocess
import threading
import time
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from tritonclient.utils import InferenceServerException

from tests.support.command import write_echo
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

PASSWORD = "p@ss/word"


class Redis:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = str(free.getsockname()[1])
        self.url = f"redis://:p%40ss%2Fword@127.0.0.1:{self.port}/3"
        self.folder = folder
        self.start()

    def start(self):
        flags = ["--bind", "127.0.0.1", "--port", self.port, "--requirepass", PASSWORD]
        command = ["redis-server", *flags, "--save", "", "--dir", self.folder]
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        eventually(lambda: self.run("ping") == "PONG")

    def stop(self):
        self.process.kill()
        self.process.wait()

    def run(self, *words):
        command = ["redis-cli", "-p", self.port, "-a", PASSWORD, "-n", "3", *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    @contextmanager
    def frozen(self):
        self.process.send_signal(signal.SIGSTOP)
        yield
        self.process.send_signal(signal.SIGCONT)


class LosingRelay(socketserver.ThreadingTCPServer):
    """Passes bytes to and from Redis, but loses the reply to the first write of a given phase."""

    daemon_threads = True

    def __init__(self, redis, phase):
        super().__init__(("127.0.0.1", 0), None)
        self.redis_port = int(redis.port)
        self.url = redis.url.replace(redis.port, str(self.server_address[1]))
        self.marks = [f"\r\n{phase}\r\n".encode()]
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def finish_request(self, near, _):
        with socket.create_connection(("127.0.0.1", self.redis_port)) as far:
            while True:
                source = select.select([near, far], [], [])[0][0]
                if not (data := source.recv(1 << 16)):
                    return
                (far if source is near else near).sendall(data)
                if source is near and self.marks and self.marks[0] in data:
                    self.marks.clear()
                    far.recv(1 << 16)
                    return

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@pytest.fixture
def redis(tmp_path):
    redis = Redis(tmp_path)
    yield redis
    redis.stop()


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
    with refused("ALREADY_EXISTS", "already live"):
        add(a.client, 1, 1, start=True)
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
    with LosingRelay(redis, "stored") as relay:
        client = replica(url=relay.url).client
        with refused("UNAVAILABLE", "shared store"):
            add(client, 1, 1, request_id="1")
        assert [retried(client, 1, 1, request_id=id) for id in "12"] == [2, 3]


def test_a_hold_whose_reply_is_lost_loses_no_state(replica, redis):
    add(replica().client, 1, 1, start=True)
    with LosingRelay(redis, "held") as relay, StreamingCall(replica(url=relay.url)) as call:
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
    with refused("NOT_FOUND", "unknown"):
        add(server.client, 1, 1)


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
