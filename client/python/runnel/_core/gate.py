"""Paces the streams that ask a server which has been refusing them."""

import time

# With no refusal for this long, a gate is open.
_MEMORY_SECONDS = 5


class Gate:
    """Lets one stream through in each interval, and two more for each that the server takes."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._forget_at = self._next_at = 0.0
        self._credit = 0

    @property
    def open(self) -> bool:
        return time.monotonic() >= self._forget_at

    @property
    def passable(self) -> bool:
        return self._credit > 0 or time.monotonic() >= min(self._next_at, self._forget_at)

    def on_passed(self) -> None:
        self._credit = max(self._credit - 1, 0)
        self._next_at = time.monotonic() + self._interval

    def on_taken(self) -> None:
        self._credit += 2

    def on_refused(self) -> None:
        now = time.monotonic()
        self._credit, self._next_at, self._forget_at = (
            0,
            now + self._interval,
            now + _MEMORY_SECONDS,
        )
