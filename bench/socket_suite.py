"""Real-time streams with a connection each: WebSockets beside gRPC, on one server."""

import json
import resource
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from websockets.sync.client import connect

from bench.case import Case
from bench.contest import check
from bench.programs import built
from bench.run import Run
from bench.service import Load, on_cpu, serve_case
from bench.service_suites import (
    REAL_TIME_MILLISECONDS,
    RUNS,
    drive_real_time,
    most_real_time_streams,
    served_names,
)
from tests.support.server_process import ServerProcess

RATE = 1000 / REAL_TIME_MILLISECONDS
MOST_STREAMS = 4000
# Few enough for either protocol.
EVEN_LOAD = 500


def target(case: Case) -> str:
    """It takes checkpoints as often as the gRPC client does by default."""
    return f"/v1/stream/{case.name}?resumable=true&checkpoint_interval=32"


def check_socket(server: ServerProcess, case: Case) -> None:
    (chunks,) = (x[0] for x in case.inputs.values())
    with connect(f"ws://{server.http_address}{target(case)}", max_queue=None) as stream:
        for chunk in chunks:
            stream.send(chunk.tobytes())
        stream.send('{"close": true}')
        results = [each["outputs"] for each in map(json.loads, stream) if "outputs" in each]
    for name, expected in case.expected.items():
        check(np.array([each[name] for each in results]), expected[0], case.tolerance)


def drive_sockets(server: ServerProcess, case: Case, chunk: Path, streams: int) -> Load:
    arguments = [server.http_port, target(case), chunk, streams, RATE, 0.3, 2]
    command = [str(built("bench_socket_load")), *map(str, arguments)]
    before = server.cpu_seconds()
    with on_cpu(1):
        report = json.loads(subprocess.check_output(command, timeout=120))
    return Load(report, (server.cpu_seconds() - before) * 1e6 / report["chunks_in_all"])


def drive_calls(server: ServerProcess, case: Case, streams: int) -> Load:
    return drive_real_time(server, case, [f"--connections={streams}"], streams)


def measure(load: Callable[[int], Load]) -> list[float]:
    even = [load(EVEN_LOAD) for _ in range(RUNS)]
    return [
        most_real_time_streams(load, MOST_STREAMS) or 0,
        statistics.median(each.cpu_microseconds for each in even),
        statistics.median(each.latency("p99") for each in even),
    ]


def sockets(run: Run) -> None:
    """Real-time streams on one core with a connection each, as WebSockets and through gRPC."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    measures = [
        "real-time streams",
        f"at {EVEN_LOAD}, server CPU for a chunk, us",
        f"at {EVEN_LOAD}, p99, ms",
    ]
    columns = ["measure", "WebSocket", "gRPC", "ratio"]
    with (
        run.table(f"A connection for each stream: median of {RUNS}", columns) as table,
        tempfile.TemporaryDirectory() as folder,
    ):
        for case in run.cases(served_names()[:1]):
            chunk = Path(folder, "chunk")
            chunk.write_bytes(next(iter(case.inputs.values()))[0, 0].tobytes())
            # With no shedding, a trial that overloads it does not spoil the next.
            with serve_case(
                case, "--http-listen=127.0.0.1:0", "--limits-overload-wait=0s"
            ) as server:
                check_socket(server, case)
                ours = measure(partial(drive_sockets, server, case, chunk))
                calls = measure(partial(drive_calls, server, case))
            for name, socket, call in zip(measures, ours, calls, strict=True):
                table.add(name, socket, call, socket / call if call else None)
