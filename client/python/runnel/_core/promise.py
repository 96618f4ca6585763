"""The answers on which users wait."""

import asyncio
import threading
from collections.abc import Iterable
from concurrent.futures import Future, TimeoutError
from contextlib import suppress
from copy import copy
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Reply(Generic[T]):
    """An outcome to come, for which a thread or a task can wait. It costs less than a Future."""

    _settled = False
    _outcome: Any = None
    _task_waiters: tuple[asyncio.Future[None], ...] = ()

    def __init__(self, owner: object = None) -> None:
        """Keeps `owner` alive until there is an outcome."""
        self._owner = owner
        self._latch = latch = threading.Lock()
        latch.acquire()

    def release(self, outcome: T | Exception) -> None:
        """Ends the waits of threads, but wakes no task and runs no callbacks."""
        if not self._settled:
            # An error that is raised comes to hold its user's frames, so the client shares none.
            outcome = copy(outcome) if isinstance(outcome, Exception) else outcome
            self._outcome, self._settled, self._owner = outcome, True, None
            self._latch.release()

    _finish = release

    def settle(self, outcome: T | Exception) -> None:
        settle_all([(self, outcome)])

    def done(self) -> bool:
        return self._settled

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if not self._settled:
            self._wait(timeout)
        return self._outcome if isinstance(self._outcome, Exception) else None

    def result(self, timeout: float | None = None) -> T:
        if not self._settled:
            self._wait(timeout)
        outcome: T | Exception = self._outcome
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def waiter(self) -> asyncio.Future[None]:
        """Of the running loop. It is done once there is an outcome, and may be cancelled."""
        waiter = asyncio.get_running_loop().create_future()
        self._task_waiters += (waiter,)
        # Checked after, since another thread may settle at any moment.
        if self._settled:
            waiter.set_result(None)
        return waiter

    def _wait(self, timeout: float | None) -> None:
        if timeout is None:
            with self._latch:
                return
        if not self._latch.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX)):
            raise TimeoutError
        self._latch.release()


class Promise(Reply[T], Future[T]):
    """A future that cannot be cancelled, since what it stands for is under way.

    Waiting takes none of Future's locks. Ctrl-C can leave those held, which would stop the thread
    that answers every other stream too.
    """

    def __init__(self, owner: object = None) -> None:
        Future.__init__(self)
        Reply.__init__(self, owner)

    def _finish(self, outcome: T | Exception) -> None:
        self.release(outcome)
        if isinstance(outcome, Exception):
            self.set_exception(self._outcome)
        else:
            self.set_result(outcome)

    def cancel(self) -> bool:
        return False

    def running(self) -> bool:
        return not self._settled


def settle_all(outcomes: Iterable[tuple[Reply[Any], object]]) -> None:
    """Wakes each event loop once, however many of its tasks were waiting."""
    by_loop: dict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = {}
    for reply, outcome in outcomes:
        reply._finish(outcome)
        for waiter in reply._task_waiters:
            by_loop.setdefault(waiter.get_loop(), []).append(waiter)
    for loop, waiters in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_wake, waiters)


def _wake(waiters: list[asyncio.Future[None]]) -> None:
    for waiter in waiters:
        if not waiter.done():
            waiter.set_result(None)
