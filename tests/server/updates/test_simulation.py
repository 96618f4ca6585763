"""Reloads, rollouts, scale-ups, kills and freezes in a seeded order, under both clients.

RUNNEL_FULL_SIZE=1 runs 1,000 streams through more of them. RUNNEL_SEED picks another order.
"""

import os
import random
import signal
import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

from tests.client.senders import LIBRARIES, sender
from tests.server.updates.referee import Referee
from tests.server.updates.releases import Release, ReleaseFleet
from tests.support.command import save
from tests.support.server_process import eventually

FULL_SIZE = bool(os.getenv("RUNNEL_FULL_SIZE"))
STREAMS, RATE, ROUNDS, SECONDS = (1000, 2, 3, 1500) if FULL_SIZE else (40, 15, 1, 300)
SEED = int(os.getenv("RUNNEL_SEED", "0"))
# No multiple of a hop, so that checkpoints hold samples that wait.
PIECE = 5
DRAIN_SECONDS = 3 if FULL_SIZE else 1
# Under a client's own 60 s, so that it cannot hide a stall by giving up.
STALL_SECONDS = 45


class Simulation:
    def __init__(self, fleet):
        self.fleet = fleet
        self.random = random.Random(SEED)
        self.releases = [Release(0)]
        self.referee = None

    def release(self, like=None, **changes):
        """Its pinned value and its outputs are always new."""
        outputs = [
            "label",
            "total",
            *self.random.sample(["echo", "minus"], self.random.randint(0, 2)),
        ]
        self.random.shuffle(outputs)
        like = like or self.releases[-1]
        number = len(self.releases)
        self.releases.append(replace(like, number=number, outputs=tuple(outputs), **changes))
        return self.releases[-1]

    def retrained(self, on_update=None):
        on_update = on_update or self.random.choice(["restart", "keep"])
        return self.release(weight=len(self.releases) + 1, on_update=on_update)

    def settle(self, replicas=None):
        """Waits until each stream has a replica, and has had results from it."""
        replicas = replicas or self.fleet.serving

        def all_are_open():
            self.referee.positions()
            return sum(replica.streams for replica in replicas) == STREAMS

        eventually(all_are_open, STALL_SECONDS)
        goal = max(self.referee.positions()) + 3 * PIECE
        eventually(lambda: min(self.referee.positions()) >= goal, STALL_SECONDS)

    @contextmanager
    def losing(self, replica, stays_for=0):
        self.fleet.serving.remove(replica)
        orphaned = {release.weights for release in replica.releases} - self.fleet.weights()
        self.referee.may_move = True
        self.referee.may_update = dict.fromkeys(orphaned, time.monotonic() + stays_for)
        yield
        self.settle()
        self.referee.may_move, self.referee.may_update = False, {}

    def victim(self):
        """One that has streams, and is not the last."""
        if len(self.fleet.serving) == 1:
            self.scale_up()
        return max(self.fleet.serving, key=lambda replica: replica.streams)

    def long_drain(self):
        (old,) = self.fleet.serving
        self.fleet.add(self.retrained(), DRAIN_SECONDS)
        self.settle()
        old.signal(signal.SIGTERM)
        eventually(lambda: old.server.metric("runnel_ready") == 0)
        self.settle([old])
        self.referee.may_move = True
        self.fleet.add(self.release(like=old.releases[0]), DRAIN_SECONDS)
        with self.losing(old):
            assert old.server.process.wait(STALL_SECONDS) == 0

    def drain(self, replica):
        with self.losing(replica, stays_for=DRAIN_SECONDS):
            replica.signal(signal.SIGTERM)
            assert replica.server.process.wait(STALL_SECONDS) == 0

    def roll_out(self, release):
        """Ends with two replicas."""
        for i, old in enumerate(list(self.fleet.serving)):
            if i < 2:
                self.fleet.add(release, DRAIN_SECONDS)
            self.drain(old)

    def roll_out_weights_that_restart(self):
        self.roll_out(self.retrained("restart"))

    def roll_out_weights_that_keep(self):
        self.roll_out(self.retrained("keep"))

    def roll_out_flags(self):
        self.roll_out(self.release(like=self.victim().releases[0]))

    def roll_out_precision_or_frames(self):
        old = self.victim().releases[0]
        precision = {"precision": "bf16" if old.precision == "f32" else "f32"}
        self.roll_out(self.release(old, **self.random.choice([precision, {"hop": 5 - old.hop}])))

    def reload(self):
        release = self.random.choice([self.release, self.retrained])()
        # A replica keeps two unused models for certain.
        for replica in self.fleet.serving:
            if len(replica.releases) <= 2:
                replica.reload(release)
        self.settle()

    def scale_up(self):
        if len(self.fleet.serving) < ReleaseFleet.SIZE - 1:
            release = self.random.choice([self.releases[-1], self.release(), self.retrained()])
            self.fleet.add(release, DRAIN_SECONDS)
        # Two rounds of a client's rebalancing.
        time.sleep(2)
        self.settle()

    def kill(self):
        with self.losing(replica := self.victim()):
            replica.signal(signal.SIGKILL)
            replica.server.process.wait()

    def freeze(self):
        with self.losing(replica := self.victim()):
            replica.signal(signal.SIGSTOP)
        replica.signal(signal.SIGCONT)
        self.fleet.serving.append(replica)
        self.settle()

    def crash_into_weights_that_fail(self):
        self.fleet.add(self.retrained("fail"), DRAIN_SECONDS)
        self.settle()
        # For a moment, those that are killed last can still take streams.
        self.referee.may_move = True
        self.referee.may_update = {release.weights: 0 for release in self.releases}
        for replica in self.fleet.serving[:-1]:
            replica.signal(signal.SIGKILL)

    def events(self):
        yield self.long_drain
        for _ in range(ROUNDS):
            deck = [
                self.roll_out_weights_that_restart,
                self.roll_out_weights_that_keep,
                self.roll_out_flags,
                self.roll_out_precision_or_frames,
                *[self.reload, self.scale_up, self.kill, self.freeze] * (2 if FULL_SIZE else 1),
            ]
            self.random.shuffle(deck)
            yield from deck
        yield self.crash_into_weights_that_fail


@pytest.mark.timeout(SECONDS)
@pytest.mark.parametrize("library", LIBRARIES)
def test_every_result_is_one_that_the_rules_allow_and_no_stream_stalls(library, tmp_path):
    random_samples = np.random.default_rng(SEED).integers(-9, 10, (STREAMS, RATE * SECONDS, PIECE))
    pieces = random_samples.astype(np.float32)
    with ReleaseFleet(tmp_path) as fleet:
        simulation = Simulation(fleet)
        fleet.add(simulation.releases[0], drain_seconds=3600)
        file = save(tmp_path / "x.npy", pieces)
        with sender(library, fleet.addresses, "sum", file, f"--rate={RATE}") as process:
            referee = simulation.referee = Referee(process, pieces, simulation.releases)
            eventually(lambda: min(referee.positions()) > 0)
            for event in simulation.events():
                referee.longest_silence = 0
                event()
                print(f"{event.__name__}: longest silence {referee.longest_silence:.1f} s")
            assert process.wait(STALL_SECONDS) == 1
            assert "on_update is 'fail'" in referee.finish()
    print(dict(referee.changes))
    assert min(referee.changes[kind] for kind in ("move", "restart", "keep")) >= STREAMS // 2
