"""A stream of a loaded model, with the rules of a remote one."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike, NDArray

from runnel._core.encoder import Encoded
from runnel._core.handle import Handle, check_options
from runnel._core.promise import Promise, Reply
from runnel.errors import ClosedError, HaltedError, NotFoundError, RunnelError
from runnel.local.loaded import Loaded
from runnel.options import StreamOptions
from runnel.values import Chunk, Model, Result

if TYPE_CHECKING:
    import _runnel_engine as engine

T = TypeVar("T")


class LocalHandle(Handle):
    """Does each thing at once, on its caller's thread."""

    def __init__(self, loaded: Loaded, options: StreamOptions) -> None:
        check_options(options)
        super().__init__(options, partial(type(self), loaded))
        model = loaded.model
        if (version := options.get("version")) not in (None, model.version):
            raise NotFoundError(f"{model.name!r} is version {model.version}, not {version}")
        self._loaded = loaded
        self.encoder = loaded.encoder(options.get("encoding"), options.get("channels") or 0)
        self._stream: engine.Stream | None = loaded.open(self.encoder, options)
        # The stream, while a chunk may go straight to it.
        self.ready: engine.Stream | None = self._stream
        self._halt: HaltedError | None = None
        self._closed: Reply[list[Result]] | None = None

    @property
    def model(self) -> Model:
        return self._loaded.model

    def send(self, chunk: Chunk) -> list[Result]:
        encoded = self.encoder.encode(chunk)
        return (self.ready or self.make_ready()).send(encoded, False)

    def make_ready(self) -> engine.Stream:
        """Raises what a chunk would get, to a caller who then knows of it and may go on."""
        stream = self._open_stream()
        halt, self._halt = self._halt, None
        if halt is not None:
            raise halt
        self._saved, self.ready = False, stream
        return stream

    async def send_async(self, chunk: Chunk) -> list[Result]:
        while oldest := self.obstacle():
            await oldest.waiter()
        answer = self.submit(chunk)
        # Other tasks get their turn even if it is done.
        await (asyncio.sleep(0) if answer.done() else answer.waiter())
        return self.outcome(answer)

    def obstacle(self) -> Reply[Any] | None:
        return None

    def submit(self, chunk: Chunk) -> Promise[list[Result]]:
        stream = self._open_stream()
        return self._command(
            lambda encoded: stream.send(encoded, False), self.encoder.encode(chunk)
        )

    def reset(self, initial_state: Mapping[str, ArrayLike]) -> Reply[Any]:
        return self._command(self._open_stream().reset, self.encoder.encode_state(initial_state))

    def state(self, names: Sequence[str]) -> Reply[dict[str, NDArray[Any]]]:
        stream = self._open_stream()
        self.encoder.check_state_names(names)
        return self._command(lambda _: stream.state(names), self.encoder.encode_state({}))

    def set_state(self, state: Mapping[str, ArrayLike]) -> Reply[Any]:
        return self._command(self._open_stream().set_state, self.encoder.encode_state(state))

    def checkpoint(self) -> Reply[bytes]:
        stream = self._open_stream()
        # So that the next chunk clears the mark.
        self._saved, self.ready = True, None
        return self._order(stream.checkpoint)

    def recover(self) -> None:
        self._order(partial(setattr, self, "_halt", None))

    def abandon(self) -> None:
        self._stream = self.ready = None

    def _close(self, pad: bool, inputs: Mapping[str, ArrayLike]) -> Reply[list[Result]]:
        if self._closed is None:
            held = self.encoder.encode(inputs)
            if (stream := self._stream) is not None and pad:
                self._closed = self._command(lambda encoded: stream.send(encoded, True), held)
            else:
                self._closed = self._order(list)
            self.abandon()
        return self._closed

    def _open_stream(self) -> engine.Stream:
        if self._stream is None:
            raise ClosedError("the stream is closed")
        self._loaded.check_open()
        return self._stream

    def _command(self, action: Callable[[Encoded], T], encoded: Encoded) -> Promise[T]:
        """One that a remote stream would number. If it is refused, later ones do not run."""
        self._saved = False
        return self._order(partial(self._unless_halted, action, encoded))

    def _unless_halted(self, action: Callable[[Encoded], T], encoded: Encoded) -> T:
        if self._halt is not None:
            raise copy(self._halt)
        try:
            return action(encoded)
        except RunnelError as error:
            self._halt, self.ready = HaltedError.after(error), None
            raise

    def _order(self, job: Callable[[], T]) -> Promise[T]:
        promise: Promise[T] = Promise()
        promise.settle(attempt(job))
        return promise


def attempt(job: Callable[[], T]) -> T | Exception:
    try:
        return job()
    except Exception as error:
        return error
