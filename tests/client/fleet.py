"""Replicas that differ, and a check on what a client makes of them."""

import json
import signal
from collections import Counter
from contextlib import ExitStack

import numpy as np

from tests.client.senders import sender
from tests.support.command import save, write_model
from tests.support.freezing import freeze
from tests.support.server_process import eventually, serve

STREAMS = 12


def write_counter(path, weight=1, outputs="y, z", state=1):
    """For chunks "x" of one: "y" grows by `weight` with each, "z" is minus that, and "u" is 7."""
    declared = ", ".join(f"float[1] {name}" for name in outputs.split(", "))
    return write_model(
        path,
        f"""counter (float[1] x, float[{state}] state_in)
            => ({declared}, float[{state}] state_out) {{
            step = Mul(x, w)
            state_out = Add(state_in, step)
            y = ReduceMax(state_out)
            z = Neg(y)
            u = Mul(x, seven)
        }}""",
        w=np.float32([weight]),
        seven=np.float32([7]),
    )


class Fleet(ExitStack):
    """Servers of "counter" on one port of several addresses, as pods are."""

    SIZE = 3

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.servers = {}
        self._port = 0
        self._started = 0

    @property
    def addresses(self):
        return [f"127.0.0.{2 + i}:{self._port}" for i in range(self.SIZE)]

    def start(self, i, *flags, **model):
        self._started += 1
        path = write_counter(self.folder / f"{self._started}/counter.onnx", **model)
        return self.serve(i, path, *flags)

    def serve(self, i, *arguments):
        server = self.enter_context(serve(*arguments, "--listen", self.addresses[i], "--threads=1"))
        self.servers[i], self._port = server, server.address.split(":")[1]
        return server

    def crash(self, i):
        self.servers[i].process.kill()
        self.servers[i].process.wait()

    def freeze(self, i):
        freeze(self.servers[i].process)

    def thaw(self, i):
        self.servers[i].process.send_signal(signal.SIGCONT)

    def load(self, i):
        return self.servers[i].metric('runnel_streams_open{model="counter"}')

    def send(self, library, *flags, streams=STREAMS, rate=40, through=None):
        file = save(self.folder / "ones.npy", np.ones((streams, 5000, 1), np.float32))
        addresses = [through] if through else self.addresses
        command = sender(library, addresses, "counter", file, f"--rate={rate}", *flags)
        return Counts(self.enter_context(command), streams)


class Counts:
    """Reads a sender's results. Each must follow from the last, or say that it is an update."""

    def __init__(self, process, streams):
        self.process = process
        self.updates = Counter()
        self.names = set()
        self._positions = [0] * streams
        self._totals = [0] * streams
        self.weights = [None] * streams

    def take(self, rounds=1):
        """Until each stream has had that many more results."""
        goals = [position + rounds for position in self._positions]
        while any(at < goal for at, goal in zip(self._positions, goals, strict=True)):
            text = self.process.stdout.readline()
            assert text, f"results are missing: {self.process.stderr.read()}"
            self._check(json.loads(text))

    def until(self, condition):
        eventually(lambda: self.take() or condition())

    def stop(self):
        """Returns what the sender has logged."""
        self.process.kill()
        return self.process.stderr.read()

    def failure(self):
        """Reads to the end, and returns what the sender has logged."""
        for text in self.process.stdout:
            self._check(json.loads(text))
        assert self.process.wait() == 1
        return self.process.stderr.read()

    def _check(self, line):
        stream, outputs, update = line["stream"], line["outputs"], line.get("update")
        (total,) = outputs["y"]
        assert outputs.get("z", [-total]) == [-total] and outputs.get("u", [7]) == [7], line
        assert line["position"] == self._positions[stream]
        step = total - (0 if update == "restart" else self._totals[stream])
        if update == "keep":
            # The chunks since its checkpoint have run again, on the new weights.
            assert step > 0, line
            self.weights[stream] = None
        elif update or self.weights[stream] is None:
            self.weights[stream] = step
        else:
            assert step == self.weights[stream], line
        self._positions[stream] += 1
        self._totals[stream] = total
        self.updates.update([update] if update else [])
        self.names.add("".join(sorted(outputs)))
