"""The servers that a client knows."""

from collections.abc import Callable, Iterable, Iterator

from runnel._core.dial import Address
from runnel._core.endpoint import Endpoint
from runnel._core.link import Link
from runnel.errors import RunnelError, UnavailableError


class Pool:
    """Guarded by the router's lock."""

    def __init__(self) -> None:
        self._endpoints: dict[str, Endpoint] = {}

    def __iter__(self) -> Iterator[Endpoint]:
        return iter(self._endpoints.values())

    def endpoint_of(self, link: Link) -> Endpoint:
        return self._endpoints[link.address.socket]

    def links(self) -> list[Link]:
        return [link for endpoint in self for link in endpoint.links]

    def set_addresses(self, addresses: Iterable[Address]) -> None:
        for endpoint in self:
            endpoint.listed = False
        for address in addresses:
            self._endpoints.setdefault(address.socket, Endpoint(address)).listed = True

    def maintain(self, dial: Callable[[Address], Link]) -> float:
        """Keeps a call open to each address. Returns when to call again."""
        again_at = min(endpoint.maintain(dial) for endpoint in self)
        self._endpoints = {e.address.socket: e for e in self if e.listed or e.links}
        return again_at

    def reachable(self, besides: Link | None) -> list[Endpoint]:
        """Those with a call that takes streams, best first."""
        endpoints = [e for e in self if e.accepting not in (None, besides)]
        return sorted(endpoints, key=lambda e: (not e.inviting, not e.room.passable, e.load))

    def recheck(self, since: float) -> bool:
        """Whether a server that is out of reach may be within it in a moment."""
        return sum(endpoint.recheck(since) for endpoint in self) > 0

    def last_error(self) -> RunnelError:
        """Why a server is out of reach."""
        errors = (endpoint.last_error for endpoint in self if endpoint.last_error)
        return next(errors, UnavailableError("no server has answered"))
