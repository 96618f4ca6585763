"""One address, the calls to it, and what it has lately refused."""

import math
import time
from collections.abc import Callable, Hashable

from runnel._core.backoff import RANDOM, Backoff
from runnel._core.dial import Address
from runnel._core.gate import Gate
from runnel._core.link import Link
from runnel.errors import RunnelError, UnavailableError

_SHUN_SECONDS = 20
_MAX_LINKS = 4
# How often one stream asks a server that has no room, and one that lacks its model.
_ROOM_SECONDS = 0.05
_MODEL_SECONDS = 1.0
# The time that a new connection is given, to come up and to show what is behind it.
_CONNECTION_SECONDS = 1.0


class Endpoint:
    """Keeps one call that accepts streams, and older ones until theirs have left."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.links: list[Link] = []
        # Whether the names still resolve to this address.
        self.listed = True
        self.last_error: RunnelError | None = None
        self.room = Gate(_ROOM_SECONDS)
        # For each model that the server has lacked.
        self._models: dict[Hashable, Gate] = {}
        self._backoff = Backoff()
        self._redial_at: float | None = None
        self._dialled_at = 0.0
        self._shun_until = 0.0
        self._tie_break = RANDOM.random()

    @property
    def accepting(self) -> Link | None:
        return self.links[-1] if self.links and self.links[-1].accepting else None

    @property
    def connecting(self) -> bool:
        return bool(self.links) and self.links[-1].connecting

    @property
    def inviting(self) -> bool:
        """Whether to bring streams here by choice."""
        return self.listed and bool(self.accepting) and time.monotonic() >= self._shun_until

    @property
    def load(self) -> float:
        """The fraction differs in each client, so that clients with one stream each spread too."""
        return sum(len(link.sessions) + len(link.offers) for link in self.links) + self._tie_break

    def may_ask(self, model: Hashable) -> bool:
        """Whether it is the turn of a stream that can wait."""
        return self.room.passable and (model not in self._models or self._models[model].passable)

    def on_asked(self, model: Hashable) -> None:
        self.room.on_passed()
        if model in self._models:
            self._models[model].on_passed()

    def on_taken(self, model: Hashable) -> None:
        self._backoff.reset()
        self._models.pop(model, None)
        self.room.on_taken()

    def on_no_room(self, link: Link, why: RunnelError) -> None:
        """The server is draining or busy, and has refused a stream or asked one to leave."""
        self.room.on_refused()
        if isinstance(why, UnavailableError):
            link.retire()
        else:
            self._shun_until = time.monotonic() + _SHUN_SECONDS
            self.try_another_connection(link, at_once=False)

    def on_lacking(self, model: Hashable) -> None:
        self._models.setdefault(model, Gate(_MODEL_SECONDS)).on_refused()

    def on_link_down(self, link: Link, why: RunnelError) -> None:
        self.last_error = why
        if not link.retired:
            self._models.clear()

    def recheck(self, since: float) -> bool:
        """Makes sure that an address with no call is dialled after `since`. True until it is."""
        if not self.listed or self.accepting or any(link.silent for link in self.links):
            return False
        if self.connecting:
            return time.monotonic() - self._dialled_at < _CONNECTION_SECONDS
        if self._dialled_at < since:
            self._redial_at = 0
        return self._dialled_at < since

    def try_another_connection(self, link: Link, *, at_once: bool) -> bool:
        """Behind a load balancer, only that can reach another server. False if none is made."""
        now = time.monotonic()
        due = at_once or now - link.started_at >= _CONNECTION_SECONDS
        if due and link.accepting and len(self.links) < _MAX_LINKS:
            link.retire()
            self._backoff.reset()
        return link.retired

    def maintain(self, dial: Callable[[Address], Link]) -> float:
        """Drops finished calls, and starts one if it is time. Returns when to call again."""
        self.links = [link for link in self.links if not link.done]
        self._models = {model: gate for model, gate in self._models.items() if not gate.open}
        for link in self.links:
            if not (self.listed or link.sessions or link.retired):
                link.retire()
        if not self.listed or self.connecting or self.accepting:
            return math.inf
        now = time.monotonic()
        if self._redial_at is None:
            self._redial_at = now + self._backoff.next()
        if now < self._redial_at:
            return self._redial_at
        self._redial_at, self._dialled_at = None, now
        try:
            self.links.append(dial(self.address))
        except RunnelError as error:
            self.last_error = error
            return now
        return math.inf
