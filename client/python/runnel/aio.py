"""The asyncio client. Its methods are those of the blocking one.

async with runnel.aio.connect("localhost:8001") as client, client.stream("silero_vad") as vad:
    for result in await vad.send(packet):
        ...
"""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import (
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, closing
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from numpy.typing import ArrayLike, NDArray

from runnel._core.handle import Handle
from runnel._core.promise import Promise, Reply
from runnel._core.service import Service
from runnel._core.source import Source
from runnel.errors import InvalidArgumentError
from runnel.keyed import AsyncKeyed
from runnel.local.async_handle import AsyncLocalHandle
from runnel.local.loaded import Loaded
from runnel.local.whole import Columns, Whole, run_whole
from runnel.options import ConnectOptions, KeyedOptions, ModelOptions, StreamFilter, StreamOptions
from runnel.values import Chunk, Model, Result, StreamStatus

if TYPE_CHECKING:
    from typing_extensions import Unpack

T = TypeVar("T")
Resource = TypeVar("Resource", bound=AbstractAsyncContextManager[Any])


class Opening(Generic[Resource]):
    """Await it, or enter it with `async with`."""

    def __init__(
        self,
        open_: Callable[[], Resource],
        discard: Callable[[Resource], None],
        after: Reply[Any] | None = None,
    ) -> None:
        """`open_` runs on a thread, once `after` has come."""
        self._after = after
        self._open = open_
        self._discard = discard

    def __await__(self) -> Generator[Any, None, Resource]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Resource:
        if self._after is not None:
            await self._after.waiter()
        opening = asyncio.get_running_loop().run_in_executor(None, self._open)
        try:
            self._resource = await asyncio.shield(opening)
        except asyncio.CancelledError:
            # A thread cannot be cancelled, so what it opens is closed afterwards.
            opening.add_done_callback(lambda done: done.exception() or self._discard(done.result()))
            raise
        return self._resource

    async def __aexit__(self, *error: Any) -> None:
        await self._resource.__aexit__(*error)


class Stream:
    """For one task at a time. A chunk is applied even if the wait for its answer is cancelled."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    @property
    def model(self) -> Model:
        return self._handle.model

    async def send(self, chunk: Chunk) -> list[Result]:
        return await self._handle.send_async(chunk)

    async def submit(self, chunk: Chunk) -> asyncio.Future[list[Result]]:
        """Sends ahead. Await the future that it returns for the results."""
        return asyncio.wrap_future(await self._submit(chunk))

    async def map(self, chunks: Iterable[Chunk] | AsyncIterable[Chunk]) -> AsyncIterator[Result]:
        """Yields each result as it comes, even while `chunks` has nothing."""
        answers: deque[Promise[list[Result]]] = deque()
        failure: BaseException | None = None
        with closing(Source(chunks)) as source:
            while True:
                while answers and answers[0].done():
                    for result in self._handle.outcome(answers.popleft()):
                        yield result
                if source.ended or failure:
                    break
                if not await source.wait(answers[0] if answers else None):
                    continue
                try:
                    answers.append(await self._submit(source.take()))
                except InvalidArgumentError as error:
                    failure = error
        for answer in answers:
            for result in await self._outcome(answer):
                yield result
        if failure := failure or source.error:
            raise failure

    def recover(self) -> None:
        self._handle.recover()

    async def reset(self, initial_state: Mapping[str, ArrayLike] | None = None) -> None:
        await self._outcome(self._handle.reset(initial_state or {}))

    async def state(self, *names: str) -> dict[str, NDArray[Any]]:
        return await self._outcome(self._handle.state(names))

    async def set_state(self, state: Mapping[str, ArrayLike]) -> None:
        await self._outcome(self._handle.set_state(state))

    def fork(self, *, seed: int | None = None) -> Opening[Stream]:
        checkpoint = self._handle.checkpoint_for_fork()
        return _opening(lambda: self._handle.fork(checkpoint.result(), seed), after=checkpoint)

    async def checkpoint(self) -> bytes:
        return await _result(self._handle.checkpoint())

    async def close(
        self, *, pad: bool | None = None, inputs: Mapping[str, ArrayLike] | None = None
    ) -> list[Result]:
        return await _result(self._handle.close(pad, inputs))

    async def __aenter__(self) -> Stream:
        return self

    async def __aexit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                await self.close()
        finally:
            self._handle.abandon()

    async def _outcome(self, answer: Reply[T]) -> T:
        await answer.waiter()
        return self._handle.outcome(answer)

    async def _submit(self, chunk: Chunk) -> Promise[list[Result]]:
        while oldest := self._handle.obstacle():
            await oldest.waiter()
        return self._handle.submit(chunk)


async def _result(answer: Reply[T]) -> T:
    await answer.waiter()
    return answer.result()


def _opening(open_: Callable[[], Handle], after: Reply[Any] | None = None) -> Opening[Stream]:
    return Opening(lambda: Stream(open_()), lambda stream: stream._handle.abandon(), after)


class Client:
    def __init__(self, service: Service) -> None:
        self._service = service

    @property
    def resumes(self) -> int:
        return self._service.resumes

    async def models(self) -> list[Model]:
        return await asyncio.to_thread(self._service.models)

    async def describe(self, model: str, version: int | None = None) -> Model:
        return await asyncio.to_thread(self._service.describe, model, version)

    def stream(self, model: str, **options: Unpack[StreamOptions]) -> Opening[Stream]:
        return _opening(lambda: self._service.open(model, options))

    async def list_streams(self, **filters: Unpack[StreamFilter]) -> list[StreamStatus]:
        return await asyncio.to_thread(self._service.list_streams, filters)

    def keyed(self, model: str, **options: Unpack[KeyedOptions]) -> AsyncKeyed:
        return AsyncKeyed(lambda: self._service.keyed(model, options))

    async def close(self) -> None:
        await asyncio.to_thread(self._service.close)

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class LocalModel:
    """Chunks of under a millisecond run on the event loop, and longer ones on a thread."""

    def __init__(self, loaded: Loaded) -> None:
        self._loaded = loaded

    def describe(self) -> Model:
        return self._loaded.model

    def stream(self, **options: Unpack[StreamOptions]) -> Opening[Stream]:
        return _opening(lambda: AsyncLocalHandle(self._loaded, options))

    def keyed(self, **options: Unpack[KeyedOptions]) -> AsyncKeyed:
        return AsyncKeyed(lambda: self._loaded.keyed(options))

    async def run(
        self, whole: Whole, *, columns: Columns = (), **options: Unpack[StreamOptions]
    ) -> dict[str, Any]:
        return await asyncio.to_thread(run_whole, self._loaded, whole, columns, options)

    async def close(self) -> None:
        self._loaded.close()

    async def __aenter__(self) -> LocalModel:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __str__(self) -> str:
        return str(self._loaded)


def load(path: str | os.PathLike[str], **options: Unpack[ModelOptions]) -> Opening[LocalModel]:
    return Opening(lambda: LocalModel(Loaded(path, options)), lambda model: model._loaded.close())


def connect(addresses: str | Sequence[str], **options: Unpack[ConnectOptions]) -> Opening[Client]:
    return Opening(
        lambda: Client(Service(addresses, options)), discard=lambda client: client._service.close()
    )
