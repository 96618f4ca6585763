"""The servers that a client knows, and which of them each stream should be on."""

import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from runnel._core.backoff import RANDOM, Backoff
from runnel._core.dial import Address
from runnel._core.link import Link
from runnel.errors import RunnelError, UnavailableError

_SHUN_SECONDS = 20
_MAX_LINKS = 4
# Each move pauses its stream for two round trips, so a new server is filled by degrees.
_MOVES_AT_ONCE = 200


class Endpoint:
    """One address. Keeps one call that accepts streams, and older ones until theirs have left."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self.links: list[Link] = []
        # Whether the names still resolve to this address.
        self.listed = True
        self.backoff = Backoff()
        self.last_error: RunnelError | None = None
        self._redial_at: float | None = None
        self._shun_until = 0.0
        self._tie_break = RANDOM.random()

    @property
    def accepting(self) -> bool:
        return bool(self.links) and self.links[-1].accepting

    @property
    def connecting(self) -> bool:
        return bool(self.links) and self.links[-1].connecting

    @property
    def inviting(self) -> bool:
        """Whether to bring streams here by choice."""
        return self.listed and self.accepting and time.monotonic() >= self._shun_until

    @property
    def load(self) -> float:
        """The fraction differs in each client, so that clients with one stream each spread too."""
        return sum(len(link.sessions) for link in self.links) + self._tie_break

    def maintain(self, dial: Callable[["Endpoint"], Link]) -> float:
        """Drops finished calls, and starts one if it is time. Returns when to call again."""
        self.links = [link for link in self.links if not link.done]
        for link in self.links:
            if not self.listed and not link.sessions:
                link.retire()
        if not self.listed or self.connecting or self.accepting:
            return math.inf
        now = time.monotonic()
        if self._redial_at is None:
            self._redial_at = now + self.backoff.next()
        if now < self._redial_at:
            return self._redial_at
        self._redial_at = None
        try:
            self.links.append(dial(self))
        except RunnelError as error:
            self.last_error = error
            return now
        return math.inf

    def on_refused(self, link: Link, why: RunnelError) -> None:
        """A stream was refused or handed back on `link`."""
        draining = isinstance(why, UnavailableError)
        if not draining:
            self._shun_until = time.monotonic() + _SHUN_SECONDS
        # Behind a load balancer, only a new connection can reach another server.
        if draining or len(self.links) < _MAX_LINKS:
            link.retire()


class Pool:
    """Guarded by the router's lock."""

    def __init__(self) -> None:
        self._endpoints: dict[str, Endpoint] = {}

    def __iter__(self) -> Iterator[Endpoint]:
        return iter(self._endpoints.values())

    def set_addresses(self, addresses: Iterable[Address]) -> None:
        for endpoint in self:
            endpoint.listed = False
        for address in addresses:
            self._endpoints.setdefault(address.socket, Endpoint(address)).listed = True

    def maintain(self, dial: Callable[[Endpoint], Link]) -> float:
        """Keeps a call open to each address. Returns when to call again."""
        again_at = min(endpoint.maintain(dial) for endpoint in self)
        self._endpoints = {e.address.socket: e for e in self if e.listed or e.links}
        return again_at

    def choose(self, refused_by: set[str]) -> Link | None:
        """The least loaded call, by preference to a server that has not refused the stream."""
        best = min(
            (endpoint for endpoint in self if endpoint.accepting),
            key=lambda e: (e.address.socket in refused_by, not e.inviting, e.load),
            default=None,
        )
        return best.links[-1] if best else None

    def rebalance(self) -> None:
        """Asks some streams to leave the servers that have more than their share."""
        targets = [endpoint for endpoint in self if endpoint.inviting]
        if not targets:
            return
        loads = {endpoint: endpoint.load for endpoint in self}
        for endpoint in self:
            movable = (
                (link, session)
                for link in endpoint.links
                for session in link.sessions.values()
                if session.journal.resumable
                and not (session.journal.leaving or session.journal.closing)
            )
            for link, session in islice(movable, _MOVES_AT_ONCE):
                lightest = min(targets, key=loads.__getitem__)
                if endpoint.listed and loads[endpoint] <= loads[lightest] + 1:
                    break
                loads[lightest] += 1
                loads[endpoint] -= 1
                session.journal.leave()
                link.wake(session)

    def all_refused(self, refused_by: set[str]) -> bool:
        return all(e.address.socket in refused_by for e in self if e.accepting)

    def last_error(self) -> RunnelError:
        """Why a server is out of reach."""
        errors = (endpoint.last_error for endpoint in self if endpoint.last_error)
        return next(errors, UnavailableError("no server has answered"))
