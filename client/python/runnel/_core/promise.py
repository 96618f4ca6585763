"""The futures on which users wait."""

import threading
from concurrent.futures import Future, TimeoutError
from copy import copy
from typing import Any, TypeVar

T = TypeVar("T")


class Promise(Future[T]):
    """A future that cannot be cancelled, since what it stands for is under way.

    Waiting takes none of Future's locks. Ctrl-C can leave those held, which would stop the thread
    that answers every other stream too.
    """

    def __init__(self, owner: object = None) -> None:
        """Keeps `owner` alive until there is an outcome."""
        super().__init__()
        self._owner = owner
        self._settled = False
        self._outcome: Any = None
        self._latch = threading.Lock()
        self._latch.acquire()

    def release(self, outcome: T | Exception) -> None:
        """Ends the waits, but runs no callbacks."""
        if not self._settled:
            # An error that is raised comes to hold its user's frames, so the client shares none.
            outcome = copy(outcome) if isinstance(outcome, Exception) else outcome
            self._outcome, self._settled, self._owner = outcome, True, None
            self._latch.release()

    def settle(self, outcome: T | Exception) -> None:
        self.release(outcome)
        if isinstance(outcome, Exception):
            self.set_exception(self._outcome)
        else:
            self.set_result(outcome)

    def cancel(self) -> bool:
        return False

    def running(self) -> bool:
        return not self._settled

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

    def _wait(self, timeout: float | None) -> None:
        if timeout is None:
            with self._latch:
                return
        if not self._latch.acquire(timeout=min(max(timeout, 0), threading.TIMEOUT_MAX)):
            raise TimeoutError
        self._latch.release()
