"""A real server process on free loopback ports, for the Python tests and the benchmark.

with serve("examples/vad/vad.onnx") as server:
    ... server.address ...
"""

import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).parents[2]
RUNNEL = Path(os.environ.get("RUNNEL_BINARY", ROOT / "build/runnel"))
READY = re.compile(
    r"listening on (\S+:\d+)(?:, metrics on (\S+?:\d+))?(?:, HTTP on (\S+?:\d+))?[^\d,]"
)

T = TypeVar("T")


def is_sanitized() -> bool:
    return re.search(rb"__[at]san_init", RUNNEL.read_bytes()) is not None


def eventually(condition: Callable[[], T | None], seconds: float = 60) -> T:
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still false after {seconds} s: {condition}")
        time.sleep(0.02)
    return value


class ServerProcess:
    """Returns once the command has logged where it listens. Leaving a `with` block kills it."""

    def __init__(self, *command: str | Path) -> None:
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(command, stdout=self._log, stderr=self._log)
        try:
            self.address, self.metrics_address, self.http_address = eventually(self._ready).groups()
        except BaseException:
            self.__exit__()
            raise

    @property
    def http_port(self) -> int:
        return int(self.http_address.rpartition(":")[2])

    def log(self) -> str:
        return Path(self._log.name).read_text()

    def page(self, path: str) -> str:
        with urllib.request.urlopen(f"http://{self.metrics_address}{path}") as response:
            return str(response.read().decode())

    def metric(self, series: str) -> float:
        """One series, written as /metrics writes it."""
        return self.metrics(series)[0]

    def metrics(self, *series: str) -> list[float]:
        """Several, at one moment."""
        lines = self.page("/metrics").splitlines()
        values = dict(line.rsplit(" ", 1) for line in lines if " " in line)
        return [float(values[each]) for each in series]

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._log.close()

    def _ready(self) -> re.Match[str] | None:
        if self.process.poll() is not None:
            raise RuntimeError(f"the server did not start:\n{self.log()}")
        return READY.search(self.log())


def serve(*arguments: str | Path) -> ServerProcess:
    """`arguments` follow `runnel serve`, and may give their own addresses."""
    flags = [flag for flag in ("--listen", "--metrics-listen") if flag not in arguments]
    return ServerProcess(RUNNEL, "serve", *arguments, *(f"{flag}=127.0.0.1:0" for flag in flags))
