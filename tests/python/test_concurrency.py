"""Threads, asyncio, forks and exits."""

import asyncio
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runnel
from tests.python.support import packets, plain, speech
from tests.support.command import VAD, noise


def in_python(program, *arguments):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-W", "ignore", "-c", program, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def test_another_thread_runs_during_a_chunk(places):
    """With no switching, the second thread can run only where the first lets go of the GIL."""
    stream, samples = places.local("vad"), speech()
    stream.send(samples)
    go, ran = threading.Lock(), []
    go.acquire()
    thread = threading.Thread(target=lambda: ran.append(go.acquire()))
    thread.start()
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        go.release()
        assert any(stream.send(samples) and ran for _ in range(1000))
    finally:
        sys.setswitchinterval(interval)
        thread.join()


def test_threads_that_share_streams_lose_no_chunk(places):
    model = places.models["sum"]
    streams = [model.stream() for _ in range(8)]
    ones = np.ones((8, 2), np.float32)

    def work(index):
        for _ in range(200):
            model.send(streams[:: 1 if index % 2 else -1], ones)
            streams[0].send(ones[0])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(6)))
    assert [stream.state()["state_in"][0, 0] for stream in streams] == [2400] + [1200] * 7


def test_threads_compile_new_shapes_together(places):
    def run(model, steps):
        return plain(model.stream().send(noise(steps, 1, 4)))

    expected = [run(places.models["gru"], steps) for steps in range(1, 25)]
    with runnel.load(places.paths["gru"]) as model, ThreadPoolExecutor(6) as pool:
        assert list(pool.map(run, [model] * 24, range(1, 25))) == expected


BUSY = """
import os, signal, sys, threading, numpy as np, runnel
model = runnel.load(sys.argv[1], frame={"audio": (320, 320)})
stream, samples, begun = model.stream(), np.zeros(32000, np.float32), threading.Event()
def work():
    while True:
        stream.send(samples)
        begun.set()
for _ in range(2):
    threading.Thread(target=work, daemon=True).start()
begun.wait()
"""


def test_a_child_goes_on_with_a_stream_that_was_busy_at_the_fork():
    forks = """
for _ in range(10):
    if (child := os.fork()) == 0:
        signal.alarm(60)
        whole = stream.send(samples)[0].position % len(samples) == 0
        os._exit(0 if whole and runnel.load(sys.argv[1]).stream().send(samples[:320]) else 1)
    print(os.waitpid(child, 0)[1], end="")
"""
    assert in_python(BUSY + forks, VAD) == "0" * 10


def test_python_exits_cleanly_while_daemon_threads_compute():
    in_python(BUSY, VAD)


def test_loading_starts_no_thread():
    program = """
import os, sys, runnel
before = os.listdir("/proc/self/task"), os.sched_getaffinity(0)
runnel.load(sys.argv[1])
assert (os.listdir("/proc/self/task"), os.sched_getaffinity(0)) == before
"""
    in_python(program, VAD)


async def exercise(stream):
    pieces = packets(speech(), 500)[:30]
    async with stream as opened:
        seen = [await opened.send(np.tile(speech(), 3)), await opened.send(pieces[0])]
        buffer = pieces[1].copy()
        ahead = [await opened.submit(np.tile(speech(), 3)), await opened.submit(buffer)]
        buffer[:] = 0
        ahead += [await opened.submit([np.nan] * 400), await opened.submit(pieces[2])]
        for each in await asyncio.gather(*ahead, return_exceptions=True):
            seen.append(type(each) if isinstance(each, Exception) else each)
        opened.recover()
        seen.append(state := await opened.state())
        async with opened.fork() as fork:
            seen.append([result async for result in fork.map(pieces)])
        await opened.reset()
        await opened.set_state(state)
        seen += [await opened.send(pieces[3]), await opened.checkpoint()]
        return plain([*seen, await opened.close(pad=True)])


def test_asyncio_gives_the_same_in_the_process_and_on_a_server(places):
    async def both():
        async with (
            runnel.aio.load(VAD, frame={"audio": (320, 320)}) as model,
            runnel.aio.connect(places.server.address) as client,
        ):
            assert plain(await model.run(speech())) == plain(places.models["vad"].run(speech()))
            return await asyncio.gather(exercise(model.stream()), exercise(client.stream("vad")))

    here, there = asyncio.run(both())
    assert here[4:6] == [runnel.InvalidArgumentError, runnel.HaltedError]
    assert here == there


def test_a_long_chunk_leaves_the_loop_free_and_outlasts_its_wait():
    samples = np.tile(speech(), 20)[: 320 * 5000]

    async def main():
        async with runnel.aio.load(VAD, frame="audio=320:320") as model, model.stream() as stream:
            await stream.send(samples[:3200])
            # While the loop's only thread is taken, short chunks still run and long ones wait.
            loop, gate = asyncio.get_running_loop(), threading.Event()
            loop.set_default_executor(ThreadPoolExecutor(1))
            taken = loop.run_in_executor(None, gate.wait, 60)
            assert await stream.send(samples[:1]) == [] and not taken.done()
            answer = await stream.submit(samples[1:])
            sending = asyncio.create_task(stream.send(samples))
            await asyncio.sleep(0.01)
            assert not answer.done()
            sending.cancel()
            gate.set()
            with pytest.raises(asyncio.CancelledError):
                await sending
            return (await stream.send(samples[:320]))[0].position

    assert asyncio.run(main()) == 3200 + 2 * len(samples)
