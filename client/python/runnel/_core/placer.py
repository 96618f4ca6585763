"""Keeps each stream on a server. A stream leaves one only once another has opened it."""

import math
import time
from collections.abc import Callable, Hashable

from grpc import StatusCode

from runnel._core.backoff import RANDOM
from runnel._core.codec import codec_for
from runnel._core.link import Link
from runnel._core.notes import Notes
from runnel._core.pool import Pool
from runnel._core.search import Choice, Refusal, Search
from runnel._core.session import Session
from runnel.errors import (
    InvalidArgumentError,
    OverloadedError,
    RunnelError,
    UnavailableError,
    error_for,
)
from runnel.v1 import runnel_pb2 as pb

# Streams that wait look again this often, and less often when they are many.
_SEARCH_SECONDS = 0.01
_SEARCH_SECONDS_FOR_EACH = 0.0001
_LONGEST_SEARCH_SECONDS = 0.25
# How long a move waits for a new checkpoint, which spares the next server a replay.
_CHECKPOINT_SECONDS = 0.5
# An overloaded server repeats its notice sooner than this, for as long as it holds.
_NOTICE_SECONDS = 2
# A new server is filled by degrees.
_MOVES_AT_ONCE = 200
# One address may be a load balancer, with the stream's weights behind another connection.
_CONNECTIONS_TO_TRY = 3
_UPDATES = {
    pb.ON_UPDATE_RESTART: "restarted with a new model",
    pb.ON_UPDATE_KEEP: "took state to a new model",
}


