"""The suites that time each way in from the outside, with its files and its client."""

import queue
import resource
import tempfile
import time
import wave
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import grpc
import numpy as np
import tritonclient.grpc as triton

import runnel
from bench import service
from bench.case import Array, Case
from bench.contest import Settings, check
from bench.engine_suites import peer_times, summarise
from bench.programs import ROOT, built, installed
from bench.public_models import STREAMING_MODELS
from bench.python_suites import python_costs
from bench.run import Run, find_case
from bench.service_suites import served_names
from runnel.v1 import runnel_pb2 as wire
from tests.support.server_process import ServerProcess

CHUNKS = 10_000

# Sends one stream's chunks to an address, and returns each chunk's output.
Client = Callable[[str, Case, list[Array]], list[Array]]


def python_waiting(address: str, case: Case, chunks: list[Array]) -> list[Array]:
    with runnel.connect(address) as client, client.stream(case.name) as stream:
        return [result.value for chunk in chunks for result in stream.send(chunk)]


def python_ahead(address: str, case: Case, chunks: list[Array]) -> list[Array]:
    with runnel.connect(address) as client, client.stream(case.name) as stream:
        return [result.value for result in stream.map(chunks)]


def native_unary(address: str, case: Case, chunks: list[Array]) -> list[Array]:
    """One call for each chunk, with the state carried in a checkpoint."""
    outputs = []
    checkpoint = b""
    with grpc.insecure_channel(address) as channel:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(
            "/runnel.v1.RunnelService/Run"
        )
        for chunk in chunks:
            tensor = wire.Tensor(
                name=next(iter(case.inputs)),
                type=wire.DATA_TYPE_FLOAT32,
                shape=chunk.shape,
                data=chunk.tobytes(),
            )
            request = wire.RunRequest(
                open=wire.Open(model=case.name, checkpoint=checkpoint),
                chunks=[wire.Chunk(inputs=[tensor])],
                close=wire.Close(checkpoint=True),
            )
            answer = wire.RunResponse.FromString(call(request.SerializeToString()))
            checkpoint = answer.checkpoint.data
            outputs.append(np.frombuffer(answer.results[0].outputs[0].data, np.float32))
    return outputs


def triton_request(case: Case, chunks: list[Array], index: int) -> dict[str, object]:
    tensor = triton.InferInput(next(iter(case.inputs)), chunks[index].shape, "FP32")
    return {
        "model_name": case.name,
        "inputs": [tensor.set_data_from_numpy(chunks[index])],
        "sequence_id": 1,
        "sequence_start": index == 0,
        "sequence_end": index == len(chunks) - 1,
    }


def triton_unary(address: str, case: Case, chunks: list[Array]) -> list[Array]:
    with triton.InferenceServerClient(address) as client:
        answers = (client.infer(**triton_request(case, chunks, i)) for i in range(len(chunks)))
        return [answer.as_numpy(next(iter(case.expected))) for answer in answers]


def triton_streaming(address: str, case: Case, chunks: list[Array]) -> list[Array]:
    answers: queue.SimpleQueue[triton.InferResult] = queue.SimpleQueue()
    outputs = []
    with triton.InferenceServerClient(address) as client:
        client.start_stream(lambda result, error: answers.put(result))
        for i in range(len(chunks)):
            client.async_stream_infer(**triton_request(case, chunks, i))
            outputs.append(answers.get().as_numpy(next(iter(case.expected))))
    return outputs


def seconds_for(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def time_client(
    server: ServerProcess, client: Client, case: Case, chunks: list[Array], expected: Array
) -> tuple[float, float]:
    """Microseconds of elapsed time and of server CPU, for each result."""
    start, cpu = time.perf_counter(), server.cpu_seconds()
    with service.on_cpu(1):
        outputs = client(server.address, case, chunks)
    times = time.perf_counter() - start, server.cpu_seconds() - cpu
    check(np.ravel(outputs[: len(expected)]), expected.ravel(), case.tolerance)
    return times[0] * 1e6 / len(outputs), times[1] * 1e6 / len(outputs)


def write_wav(path: Path, samples: Array) -> None:
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())


