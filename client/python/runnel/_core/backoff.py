"""Growing, jittered pauses between attempts."""

import random

# Not the shared generator, which a program may seed alike in all of its processes.
RANDOM = random.SystemRandom()


class Backoff:
    """In seconds. The first pause is zero."""

    def __init__(self) -> None:
        self._ceiling = 0.0

    def next(self) -> float:
        pause = self._ceiling * RANDOM.uniform(0.5, 1)
        self._ceiling = min(max(2 * self._ceiling, 0.025), 2.0)
        return pause

    def reset(self) -> None:
        self._ceiling = 0.0
