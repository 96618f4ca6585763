"""The client's one lock."""

import threading

from runnel._core.promise import settle_all
from runnel._core.session import Outcomes


class Changing:
    """Entered only on the client's own threads. Replies are settled once it has been left."""

    def __init__(self) -> None:
        self.outcomes: Outcomes = []
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        outcomes = self.outcomes[:]
        self.outcomes.clear()
        self._lock.release()
        if outcomes:
            settle_all(outcomes)
