"""A stream of a loaded model that holds up no event loop."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, TypeVar

from runnel._core.encoder import Encoded
from runnel._core.promise import Promise, Reply
from runnel.local.handle import LocalHandle, attempt
from runnel.local.loaded import Loaded
from runnel.options import DEFAULT_MAX_AHEAD, StreamOptions

T = TypeVar("T")


class AsyncLocalHandle(LocalHandle):
    """Runs quick chunks on the loop. Others go to a thread, as does all that waits behind them."""

    def __init__(self, loaded: Loaded, options: StreamOptions) -> None:
        super().__init__(loaded, options)
        self._max_ahead = options.get("max_ahead", DEFAULT_MAX_AHEAD)
        self._waiting: deque[tuple[Callable[[], Any], Promise[Any]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    def obstacle(self) -> Reply[Any] | None:
        return self._waiting[0][1] if len(self._waiting) >= self._max_ahead else None

    def _command(self, action: Callable[[Encoded], T], encoded: Encoded) -> Promise[T]:
        form, arrays = encoded
        size = sum(len(each) if isinstance(each, bytes) else each.nbytes for each in arrays)
        if not self._waiting and (size == 0 or self._loaded.pace.is_quick(size)):
            return super()._command(partial(self._timed, action, size), encoded)
        self._start_worker()
        # Its sender may reuse the arrays before it runs.
        copied = form, tuple(map(copy, arrays))
        return super()._command(partial(self._timed, action, size), copied)

    def _order(self, job: Callable[[], T]) -> Promise[T]:
        if self._worker is None:
            return super()._order(job)
        promise: Promise[T] = Promise()
        self._waiting.append((job, promise))
        return promise

    def _start_worker(self) -> None:
        self._worker = self._worker or asyncio.get_running_loop().create_task(self._work())

    async def _work(self) -> None:
        # A task may start eagerly, before its first job has been added.
        await asyncio.sleep(0)
        while self._waiting:
            job, promise = self._waiting[0]
            outcome = await asyncio.to_thread(attempt, job)
            self._waiting.popleft()
            promise.settle(outcome)
        self._worker = None

    def _timed(self, action: Callable[[Encoded], T], size: int, encoded: Encoded) -> T:
        start = time.thread_time()
        outcome = action(encoded)
        if size and isinstance(outcome, list):
            self._loaded.pace.add(size, time.thread_time() - start)
        return outcome
