"""Between NumPy arrays and the messages of the wire API."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel.errors import DataLossError, InvalidArgumentError
from runnel.options import Encoding
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk, Frame, Model, Result, Stage, TensorSpec

_DTYPES: dict[int, np.dtype[Any]] = {
    number: np.dtype(name.removeprefix("DATA_TYPE_").lower().replace("bfloat16", "float32"))
    for name, number in pb.DataType.items()
    if number != pb.DATA_TYPE_UNSPECIFIED
}
_ENCODINGS = {
    "float32": (pb.ENCODING_UNSPECIFIED, pb.DATA_TYPE_FLOAT32),
    "pcm16": (pb.ENCODING_PCM16, pb.DATA_TYPE_INT16),
    "mulaw": (pb.ENCODING_MULAW, pb.DATA_TYPE_UINT8),
    "alaw": (pb.ENCODING_ALAW, pb.DATA_TYPE_UINT8),
}
_UPDATES: dict[int, Literal["restart", "keep"]] = {
    pb.ON_UPDATE_RESTART: "restart",
    pb.ON_UPDATE_KEEP: "keep",
}
_CONTENTS: dict[int, Literal["rows", "audio", "events"]] = {
    pb.CONTENT_ROWS: "rows",
    pb.CONTENT_AUDIO: "audio",
    pb.CONTENT_EVENTS: "events",
}
_SAMPLE_TYPES = {data_type for _, data_type in _ENCODINGS.values()}


def check_encoding(encoding: Encoding | None) -> None:
    if encoding is not None and encoding not in _ENCODINGS:
        raise InvalidArgumentError(f"encoding is {encoding!r}; expected {list(_ENCODINGS)}")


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
        dtype=_DTYPES[spec.type],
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
        self._encoding = encoding
        self._channels = channels
        self._inputs = {spec.name: spec for spec in model.inputs}
        self._used_inputs = [spec.name for spec in model.inputs if not spec.unused]
        self._state = {spec.name: spec for spec in model.state}
        self._outputs = [(spec.name, spec.type, spec.content) for spec in model.outputs]
        # Where chunks differ in shape, what a description says of sizes comes from a few trials.
        self._sizes_known = bool(model.stages) or all(
            size >= 0 for spec in model.inputs for size in spec.shape
        )
        # For each output, the shape of the last that passed its check.
        self._checked_shapes: dict[str, list[int]] = {}
        # A pipeline's input is framed, but each of its results is whole.
        self._framed = any(spec.frame.hop for spec in model.inputs)
        self._hop = 0 if model.stages else max((spec.frame.hop for spec in model.inputs), default=0)

    def write_chunk(self, inputs: Chunk, chunk: pb.Chunk) -> None:
        for name, value in self._by_name(inputs):
            spec = _find(self._inputs, name, "input")
            if spec.frame.hop:
                chunk.encoding = self._write_samples(value, spec, chunk.inputs.add())
            else:
                self._write_unframed(value, spec, chunk)
            # A model's only input goes unnamed, since an update may rename it.
            if len(self._inputs) > 1:
                chunk.inputs[-1].name = name

    def state(self, values: Mapping[str, ArrayLike]) -> list[pb.Tensor]:
        tensors = [pb.Tensor(name=name) for name in values]
        for (name, value), tensor in zip(values.items(), tensors, strict=True):
            spec = _find(self._state, name, "state")
            _write(_fit(_array(value, name), spec), name, spec.type, tensor)
        return tensors

    def read(self, result: pb.Result) -> list[Result]:
        """Raises if the result is not one that this model gives."""
        count, tensors, hop = result.count, result.outputs, self._hop
        if count == 0:
            return []
        outputs: dict[str, Any] = {}
        try:
            for (name, data_type, content), tensor in zip(self._outputs, tensors, strict=True):
                shape = tensor.shape[:]
                if content == pb.CONTENT_AUDIO and tensor.type in _SAMPLE_TYPES:
                    data_type = tensor.type
                if tensor.type != data_type or (hop and shape[:1] != [count]):
                    raise ValueError(f"{name!r} has type {tensor.type} and shape {shape}")
                if shape != self._checked_shapes.get(name):
                    self._check_shape(name, shape)
                array = _read(tensor.data, data_type).reshape(shape)
                outputs[name] = _events(array) if content == pb.CONTENT_EVENTS else array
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

    def _by_name(self, inputs: Chunk) -> Iterable[tuple[str, ArrayLike | bytes]]:
        if isinstance(inputs, Mapping):
            return inputs.items()
        if len(self._used_inputs) != 1:
            raise InvalidArgumentError(f"the model takes {self._used_inputs}; send a dict")
        return ((self._used_inputs[0], inputs),)

    def _write_unframed(
        self, value: ArrayLike | bytes, spec: pb.TensorSpec, chunk: pb.Chunk
    ) -> None:
        """Integers that could be samples keep their type, and the server says what they mean."""
        is_float = _DTYPES[spec.type].kind == "f"
        stated = None if self._framed else self._encoding
        if stated and isinstance(value, bytes | bytearray | memoryview):
            array = self._unpack(bytes(value), 1)
        else:
            array = _array(value, spec.name)
        data_type = spec.type
        if is_float and array.dtype.kind in "iu" and self._encoding != "float32":
            if stated:
                chunk.encoding = _ENCODINGS[stated][0]
            if stated or array.dtype.type is np.int16:
                data_type = _type_of(array)
        _write(_fit(array, spec), spec.name, data_type, chunk.inputs.add())

    def _write_samples(
        self, value: ArrayLike | bytes, spec: pb.TensorSpec, tensor: pb.Tensor
    ) -> pb.Encoding:
        samples: NDArray[Any]
        channels = self._channels or spec.frame.channels
        if isinstance(value, bytes | bytearray | memoryview):
            samples = self._unpack(bytes(value), channels).reshape(-1, channels)
        else:
            samples = _array(value, spec.name)
        encoding, data_type = _ENCODINGS[self._encoding or self._implied_encoding(samples, spec)]
        if channels == 1 and samples.size in samples.shape:
            samples = samples.reshape(-1)
        elif samples.shape == (channels,):
            samples = samples[np.newaxis]
        _write(samples, spec.name, data_type, tensor)
        return encoding

    def _implied_encoding(self, samples: NDArray[Any], spec: pb.TensorSpec) -> Encoding:
        if samples.dtype.type is np.int16:
            return "pcm16"
        if samples.dtype == np.uint8 or (self.model.sample_rate and samples.dtype.kind in "iu"):
            raise InvalidArgumentError(
                f"{spec.name!r} is {samples.dtype}; expected floats for values as they are, or "
                f"int16 for PCM. Or open the stream with `encoding`, one of {list(_ENCODINGS)}"
            )
        return "float32"

    def _unpack(self, packet: bytes, channels: int) -> NDArray[Any]:
        if self._encoding is None:
            raise InvalidArgumentError(
                f"to send bytes, open the stream with `encoding`, one of {list(_ENCODINGS)}"
            )
        dtype = _DTYPES[_ENCODINGS[self._encoding][1]]
        if len(packet) % (dtype.itemsize * channels):
            raise InvalidArgumentError(
                f"{len(packet)} bytes are not whole {self._encoding} samples"
            )
        return np.frombuffer(packet, dtype)


def codec_for(model: pb.Model, encoding: Encoding | None, channels: int = 0) -> Codec:
    """One that the streams of a model share."""
    return _shared_codec(model.SerializeToString(), encoding, channels)


_shared_codec = lru_cache(maxsize=64)(Codec)


def _find(specs: Mapping[str, pb.TensorSpec], name: str, kind: str) -> pb.TensorSpec:
    if name not in specs:
        raise InvalidArgumentError(f"the model has no {kind} {name!r}; it has {list(specs)}")
    return specs[name]


def _array(value: ArrayLike | bytes, name: str) -> NDArray[Any]:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InvalidArgumentError(f"{name!r}: {error}") from None
    if array.dtype.kind not in "biuf":
        raise InvalidArgumentError(f"{name!r} is of type {array.dtype}; expected numbers")
    return array


def _type_of(array: NDArray[Any]) -> pb.DataType:
    data_type: pb.DataType = getattr(pb, f"DATA_TYPE_{array.dtype.name.upper()}")
    return data_type


def _fit(array: NDArray[Any], spec: pb.TensorSpec) -> NDArray[Any]:
    """Adds the axes of size 1 that the caller left out. The server judges the rest."""
    if array.ndim >= len(spec.shape):
        return array
    long_axes = [axis for axis, size in enumerate(spec.shape) if size != 1]
    if len(long_axes) != array.ndim:
        return array.reshape((1,) * (len(spec.shape) - array.ndim) + array.shape)
    sizes = dict(zip(long_axes, array.shape, strict=True))
    return array.reshape([sizes.get(axis, 1) for axis in range(len(spec.shape))])


def _write(array: NDArray[Any], name: str, data_type: pb.DataType, tensor: pb.Tensor) -> None:
    dtype = _DTYPES[data_type]
    if array.dtype != dtype:
        # An overflow gives infinity, which the server refuses by name.
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(dtype)
        if dtype.kind != "f" and not np.array_equal(converted, array):
            raise InvalidArgumentError(f"{name!r} has values that {dtype} does not hold")
        array = converted
    tensor.type = data_type
    tensor.shape.extend(array.shape)
    if data_type == pb.DATA_TYPE_BFLOAT16:
        bits = np.where(np.isnan(array), np.float32("nan"), array).view(np.uint32)
        array = ((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16).astype(np.uint16)
    tensor.data = array.tobytes()


def _events(text: NDArray[Any]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in text.tobytes().splitlines()]


def _read(data: bytes, data_type: pb.DataType) -> NDArray[Any]:
    if data_type == pb.DATA_TYPE_BFLOAT16:
        return (np.frombuffer(data, np.uint16).astype(np.uint32) << 16).view(np.float32)
    return np.frombuffer(bytearray(data), _DTYPES[data_type])
