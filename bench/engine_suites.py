"""The suites that time the engine alone, on one thread."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.case import Case
from bench.cells import CELLS, Cell, cell_case
from bench.contest import NoResultError, Settings, Timing, time_peer, time_runnel
from bench.families import IMAGES, LONG, QUANTISED, SHORT, family_case
from bench.peer_model import batch_axes
from bench.programs import installed, multiply_add_limit
from bench.public_models import PUBLIC_MODELS, STREAMING_MODELS, WINDOW_MODELS
from bench.report import Table
from bench.run import CORE_MODELS, Run

# Bounds a peer's batch on a large model, where a greater one gains nothing.
LONGEST_STEP_MICROSECONDS = 100_000
GROUPS: dict[str, Iterable[str]] = {
    "core": CORE_MODELS,
    "streaming": STREAMING_MODELS,
    "whole-window": WINDOW_MODELS,
    "short-chunk": SHORT,
    "long-chunk": LONG,
}
PEERS = ["onnxruntime", "openvino", "tract", "mnn"]


def peer_times(
    table: Table, peer: str, case: Case, counts: Sequence[int], settings: Settings
) -> Iterator[float | None]:
    """For each count, the peer's best time at any batch size up to it."""
    if not can_run(peer, case):
        return
    if case.state_mode == "carry":
        # A peer cannot carry state that the file hides, so it runs the file as written.
        case = replace(case, expected={}).expect(*case.expected)
    if peer == "onednn":
        y = case.expected["y"]
        joined = y.reshape(*y.shape[:3], 1, -1)  # Its directions come after its batch axis.
        case = replace(case, expected={"y": joined}, output_axes={"y": 1})
    times: dict[int, float] = {}

    def attempt(batch: int) -> None:
        try:
            timing = time_peer(peer, case, batch, settings)
            times[batch] = timing.microseconds
            table.note(f"{peer}: {timing.version}")
        except NoResultError as error:
            table.note(f"{peer} on {case.name}{' batched' * (batch > 1)}: {error}")

    attempt(1)
    largest = int(LONGEST_STEP_MICROSECONDS / times[1]) if times and batch_axes(case) else 1
    for count in counts:
        if (batch := min(count, largest)) > max(times, default=1):
            attempt(batch)
        yield min(times.values(), default=None)


def can_run(peer: str, case: Case) -> bool:
    if peer == "openblas":
        return bool(case.state)
    return peer != "onednn" or "lengths" not in case.inputs


def try_runnel(run: Run, table: Table, case: Case, streams: int, how: Settings) -> Timing | None:
    try:
        timing = time_runnel(case, streams, how)
    except NoResultError as error:
        run.fail(table, f"runnel on {case.name}: {error}")
        return None
    table.note(f"runnel: {timing.version}")
    return timing


def compare(
    run: Run,
    title: str,
    cases: Iterable[Case],
    peers: Sequence[str],
    counts: Sequence[int],
    settings: Settings,
) -> None:
    peers = installed(*peers) if run.peers else []
    limit = multiply_add_limit()
    columns = ["model", "streams", "runnel", *peers, "ratio", "% of limit"]
    ratios: dict[int, dict[str, float]] = {count: {} for count in counts}
    with run.table(f"{title}: microseconds for one chunk of one stream", columns) as table:
        table.note(f"limit: {limit / 1e9:.1f} G float32 multiply-adds a second")
        for case in cases:
            times = [peer_times(table, peer, case, counts, settings) for peer in peers]
            for count in counts:
                theirs = [next(each, None) for each in times]
                ours = try_runnel(run, table, case, count, settings)
                if not ours:
                    table.add(case.name, count, None, *theirs, None, None)
                    continue
                if any(theirs):
                    ratios[count][case.name] = min(filter(None, theirs)) / ours.microseconds
                share = 100 * ours.multiply_adds / (ours.microseconds * 1e-6 * limit)
                ratio = ratios[count].get(case.name)
                table.add(case.name, count, ours.microseconds, *theirs, ratio, share)
        for count, by_name in ratios.items():
            summarise(table, "all", count, list(by_name.values()))
            for group, names in GROUPS.items():
                if by_name.keys() > set(names):
                    summarise(table, group, count, [by_name[name] for name in names])


