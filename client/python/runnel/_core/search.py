"""Which server a stream that needs one asks next, and for what."""

from dataclasses import dataclass, field
from typing import NamedTuple

from runnel._core.backoff import Backoff
from runnel._core.endpoint import Endpoint
from runnel._core.link import Link
from runnel._core.pool import Pool
from runnel.errors import OverloadedError, RunnelError
from runnel.v1 import runnel_pb2 as pb


class Refusal(NamedTuple):
    error: RunnelError
    # Whether the server would take the stream as an update that its user allows.
    updates: bool = False


class Choice(NamedTuple):
    endpoint: Endpoint
    accept: "pb.Accept"  # Python 3.10 takes it for no type.


@dataclass
class Search:
    """Ends when a server opens the stream, or when the stream need not move after all."""

    # For the log: where the stream was, and why it leaves.
    source: str = ""
    reason: str = ""
    # Since when it has had no server, or no progress on the servers that it had.
    since: float = 0
    retry_at: float = 0
    backoff: Backoff = field(default_factory=Backoff)
    # Until when its server wants it gone: for good in a drain.
    notice_until: float = 0
    # By socket.
    refusals: dict[str, Refusal] = field(default_factory=dict)
    last_error: RunnelError | None = None
    connections_tried: int = 0
    # Where it has been offered and for what, and whether the Open has gone there yet.
    target: Link | None = None
    accept: pb.Accept = pb.ACCEPT_SAME_WEIGHTS
    sent: bool = False

    def choose(self, pool: Pool, home: Link | None) -> Choice | RunnelError | None:
        """For a stream that is not being served. An error is final; None means to wait.

        Every server is asked for the stream's own weights before any is asked for an update.
        """
        reachable = pool.reachable(besides=home)
        for endpoint in reachable:
            if endpoint.address.socket not in self.refusals:
                return Choice(endpoint, pb.ACCEPT_SAME_WEIGHTS)
        refusals = {endpoint: self.refusals[endpoint.address.socket] for endpoint in reachable}
        # A busy server has the weights, and is waited for. A draining one is as good as gone.
        busy = any(isinstance(refusal.error, OverloadedError) for refusal in refusals.values())
        firm = {e: refusal for e, refusal in refusals.items() if not refusal.error.transient}
        if firm and not busy and not pool.recheck(self.since):
            updating = [endpoint for endpoint, refusal in firm.items() if refusal.updates]
            if not updating:
                # A server that has the model says more than one that has not.
                errors = [refusal.error for refusal in firm.values()]
                return min(errors, key=lambda error: isinstance(error, LookupError))
            return next((Choice(e, pb.ACCEPT_UPDATE) for e in updating if e.room.passable), None)
        hopeful = (e for e in reachable if e not in firm and e.room.passable)
        return next((Choice(endpoint, pb.ACCEPT_SAME_WEIGHTS) for endpoint in hopeful), None)
