"""Client for Runnel, which serves recurrent ONNX models to many live streams.

    with runnel.connect("localhost:8001") as client, client.stream("silero_vad") as vad:
        for packet in packets:
            for result in vad.send(packet):
                print(result.position, result.value)

A stream outlives its server: it resumes on another, and each result arrives exactly once.
`runnel.load` runs a model in this process instead, with the same streams and the same results.
`runnel.aio` is the same for asyncio.
"""

from runnel import aio
from runnel.blocking import Client, Stream, connect
from runnel.errors import (
    BatchError,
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
from runnel.keyed import Keyed
from runnel.local.model import LocalModel, load
from runnel.options import ConnectOptions, KeyedOptions, ModelOptions, StreamFilter, StreamOptions
from runnel.values import (
    Chunk,
    Frame,
    KeyedResult,
    KeyState,
    Model,
    Result,
    Stage,
    StreamStatus,
    TensorSpec,
)

__all__ = [
    "BatchError",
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
    "KeyState",
    "Keyed",
    "KeyedOptions",
    "KeyedResult",
    "LocalModel",
    "Model",
    "ModelOptions",
    "NotFoundError",
    "OverloadedError",
    "Result",
    "RunnelError",
    "Stage",
    "Stream",
    "StreamFilter",
    "StreamOptions",
    "StreamStatus",
    "TensorSpec",
    "UnauthenticatedError",
    "UnavailableError",
    "aio",
    "connect",
    "load",
]
