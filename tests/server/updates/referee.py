"""Checks each result that a sender prints against the rules of docs/updates.md."""

import json
import math
import threading
import time
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.server.updates.releases import OVERLAP, Release


@dataclass
class Stream:
    samples: np.ndarray
    release: Release | None = None
    position: int = 0
    state: float = 0
    heard_at: float = math.inf


class Referee:
    """Reads on a thread of its own, so that the sender never waits."""

    def __init__(self, process, pieces, releases):
        # What the present event allows: whether streams may change their release at all, and from
        # when those with given weights may be updated.
        self.may_move = False
        self.may_update = {}
        self.changes = Counter()
        self.longest_silence = 0
        self._releases = releases
        self._streams = [Stream(np.pad(each.ravel(), (OVERLAP, 0))) for each in pieces]
        self._fault = None
        self._errors = []
        self._readers = [
            threading.Thread(target=self._read, args=[process.stdout], daemon=True),
            threading.Thread(target=self._errors.extend, args=[process.stderr], daemon=True),
        ]
        for reader in self._readers:
            reader.start()

    def positions(self):
        """Raises if a result has broken a rule, or the sender has ended."""
        if not self._readers[0].is_alive():
            raise AssertionError(f"the sender ended:\n{self.finish()[-2000:]}")
        return [stream.position for stream in self._streams]

    def finish(self):
        """Waits for the sender's end, and returns its standard error."""
        self._readers[0].join()
        if self._fault:
            raise self._fault
        self._readers[1].join()
        return "".join(self._errors)

    def _read(self, lines):
        for text in lines:
            try:
                self._check(json.loads(text))
            except Exception as fault:
                self._fault = AssertionError(f"{fault!r}\nin {text}")
                self._fault.__cause__ = fault
                return

    def _check(self, line):
        stream = self._streams[line["stream"]]
        outputs = line["outputs"]
        release = self._releases[int(outputs["label"][0])]
        due = self._due_update(stream.release or release, release)
        assert line.get("update") == due, f"from {stream.release} to {release}"
        if line.get("update") == "restart":
            stream.state = 0

        assert line["position"] == stream.position
        window = stream.samples[stream.position :][: OVERLAP + release.hop].tolist()
        stream.state += sum(window)
        total = release.weight * stream.state
        expected = {"label": [release.number], "total": [total], "minus": [-total], "echo": window}
        assert outputs == {name: expected[name] for name in release.outputs}, expected

        now = time.monotonic()
        self.longest_silence = max(self.longest_silence, now - stream.heard_at)
        stream.release, stream.heard_at = release, now
        stream.position += release.hop

    def _due_update(self, old, new):
        if new == old:
            return None
        assert self.may_move, f"it left {old} for {new}, though its replica was healthy"
        if new.weights == old.weights:
            self.changes["move"] += 1
            return None
        allowed_from = self.may_update.get(old.weights, math.inf)
        assert time.monotonic() >= allowed_from, f"it left {old} for {new}, but could have kept it"
        assert new.on_update != "fail"
        update = "keep" if new.on_update == "keep" and new.hop == old.hop else "restart"
        self.changes[update] += 1
        return update
