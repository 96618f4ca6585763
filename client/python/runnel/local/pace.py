"""Predicts whether a chunk is too short to be worth another thread."""

# A hand-over costs a tenth of this.
_QUICK_SECONDS = 0.001
_DECAY = 0.9


class Pace:
    """From the time that one model's recent chunks took for their size."""

    def __init__(self) -> None:
        self._seconds = self._bytes = 0.0

    def is_quick(self, size: int) -> bool:
        """False until a chunk has been timed."""
        return size * self._seconds < _QUICK_SECONDS * self._bytes

    def add(self, size: int, seconds: float) -> None:
        self._seconds = _DECAY * self._seconds + seconds
        self._bytes = _DECAY * self._bytes + size
