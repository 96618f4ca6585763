"""Client for Runnel, which serves recurrent ONNX models to many live streams.

    with runnel.connect("localhost:8001") as client, client.stream("silero_vad") as vad:
        for packet in packets:
            for result in vad.send(packet):
                print(result.position, result.value)

A stream outlives its server: it resumes on another, and each result arrives exactly once.
`runnel.aio` is the same for asyncio.
"""

from runnel import aio
from runnel.blocking import Client, Stream, connect
from runnel.errors import (
    ClosedError,
    DataLossError,
    DeadlineExceededError,
    ForkError,
    HaltedError,
    InvalidArgumentError,
    NotFoundError,
    OverloadedError,
    RunnelError,
    UnauthenticatedError,
    UnavailableError,
)
from runnel.options import ConnectOptions, StreamOptions
from runnel.values import Chunk, Frame, Model, Result, Stage, TensorSpec

__all__ = [
    "Chunk",
    "Client",
    "ClosedError",
    "ConnectOptions",
    "DataLossError",
    "DeadlineExceededError",
    "ForkError",
    "Frame",
    "HaltedError",
    "InvalidArgumentError",
    "Model",
    "NotFoundError",
    "OverloadedError",
    "Result",
    "RunnelError",
    "Stage",
    "Stream",
    "StreamOptions",
    "TensorSpec",
    "UnauthenticatedError",
    "UnavailableError",
    "aio",
    "connect",
]
