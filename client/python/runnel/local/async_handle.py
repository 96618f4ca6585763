"""A stream of a loaded model that holds up no event loop."""

import asyncio
import threading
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
        # While it has any, a thread is working on the first.
        self._waiting: deque[tuple[Callable[[], Any], Promise[Any]]] = deque()
        self._lock = threading.Lock()

    def obstacle(self) -> Reply[Any] | None:
        with self._lock:
            return self._waiting[0][1] if len(self._waiting) >= self._max_ahead else None

    def _command(self, action: Callable[[Encoded], T], encoded: Encoded) -> Promise[T]:
        form, arrays = encoded
        size = sum(len(each) if isinstance(each, bytes) else each.nbytes for each in arrays)
        timed = partial(self._timed, action, size)
        if not self._waiting and (size == 0 or self._loaded.pace.is_quick(size)):
            return super()._command(timed, encoded)
        self._saved = False
        # Its sender may reuse the arrays before it runs.
        return self._defer(partial(self._unless_halted, timed, (form, tuple(map(copy, arrays)))))

    def _order(self, job: Callable[[], T]) -> Promise[T]:
        return self._defer(job) if self._waiting else super()._order(job)

    def _defer(self, job: Callable[[], T]) -> Promise[T]:
        promise: Promise[T] = Promise()
        with self._lock:
            if not self._waiting:
                asyncio.get_running_loop().run_in_executor(None, self._work)
            self._waiting.append((job, promise))
        return promise

    def _work(self) -> None:
        more = True
        while more:
            with self._lock:
                job, promise = self._waiting[0]
            outcome = attempt(job)
            with self._lock:
                self._waiting.popleft()
                more = bool(self._waiting)
            promise.settle(outcome)

    def _timed(self, action: Callable[[Encoded], T], size: int, encoded: Encoded) -> T:
        start = time.thread_time()
        outcome = action(encoded)
        if size and isinstance(outcome, list):
            self._loaded.pace.add(size, time.thread_time() - start)
        return outcome