def summarise(table: Table, group: str, streams: int, ratios: list[float]) -> None:
    if ratios:
        mean = statistics.geometric_mean(ratios)
        table.note(
            f"{group} {len(ratios)} at {streams} streams, against the fastest peer: "
            f"geometric mean {mean:.2f}x, least {min(ratios):.2f}x"
        )


def models(run: Run) -> None:
    """Zoo models, beside ONNX Runtime, OpenVINO, tract and MNN."""
    cases = run.cases(run.zoo_names())
    counts = run.counts([1, 2, 5, 16, 64, 1000] if run.full else [1, 64])
    compare(run, "Models", cases, PEERS, counts, Settings(run.seconds))


def public(run: Run) -> None:
    """Public models outside the zoo, downloaded on first use."""
    cases = run.cases(list(PUBLIC_MODELS))
    compare(run, "Other public models", cases, PEERS, run.counts([1, 64]), Settings(run.seconds))


def families(run: Run) -> None:
    """Generated models of several kinds, with short and long chunks, at sizes drawn from --seed."""
    cases = (family_case(name, run.seed) for name in SHORT | LONG | IMAGES if run.wants(name))
    title = f"Families of seed {run.seed}"
    compare(run, title, cases, PEERS, run.counts([1, 64]), Settings(run.seconds))


def quantised(run: Run) -> None:
    """Generated layers and LSTMs after quantize_dynamic, beside ONNX Runtime."""
    cases = (family_case(name, run.seed) for name in QUANTISED if run.wants(name))
    title = f"Quantised families of seed {run.seed}"
    compare(run, title, cases, ["onnxruntime"], run.counts([1, 64]), Settings(run.seconds))


def avx2(run: Run) -> None:
    """The core models with Runnel and OpenVINO both held to AVX2."""
    settings = Settings(run.seconds, isa="avx2")
    compare(run, "AVX2", run.cases(run.core_names()), ["openvino"], run.counts([1, 64]), settings)


def avx2_int8(run: Run) -> None:
    """Wide cells in int8 beside float32, held to AVX2."""
    compare_precisions(run, ["f32", "int8"], "avx2")


def cells(run: Run) -> None:
    """Bare cells, beside oneDNN, ONNX Runtime and an OpenBLAS loop."""
    cases = (cell_case(cell) for cell in CELLS if run.wants(cell.name))
    peers = ["onednn", "onnxruntime", "openblas"]
    counts = run.counts([1, 5, 64] if run.full else [1, 64])
    compare(run, "Cells", cases, peers, counts, Settings(run.seconds))


def precision(run: Run) -> None:
    """Wide cells in bf16 and int8, beside float32 and oneDNN."""
    compare_precisions(run, ["f32", "bf16", "int8"], "best")


def compare_precisions(run: Run, names: list[str], isa: str) -> None:
    wide = [Cell("LSTM", 256), Cell("LSTM", 512), Cell("LSTM", 1024), Cell("GRU", 512)]
    columns = ["cell", "streams", "precision", "runnel", "onednn", "gain on f32"]
    counts = run.counts([1, 64])
    with run.table("Precisions: microseconds for one step of one stream", columns) as table:
        for case in (cell_case(cell) for cell in wide if run.wants(cell.name)):
            plain: dict[int, float] = {}
            for name in names:
                settings = Settings(run.seconds, precision=name, isa=isa)
                use_peer = run.peers and installed("onednn")
                theirs = peer_times(table, "onednn", case, counts, settings)
                for count in counts:
                    peer = next(theirs) if use_peer else None
                    if ours := try_runnel(run, table, case, count, settings):
                        gain = plain.setdefault(count, ours.microseconds) / ours.microseconds
                        table.add(case.name, count, name, ours.microseconds, peer, gain)


def load(run: Run) -> None:
    """The time from a file to a compiled plan."""
    with run.table("Loading", ["model", "milliseconds"]) as table:
        for case in run.cases(run.zoo_names()):
            if timing := try_runnel(run, table, case, 1, Settings(seconds=0)):
                table.add(case.name, timing.load_seconds * 1e3)
