"""`runnel.load`, and the model that it returns."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

from runnel.blocking import Stream
from runnel.errors import BatchError, InvalidArgumentError, RunnelError
from runnel.keyed import Keyed
from runnel.local.handle import LocalHandle
from runnel.local.loaded import Loaded
from runnel.local.whole import Columns, Whole, run_whole
from runnel.options import KeyedOptions, ModelOptions, StreamOptions
from runnel.values import Chunk, Model, Result

if TYPE_CHECKING:
    from typing_extensions import Unpack


class LocalModel:
    """Safe to use from any thread, and in a forked child. It prints as `runnel inspect` would."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded

    def describe(self) -> Model:
        return self._loaded.model

    def stream(self, **options: Unpack[StreamOptions]) -> Stream:
        """Takes a remote stream's options. Those about the network have no effect."""
        return Stream(LocalHandle(self._loaded, options))

    def send(
        self, streams: Sequence[Stream], chunks: Sequence[Chunk] | NDArray[Any]
    ) -> list[list[Result]]:
        """Gives each of its streams a chunk, as one batch, and returns the results of each.

        `chunks` may be one array, whose first axis counts the streams. If some are refused, the
        others still run, and BatchError has the outcome of each.
        """
        if len(chunks) != len(streams):
            raise InvalidArgumentError(f"got {len(chunks)} chunks for {len(streams)} streams")
        handles = cast("list[LocalHandle]", [stream._handle for stream in streams])
        try:
            ready = [handle.ready for handle in handles]
        except AttributeError:
            raise InvalidArgumentError("a stream is remote; expected this model's") from None
        rows = None
        if isinstance(chunks, np.ndarray) and len({handle.encoder for handle in handles}) == 1:
            rows = handles[0].encoder.encode_rows(chunks)
        if rows is not None and all(ready):
            outcomes, failed = self._loaded.native.send_all(ready, rows)
        else:
            outcomes, failed = self._send_each(handles, chunks)
        if failed:
            raise BatchError(outcomes)
        return cast("list[list[Result]]", outcomes)

    def keyed(self, **options: Unpack[KeyedOptions]) -> Keyed:
        """As a client's. The keys are in this model's memory, and last until it is closed."""
        return self._loaded.keyed(options)

    def run(
        self, whole: Whole, *, columns: Columns = (), **options: Unpack[StreamOptions]
    ) -> dict[str, Any]:
        """Takes an array, a file, or a dict of them through a new stream, and joins its results.

        For a pipeline or a framed input, it is samples. Otherwise its first axis counts chunks.
        """
        return run_whole(self._loaded, whole, columns, options)

    def close(self) -> None:
        """Frees the weights. Streams that are still open raise ClosedError from then on."""
        self._loaded.close()

    def __enter__(self) -> LocalModel:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __str__(self) -> str:
        return str(self._loaded)

    def __repr__(self) -> str:
        model = self._loaded.model
        return f"<runnel.LocalModel {model.name!r}, version {model.version}>"

    def _send_each(
        self, handles: list[LocalHandle], chunks: Sequence[Chunk] | NDArray[Any]
    ) -> tuple[list[list[Result] | RunnelError], bool]:
        """For streams that may be closed or halted, and chunks that may be wrong."""
        streams, encoded, refusals = [], [], {}
        for index, (handle, chunk) in enumerate(zip(handles, chunks, strict=True)):
            try:
                tensors = handle.encoder.encode(chunk)
                streams.append(handle.ready or handle.make_ready())
                encoded.append(tensors)
            except RunnelError as error:
                refusals[index] = error
        outcomes, failed = self._loaded.native.send_all(streams, encoded)
        for index, refusal in refusals.items():
            outcomes.insert(index, refusal)
        return outcomes, failed or bool(refusals)


def load(path: str | os.PathLike[str], **options: Unpack[ModelOptions]) -> LocalModel:
    """Takes an ONNX file, a NAME.pipeline.yaml, or what `recipe` takes."""
    return LocalModel(Loaded(path, options))
