"""Both clients keep every result, bit for bit, while replicas come and go.

RUNNEL_FULL_SIZE=1 runs 1,000 streams and 20 crashes.
"""

import os
import random
import time
from contextlib import ExitStack

import numpy as np
import pytest

from tests.client.senders import LIBRARIES, Transcript, sender
from tests.support.command import noise, runnel, save, write_gru
from tests.support.server_process import eventually, serve

STREAMS, CRASHES, CHUNKS = (1000, 20, 600) if os.getenv("RUNNEL_FULL_SIZE") else (60, 3, 500)
# Flat out, a stream could be over before it hears of a drain, behind all that it has sent ahead.
RATE = "--rate=60"
OPEN_STREAMS = 'runnel_streams_open{model="gru"}'

pytestmark = pytest.mark.parametrize("library", LIBRARIES)


class Replicas:
    """Three servers on one port of three addresses, as pods are."""

    def __init__(self, folder, stack):
        self.models = folder / "models"
        self.servers = {}
        self._stack = stack
        self._port = 0
        model = write_gru(self.models / "gru/1/model.onnx")
        self.file = save(folder / "x.npy", noise(STREAMS, CHUNKS, 1, 1, 4))
        runnel("run", model, f"--input=x={self.file}", "--out", folder)
        self.expected = np.load(folder / "y.npy")
        self._port = self.start(0).address.split(":")[1]

    @property
    def addresses(self):
        return [f"127.0.0.{2 + i}:{self._port}" for i in range(3)]

    def start(self, i, models=None):
        server = serve(models or self.models, "--listen", self.addresses[i], "--threads=1")
        self.servers[i] = self._stack.enter_context(server)
        return server

    def crash(self, i):
        self.servers[i].process.kill()
        self.servers[i].process.wait()

    def drain(self, i, transcript):
        """A drain ends only if the client reads on."""
        process = self.servers[i].process
        process.terminate()
        while process.poll() is None:
            transcript.take(min(2 * STREAMS, transcript.left))
            time.sleep(0.02)
        assert process.returncode == 0

    def loads(self):
        return [server.metric(OPEN_STREAMS) for server in self.servers.values()]

    def busiest(self):
        return int(np.argmax(self.loads()))


@pytest.fixture
def replicas(tmp_path):
    with ExitStack() as stack:
        yield Replicas(tmp_path, stack)


def test_a_rolling_restart_and_crashes_lose_nothing(library, replicas):
    replicas.start(1)
    replicas.start(2)
    choice = random.Random(0)
    share = STREAMS * CHUNKS // (2 * (CRASHES + 3))
    with sender(library, replicas.addresses, "gru", replicas.file, RATE) as process:
        transcript = Transcript(process, replicas.expected)
        for i in range(3):
            transcript.take(min(share, transcript.left))
            replicas.drain(i, transcript)
            replicas.start(i)
        for _ in range(CRASHES):
            transcript.take(min(choice.randrange(share), transcript.left))
            victim = replicas.busiest()
            replicas.crash(victim)
            replicas.start(victim)
        assert transcript.finish() >= STREAMS


def test_streams_keep_their_weights_through_a_rollout(library, replicas, tmp_path):
    replicas.start(1)
    replicas.start(2)
    write_gru(tmp_path / "next/gru/1/model.onnx")
    write_gru(tmp_path / "next/gru/2/model.onnx", seed=2)
    with sender(library, replicas.addresses, "gru", replicas.file, RATE) as process:
        transcript = Transcript(process, replicas.expected)
        for i in range(3):
            transcript.take(min(STREAMS * CHUNKS // 10, transcript.left))
            replicas.drain(i, transcript)
            replicas.start(i, tmp_path / "next")
        replicas.crash(replicas.busiest())
        assert transcript.finish() >= STREAMS


def test_load_evens_out_when_a_name_gains_replicas_and_leaves_one_that_it_loses(
    library, replicas, tmp_path
):
    def list_replicas(*numbers):
        (tmp_path / "draft").write_text("".join(f"127.0.0.{2 + i} pods.test\n" for i in numbers))
        (tmp_path / "draft").replace(tmp_path / "hosts")

    def settle(condition):
        def holds():
            transcript.take(STREAMS)
            return condition(replicas.loads())

        eventually(holds, seconds=60)

    list_replicas(0)
    name = replicas.addresses[0].replace("127.0.0.2", "pods.test")
    resolver = {"LD_PRELOAD": "libnss_wrapper.so", "NSS_WRAPPER_HOSTS": str(tmp_path / "hosts")}
    flags = ["--rate=3", "--resolve-interval=0.1s"]
    with sender(library, [name], "gru", replicas.file, *flags, **resolver) as process:
        transcript = Transcript(process, replicas.expected)
        settle(lambda loads: loads == [STREAMS])
        replicas.start(1)
        replicas.start(2)
        list_replicas(0, 1, 2)
        settle(lambda loads: sum(loads) == STREAMS and max(loads) - min(loads) <= 1)
        list_replicas(1, 2)
        settle(lambda loads: loads == [0, STREAMS // 2, STREAMS // 2])
        transcript.take(2 * STREAMS)
