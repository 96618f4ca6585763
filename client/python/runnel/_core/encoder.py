"""From what a user sends to the tensors that a model takes, locally or on a server."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel.errors import InvalidArgumentError
from runnel.options import Encoding
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Chunk

DTYPES: dict[int, np.dtype[Any]] = {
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
SAMPLE_TYPES = {data_type for _, data_type in _ENCODINGS.values()}
_MOST_FORMS = 64


class Header(NamedTuple):
    name: str
    type: pb.DataType
    shape: tuple[int, ...]


class Form(NamedTuple):
    """All of a chunk but its elements."""

    encoding: pb.Encoding
    tensors: tuple[Header, ...]


Encoded: TypeAlias = tuple[Form, tuple[NDArray[Any] | bytes, ...]]
"""Each array has its tensor's type and number of elements. It may be the user's own."""


def check_encoding(encoding: Encoding | None) -> None:
    if encoding is not None and encoding not in _ENCODINGS:
        raise InvalidArgumentError(f"encoding is {encoding!r}; expected {list(_ENCODINGS)}")


class Encoder:
    def __init__(self, model: pb.Model, encoding: Encoding | None, channels: int) -> None:
        """`channels` are those that the stream has stated, or 0."""
        self._encoding = encoding
        self._channels = channels
        self._has_rate = bool(model.sample_rate)
        self._inputs = {spec.name: spec for spec in model.inputs}
        self._used_inputs = [spec.name for spec in model.inputs if not spec.unused]
        self._state = {spec.name: spec for spec in model.state}
        self._framed = any(spec.frame.hop for spec in model.inputs)
        # For the types and shapes of array, and the lengths of bytes, that need no conversion.
        self._forms: dict[Hashable, Form] = {}

    def encode(self, chunk: Chunk) -> Encoded:
        key: Hashable
        if type(chunk) is np.ndarray:
            key = chunk.dtype, chunk.shape
        elif type(chunk) is bytes:
            key = len(chunk)
        else:
            return self._encode(chunk)
        if form := self._forms.get(key):
            return form, (chunk,)
        form, arrays = self._encode(chunk)
        given = np.frombuffer(chunk, np.uint8) if isinstance(chunk, bytes) else chunk
        if np.may_share_memory(arrays[0], given):
            if len(self._forms) >= _MOST_FORMS:
                self._forms.clear()
            self._forms[key] = form
        return form, arrays

    def encode_rows(self, chunks: NDArray[Any]) -> Encoded | None:
        """The form of each row, and the whole array. None until such a row has gone as it was."""
        form = self._forms.get((chunks.dtype, chunks.shape[1:]))
        return (form, (chunks,)) if form and type(chunks) is np.ndarray else None

    def encode_columns(self, chunks: Any) -> Encoded | None:
        """The form of each row, and the whole of an array or of each in a dict.

        None if they are no such arrays, or if a row may be wrong.
        """
        named = chunks if isinstance(chunks, Mapping) else {"": chunks}
        if not all(
            isinstance(a, np.ndarray) and a.size and a.dtype != object for a in named.values()
        ):
            return None
        try:
            form, _ = self._encode(
                {k: v[0] for k, v in named.items()} if named is chunks else chunks[0]
            )
            pairs = zip(form.tensors, named.values(), strict=True)
            return form, tuple(_convert(array, header.name, header.type) for header, array in pairs)
        except InvalidArgumentError:
            return None

    def encode_state(self, values: Mapping[str, ArrayLike]) -> Encoded:
        headers, arrays = [], []
        for name, value in values.items():
            spec = _find(self._state, name, "state")
            arrays.append(_convert(_fit(as_array(value, name), spec), name, spec.type))
            headers.append(Header(name, spec.type, arrays[-1].shape))
        return Form(pb.ENCODING_UNSPECIFIED, tuple(headers)), tuple(arrays)

    def check_state_names(self, names: Sequence[str]) -> None:
        for name in names:
            _find(self._state, name, "state")

    def _encode(self, chunk: Chunk) -> Encoded:
        encoding, headers, arrays = pb.ENCODING_UNSPECIFIED, [], []
        for name, value in self._by_name(chunk):
            spec = _find(self._inputs, name, "input")
            read = self._samples if spec.frame.hop else self._unframed
            array, data_type, stated = read(value, spec)
            encoding = encoding if stated is None else stated
            arrays.append(_convert(array, name, data_type))
            # A model's only input goes unnamed, since an update may rename it.
            headers.append(Header(name if len(self._inputs) > 1 else "", data_type, array.shape))
        return Form(encoding, tuple(headers)), tuple(arrays)

    def _by_name(self, inputs: Chunk) -> Iterable[tuple[str, ArrayLike | bytes]]:
        if isinstance(inputs, Mapping):
            return inputs.items()
        if len(self._used_inputs) != 1:
            raise InvalidArgumentError(f"the model takes {self._used_inputs}; send a dict")
        return ((self._used_inputs[0], inputs),)

    def _unframed(
        self, value: ArrayLike | bytes, spec: pb.TensorSpec
    ) -> tuple[NDArray[Any], pb.DataType, pb.Encoding | None]:
        """Integers that could be samples keep their type, and the model says what they mean."""
        is_float = DTYPES[spec.type].kind == "f"
        stated = None if self._framed else self._encoding
        if stated and isinstance(value, bytes | bytearray | memoryview):
            array = self._unpack(bytes(value), 1)
        else:
            array = as_array(value, spec.name)
        data_type, encoding = spec.type, None
        if is_float and array.dtype.kind in "iu" and self._encoding != "float32":
            if stated:
                encoding = _ENCODINGS[stated][0]
            if stated or array.dtype.type is np.int16:
                data_type = _type_of(array)
        return _fit(array, spec), data_type, encoding

    def _samples(
        self, value: ArrayLike | bytes, spec: pb.TensorSpec
    ) -> tuple[NDArray[Any], pb.DataType, pb.Encoding | None]:
        samples: NDArray[Any]
        channels = self._channels or spec.frame.channels
        if isinstance(value, bytes | bytearray | memoryview):
            samples = self._unpack(bytes(value), channels).reshape(-1, channels)
        else:
            samples = as_array(value, spec.name)
        encoding, data_type = _ENCODINGS[self._encoding or self._implied_encoding(samples, spec)]
        if channels == 1 and samples.size in samples.shape:
            samples = samples.reshape(-1)
        elif samples.shape == (channels,):
            samples = samples[np.newaxis]
        return samples, data_type, encoding

    def _implied_encoding(self, samples: NDArray[Any], spec: pb.TensorSpec) -> Encoding:
        if samples.dtype.type is np.int16:
            return "pcm16"
        if samples.dtype == np.uint8 or (self._has_rate and samples.dtype.kind in "iu"):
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
        dtype = DTYPES[_ENCODINGS[self._encoding][1]]
        if len(packet) % (dtype.itemsize * channels):
            raise InvalidArgumentError(
                f"{len(packet)} bytes are not whole {self._encoding} samples"
            )
        return np.frombuffer(packet, dtype)


def _find(specs: Mapping[str, pb.TensorSpec], name: str, kind: str) -> pb.TensorSpec:
    if name not in specs:
        raise InvalidArgumentError(f"the model has no {kind} {name!r}; it has {list(specs)}")
    return specs[name]


def as_array(value: ArrayLike | bytes, name: str) -> NDArray[Any]:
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


def _convert(array: NDArray[Any], name: str, data_type: pb.DataType) -> NDArray[Any]:
    dtype = DTYPES[data_type]
    if array.dtype != dtype:
        # An overflow gives infinity, which the model refuses by name.
        with np.errstate(invalid="ignore", over="ignore"):
            converted = array.astype(dtype)
        if dtype.kind != "f" and not np.array_equal(converted, array):
            raise InvalidArgumentError(f"{name!r} has values that {dtype} does not hold")
        array = converted
    if data_type == pb.DATA_TYPE_BFLOAT16:
        bits = np.where(np.isnan(array), np.float32("nan"), array).view(np.uint32)
        array = np.asarray((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, np.uint16)
    return array