def interfaces(run: Run) -> None:
    """Python, in the process and remote; one stream through each protocol and kind of file."""
    python_costs(run)
    case = find_case(served_names()[0])
    [(name, recorded)], [(output, expected)] = case.inputs.items(), case.expected.items()
    chunks = [recorded[0, i % recorded.shape[1]] for i in range(CHUNKS)]
    window = recorded.shape[-1]
    hop = min(window, 512)
    framing = f"--frame={name}={window}:{hop}"
    with wave.open(str(ROOT / "examples/vad/speech.wav")) as file:
        pcm = np.resize(np.frombuffer(file.readframes(-1), np.int16), CHUNKS * hop)

    columns = ["interface", "elapsed", "server CPU"]
    with (
        run.table("Interfaces: microseconds for each window of one stream", columns) as table,
        tempfile.TemporaryDirectory() as out,
    ):
        table.note(f"model: {case.name}")
        with service.serve_case(case) as server:
            for client in (
                python_waiting,
                python_ahead,
                native_unary,
                triton_streaming,
                triton_unary,
            ):
                times = time_client(server, client, case, chunks, expected[0])
                table.add(client.__name__.replace("_", ", "), *times)

        def time_command(title: str, *arguments: str | Path) -> None:
            seconds = seconds_for(lambda: service.command(*arguments, "--out", out))
            table.add(title, seconds * 1e6 / CHUNKS, None)

        write_wav(Path(out, "in.wav"), pcm)
        np.savetxt(Path(out, "in.csv"), pcm / 32768, "%.6f")
        local = ["run", str(case.model), *case.flags()]
        time_command("runnel run, .npy", *local, *service.input_flags(case, Path(out), 1, CHUNKS))
        time_command("runnel run, CSV, framed", *local, framing, f"--input={name}={out}/in.csv")
        time_command("runnel run, WAV, framed", *local, framing, f"--input={name}={out}/in.wav")
        framed = np.load(Path(out, f"{output}.npy"))
        with service.serve_case(case, framing) as server:
            remote = ["stream", server.address, case.name]
            time_command("runnel stream, WAV, framed", *remote, f"--input={name}={out}/in.wav")
            packets = np.split(pcm, len(pcm) // 320)
            times = time_client(server, python_waiting, case, packets, framed)
            table.add("python, 20 ms PCM packets", *times)


def command_cpu_seconds(case: Case, streams: int, chunks: int) -> float:
    """The least of three runs, once its outputs are checked."""
    times = []
    with tempfile.TemporaryDirectory() as name:
        inputs = service.input_flags(case, Path(name), streams, chunks)
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=name) as out:
                before = resource.getrusage(resource.RUSAGE_CHILDREN)
                service.command(
                    "run", case.model, *case.flags(), *inputs, "--threads=1", "--out", out
                )
                after = resource.getrusage(resource.RUSAGE_CHILDREN)
                expected = {key: y[:streams, :chunks] for key, y in case.expected.items()}
                service.check_outputs(replace(case, expected=expected), Path(out))
            times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def command_microseconds(case: Case, streams: int, start_up: float) -> float:
    """For one chunk. Start-up varies by a tenth, so a short run is repeated at greater length."""
    chunks = max(16_384 // streams, 1)
    seconds = command_cpu_seconds(case, streams, chunks) - start_up
    if seconds < 3 * start_up:
        chunks *= 4
        seconds = command_cpu_seconds(case, streams, chunks) - start_up
    return seconds * 1e6 / (streams * chunks)


def command(run: Run) -> None:
    """`runnel run`, files included and start-up not, beside ONNX Runtime and OpenVINO alone."""
    built("runnel")
    peers = installed("onnxruntime", "openvino") if run.peers else []
    counts = run.counts([1, 64])
    ratios: dict[int, list[float]] = {count: [] for count in counts}
    columns = ["model", "streams", "runnel run", *peers, "ratio"]
    with run.table(
        "The command: microseconds of CPU for one chunk of one stream", columns
    ) as table:
        for case in run.cases([*run.core_names(), *(STREAMING_MODELS if run.patterns else [])]):
            times = [peer_times(table, peer, case, counts, Settings(run.seconds)) for peer in peers]
            start_up = command_cpu_seconds(case, 1, 1)
            for count in counts:
                ours = command_microseconds(case, count, start_up)
                theirs = [next(each, None) for each in times]
                ratio = min(filter(None, theirs)) / ours if any(theirs) else None
                ratios[count] += [ratio] if ratio else []
                table.add(case.name, count, ours, *theirs, ratio)
        for count in counts:
            summarise(table, "all", count, ratios[count])


def time_run(case: Case, inputs: list[str], threads: int, folder: Path) -> float:
    command = ["run", str(case.model), *case.flags(), *inputs, f"--threads={threads}"]

    def once() -> float:
        with tempfile.TemporaryDirectory(dir=folder) as out:
            seconds = seconds_for(lambda: service.command(*command, f"--out={out}"))
            service.check_outputs(case, Path(out))
        return seconds

    return min(once() for _ in range(3))


def threads(run: Run) -> None:
    """`runnel run` on 128 streams with one thread and two, files included and start-up not."""
    streams, chunks = 128, 1024
    columns = ["model", "1 thread", "2 threads", "gain"]
    with run.table("Threads: microseconds for one chunk of one stream", columns) as table:
        for case in run.cases(run.core_names()):
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                first = replace(case, expected={n: y[:1, :1] for n, y in case.expected.items()})
                start_up = time_run(first, service.input_flags(case, folder, 1, 1), 1, folder)
                inputs = service.input_flags(case, folder, streams, chunks)
                one, two = (time_run(case, inputs, count, folder) - start_up for count in (1, 2))
            scale = 1e6 / (streams * chunks)
            table.add(case.name, one * scale, two * scale, one / two)
