"""Times rivals in turns, so that a busy machine slows each alike."""

import time
from collections.abc import Callable, Mapping


def best_of(
    rivals: Mapping[str, Callable[[], object]],
    items: int,
    rounds: int,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """Microseconds for each of the `items` that a call handles, in each rival's best round."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, rival in rivals.items():
            start = clock()
            rival()
            best[name] = min(best[name], (clock() - start) * 1e6 / items)
    return best
