"""The suite that shows what a keyed event and a key cost, from memory and with Redis."""

import json
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import Popen

import grpc
import numpy as np
import onnx

from bench.programs import built
from bench.run import Run
from bench.service import command, on_cpu
from runnel.v1 import runnel_pb2 as pb
from tests.support.redis import Redis
from tests.support.server_process import ServerProcess, serve

BATCH = 1000
TIMED_BATCHES = 500
STORES = {"memory": [], "Redis": [], "Redis, expiring": ["--key-expiry=90d"]}


def write_cell(path: Path, hidden: int) -> Path:
    """A GRU over three readings, and one score."""
    random = np.random.default_rng(0)
    shapes = {"w": (1, 3 * hidden, 3), "r": (1, 3 * hidden, hidden), "d": (hidden, 1)}
    graph = f"""cell (float[steps,1,3] x) => (float[steps,1,1,1] y) {{
        h = GRU<hidden_size = {hidden}>(x, w, r)
        y = MatMul(h, d)
    }}"""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + graph)
    for name, shape in shapes.items():
        weights = (random.normal(size=shape) / hidden**0.5).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(model, path)
    return path


def cpu_microseconds(process: Popen[bytes]) -> float:
    """Of all its threads, to the nanosecond."""
    tasks = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
    return sum(int(task.read_text().split()[0]) for task in tasks) / 1e3


@contextmanager
def served(model: Path, store: str) -> Iterator[tuple[ServerProcess, Redis | None]]:
    built("runnel")
    with ExitStack() as stack:
        with on_cpu(0):
            redis = None if store == "memory" else stack.enter_context(Redis(model.parent))
            flags = ["--store", redis.url, "--store-timeout=30s"] if redis else []
            server = stack.enter_context(serve(model, "--threads=1", *flags, *STORES[store]))
        yield server, redis


class Fleet:
    """Sends one event for each of some keys, and checks what becomes of them."""

    def __init__(self, channel: grpc.Channel, model: str) -> None:
        self._call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
        self._call = channel.unary_unary("/runnel.v1.KeyService/SendEvents")
        self._model = model
        self._offset = 0
        self.keys = 0
        self.random = np.random.default_rng(0)

    def send(self, numbers: list[int], expected: int) -> None:
        data = self.random.normal(size=(len(numbers), 3)).astype(np.float32).tobytes()
        tensor = pb.Tensor(type=pb.DATA_TYPE_FLOAT32, shape=[1, 1, 3], data=data)
        request = pb.SendEventsRequest(
            model=self._model,
            keys=[f"device-{number:09}" for number in numbers],
            offsets=range(self._offset, self._offset + len(numbers)),
            blocks=[pb.EventBlock(events=len(numbers), tensors=[tensor])],
        )
        self._offset += len(numbers)
        response = pb.SendEventsResponse.FromString(self._call(request.SerializeToString()))
        if response.outcomes != [expected] * len(numbers):
            raise RuntimeError(f"not every event was applied: {response.failures[:1]}")

    def grow_to(self, keys: int) -> None:
        for start in range(self.keys, keys, BATCH):
            self.send([*range(start, start + BATCH)], pb.OUTCOME_STARTED)
        self.keys = keys

    def send_at_random(self) -> None:
        self.send(self.random.choice(self.keys, BATCH, replace=False).tolist(), pb.OUTCOME_APPLIED)


def held_bytes(server: ServerProcess, redis: Redis | None) -> float:
    if redis is not None:
        return float(redis.info("used_memory"))
    return server.metric("runnel_memory_resident_bytes")


def keys(run: Run) -> None:
    """CPU for each keyed event and bytes for each key, from memory and with Redis"""
    columns = [
        "Model",
        "State B",
        "Model µs",
        "Store",
        "Keys",
        "Server µs",
        "Redis µs",
        "B over state",
    ]
    title = f"Keyed events for random keys, in batches of {BATCH}"
    with tempfile.TemporaryDirectory() as folder, run.table(title, columns) as table:
        table.note("Server µs include the model's, which are the engine's steps in a batch of 128.")
        for hidden in 16, 128:
            if not run.wants(name := f"gru_{hidden}"):
                continue
            model = write_cell(Path(folder, f"{name}.onnx"), hidden)
            steps = json.loads(command("inspect", model, "--profile", "--streams=128", "--json"))
            facts = name, 4 * hidden, sum(step["microseconds"] for step in steps["steps"])
            for store in STORES:
                with (
                    served(model, store) as (server, redis),
                    on_cpu(1),
                    grpc.insecure_channel(server.address) as channel,
                ):
                    fleet = Fleet(channel, name)
                    fleet.grow_to(BATCH)
                    empty = held_bytes(server, redis)
                    processes = [server.process, *([redis.process] if redis else [])]
                    for count in run.counts([100_000, 1_000_000]):
                        fleet.grow_to(count)
                        before = [cpu_microseconds(process) for process in processes]
                        for _ in range(TIMED_BATCHES):
                            fleet.send_at_random()
                        spent = [
                            (cpu_microseconds(process) - start) / (BATCH * TIMED_BATCHES)
                            for process, start in zip(processes, before, strict=True)
                        ]
                        each = (held_bytes(server, redis) - empty) / (count - BATCH)
                        table.add(*facts, store, count, *[*spent, None][:2], each - 4 * hidden)
