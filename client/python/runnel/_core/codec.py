"""Between NumPy arrays and the messages of the wire API."""

import json
import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel._core.commands import Action, header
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
        self._specs = list(model.outputs)
        # For each output: its name, the form of the last that passed its check, and what that gave.
        self._outputs: list[tuple[str, object, np.dtype[Any] | None]] = [
            (spec.name, None, None) for spec in model.outputs
        ]
        # Where chunks differ in shape, what a description says of sizes comes from a few trials.
        self._sizes_known = bool(model.stages) or all(
            size >= 0 for spec in model.inputs for size in spec.shape
        )
        # A pipeline's input is framed, but each of its results is whole.
        self._hop = 0 if model.stages else max((spec.frame.hop for spec in model.inputs), default=0)

    def chunk_action(self, inputs: Chunk) -> Action:
        form, arrays = self.encoder.encode(inputs)
        message, fronts = _around_elements(form)
        for index, array in enumerate(arrays):
            message += fronts[index] + (array if isinstance(array, bytes) else array.tobytes())
        return pb.Command.CHUNK_FIELD_NUMBER, message

    def write_chunk(self, inputs: Chunk, chunk: pb.Chunk) -> None:
        chunk.MergeFromString(self.chunk_action(inputs)[1])

    def state(self, values: Mapping[str, ArrayLike]) -> list[pb.Tensor]:
        form, arrays = self.encoder.encode_state(values)
        return [
            pb.Tensor(**tensor._asdict(), data=np.asarray(array).tobytes())
            for tensor, array in zip(form.tensors, arrays, strict=True)
        ]

    def read_state(self, result: pb.Result) -> dict[str, NDArray[Any]]:
        """Raises if it is not this model's."""
        try:
            return {
                tensor.name: read_tensor(tensor.data, self._state[tensor.name]).reshape(
                    tensor.shape
                )
                for tensor in result.state
            }
        except (KeyError, ValueError) as error:
            raise DataLossError(f"a server sent state that it had not described: {error}") from None

    def read(self, result: pb.Result) -> list[Result]:
        """Raises if the result is not one that this model gives."""
        count, tensors, hop = result.count, result.outputs[:], self._hop
        if count == 0:
            return []
        outputs: dict[str, Any] = {}
        try:
            if len(tensors) != len(self._outputs):
                raise ValueError(f"{len(tensors)} outputs")
            for index, tensor in enumerate(tensors):
                shape, data = tensor.shape[:], tensor.data
                form = tensor.type, shape, len(data), count
                name, checked, dtype = self._outputs[index]
                if form != checked:
                    dtype = self._check_output(index, *form)
                    self._outputs[index] = name, form, dtype
                if dtype is None:
                    outputs[name] = self._convert_output(index, data, shape)
                else:
                    outputs[name] = np.ndarray(shape, dtype, bytearray(data))
        except ValueError as error:
            raise DataLossError(f"a server sent what it had not described: {error}") from None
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

    def _check_output(
        self, index: int, data_type: pb.DataType, shape: list[int], size: int, count: int
    ) -> np.dtype[Any] | None:
        """Returns its elements' type, or None if they need converting."""
        spec = self._specs[index]
        sizes = shape[1:] if self._hop else shape
        fits = len(sizes) == len(spec.shape) and all(
            expected in (-1, each) for expected, each in zip(spec.shape, sizes, strict=True)
        )
        types = {spec.type, *SAMPLE_TYPES} if spec.content == pb.CONTENT_AUDIO else {spec.type}
        if (
            data_type not in types
            or min(shape, default=0) < 0
            or (self._hop and shape[:1] != [count])
            or (self._sizes_known and not fits)
            or size != _size_of(data_type, shape)
        ):
            raise ValueError(f"{spec.name!r} has type {data_type}, shape {shape} and {size} bytes")
        plain = data_type != pb.DATA_TYPE_BFLOAT16 and spec.content != pb.CONTENT_EVENTS
        return DTYPES[data_type] if plain else None

    def _convert_output(self, index: int, data: bytes, shape: list[int]) -> object:
        spec = self._specs[index]
        if spec.content == pb.CONTENT_EVENTS:
            return read_events(data)
        return read_tensor(data, spec.type).reshape(shape)


def codec_for(model: pb.Model, encoding: Encoding | None, channels: int = 0) -> Codec:
    """One that the streams of a model share."""
    return _shared_codec(model.SerializeToString(), encoding, channels)


_shared_codec = lru_cache(maxsize=64)(Codec)


@lru_cache(maxsize=256)
def _around_elements(form: Form) -> tuple[bytes, list[bytes]]:
    """How a serialised Chunk starts, and what goes in front of each tensor's elements."""
    fronts = []
    for tensor in form.tensors:
        size = _size_of(tensor.type, tensor.shape)
        fields = pb.Tensor(**tensor._asdict()).SerializeToString()
        fields += header(pb.Tensor.DATA_FIELD_NUMBER, size)
        fronts.append(header(pb.Chunk.INPUTS_FIELD_NUMBER, len(fields) + size) + fields)
    return pb.Chunk(encoding=form.encoding).SerializeToString(), fronts


def _size_of(data_type: pb.DataType, shape: Sequence[int]) -> int:
    width = 2 if data_type == pb.DATA_TYPE_BFLOAT16 else DTYPES[data_type].itemsize
    return math.prod(shape) * width


def read_events(text: bytes) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.splitlines()]


def read_tensor(data: bytes, data_type: pb.DataType) -> NDArray[Any]:
    if data_type == pb.DATA_TYPE_BFLOAT16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(bytearray(data), DTYPES[data_type])
