"""What Runnel costs a Python program: in its process, through the client, and in frameworks."""

import json
import subprocess

import numpy as np
import soundfile

import runnel
from bench import in_process, remote_client, service
from bench.case import zoo
from bench.cells import Cell, cell_case
from bench.programs import ROOT, built, voice_python
from bench.report import Table
from bench.run import Run, find_case
from bench.service_suites import served_names

SPEECH = ROOT / "examples/vad/speech.wav"
BATCH = 64


def add(table: Table, what: str, ours: float, rival: str, theirs: float) -> None:
    table.add(what, ours, rival, theirs, ours / theirs)


def add_in_process(table: Table) -> None:
    detector = find_case(served_names()[0])
    for case in detector, cell_case(Cell("GRU", 64)):
        times = in_process.one_stream(case)
        add(table, f"{case.name}, one send", times["runnel"], "ONNX Runtime", times["peer"])
    times = in_process.batch(detector, BATCH)
    add(table, f"{BATCH} streams in one call", times["runnel"], "the engine", times["peer"])
    if "gtcrn" not in zoo():
        return table.note("The recipes are left out: they need the zoo's models.")
    samples = np.resize(soundfile.read(SPEECH, dtype="int16")[0], (1600, 320))
    times = in_process.silero_recipe(detector, samples)
    add(table, "silero-vad recipe, one send", times["runnel"], "ONNX Runtime", times["peer"])
    denoiser = runnel.load(zoo()["gtcrn"] / "model.onnx", recipe="gtcrn")
    times = in_process.two_threads(denoiser, list(samples))
    return add(table, "two threads, gtcrn, elapsed", times["runnel"], "one thread", times["peer"])


def add_remote(table: Table) -> None:
    case = find_case(served_names()[0])
    [recorded] = case.inputs.values()
    with service.serve_case(case) as server, service.on_cpu(1):
        times = remote_client.waiting(server.address, case.name, recorded[0, 0])
        add(table, "client, waiting", times["runnel"], "bare grpcio", times["echo"])
        each = remote_client.many_tasks(server.address, case.name, recorded[0, 0])
        table.add(f"client, {remote_client.TASKS} asyncio streams", each, None, None, None)


def add_frameworks(table: Table) -> None:
    command = [str(voice_python()), "-m", "bench.voice_frameworks", str(SPEECH)]
    pipecat, livekit = json.loads(subprocess.check_output(command, cwd=ROOT)).values()
    add(table, "Pipecat", pipecat["runnel"], "no model", pipecat["none"])
    add(table, "Pipecat", pipecat["runnel"], "its Silero", pipecat["own"])
    add(table, "LiveKit", livekit["runnel"], "its default", livekit["own"])


def python_costs(run: Run) -> None:
    built("runnel_python")
    columns = ["what", "Runnel", "beside", "its time", "ratio"]
    with run.table("Python: microseconds of CPU for each chunk", columns, "python") as table:
        add_in_process(table)
        add_remote(table)
        if run.peers:
            add_frameworks(table)