class Placer:
    """Guarded by the router's lock. A stream that has neither a home nor a search is parked."""

    def __init__(
        self,
        pool: Pool,
        notes: Notes,
        timeouts: tuple[float, float],
        end: Callable[[Session, RunnelError | None], None],
    ) -> None:
        """`timeouts` are those to open a stream and to resume one."""
        self.resumes = 0
        self.homes: dict[Session, Link] = {}
        self._pool = pool
        self._notes = notes
        self._timeouts = timeouts
        self._end = end
        self._searches: dict[Session, Search] = {}
        # A search that found a server goes on where it left off if that one fails the stream too.
        self._last_searches: dict[Session, Search] = {}

    def admit(self, session: Session) -> None:
        """Finds a server for a stream that is new, or parked."""
        if session not in self.homes and session not in self._searches:
            self._searches[session] = Search(since=time.monotonic())

    def remove(self, session: Session) -> None:
        if home := self.homes.pop(session, None):
            home.evict(session)
        self._stop_search(session)
        self._last_searches.pop(session, None)

    def search(self) -> float:
        """Takes the next step for each stream whose time has come. Returns when to call again."""
        now = time.monotonic()
        pause = _SEARCH_SECONDS + _SEARCH_SECONDS_FOR_EACH * len(self._searches)
        pause = min(pause, _LONGEST_SEARCH_SECONDS)
        for session, search in list(self._searches.items()):
            if now >= search.retry_at and not search.sent:
                search.retry_at = now + pause * RANDOM.uniform(0.5, 1)
                self._step(session, search, now)
        return now + _SEARCH_SECONDS if self._searches else math.inf

    def rebalance(self) -> None:
        """Offers others some streams of the servers that have more than their share."""
        loads = {endpoint: endpoint.load for endpoint in self._pool}
        targets = [endpoint for endpoint in self._pool if endpoint.inviting]
        for source in self._pool:
            moves = 0
            for session in (each for link in source.links for each in link.sessions.values()):
                lighter = [e for e in targets if not source.listed or loads[e] + 1 < loads[source]]
                if not lighter or moves == _MOVES_AT_ONCE:
                    break
                journal = session.journal
                if not journal.resumable or journal.closing or session in self._searches:
                    continue
                model = _model_of(session, pb.ACCEPT_UNSPECIFIED)
                willing = (endpoint for endpoint in lighter if endpoint.may_ask(model))
                if target := min(willing, key=loads.__getitem__, default=None):
                    reason = "to spread the load" if source.listed else "its name has dropped it"
                    search = self._searches[session] = Search(source.address.socket, reason)
                    self._offer(session, search, Choice(target, pb.ACCEPT_UNSPECIFIED), fresh=True)
                    loads[target] += 1
                    loads[source] -= 1
                    moves += 1

    def on_checkpoint(self, session: Session) -> None:
        search = self._searches.get(session)
        if search and search.target and not search.sent:
            self._send(session, search)

    def on_notice(self, link: Link, session: Session, why: RunnelError) -> None:
        self._pool.endpoint_of(link).on_no_room(link, why)
        if session.journal.resumable:
            search = self._searches.setdefault(session, Search(link.address.socket))
            if search.notice_until < math.inf:
                lasts = _NOTICE_SECONDS if isinstance(why, OverloadedError) else math.inf
                search.notice_until, search.reason = time.monotonic() + lasts, str(why)

    def on_silent(self, link: Link) -> None:
        why = UnavailableError(f"{link.address.authority}: the server does not answer")
        # Behind a load balancer, a new connection reaches another server.
        link.retire()
        for session in list(link.offers.values()):
            search = self._searches[session]
            self._withdraw(session, search)
            search.last_error, search.refusals[link.address.socket] = why, Refusal(why)
        for session in link.sessions.values():
            self._notes.warn(f"got no word from {link.address.socket}")
            if session.journal.resumable:
                search = self._searches.setdefault(session, Search(link.address.socket))
                search.reason, search.retry_at = "the server does not answer", 0
                search.since = time.monotonic()
                search.refusals[link.address.socket] = Refusal(why)

    def on_link_down(self, link: Link, why: RunnelError) -> None:
        self._pool.endpoint_of(link).on_link_down(link, why)
        for session in list(link.offers.values()):
            search = self._searches[session]
            self._withdraw(session, search)
            search.last_error = why
            search.retry_at = time.monotonic() + search.backoff.next()
        for session in list(link.sessions.values()):
            self._notes.warn(f"lost {link.address.socket}: {_cause(why, link)}")
            self.on_lost(session, why)

    def on_closed(self, link: Link, session: Session, why: RunnelError | None) -> None:
        """The stream's home has closed it."""
        journal = session.journal
        idle = why is not None and why.code == StatusCode.DEADLINE_EXCEEDED
        if why is None or (idle and journal.resumable and not session.waiting):
            self._leave_home(session)
            return self._end(session, None) if why is None else self._stop_search(session)
        if not idle:
            self._pool.endpoint_of(link).on_no_room(link, why)
        self.on_lost(session, why)
        if not idle and (search := self._searches.get(session)):
            search.refusals[link.address.socket] = Refusal(why)
        return None

    def on_lost(self, session: Session, why: RunnelError, *, evict: bool = False) -> None:
        journal, now = session.journal, time.monotonic()
        source = self._leave_home(session, evict=evict).address.socket
        if journal.closing and journal.settled:
            return self._end(session, None)
        if not journal.resumable:
            return self._end(session, why)
        search = self._searches.setdefault(session, Search(source))
        search.reason, search.last_error, search.since = str(why), why, now
        search.refusals.clear()
        last = self._last_searches.pop(session, None)
        # A server that is only busy is worth waiting for.
        if last is not None and not session.progressed and not isinstance(why, OverloadedError):
            search.since, search.backoff = last.since, last.backoff
        search.retry_at = now + search.backoff.next()
        return None

    def on_opened(self, link: Link, session: Session, opened: pb.Opened) -> None:
        """An offer has been taken."""
        journal, search, home = session.journal, self._searches[session], self.homes.get(session)
        if (model := _model_in(opened, link, session.terms.model)) is None:
            link.retire()
            return self._withdraw(session, search)
        if not journal.fits(opened.max_message_bytes or journal.max_message_bytes):
            why = InvalidArgumentError(f"{link.address.authority} takes no chunks so large")
            link.evict(session)
            return self._on_refused(link, session, Refusal(why))
        resuming = journal.ever_opened
        asked_for = _model_of(session, search.accept)
        if (opened.update and home and not home.silent) or not journal.on_opened(opened):
            return self._withdraw(session, search)
        self._pool.endpoint_of(link).on_taken(asked_for)
        if home is not None:
            home.evict(session)
        self.homes[session] = link
        del self._searches[session]
        session.progressed = home is not None or not journal.unanswered
        self._last_searches[session] = search
        codec = codec_for(model, session.terms.encoding, session.terms.channels)
        session.on_opened(codec, names_state=opened.HasField("model"))
        link.attach(session)
        if resuming:
            self.resumes += 1
            self._note_move(search, link, opened.update)
        return None

    def on_refused(self, link: Link, session: Session, closed: pb.Closed) -> None:
        """An offer has not been taken."""
        allowed = [pb.ON_UPDATE_KEEP, *[pb.ON_UPDATE_RESTART] * session.terms.allow_restart]
        link.detach(session)
        error = error_for(closed.code, closed.message)
        self._on_refused(link, session, Refusal(error, closed.on_update in allowed))

    def _on_refused(self, link: Link, session: Session, refusal: Refusal) -> None:
        search, endpoint = self._searches[session], self._pool.endpoint_of(link)
        search.target, search.sent, search.retry_at = None, False, 0
        search.last_error = why = refusal.error
        session.journal.withdraw()
        if why.transient:
            endpoint.on_no_room(link, why)
            # A server that is only busy is worth waiting for.
            if isinstance(why, OverloadedError) and session.journal.ever_opened:
                search.since = time.monotonic()
            if search.accept == pb.ACCEPT_UPDATE and not isinstance(why, UnavailableError):
                return
        elif session.journal.ever_opened:
            endpoint.on_lacking(_model_of(session, search.accept))
            if search.accept == pb.ACCEPT_UNSPECIFIED:
                return
            if search.accept == pb.ACCEPT_UPDATE:
                refusal = Refusal(why)
            elif self._tries_another_connection(link, session, search):
                return
        search.refusals[link.address.socket] = refusal

    def _tries_another_connection(self, link: Link, session: Session, search: Search) -> bool:
        if sum(endpoint.listed for endpoint in self._pool) > 1:
            return False
        endpoint = self._pool.endpoint_of(link)
        if self._served(session):
            return endpoint.try_another_connection(link, at_once=False)
        search.connections_tried += 1
        more = search.connections_tried < _CONNECTIONS_TO_TRY
        return more and endpoint.try_another_connection(link, at_once=True)

    def _served(self, session: Session) -> bool:
        return session in self.homes and not self.homes[session].silent

    def _step(self, session: Session, search: Search, now: float) -> None:
        journal, home = session.journal, self.homes.get(session)
        if search.target is not None:
            return self._send(session, search)
        if self._served(session):
            return self._step_while_served(session, search, now)
        if journal.closing and journal.settled:
            return self._end(session, None)
        timeout = self._timeouts[journal.ever_opened]
        if home is None and now - search.since > timeout:
            why = search.last_error or self._pool.last_error()
            verb = "resumed" if journal.ever_opened else "opened"
            message = f"no server {verb} the stream in {timeout:g} s: {why}"
            return self._end(session, error_for(why.code, message))
        choice = search.choose(self._pool, home)
        if isinstance(choice, Choice):
            self._offer(session, search, choice, fresh=False)
        elif choice is not None and home is None:
            self._end(session, choice)
        elif choice is not None:
            # Its own server may yet wake.
            search.refusals.clear()
            search.retry_at = now + search.backoff.next()
        return None

    def _step_while_served(self, session: Session, search: Search, now: float) -> None:
        if now >= search.notice_until:
            return self._stop_search(session)
        search.refusals.clear()
        model = _model_of(session, pb.ACCEPT_SAME_WEIGHTS)
        for endpoint in self._pool.reachable(besides=self.homes[session]):
            if endpoint.may_ask(model):
                choice = Choice(endpoint, pb.ACCEPT_SAME_WEIGHTS)
                return self._offer(session, search, choice, fresh=search.notice_until == math.inf)
        return None

    def _offer(self, session: Session, search: Search, choice: Choice, *, fresh: bool) -> None:
        """With `fresh`, first asks the stream's home for a checkpoint."""
        endpoint = choice.endpoint
        search.target, search.accept = endpoint.accepting, choice.accept
        assert search.target is not None
        search.target.reserve(session)
        endpoint.on_asked(_model_of(session, choice.accept))
        if not (fresh and session.journal.answered_since_checkpoint):
            return self._send(session, search)
        if not session.journal.checkpoint_due:
            session.journal.request_checkpoint()
            session.wake(session)
        search.retry_at = time.monotonic() + _CHECKPOINT_SECONDS
        return None

    def _send(self, session: Session, search: Search) -> None:
        assert search.target is not None
        search.sent = True
        search.target.open(session, session.journal.offer(search.accept))

    def _withdraw(self, session: Session, search: Search) -> None:
        if search.target is not None:
            search.target.evict(session)
        search.target, search.sent, search.retry_at = None, False, 0
        session.journal.withdraw()

    def _stop_search(self, session: Session) -> None:
        if search := self._searches.pop(session, None):
            self._withdraw(session, search)

    def _leave_home(self, session: Session, *, evict: bool = False) -> Link:
        home = self.homes.pop(session)
        (home.evict if evict else home.detach)(session)
        session.journal.on_lost()
        session.wake = session.wake_router
        # An order may have woken only the old home.
        session.wake(session)
        return home

    def _note_move(self, search: Search, link: Link, update: pb.OnUpdate) -> None:
        route = f"from {search.source} to " if search.source else "to "
        route += link.address.socket + (f": {search.reason}" if search.reason else "")
        if update:
            self._notes.warn(f"{_UPDATES[update]}, on moving {route}")
        elif search.source:
            self._notes.info(f"moved {route}")


def _cause(why: RunnelError, link: Link) -> str:
    return str(why).removeprefix(f"{link.address.authority}: ")


def _model_of(session: Session, accept: pb.Accept) -> Hashable:
    """The same for the streams that a server would take or refuse alike."""
    if not session.journal.ever_opened:
        return None
    return session.codec.identity, accept


def _model_in(opened: pb.Opened, link: Link, name: str) -> pb.Model | None:
    """A server of release 0.1.0 does not say in Opened, so its list has to."""
    if opened.HasField("model"):
        return opened.model
    listed = (m for m in link.listing.models if (m.name, m.version) == (name, opened.version))
    return next(listed, None)
