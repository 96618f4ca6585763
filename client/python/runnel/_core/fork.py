"""What becomes of clients when their process forks."""

import os
import re
from weakref import WeakKeyDictionary

import grpc

from runnel._core.router import Router
from runnel.errors import ForkError

# In earlier releases a child that uses gRPC after its parent has may hang, or crash the parent.
_FIRST_SAFE_GRPCIO = (1, 86)

_clients: WeakKeyDictionary[Router, object] = WeakKeyDictionary()
# Never freed: that would close channels, on sockets that the parent still uses.
_inherited: list[object] = []
_connected = False
_parent_connected = False


def register(router: Router, channels: object) -> None:
    """Call before a client's first use of gRPC. `channels` holds those that the router does not."""
    global _connected
    version = tuple(map(int, re.findall(r"\d+", grpc.__version__)[:2]))
    if _parent_connected and version < _FIRST_SAFE_GRPCIO:
        raise ForkError(
            f"this process was forked after its parent had connected, which grpcio "
            f"{grpc.__version__} does not survive. Install grpcio 1.86 or later, fork before the "
            'first connect, or use multiprocessing.get_context("spawn")'
        )
    _connected = True
    _clients[router] = channels


def _after_fork_in_child() -> None:
    global _parent_connected
    _parent_connected = _connected
    error = ForkError("the client belongs to the process that forked this one; connect anew")
    for router, channels in list(_clients.items()):
        _inherited.append((router, channels))
        router.disown(error)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork_in_child)
