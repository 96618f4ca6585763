"""The chunks of an asyncio `map`, for which one can wait and stop waiting."""

import asyncio
from collections.abc import AsyncIterable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from runnel.values import Chunk


class Source:
    """Takes a chunk only when one is wanted, and runs an asynchronous iterator in one task."""

    def __init__(self, chunks: Iterable[Chunk] | AsyncIterable[Chunk]) -> None:
        self.ended = False
        # What the iterator raised.
        self.error: BaseException | None = None
        self._ready: list[Chunk] = []
        self._wanted = asyncio.Event()
        self._changed = asyncio.Event()
        self._watched: Future[Any] | None = None
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        if isinstance(chunks, AsyncIterable):
            self._task = self._loop.create_task(self._pull(chunks))
        else:
            self._iterator = iter(chunks)

    async def wait(self, answer: Future[Any] | None) -> bool:
        """Whether there is a chunk to take. Returns without one once `answer` is done."""
        if self._task is None:
            try:
                self._ready.append(next(self._iterator))
            except StopIteration:
                self.ended = True
        elif not self._ready:
            self._changed.clear()
            self._wanted.set()
            if answer is not None and answer is not self._watched:
                self._watched = answer
                answer.add_done_callback(self._on_answer)
            await self._changed.wait()
        return bool(self._ready)

    def take(self) -> Chunk:
        return self._ready.pop()

    def close(self) -> None:
        if self._task is not None:
            self._task.cancel()

    def _on_answer(self, _: object) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._changed.set)

    async def _pull(self, chunks: AsyncIterable[Chunk]) -> None:
        try:
            async for chunk in chunks:
                self._ready.append(chunk)
                self._wanted.clear()
                self._changed.set()
                await self._wanted.wait()
        except (Exception, asyncio.CancelledError) as error:
            self.error = error
        finally:
            self.ended = True
            self._changed.set()
