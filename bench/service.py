"""Starts Runnel and its peer services on one core, and drives them from another."""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import onnx

from bench import peer_model
from bench.case import Case
from bench.contest import check
from bench.programs import built, installed
from runnel.v1.runnel_pb2 import DescribeModelRequest
from tests.support.server_process import ServerProcess, serve

CPUS = sorted(os.sched_getaffinity(0))


@contextmanager
def on_cpu(index: int) -> Iterator[None]:
    """Processes started meanwhile stay on that CPU."""
    os.sched_setaffinity(0, [CPUS[index % len(CPUS)]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, CPUS)


def command(*arguments: str | Path) -> str:
    return subprocess.check_output([built("runnel"), *arguments], text=True, timeout=120)


def serve_case(case: Case, *flags: str) -> ServerProcess:
    built("runnel")
    shapes = [f"--shape={n}={','.join(map(str, x.shape[2:]))}" for n, x in case.inputs.items()]
    with on_cpu(0):
        return serve(case.model, "--threads=1", *case.flags(), *shapes, *flags)


def input_flags(case: Case, folder: Path, streams: int, chunks: int) -> list[str]:
    """Writes the case's inputs, repeated to that size."""
    for i, x in enumerate(case.inputs.values()):
        np.save(
            folder / f"{i}.npy", x[np.arange(streams) % len(x)][:, np.arange(chunks) % x.shape[1]]
        )
    return [f"--input={name}={folder}/{i}.npy" for i, name in enumerate(case.inputs)]


def check_outputs(case: Case, folder: Path) -> None:
    for name, expected in case.expected.items():
        streams, chunks = expected.shape[:2]
        check(np.load(folder / f"{name}.npy")[:streams, :chunks], expected, case.tolerance)


def describe(server: ServerProcess, model: str) -> bytes:
    request = DescribeModelRequest(model=model)
    with grpc.insecure_channel(server.address) as channel:
        method = "/runnel.v1.RunnelService/DescribeModel"
        return channel.unary_unary(method, DescribeModelRequest.SerializeToString, bytes)(request)


@contextmanager
def services(case: Case, peers: bool) -> Iterator[dict[str, ServerProcess]]:
    """Runnel and the peers that can be had, once each has given the case's outputs."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        servers = {"runnel": stack.enter_context(serve_case(case))}
        (folder / "description").write_bytes(describe(servers["runnel"], case.name))
        onnx.save(peer_model.specialise(case, peer_model.input_shapes(case)), folder / "model.onnx")
        arguments = [folder / "description", folder / "model.onnx", *(s.output for s in case.state)]
        for peer in installed("baseline", "echo") if peers else []:
            program = built(f"bench_{peer}")
            with on_cpu(0):
                servers[peer] = stack.enter_context(ServerProcess(program, *map(str, arguments)))

        inputs = input_flags(case, folder, *next(iter(case.inputs.values())).shape[:2])
        for name in servers.keys() - {"echo"}:
            command(
                "stream", servers[name].address, case.name, *inputs, "--no-resume", "--out", folder
            )
            check_outputs(case, folder)
        yield servers


@dataclass(frozen=True)
class Load:
    report: dict[str, Any]
    cpu_microseconds: float  # The server's, for each chunk.

    def latency(self, quantile: str) -> float:
        return float(self.report["latency_ms"][quantile])


def drive(
    server: ServerProcess, case: Case, *flags: str, seconds: float = 1.5, warmup: float = 0.3
) -> Load:
    before = server.cpu_seconds()
    timing = [f"--duration={round(seconds * 1000)}ms", f"--warmup={round(warmup * 1000)}ms"]
    with on_cpu(1):
        report = json.loads(command("load", server.address, case.name, "--json", *timing, *flags))
    return Load(report, (server.cpu_seconds() - before) * 1e6 / report["chunks_in_all"])


@contextmanager
def later_load(server: ServerProcess, case: Case, delay: float, *flags: str) -> Iterator[None]:
    """A second client, which starts after `delay` seconds and yields the CPU to the first."""
    load = [built("runnel"), "load", server.address, case.name, *flags]
    script = f'sleep {delay} && exec nice -n 15 "$@"'
    with on_cpu(1):
        process = subprocess.Popen(["sh", "-c", script, "sh", *load], stderr=subprocess.DEVNULL)
    with process:
        try:
            yield
        finally:
            process.kill()
