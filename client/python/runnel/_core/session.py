"""All that the client keeps for one stream."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

from runnel._core.backoff import Backoff
from runnel._core.codec import Codec
from runnel._core.journal import Journal
from runnel.errors import RunnelError
from runnel.values import Result

if TYPE_CHECKING:
    from runnel._core.link import Link

T = TypeVar("T")


def promise() -> Future[T]:
    """A future that cannot be cancelled, since what it stands for is under way."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()
    return future


@dataclass
class Search:
    """The search for a server, which ends when the stream makes progress."""

    since: float
    retry_at: float = 0
    backoff: Backoff = field(default_factory=Backoff)
    refused_by: set[str] = field(default_factory=set)
    last_error: RunnelError | None = None


@dataclass(eq=False)
class Session:
    """Guarded by the router's lock."""

    journal: Journal
    codec: Codec
    # Gives the model's version.
    opened: Future[int] = field(default_factory=promise)
    answers: deque[Future[list[Result]]] = field(default_factory=deque)
    checkpoints: list[Future[bytes]] = field(default_factory=list)
    # Gives the results of padding.
    closed: Future[list[Result]] = field(default_factory=promise)
    padding: list[Result] | RunnelError = field(default_factory=list)
    # What further use raises, once the stream is over.
    ending: RunnelError | None = None

    # The call that carries the stream, if any, and its number there.
    link: "Link | None" = None
    id: int = 0
    # Closed by a server for being idle. It opens again when there is something to send.
    parked: bool = False
    search: Search | None = None
