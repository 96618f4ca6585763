"""Both clients tell a replica that has stopped from one that is merely slow."""

import signal
import time

import numpy as np
import pytest

from tests.client.fleet import STREAMS
from tests.client.senders import LIBRARIES, sender
from tests.support.command import save, write_heavy_model
from tests.support.freezing import freeze
from tests.support.server_process import serve

pytestmark = pytest.mark.parametrize("library", LIBRARIES)


def test_streams_leave_a_frozen_replica_and_come_back_when_it_thaws(library, fleet):
    frozen = fleet.start(0)
    fleet.start(1)
    counts = fleet.send(library)
    counts.until(lambda: fleet.load(0) == STREAMS / 2)
    fleet.freeze(0)
    counts.until(lambda: fleet.load(1) == STREAMS)
    counts.take(20)
    fleet.thaw(0)
    counts.until(lambda: fleet.load(0) == fleet.load(1) == STREAMS / 2)
    log = counts.stop()
    assert f"got no word from {frozen.address}" in log
    assert f"moved from {frozen.address} to {fleet.addresses[1]}: the server does not answer" in log
    # That is how a ping would have found out, much later.
    assert f"lost {frozen.address}" not in log


def test_a_new_client_opens_all_its_streams_past_a_frozen_replica(library, fleet):
    fleet.start(0)
    fleet.start(1)
    fleet.freeze(0)
    fleet.send(library).take(3)
    assert fleet.load(1) == STREAMS


def test_a_stream_that_can_go_nowhere_waits_for_its_replica(library, fleet):
    fleet.start(0)
    counts = fleet.send(library, "--silence-timeout=0.2s")
    counts.take()
    other = fleet.start(1, "--on-update=fail", weight=2)
    fleet.freeze(0)
    assert "got no word" in counts.process.stderr.readline()
    time.sleep(1)
    fleet.thaw(0)
    counts.take(80)
    assert other.metric('runnel_chunks_total{model="counter"}') == 0


def test_a_client_that_was_itself_stopped_blames_no_replica(library, fleet):
    fleet.start(0)
    counts = fleet.send(library)
    counts.take()
    freeze(counts.process)
    time.sleep(2)
    counts.process.send_signal(signal.SIGCONT)
    counts.take(100)
    assert counts.stop() == ""


def test_a_slow_model_raises_no_alarm(library, tmp_path):
    """A chunk takes 13 billion multiply-adds, and so leaves its call quiet for seconds."""
    model = write_heavy_model(tmp_path / "slow.onnx", hidden=1024, steps=4096, damping=64)
    file = save(tmp_path / "x.npy", np.ones((2, 1, 1, 1, 4), np.float32))
    with (
        serve(model, "--threads=1") as first,
        serve(model, "--threads=1") as second,
        sender(library, [first.address, second.address], "slow", file) as process,
    ):
        results, log = process.communicate()
    assert len(results.splitlines()) == 2
    assert "no word" not in log and "does not answer" not in log
