"""The suites that time the service, beside a bare gRPC echo and an ONNX Runtime baseline."""

import math
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import product

from bench.case import Case, zoo
from bench.run import Run
from bench.service import Load, drive, serve_case, services
from tests.support.server_process import ServerProcess

SERVERS = ["runnel", "baseline", "echo"]
STREAMS = 256
RUNS = 3
# Silero VAD's window.
REAL_TIME_MILLISECONDS = 32
# With the most connections and the most streams to try.
REAL_TIME_TRIALS = [
    ("real time, 16 connections", 16, 16_000),
    ("real time, a connection each", 2000, 2000),
]


def served_names() -> list[str]:
    return ["silero_v6_dynamo", "dtln_1", "dtln_2"] if zoo() else ["vad"]


def engine_microseconds(server: ServerProcess, case: Case) -> tuple[float, float]:
    """Time in the engine and chunks answered, so far."""
    label = f'{{model="{case.name}"}}'
    seconds = server.metric(f"runnel_compute_seconds_sum{label}")
    return seconds * 1e6, server.metric(f"runnel_chunks_total{label}")


def service(run: Run) -> None:
    """Server CPU for each chunk, with 256 streams sending flat out."""
    columns = ["model", "connections", *SERVERS, "ratio", "outside engine", "with resume"]
    with run.table("Service: microseconds of server CPU for each chunk", columns) as table:
        for case in run.cases(served_names()):
            with services(case, run.peers) as servers:
                ours = servers["runnel"]
                # A connection's waiting chunks share a message, so these give 1 and up to 64.
                for connections in (STREAMS, STREAMS // 64):
                    flags = [f"--streams={STREAMS}", f"--connections={connections}"]
                    time_before, chunks_before = engine_microseconds(ours, case)
                    cpu = {
                        name: drive(server, case, *flags, "--no-resume").cpu_microseconds
                        for name, server in servers.items()
                    }
                    time_after, chunks_after = engine_microseconds(ours, case)
                    engine = (time_after - time_before) / (chunks_after - chunks_before)
                    table.add(
                        case.name,
                        connections,
                        *map(cpu.get, SERVERS),
                        cpu["baseline"] / cpu["runnel"] if "baseline" in cpu else None,
                        cpu["runnel"] - engine,
                        drive(ours, case, *flags).cpu_microseconds,
                    )


def keeps_up(load_of: Callable[[int], Load], streams: int) -> bool:
    try:
        load = load_of(streams)
    except subprocess.CalledProcessError:
        return False  # It shed streams.
    return load.latency("p99") < REAL_TIME_MILLISECONDS and not load.report["unsent"]


def search_real_time_streams(load_of: Callable[[int], Load], high: int) -> int:
    """The most that were seen to keep up, to within a tenth."""
    low, best = 100, 0
    while high > 1.1 * low:
        if keeps_up(load_of, middle := math.isqrt(low * high)):
            low = best = middle
        else:
            high = middle
    return best


def most_real_time_streams(load_of: Callable[[int], Load], high: int) -> int | None:
    runs = [search_real_time_streams(load_of, high) for _ in range(RUNS)]
    return statistics.median_low(runs) or None


def drive_real_time(server: ServerProcess, case: Case, flags: list[str], streams: int) -> Load:
    rate = f"--rate={1000 / REAL_TIME_MILLISECONDS}"
    return drive(server, case, f"--streams={streams}", rate, *flags, seconds=2)


def paced(run: Run) -> None:
    """Server CPU and latency for 1,000 real-time streams on 16 connections, beside flat out."""
    columns = [
        "batch_wait",
        "streams",
        "CPU, paced",
        "CPU, flat out",
        "ratio",
        "p50, ms",
        "p99, ms",
    ]
    rate = f"--rate={1000 / REAL_TIME_MILLISECONDS}"
    with run.table(
        f"Paced streams: microseconds for each chunk, median of {RUNS}", columns
    ) as table:
        for case in run.cases(served_names()[:1]):
            for wait, streams in product(("default", "0s"), run.counts([1000])):
                settings = [] if wait == "default" else [f"--limits-batch-wait={wait}"]
                flags = [f"--streams={streams}", "--connections=16"]
                rows = []
                with serve_case(case, *settings) as server:
                    for _ in range(RUNS):
                        live = drive(server, case, *flags, rate, seconds=3)
                        cpu = live.cpu_microseconds, drive(server, case, *flags).cpu_microseconds
                        rows.append([*cpu, cpu[0] / cpu[1], *map(live.latency, ("p50", "p99"))])
                table.add(wait, streams, *map(statistics.median, zip(*rows, strict=True)))


def bytes_for_a_stream(case: Case) -> float:
    streams = 20_000
    with serve_case(case) as server:
        drive(server, case, "--streams=100", "--rate=20", seconds=0.2)
        before = server.peak_bytes()
        drive(server, case, f"--streams={streams}", "--rate=0.2", seconds=0.2)
        return (server.peak_bytes() - before) / streams


def latency(run: Run) -> None:
    """One lone stream, real-time streams on one core, idle CPU, and memory for each stream."""
    with run.table("Latency and capacity on one core", ["measure", *SERVERS]) as table:
        for case in run.cases(served_names()[:1]):
            table.note(f"model: {case.name}")
            with services(case, run.peers) as servers:
                lone = {n: drive(s, case, "--streams=1", "--no-resume") for n, s in servers.items()}
                for quantile in ("p50", "p99"):
                    times = {name: 1000 * load.latency(quantile) for name, load in lone.items()}
                    table.add(f"lone stream, {quantile}, us", *map(times.get, SERVERS))
                before = servers["runnel"].cpu_seconds()
                time.sleep(2)
                table.add(
                    "idle CPU, %", 50 * (servers["runnel"].cpu_seconds() - before), None, None
                )
                resuming = {"runnel": [], "baseline": ["--no-resume"]}
                for title, connections, high in REAL_TIME_TRIALS:
                    most = {
                        name: most_real_time_streams(
                            partial(
                                drive_real_time,
                                servers[name],
                                case,
                                [f"--connections={connections}", *resuming[name]],
                            ),
                            high,
                        )
                        for name in servers.keys() - {"echo"}
                    }
                    table.add(title, *map(most.get, SERVERS))
            table.add("bytes for an open stream", bytes_for_a_stream(case), None, None)
