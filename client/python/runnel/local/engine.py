"""Imports the engine, which comes in a wheel of its own."""

import functools
import importlib
import importlib.util
import os
from collections.abc import Iterator
from contextlib import contextmanager

from runnel.version import VERSION

_MODULE = "_runnel_engine"
_ADVICE = (
    "In a checkout of Runnel, `./dev package` builds it, and `pip install build/wheels/*.whl` "
    "installs it with its client. docs/python.md has the other ways"
)


@functools.cache
def require_engine() -> None:
    """After this, `import _runnel_engine` is safe."""
    if importlib.util.find_spec(_MODULE) is None:
        raise ModuleNotFoundError(
            f"runnel.load needs the runnel-engine wheel, which is for Linux. {_ADVICE}",
            name=_MODULE,
        )
    with _one_cpu():
        found = importlib.import_module(_MODULE).VERSION
    if found != VERSION:
        raise ImportError(
            f"runnel-engine is {found}, but runnel-client {VERSION} needs its own. {_ADVICE}"
        )


@contextmanager
def _one_cpu() -> Iterator[None]:
    """As OpenBLAS loads, it starts a thread for each CPU that it sees. The engine uses none."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)
