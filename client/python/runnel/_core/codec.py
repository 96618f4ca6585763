"""Between NumPy arrays and the messages of the wire API."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel._core.encoder import DTYPES, SAMPLE_TYPES, Encoder, Form
from runnel.errors import DataLossError
from runnel.options import Encoding
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk, Frame, Model, Result, Stage, TensorSpec

_UPDATES: dict[int, Literal["restart", "keep"]] = {
    pb.ON_UPDATE_RESTART: "restart",
    pb.ON_UPDATE_KEEP: "keep",
}
_CONTENTS: dict[int, Literal["rows", "audio", "events"]] = {
    pb.CONTENT_ROWS: "rows",
    pb.CONTENT_AUDIO: "audio",
    pb.CONTENT_EVENTS: "events",
}


def describe(model: pb.Model) -> Model:
    return Model(
        name=model.name,
        version=model.version,
        fingerprint=model.fingerprint,
        inputs=tuple(map(_describe_tensor, model.inputs)),
        outputs=tuple(map(_describe_tensor, model.outputs)),
        state=tuple(map(_describe_tensor, model.state)),
        state_summary=model.state_summary,
        sample_rate=model.sample_rate or None,
        unscaled=model.unscaled,
        stages=tuple(Stage(stage.name, stage.kind, stage.detail) for stage in model.stages),
        delay=model.delay,
    )


def _describe_tensor(spec: pb.TensorSpec) -> TensorSpec:
    frame = spec.frame
    return TensorSpec(
        name=spec.name,
        dtype=DTYPES[spec.type],
        shape=tuple(None if size < 0 else size for size in spec.shape),
        time_axis=spec.time_axis if spec.HasField("time_axis") else None,
        frame=Frame(frame.window, frame.hop, frame.channels) if frame.hop else None,
        content=_CONTENTS.get(spec.content),
        period=spec.period or None,
    )


class Codec:
    """Writes one model's chunks and reads its results."""

    def __init__(self, identity: bytes, encoding: Encoding | None, channels: int) -> None:
        """`identity` is the model as a replica has described it, serialised.

        `channels` are those that the stream has stated, or 0.
        """
        model = pb.Model.FromString(identity)
        self.identity = identity
        self.model = describe(model)
        self.encoder = Encoder(model, encoding, channels)
        self._state = {spec.name: spec.type for spec in model.state}
        self._outputs = [(spec.name, spec.type, spec.content) for spec in model.outputs]
        # Where chunks differ in shape, what a description says of sizes comes from a few trials.
        self._sizes_known = bool(model.stages) or all(
            size >= 0 for spec in model.inputs for size in spec.shape
        )
        # For each output, the shape of the last that passed its check.
        self._checked_shapes: dict[str, list[int]] = {}
        # A pipeline's input is framed, but each of its results is whole.
        self._hop = 0 if model.stages else max((spec.frame.hop for spec in model.inputs), default=0)

    def chunk_command(self, inputs: Chunk) -> pb.Command:
        command = pb.Command()
        self.write_chunk(inputs, command.chunk)
        return command

    def write_chunk(self, inputs: Chunk, chunk: pb.Chunk) -> None:
        form, arrays = self.encoder.encode(inputs)
        chunk.MergeFromString(_without_elements(form))
        for tensor, array in zip(chunk.inputs, arrays, strict=True):
            tensor.data = array if isinstance(array, bytes) else array.tobytes()

    def state(self, values: Mapping[str, ArrayLike]) -> list[pb.Tensor]:
        form, arrays = self.encoder.encode_state(values)
        return [
            pb.Tensor(**header._asdict(), data=np.asarray(array).tobytes())
            for header, array in zip(form.tensors, arrays, strict=True)
        ]

    def read_state(self, result: pb.Result) -> dict[str, NDArray[Any]]:
        """Raises if it is not this model's."""
        try:
            return {
                tensor.name: _read(tensor.data, self._state[tensor.name]).reshape(tensor.shape)
                for tensor in result.state
            }
        except (KeyError, ValueError) as error:
            raise DataLossError(f"a server sent state that it had not described: {error}") from None

    def read(self, result: pb.Result) -> list[Result]:
        """Raises if the result is not one that this model gives."""
        count, tensors, hop = result.count, result.outputs, self._hop
        if count == 0:
            return []
        outputs: dict[str, Any] = {}
        try:
            for (name, data_type, content), tensor in zip(self._outputs, tensors, strict=True):
                shape = tensor.shape[:]
                if content == pb.CONTENT_AUDIO and tensor.type in SAMPLE_TYPES:
                    data_type = tensor.type
                if tensor.type != data_type or (hop and shape[:1] != [count]):
                    raise ValueError(f"{name!r} has type {tensor.type} and shape {shape}")
                if shape != self._checked_shapes.get(name):
                    self._check_shape(name, shape)
                array = _read(tensor.data, data_type).reshape(shape)
                outputs[name] = read_events(tensor.data) if content == pb.CONTENT_EVENTS else array
        except ValueError as error:
            cause = f"{len(tensors)} outputs" if len(tensors) != len(self._outputs) else error
            raise DataLossError(f"a server sent what it had not described: {cause}") from None
        position, update = result.position, _UPDATES.get(result.update)
        if not hop:
            return [Result(position, outputs, update)]
        return [
            Result(
                position + i * hop,
                {k: v[i, ...] for k, v in outputs.items()},
                None if i else update,
            )
            for i in range(count)
        ]

    def _check_shape(self, name: str, shape: list[int]) -> None:
        described = next(spec.shape for spec in self.model.outputs if spec.name == name)
        sizes = shape[1:] if self._hop else shape
        fits = len(sizes) == len(described) and all(
            expected in (None, size) for expected, size in zip(described, sizes, strict=True)
        )
        if min(shape, default=0) < 0 or (self._sizes_known and not fits):
            raise ValueError(f"{name!r} has shape {shape}")
        self._checked_shapes[name] = shape


def codec_for(model: pb.Model, encoding: Encoding | None, channels: int = 0) -> Codec:
    """One that the streams of a model share."""
    return _shared_codec(model.SerializeToString(), encoding, channels)


_shared_codec = lru_cache(maxsize=64)(Codec)


@lru_cache(maxsize=256)
def _without_elements(form: Form) -> bytes:
    """A serialised chunk, which takes less time to parse than to build."""
    tensors = [pb.Tensor(**header._asdict()) for header in form.tensors]
    return pb.Chunk(inputs=tensors, encoding=form.encoding).SerializeToString()


def read_events(text: bytes) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.splitlines()]


def _read(data: bytes, data_type: pb.DataType) -> NDArray[Any]:
    if data_type == pb.DATA_TYPE_BFLOAT16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(bytearray(data), DTYPES[data_type])
