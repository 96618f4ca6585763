"""`runnel.load` beside ONNX Runtime from Python, and beside the engine from C++."""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

import runnel
from bench import peer_model
from bench.case import Array, Case
from bench.contest import Settings, check, time_runnel
from bench.rounds import best_of

ROUNDS = 30
CHUNKS = 200


def load(case: Case) -> runnel.LocalModel:
    shapes = {name: x.shape[2:] for name, x in case.inputs.items()}
    return runnel.load(case.model, set=case.pinned, shape=shapes, output=list(case.expected))


def onnx_runtime_step(case: Case) -> Callable[[Array], Array]:
    """On one thread, with fixed shapes and pinned inputs as constants. It carries the state."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        onnx.save(peer_model.specialise(case, peer_model.input_shapes(case)), path)
        session = onnxruntime.InferenceSession(path, options)
    [name], [output], [state] = case.inputs, case.expected, case.state
    wanted, feed = [output, state.output], {state.input: np.zeros(state.shape, np.float32)}

    def step(chunk: Array) -> Array:
        feed[name] = chunk
        value: Array
        value, feed[state.input] = session.run(wanted, feed)
        return value

    return step


def one_stream(case: Case) -> dict[str, float]:
    [recorded], [expected] = case.inputs.values(), case.expected.values()
    stream = load(case).stream()
    steps = {"runnel": lambda chunk: stream.send(chunk)[0].value, "peer": onnx_runtime_step(case)}
    for step in steps.values():
        check(np.stack([step(chunk) for chunk in recorded[0]]), expected[0], case.tolerance)
    chunks = [recorded[0, i % recorded.shape[1]] for i in range(CHUNKS)]
    rivals = {name: lambda step=step: list(map(step, chunks)) for name, step in steps.items()}
    return best_of(rivals, CHUNKS, ROUNDS)


def silero_recipe(case: Case, samples: Array) -> dict[str, float]:
    """From PCM to events, where the peer only runs the model on windows that are ready."""
    stream = runnel.load(case.model, recipe="silero-vad").stream()
    step, hops = onnx_runtime_step(case), np.resize(samples, (CHUNKS, 512))
    padded = np.pad(hops.ravel(), (64, 0)).astype(np.float32) / 32768
    windows = [padded[np.newaxis, 512 * i : 512 * i + 576] for i in range(CHUNKS)]
    packets = list(hops)
    got = [stream.send(packet)[0]["probability"] for packet in packets]
    check(np.ravel(got), np.ravel(list(map(step, windows))), case.tolerance)
    rivals = {
        "runnel": lambda: deque(map(stream.send, packets), maxlen=0),
        "peer": lambda: deque(map(step, windows), maxlen=0),
    }
    return best_of(rivals, CHUNKS, ROUNDS)


def batch(case: Case, count: int) -> dict[str, float]:
    [recorded], [expected] = case.inputs.values(), case.expected.values()
    model, rows = load(case), np.arange(count) % len(recorded)
    streams = [model.stream() for _ in rows]
    chunks = [np.ascontiguousarray(recorded[rows, i]) for i in range(3)]
    for i, chunk in enumerate(chunks):
        got = np.stack([result.value for (result,) in model.send(streams, chunk)])
        check(got, expected[rows, i], case.tolerance)

    def one_round() -> None:
        for chunk in chunks * 3:
            model.send(streams, chunk)

    turns = [
        best_of({"runnel": one_round}, 9 * count, 2 * ROUNDS)
        | {"peer": time_runnel(case, count, Settings(seconds=0.15)).microseconds}
        for _ in range(3)
    ]
    return {name: min(turn[name] for turn in turns) for name in turns[0]}


def two_threads(model: runnel.LocalModel, packets: list[Array]) -> dict[str, float]:
    """Elapsed time for a packet, where two streams have a thread each, and where they share one."""

    def work(_: object) -> None:
        with model.stream() as stream:
            for packet in packets:
                stream.send(packet)

    def on_threads(count: int) -> None:
        with ThreadPoolExecutor(count) as pool:
            list(pool.map(work, "ab"))

    rivals = {"runnel": lambda: on_threads(2), "peer": lambda: on_threads(1)}
    return best_of(rivals, 2 * len(packets), ROUNDS // 3, time.perf_counter)
