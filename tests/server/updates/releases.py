"""Real replicas of one model, whose results say which release made them."""

import json
import signal
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.client.fleet import Fleet
from tests.support.command import write_model
from tests.support.server_process import ServerProcess, eventually

# Every frame reaches this far back, so that a window is known whatever came before it.
OVERLAP = 2


@dataclass(frozen=True)
class Release:
    """Returns its number as "label", the window as "echo", and multiples of the sum of windows."""

    number: int
    weight: int = 1
    precision: str = "f32"
    hop: int = 2
    outputs: tuple[str, ...] = ("label", "total", "echo")
    on_update: str = "restart"

    @property
    def weights(self):
        """A stream moves between releases that agree in this."""
        return self.weight, self.precision, self.hop

    def write(self, folder):
        """Returns the configuration file."""
        model = folder / f"{self.weight}/sum.onnx"
        if not model.exists():
            write_model(
                model,
                """sum (float[n] x, float[1] release, float[1] state_in) => (float[1] label,
                    float[1] total, float[1] minus, float[n] echo, float[1] state_out) {
                    added = ReduceSum(x)
                    state_out = Add(state_in, added)
                    total = Mul(state_out, weight)
                    minus = Neg(total)
                    zero = Add(total, minus)
                    label = Add(zero, release)
                    echo = Identity(x)
                }""",
                weight=np.float32([self.weight]),
            )
        settings = {
            "path": str(model),
            "set": {"release": self.number},
            "precision": self.precision,
            "frame": {"x": f"{self.hop + OVERLAP}:{self.hop}"},
            "output": self.outputs,
            "on_update": self.on_update,
        }
        config = folder / "runnel.yaml"
        config.write_text(json.dumps({"reload_interval": 0, "models": [settings]}))
        return config


@dataclass(eq=False)
class Replica:
    server: ServerProcess
    folder: Path
    # All that it has loaded. New streams get the last.
    releases: list[Release]

    @property
    def streams(self):
        return self.server.metric('runnel_streams_open{model="sum"}')

    def signal(self, number):
        self.server.process.send_signal(number)

    def reload(self, release):
        release.write(self.folder)
        self.signal(signal.SIGHUP)
        eventually(lambda: self.server.metric("runnel_reloads_total") >= len(self.releases))
        assert self.server.metric("runnel_last_reload_successful") == 1
        self.releases.append(release)


class ReleaseFleet(Fleet):
    SIZE = 5

    def __init__(self, folder):
        super().__init__(folder)
        # Those that take streams.
        self.serving = []

    def add(self, release, drain_seconds):
        taken = {i for i, server in self.servers.items() if server.process.poll() is None}
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        flags = ["--config", release.write(folder), f"--drain-timeout={drain_seconds}s"]
        server = self.serve(min(set(range(self.SIZE)) - taken), *flags)
        self.serving.append(Replica(server, folder, [release]))

    def weights(self):
        """All that a stream could move to."""
        return {release.weights for replica in self.serving for release in replica.releases}
