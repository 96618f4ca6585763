"""The Python client under Ctrl-C, garbage collection and fork."""

import gc
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import grpc
import pytest

import runnel
from tests.support.command import write_sum
from tests.support.freezing import freeze
from tests.support.server_process import ROOT, eventually, serve

OPEN_STREAMS = 'runnel_streams_open{model="sum"}'
FORK_IS_SAFE = tuple(map(int, grpc.__version__.split(".")[:2])) >= (1, 86)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serve(write_sum(tmp_path_factory.mktemp("models") / "sum.onnx")) as process:
        yield process


def check_counts(stream):
    """The answer is this chunk's own, and each chunk before it has run once."""
    (result,) = stream.send([1, 0])
    assert result.value[0, 0] == result.position + 1
    return result.position + 1


@pytest.mark.timeout(method="thread")
def test_ctrl_c_at_any_moment_leaves_the_stream_and_its_client_whole(server):
    choice = random.Random(0)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with runnel.connect(server.address) as client, ThreadPoolExecutor(1) as other_thread:
            stream, bystander = client.stream("sum", max_ahead=4), client.stream("sum")
            for _ in range(1500):
                with pytest.raises(KeyboardInterrupt):
                    signal.setitimer(signal.ITIMER_REAL, choice.uniform(0.00002, 0.001))
                    # An interrupt that strikes in a finalizer is swallowed, so there is an end.
                    for _ in stream.map(repeat([1, 0], 2000)):
                        pass
                    raise KeyboardInterrupt
                other_thread.submit(check_counts, bystander).result(60)
                check_counts(stream)
    finally:
        signal.signal(signal.SIGALRM, previous)


def test_a_dropped_stream_is_closed_and_a_dropped_client_leaves_no_threads(server):
    before = set(threading.enumerate())
    gc.disable()
    try:
        client = runnel.connect(server.address)
        kept, dropped = client.stream("sum"), client.stream("sum")
        del client, dropped
        eventually(lambda: server.metric(OPEN_STREAMS) == 1)
        freeze(server.process)
        answer = kept.submit([5, 0])
        del kept
        server.process.send_signal(signal.SIGCONT)
        assert answer.result()[0].value[0, 0] == 5
        eventually(lambda: set(threading.enumerate()) <= before)
        eventually(lambda: server.metric(OPEN_STREAMS) == 0)
    finally:
        gc.enable()


def test_errors_that_a_client_has_raised_do_not_keep_it_alive(server):
    def use():
        client = runnel.connect(server.address)
        halted, closed = client.stream("sum"), client.stream("sum")
        closed.close()
        halted.submit([float("nan"), 0]).exception()
        for stream in halted, closed:
            try:
                stream.submit([1, 0]).result()
            except (runnel.HaltedError, runnel.ClosedError):
                raised.append(stream is halted)

    before, raised = set(threading.enumerate()), []
    use()
    assert raised == [True, False]
    eventually(lambda: gc.collect() >= 0 and set(threading.enumerate()) <= before)


def test_a_callback_may_close_the_client(server):
    client, closed = runnel.connect(server.address), threading.Event()
    client.stream("sum").submit([1, 0]).add_done_callback(lambda _: client.close() or closed.set())
    assert closed.wait(60)


def use_in_a_child(address, client, stream):
    for use in client.models, lambda: client.stream("sum"), stream.checkpoint, stream.close:
        with pytest.raises(runnel.ForkError, match="connect anew"):
            use()
    with pytest.raises(runnel.ForkError, match="connect anew"):
        stream.send([1, 0])
    client.close()
    if FORK_IS_SAFE:
        with runnel.connect(address) as own:
            assert check_counts(own.stream("sum")) == 1
    else:
        with pytest.raises(runnel.ForkError, match="spawn"):
            runnel.connect(address)


def test_a_forked_child_connects_anew_or_is_told_why_not_and_its_parent_goes_on(server):
    with runnel.connect(server.address) as client, client.stream("sum") as stream:
        for count in range(1, 6):
            arguments = server.address, client, stream
            child = multiprocessing.get_context("fork").Process(
                None, use_in_a_child, None, arguments
            )
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
            assert check_counts(stream) == count
        assert client.resumes == 0


def test_with_an_older_grpcio_only_a_fork_after_connecting_is_refused(server):
    script = """if True:
        import os, sys, grpc, runnel
        grpc.__version__ = "1.85.9"
        for _ in range(2):
            if os.fork() == 0:
                try:
                    runnel.connect(sys.argv[1]).close()
                    print("connected", flush=True)
                except runnel.ForkError as error:
                    print(error, flush=True)
                os._exit(0)
            os.wait()
            client = runnel.connect(sys.argv[1])
    """
    path = os.pathsep.join([str(ROOT / "client/python"), *sys.path])
    command = [sys.executable, "-c", script, server.address]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": path}, text=True)
    first, second = printed.splitlines()
    assert first == "connected"
    assert "Install grpcio 1.86 or later, fork before the first connect" in second
