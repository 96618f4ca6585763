"""The suite that gives a server more real-time streams than it can carry."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import product

from bench.case import Case
from bench.report import Table
from bench.run import Run
from bench.service import drive, later_load, serve_case
from bench.service_suites import REAL_TIME_MILLISECONDS, served_names
from tests.support.server_process import ServerProcess

RATE = f"--rate={1000 / REAL_TIME_MILLISECONDS}"
# The first shows how many streams fit.
SHEDDING = {
    "off": ["--limits-overload-wait=0s"],
    "default": [],
    "at once": ["--limits-shared-delay=0s"],
}
EXCESS_COLUMNS = [
    "streams",
    "seconds",
    "shedding",
    "served",
    "excess",
    "handed back",
    "p99, kept",
    "p99, all",
    "first back",
    "all back",
]


@dataclass(frozen=True)
class Sample:
    """A server's counts of streams."""

    milliseconds: float
    handed_back: int
    resumed: int
    finished: int


def sample(server: ServerProcess, case: Case) -> Sample:
    label = f'model="{case.name}"'
    handed_back, resumed, opened, still_open = server.metrics(
        f'runnel_handbacks_total{{{label},reason="overload"}}',
        f"runnel_resumes_total{{{label}}}",
        f"runnel_streams_opened_total{{{label}}}",
        f"runnel_streams_open{{{label}}}",
    )
    finished = int(opened - still_open - handed_back)
    return Sample(time.monotonic() * 1000, int(handed_back), int(resumed), finished)


@contextmanager
def sampling(server: ServerProcess, case: Case) -> Iterator[list[Sample]]:
    samples = [sample(server, case)]
    over = threading.Event()

    def keep_sampling() -> None:
        while not over.wait(0.1):
            samples.append(sample(server, case))

    thread = threading.Thread(target=keep_sampling)
    thread.start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()
    samples.append(sample(server, case))


def times_to_return(
    samples: list[Sample], streams: int, seconds: int
) -> tuple[float | None, float | None]:
    """From when a hundredth of the streams have finished, to the next resume and to the last."""
    # Any that closed earlier only moved to another connection.
    end = samples[0].milliseconds + 1000 * seconds
    samples = [each for each in samples if each.milliseconds >= end - 200]
    enough = samples[0].finished + streams / 100
    room = next((i for i, each in enumerate(samples) if each.finished > enough), len(samples))
    back = [each for each in samples[room:] if each.resumed > samples[room - 1].resumed]
    if not back:
        return None, None
    last = next(each for each in back if each.resumed == back[-1].resumed)
    start = samples[room].milliseconds
    return back[0].milliseconds - start, last.milliseconds - start


def add_spike(table: Table, server: ServerProcess, case: Case, streams: int, spike: int) -> None:
    with later_load(server, case, 2.5, f"--streams={spike}", RATE) if spike else nullcontext():
        load = drive(server, case, f"--streams={streams}", RATE, warmup=2, seconds=5)
    shed = sample(server, case).handed_back
    latencies = map(load.latency, ("p50", "p99", "max"))
    table.add(case.name, streams, spike, *latencies, load.report["resumes"], shed)


def add_excess(table: Table, case: Case, streams: int, seconds: int) -> None:
    fitting = 0
    for shedding, flags in SHEDDING.items():
        with serve_case(case, *flags) as server, sampling(server, case) as samples:
            load = drive(server, case, f"--streams={streams}", RATE, warmup=0, seconds=seconds)
        served = int(load.report["chunks_per_second"] * REAL_TIME_MILLISECONDS / 1000)
        fitting = fitting or served
        table.add(
            streams,
            seconds,
            shedding,
            served,
            streams - fitting,
            samples[-1].handed_back,
            load.report["kept_latency_ms"]["p99"],
            load.latency("p99"),
            *times_to_return(samples, streams, seconds),
        )


def overload(run: Run) -> None:
    """Real-time streams in a spike to twice a core's capacity, and when too many start at once."""
    for case in run.cases(served_names()[:1]):
        columns = ["model", "streams", "spike", "p50", "p99", "max", "resumes", "all handed back"]
        title = "Overload: milliseconds for the streams that came first"
        with run.table(title, columns) as table, serve_case(case) as server:
            flat_out = drive(server, case, "--streams=512", "--ahead=4", "--no-resume")
            half = int(flat_out.report["chunks_per_second"] * REAL_TIME_MILLISECONDS / 2000)
            for spike in (0, 3 * half):
                add_spike(table, server, case, half, spike)
        title = "Too many streams on a lone replica: streams, and milliseconds"
        with Table(run.out / "overload_excess.json", title, EXCESS_COLUMNS) as table:
            table.note("The excess is the streams, less those served with shedding off.")
            table.note("Times to come back count from when others finish, to within 100 ms.")
            for streams, seconds in product(sorted(run.streams) or [5 * half // 2], (5, 20)):
                add_excess(table, case, streams, seconds)
