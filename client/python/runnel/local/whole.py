"""Takes a whole array or file through one stream, a piece at a time."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from runnel._core.encoder import as_array
from runnel.blocking import Stream
from runnel.errors import InvalidArgumentError, NotFoundError
from runnel.local.handle import LocalHandle
from runnel.local.loaded import Loaded
from runnel.options import StreamOptions
from runnel.values import Chunk, Model, Result, TensorSpec

Source: TypeAlias = ArrayLike | bytes | str | os.PathLike[str]
Whole: TypeAlias = Source | Mapping[str, Source]
"""A model's only input, or its inputs by name. A file is .npy, CSV, TSV or audio."""
Columns: TypeAlias = Sequence[str | int]
"""Those to take from a table, by name or by number from 1. Empty means all."""

# Samples, or bytes of each channel. It bounds the working memory, and how long Ctrl-C waits.
_PIECE = 1 << 16
_TABLES = (".csv", ".tsv", ".txt")
_PCM_FULL_SCALE = 32768


def run_whole(
    loaded: Loaded, whole: Whole, columns: Columns, options: StreamOptions
) -> dict[str, Any]:
    model = loaded.model
    framed = [spec.name for spec in model.inputs if spec.frame]
    options = options.copy()
    channels = max((spec.frame.channels for spec in model.inputs if spec.frame), default=0)
    channels = channels and (options.get("channels") or channels)
    if isinstance(whole, Mapping):
        inputs = {name: _read(each, model, columns, options) for name, each in whole.items()}
        held = {name: each for name, each in inputs.items() if framed and name not in framed}
        pieces = _cut_together({k: v for k, v in inputs.items() if k not in held}, channels)
        chunks: Iterator[Chunk] = (piece | held for piece in pieces)
    else:
        chunks = _cut(_read(whole, model, columns, options), channels)
    with Stream(LocalHandle(loaded, options)) as stream:
        results = [result for chunk in chunks for result in stream.send(chunk)]
        results += stream.close()
    return {spec.name: _join(spec, results) for spec in model.outputs}


def _read(
    source: Source, model: Model, columns: Columns, options: StreamOptions
) -> NDArray[Any] | bytes:
    """An audio file adds its rate and channels to `options`."""
    if isinstance(source, bytes):
        return source
    if not isinstance(source, str | os.PathLike):
        array = as_array(source, "the input")
        mono = all(spec.frame and spec.frame.channels == 1 for spec in model.inputs)
        is_row = array.ndim > 1 and array.size == array.shape[-1] != options.get("channels")
        return array.ravel() if mono and is_row else array
    import _runnel_engine as engine

    path = Path(source)
    if not path.exists():
        raise NotFoundError(f"{path}: no such file")
    if path.suffix.lower() in _TABLES:
        return engine.read_table(os.fsencode(path), [str(column) for column in columns])
    if path.suffix.lower() == ".npy":
        return engine.read_npy(os.fsencode(path))
    if not any(spec.frame for spec in model.inputs):
        raise InvalidArgumentError(
            f"{path} is taken for audio, but the model cuts no windows; load it with `recipe`, or "
            'with frame={"NAME": "WINDOW:HOP"}'
        )
    samples, rate = engine.read_audio(os.fsencode(path))
    if options.get("sample_rate") not in (None, rate):
        raise InvalidArgumentError(f"{path} is at {rate} Hz, not {options['sample_rate']}")
    # As in the command, a model with no rate of its own takes a file at any.
    options["sample_rate"] = rate if model.sample_rate else 0
    options["channels"], options["encoding"] = samples.shape[1], "float32"
    return samples * _PCM_FULL_SCALE if model.unscaled else samples


def _cut(values: NDArray[Any] | bytes, channels: int) -> Iterator[NDArray[Any] | bytes]:
    """`channels` is 0 for a model that takes chunks, and not samples."""
    if isinstance(values, bytes) and not channels:
        raise InvalidArgumentError("bytes do not say what a chunk is; expected an array of chunks")
    if not isinstance(values, bytes) and values.ndim == 0:
        raise InvalidArgumentError("got one number; expected an array of chunks or of samples")
    if not channels:
        return (values[index, ...] for index in range(len(values)))  # type: ignore[call-overload]
    step = _PIECE * channels if isinstance(values, bytes) else _PIECE
    return (values[start : start + step] for start in range(0, len(values), step))


def _cut_together(
    inputs: Mapping[str, NDArray[Any] | bytes], channels: int
) -> Iterator[dict[str, NDArray[Any] | bytes]]:
    pieces = [_cut(values, channels) for values in inputs.values()]
    lengths = {name: len(values) for name, values in inputs.items()}
    if len(set(lengths.values())) != 1:
        raise InvalidArgumentError(f"expected inputs of one length, but got {lengths}")
    return (dict(zip(inputs, each, strict=True)) for each in zip(*pieces, strict=True))


def _join(spec: TensorSpec, results: list[Result]) -> Any:
    """Where the run decides an output's length, its chunks may not stack, and stay a list."""
    parts = [result[spec.name] for result in results]
    if spec.content == "events":
        return [event for part in parts for event in part]
    if not parts:
        shape = [size or 0 for size in spec.shape]
        return np.empty(shape if spec.content else [0, *shape], spec.dtype)
    if spec.content:
        return np.concatenate([part for part in parts if len(part)] or parts)
    return np.stack(parts) if len({part.shape for part in parts}) == 1 else parts
