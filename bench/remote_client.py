"""The CPU time of the Python client, beside the least that grpcio needs for the same messages."""

import asyncio
import itertools
import queue
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import grpc

import runnel
from bench.case import Array
from bench.rounds import best_of
from runnel.v1 import runnel_pb2 as wire

ROUNDS = 15
CHUNKS = 500
TASKS = 200


def bare_echo(stack: ExitStack, address: str, model: str, chunk: Array) -> Callable[[], None]:
    """Sends bytes that are ready, and waits for bytes that it does not read."""
    tensor = wire.Tensor(type=wire.DATA_TYPE_FLOAT32, shape=chunk.shape, data=chunk.tobytes())
    commands = [wire.Command(open=wire.Open(model=model))]
    commands += [
        wire.Command(chunk=wire.Chunk(sequence=i, inputs=[tensor])) for i in range(ROUNDS * CHUNKS)
    ]
    messages = iter([wire.StreamRequest(commands=[each]).SerializeToString() for each in commands])
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    stack.callback(requests.put, b"")
    channel = stack.enter_context(grpc.insecure_channel(address))
    call: grpc.StreamStreamMultiCallable[bytes, bytes]
    call = channel.stream_stream("/runnel.v1.RunnelService/Stream")
    responses: Iterator[bytes] = call(iter(requests.get, b""))
    requests.put(next(messages))
    next(responses)

    def one_round() -> None:
        for message in itertools.islice(messages, CHUNKS):
            requests.put(message)
            last = next(responses)
        assert wire.StreamResponse.FromString(last).events[0].result.count == 1

    return one_round


def waiting(address: str, model: str, chunk: Array) -> dict[str, float]:
    """One stream that waits for each answer."""
    with ExitStack() as stack:
        client = stack.enter_context(runnel.connect(address))
        stream = stack.enter_context(client.stream(model))

        def one_round() -> None:
            for _ in range(CHUNKS):
                stream.send(chunk)

        rivals = {"runnel": one_round, "echo": bare_echo(stack, address, model, chunk)}
        return best_of(rivals, CHUNKS, ROUNDS)


def many_tasks(address: str, model: str, chunk: Array) -> float:
    """A task for each stream, which waits for each answer."""
    each = 32

    async def send(stream: runnel.aio.Stream) -> None:
        for _ in range(each):
            await stream.send(chunk)

    async def open_all() -> tuple[runnel.aio.Client, list[runnel.aio.Stream]]:
        client = await runnel.aio.connect(address)
        return client, [await client.stream(model) for _ in range(TASKS)]

    async def one_round() -> None:
        await asyncio.gather(*map(send, streams))

    with ExitStack() as stack:
        loop = asyncio.new_event_loop()
        stack.callback(loop.close)
        client, streams = loop.run_until_complete(open_all())
        stack.callback(lambda: loop.run_until_complete(client.close()))
        rivals = {"runnel": lambda: loop.run_until_complete(one_round())}
        return best_of(rivals, TASKS * each, ROUNDS // 3)["runnel"]
