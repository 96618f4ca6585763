"""The suite that shows how costs grow with a model's weights, its pixels and its data."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from bench import scale_models as models
from bench.case import Case, read_case, zoo
from bench.contest import NoResultError, Settings, Timing, time_as_written
from bench.programs import installed
from bench.report import Table
from bench.run import Run

MB = 1e6
Makers = dict[str, Callable[[Path], Case]]

WEIGHTS: Makers = {
    "lstm_17mb": partial(models.lstm, layers=2, hidden=512),
    "lstm_17mb_any_steps": partial(models.lstm, layers=2, hidden=512, steps="steps"),
    "lstm_168mb": partial(models.lstm, layers=5, hidden=1024),
    "lstm_168mb_any_steps": partial(models.lstm, layers=5, hidden=1024, steps="steps"),
    "one_matrix_205mb": partial(models.one_matrix, rows=1024, columns=50_000),
    "embedding_256mb": partial(models.embedding, rows=1_000_000, width=64),
    "int8_7mb": partial(models.int8_layers, layers=7, width=1024),
    "int8_105mb": partial(models.int8_layers, layers=25, width=2048),
}
MOST_WEIGHTS: Makers = {
    "lstm_1gb": partial(models.lstm, layers=8, hidden=2000),
    "lstm_1gb_any_steps": partial(models.lstm, layers=8, hidden=2000, steps="steps"),
}
PIXELS: Makers = {
    f"{make.__name__}_{width}x{height}": partial(make, height=height, width=width)
    for make, sizes in [
        (models.conv_gru, [(128, 128), (512, 512), (1280, 720)]),
        (models.matting, [(160, 120), (640, 480), (1280, 720)]),
    ]
    for width, height in sizes
}
# Those of a pair should cost the same, but for the scatters, which should differ 16 times.
DECIDED_BY_DATA: Makers = {
    "one_trip_of_1": partial(models.one_trip, bound=1),
    "one_trip_of_100": partial(models.one_trip, bound=100),
    "branch_skips_1_layer": partial(models.light_branch, layers_not_taken=1),
    "branch_skips_16_layers": partial(models.light_branch, layers_not_taken=16),
    "top_100_of_20000": partial(models.top_k, count=100, among=20_000),
    "ring_cache_512x64": partial(models.ring_cache, rows=512, width=64),
    "scatter_256": partial(models.scatter, count=256),
    "scatter_4096": partial(models.scatter, count=4096),
}


def generated(run: Run, makers: Makers) -> Iterator[Case]:
    """Each model's file lasts until the next is asked for."""
    for name, make in makers.items():
        if run.wants(name):
            with tempfile.TemporaryDirectory() as folder:
                yield make(Path(folder, f"{name}.onnx")).expect("y")


def race(
    run: Run, table: Table, case: Case, settings: Settings
) -> tuple[Timing | None, Timing | None]:
    """Runnel's timing, and ONNX Runtime's."""

    def attempt(engine: str) -> Timing | None:
        try:
            timing = time_as_written(engine, case, settings)
        except NoResultError as error:
            message = f"{engine} on {case.name}: {error}"
            run.fail(table, message) if engine == "runnel" else table.note(message)
            return None
        table.note(f"{engine}: {timing.version}")
        return timing

    has_peer = run.peers and installed("onnxruntime")
    return attempt("runnel"), attempt("onnxruntime") if has_peer else None


def load_costs(timing: Timing | None) -> list[float | None]:
    if not timing:
        return [None] * 3
    return [timing.load_cpu_seconds, timing.peak_bytes / MB, timing.resident_bytes / MB]


def loading(run: Run, part: str, title: str, cases: Iterator[Case]) -> None:
    costs = ["load s", "peak MB", "loaded MB"]
    columns = ["model", "file MB", *costs, "new plan ms", *(f"ORT {cost}" for cost in costs)]
    with run.table(f"{title}: CPU time, and the process's resident memory", columns, part) as table:
        for case in cases:
            ours, theirs = race(run, table, case, Settings(seconds=0))
            new_plan = ours.new_plan_cpu_seconds * 1e3 if ours and case.other_shapes else None
            size = case.model.stat().st_size / MB
            table.add(case.name, size, *load_costs(ours), new_plan, *load_costs(theirs))


def with_pixels(run: Run) -> Iterator[Case]:
    yield from generated(run, PIXELS)
    if "ppocr_crnn" in zoo() and run.wants("ppocr_crnn"):
        yield replace(read_case(zoo()["ppocr_crnn"]), other_shapes=[[1, 3, 32, 336]])


def scale(run: Run) -> None:
    """Generated models with many weights, many pixels, or work that data decides."""
    loading(run, "weights", "Weights", generated(run, WEIGHTS | (MOST_WEIGHTS if run.full else {})))
    loading(run, "pixels", "Pixels", with_pixels(run))
    columns = ["model", "runnel", "onnxruntime", "ratio"]
    with run.table("Work that data decides: microseconds for one chunk", columns, "data") as table:
        for case in generated(run, DECIDED_BY_DATA):
            timings = race(run, table, case, Settings(run.seconds))
            ours, theirs = (timing.microseconds if timing else None for timing in timings)
            table.add(case.name, ours, theirs, theirs / ours if ours and theirs else None)
