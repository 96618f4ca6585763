"""The client's log, which has one line for all the streams that met the same thing."""

import logging
from collections import Counter

_LOG = logging.getLogger("runnel")


class Notes:
    """Guarded by the router's lock, and written without it."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[int, str]] = Counter()

    def info(self, what: str) -> None:
        """`what` follows "3 streams"."""
        self._counts[logging.INFO, what] += 1

    def warn(self, what: str) -> None:
        self._counts[logging.WARNING, what] += 1

    def take(self) -> "Notes":
        taken = Notes()
        taken._counts, self._counts = self._counts, taken._counts
        return taken

    def write(self) -> None:
        for (level, what), count in self._counts.items():
            _LOG.log(level, "%d %s %s", count, "stream" if count == 1 else "streams", what)
