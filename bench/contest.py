"""Times one engine on one case, in a process of its own, and checks its outputs."""

import json
import math
import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from bench import peer_model
from bench.case import Array, Arrays, Case
from bench.programs import contestant

CHECKED_CHUNKS = 3
# On the same scale as a case's tolerance. These catch a wrong result; they do not grade accuracy.
NARROW_TOLERANCE = {"bf16": 0.03, "int8": 0.1}


class NoResultError(Exception):
    """The engine failed, or its outputs were wrong."""


@dataclass(frozen=True)
class Settings:
    seconds: float
    precision: str = "f32"
    isa: str = "best"


@dataclass(frozen=True)
class Timing:
    microseconds: float  # For one chunk of one stream.
    version: str
    load_seconds: float = 0
    load_cpu_seconds: float = 0
    new_plan_cpu_seconds: float = 0
    # The process's resident memory: at its most, and then, once the first chunks are through.
    peak_bytes: int = 0
    resident_bytes: int = 0
    multiply_adds: int = 0


def environment(settings: Settings) -> dict[str, str]:
    variables = {k: v for k, v in os.environ.items() if not k.startswith("OPENBLAS_")}
    variables |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "RUST_BACKTRACE": "0"}
    if settings.isa == "avx2":
        variables |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "OPENBLAS_CORETYPE": "Haswell"}
    elif "avx512vl" in Path("/proc/cpuinfo").read_text():
        # OpenBLAS takes a CPU that is newer than itself for a very old one.
        variables["OPENBLAS_CORETYPE"] = "SkylakeX"
    return variables


def port(name: str, dtype: np.dtype[Any], shape: Sequence[int]) -> dict[str, object]:
    onnx_type = onnx.helper.np_dtype_to_tensor_dtype(dtype)
    size = math.prod(shape) * dtype.itemsize
    return {"name": name, "onnx_type": onnx_type, "shape": shape, "size": size}


def by_chunk(arrays: Arrays, streams: int) -> Arrays:
    """[chunks, streams, *shape], repeating the recorded streams as needed."""
    return {
        name: array[np.arange(streams) % len(array), :CHECKED_CHUNKS].swapaxes(0, 1)
        for name, array in arrays.items()
    }


def into_batch(array: Array, axis: int) -> Array:
    """From [chunks, streams, *shape] to [chunks, 1, *shape with the streams in `axis`]."""
    return array if array.shape[1] == 1 else array.swapaxes(1, axis + 2)


def compete(
    engine: str, case: Case, settings: Settings, streams: int, model: bytes | None = None
) -> Timing:
    """`case` holds [chunks, lanes, *shape] here. `model` replaces its file."""
    chunks, lanes = next(iter(case.inputs.values())).shape[:2]
    task = {
        "model": "model.onnx" if model else str(case.model),
        "lanes": lanes,
        "chunks": chunks,
        "inputs": [port(name, x.dtype, x.shape[2:]) for name, x in case.inputs.items()],
        "outputs": [port(name, y.dtype, y.shape[2:]) for name, y in case.expected.items()],
        "weights": [port(name, w.dtype, w.shape) for name, w in case.weights.items()],
        "state": [asdict(state) for state in case.state],
        "pinned": case.pinned,
        "other_shapes": case.other_shapes,
        "options": {
            "state": case.state_mode,
            "initial": case.hidden_start,
            "cell": case.cell,
            "precision": settings.precision,
            "isa": settings.isa,
        },
    }
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "task.json").write_text(json.dumps(task))
        (folder / "model.onnx").write_bytes(model or b"")
        for prefix, arrays in [("input", case.inputs), ("weight", case.weights)]:
            for i, array in enumerate(arrays.values()):
                (folder / f"{prefix}{i}").write_bytes(array.tobytes())
        command = [*contestant(engine), str(settings.seconds)]
        done = subprocess.run(
            command, cwd=folder, env=environment(settings), capture_output=True, text=True
        )
        if done.returncode:
            raise NoResultError(" ".join(done.stderr.split())[-200:] or f"exit {done.returncode}")
        tolerance = NARROW_TOLERANCE.get(settings.precision, case.tolerance)
        for i, expected in enumerate(case.expected.values()):
            got = np.fromfile(folder / f"output{i}", expected.dtype)
            if got.size != expected.size:
                raise NoResultError(f"an output has {got.size} elements, not {expected.size}")
            check(got.reshape(expected.shape), expected, tolerance)
    result = json.loads(done.stdout)
    return Timing(microseconds=result.pop("seconds") * 1e6 / streams, **result)


def check(got: Array, expected: Array, tolerance: float) -> None:
    error = np.abs(got - expected).max() / max(1, np.abs(expected).max())
    if not error <= tolerance:
        raise NoResultError(f"outputs differ by {error:.2g}, past {tolerance:g}")


def time_as_written(engine: str, case: Case, settings: Settings, streams: int = 1) -> Timing:
    """Leaves the file as it is. Only Runnel can then take more than one stream."""
    inputs, expected = by_chunk(case.inputs, streams), by_chunk(case.expected, streams)
    return compete(engine, replace(case, inputs=inputs, expected=expected), settings, streams)


def time_runnel(case: Case, streams: int, settings: Settings) -> Timing:
    return time_as_written("runnel", case, settings, streams)


def time_peer(engine: str, case: Case, batch: int, settings: Settings) -> Timing:
    """Runs `batch` streams in the model's own batch axis."""
    axes = peer_model.batch_axes(case) if batch > 1 else {}
    batched = replace(
        case,
        inputs={n: into_batch(x, axes.get(n, 0)) for n, x in by_chunk(case.inputs, batch).items()},
        expected={
            name: into_batch(y, case.output_axes.get(name, 0))
            for name, y in by_chunk(case.expected, batch).items()
        },
        state=[
            replace(
                s, shape=[batch if i == axes.get(s.input) else n for i, n in enumerate(s.shape)]
            )
            for s in case.state
        ],
    )
    if engine in ("onednn", "openblas"):
        return compete(engine, batched, settings, batch)
    frozen = peer_model.specialise(case, peer_model.input_shapes(batched))
    # The first that works counts. Fixed shapes crash ONNX Runtime on some files that it runs as
    # they are, and tract and MNN fold little by themselves.
    forms: list[Callable[[], bytes]] = [
        frozen.SerializeToString,
        lambda: peer_model.specialise(case, {}).SerializeToString(),
    ]
    if engine in ("tract", "mnn"):
        forms = [lambda: peer_model.folded(frozen), frozen.SerializeToString]
    failure: Exception | None = None
    for interface, form in product([engine, "mnn_module"] if engine == "mnn" else [engine], forms):
        try:
            return compete(interface, batched, settings, batch, form())
        except Exception as error:  # ONNX Runtime's have no other base.
            failure = failure or error
    raise NoResultError(failure)
