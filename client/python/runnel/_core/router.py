"""Carries events to streams, and finds a server for each stream that has none."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import Any

from grpc import StatusCode

from runnel._core.dial import Dialer
from runnel._core.link import Link
from runnel._core.pool import Endpoint, Pool
from runnel._core.session import Search, Session
from runnel.errors import ClosedError, OverloadedError, RunnelError, error_for
from runnel.v1 import runnel_pb2 as pb
from runnel.values import Result

_FIRST_CONNECTIONS_SECONDS = 0.2
_REBALANCE_SECONDS = 1.0
_SEARCH_SECONDS = 0.01


class Router:
    """One lock guards the router, its pool and every session. Call within `changing()`."""

    def __init__(self, dialer: Dialer) -> None:
        self.dialer = dialer
        self.lock = threading.Lock()
        self.resumes = 0
        self._pool = Pool()
        self._pool_changed = threading.Condition(self.lock)
        self._stop = threading.Event()
        self._sessions: set[Session] = set()
        self._homeless: list[Session] = []
        self._outcomes: list[tuple[Future[Any], object]] = []
        self._pool.set_addresses(dialer.resolve())
        with self.lock:
            self._pool.maintain(self._dial)
            for work in self._maintain, self._resolve:
                threading.Thread(target=work, name="runnel-router", daemon=True).start()
            # Gives each address a moment to connect, so that the first streams are spread.
            self._pool_changed.wait_for(
                lambda: not any(endpoint.connecting for endpoint in self._pool),
                _FIRST_CONNECTIONS_SECONDS,
            )

    @property
    def closed(self) -> bool:
        return self._stop.is_set()

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Holds the lock. Futures complete after it, since they run their owners' callbacks."""
        with self.lock:
            yield
            outcomes, self._outcomes = self._outcomes, []
        for future, outcome in outcomes:
            if isinstance(outcome, RunnelError):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)

    def close(self) -> None:
        """Call without the lock."""
        with self.changing():
            self._stop.set()
            self._pool_changed.notify_all()
            for session in list(self._sessions):
                self.end(session, ClosedError("the client is closed"))
            links = [link for endpoint in self._pool for link in endpoint.links]
        for link in links:
            link.cancel()

    def admit(self, session: Session) -> None:
        """Finds a server for a new session."""
        if self.closed:
            raise ClosedError("the client is closed")
        self._sessions.add(session)
        if not self._place(session):
            self._homeless.append(session)
            self._pool_changed.notify_all()

    def push(self, session: Session) -> None:
        """Sends what the session's journal has gained."""
        if session.link is not None:
            session.link.wake(session)
        elif session.journal.closing and session.journal.settled:
            self.end(session, None)
        elif session.parked:
            session.parked = False
            self.admit(session)

    def end(self, session: Session, error: RunnelError | None) -> None:
        if session.ending is not None:
            return
        session.ending = error or ClosedError("the stream is closed")
        self._sessions.discard(session)
        if session.link is not None:
            session.link.evict(session)
        waiting: list[Future[Any]] = [*session.answers, *session.checkpoints]
        if not session.journal.ever_opened:
            waiting.append(session.opened)
        self._outcomes += [(future, session.ending) for future in waiting]
        self._outcomes.append((session.closed, error or session.padding))
        session.answers.clear()
        session.checkpoints.clear()

    def on_link_up(self) -> None:
        self._pool_changed.notify_all()

    def on_link_down(self, link: Link, why: RunnelError) -> None:
        link.endpoint.last_error = why
        for session in list(link.sessions.values()):
            self._on_lost(link, session, why)
        self._pool_changed.notify_all()

    def on_event(self, link: Link, session: Session, event: pb.Event) -> None:
        journal = session.journal
        kind = event.WhichOneof("kind")
        if kind == "result":
            if journal.on_result(event.result.sequence):
                self._deliver(session, session.codec.read(event.result))
        elif kind == "checkpoint":
            self._on_checkpoint(session, event.checkpoint)
        elif kind == "failure":
            self._on_failure(session, event.failure)
        elif kind == "opened":
            self._on_opened(link, session, event.opened)
        elif kind == "closed":
            self._on_closed(link, session, event.closed)
        if session.link is link and journal.peek() is not None:
            link.wake(session)

    def _on_opened(self, link: Link, session: Session, opened: pb.Opened) -> None:
        if session.journal.ever_opened:
            self.resumes += 1
        else:
            self._outcomes.append((session.opened, opened.version))
        session.journal.on_opened(opened)
        link.endpoint.backoff.reset()
        if not session.journal.unanswered:
            session.search = None

    def _on_checkpoint(self, session: Session, checkpoint: pb.Checkpoint) -> None:
        session.journal.on_checkpoint(checkpoint)
        while session.checkpoints and not session.journal.checkpoint_due:
            self._outcomes.append((session.checkpoints.pop(), session.journal.checkpoint))

    def _on_failure(self, session: Session, failure: pb.Failure) -> None:
        try:
            for answer in session.journal.on_failure(failure):
                self._deliver(session, answer)
        except RunnelError as error:
            self.end(session, error)

    def _on_closed(self, link: Link, session: Session, closed: pb.Closed) -> None:
        journal = session.journal
        if closed.HasField("checkpoint"):
            self._on_checkpoint(session, closed.checkpoint)
        why = error_for(closed.code, closed.message) if closed.code else None
        if why is None and not journal.leaving:
            link.detach(session)
            return self.end(session, None)
        idle = why is not None and why.code == StatusCode.DEADLINE_EXCEEDED
        if idle and journal.resumable and journal.settled and not journal.closing:
            link.detach(session)
            session.parked = True
            return None
        # A first open that is merely wrong says nothing about the server.
        if why is not None and not idle and (why.transient or journal.ever_opened):
            link.endpoint.on_refused(link, why)
        # A server that is only busy is worth waiting for.
        if isinstance(why, OverloadedError) and journal.ever_opened and session.search:
            session.search.since = time.monotonic()
        return self._on_lost(link, session, why)

    def _on_lost(self, link: Link, session: Session, why: RunnelError | None) -> None:
        journal = session.journal
        search = session.search = session.search or Search(since=time.monotonic())
        link.detach(session)
        if journal.closing and journal.settled:
            return self.end(session, None)
        if why is not None:
            search.refused_by.add(link.endpoint.address.socket)
            search.last_error = why
            all_refused = self._pool.all_refused(search.refused_by)
            # In a rollout, one replica may have the weights or the token that another lacks.
            if not journal.resumable if journal.ever_opened else all_refused and not why.transient:
                return self.end(session, why)
            if all_refused:
                search.refused_by.clear()
        search.retry_at = time.monotonic() + search.backoff.next()
        self._homeless.append(session)
        return self._pool_changed.notify_all()

    def _deliver(self, session: Session, answer: list[Result] | RunnelError) -> None:
        session.search = None
        if session.answers:
            self._outcomes.append((session.answers.popleft(), answer))
        else:
            session.padding = answer

    def _place(self, session: Session) -> bool:
        """False if the session must wait on."""
        if session.ending is not None:
            return True
        now = time.monotonic()
        search = session.search = session.search or Search(since=now)
        resuming = session.journal.ever_opened
        timeout = self.dialer.resume_timeout if resuming else self.dialer.connect_timeout
        if now - search.since > timeout:
            why = search.last_error or self._pool.last_error()
            verb = "resumed" if resuming else "opened"
            message = f"no server {verb} the stream in {timeout:g} s: {why}"
            self.end(session, error_for(why.code, message))
            return True
        link = self._pool.choose(search.refused_by) if now >= search.retry_at else None
        if link is not None:
            link.attach(session)
        return link is not None

    def _dial(self, endpoint: Endpoint) -> Link:
        return Link(endpoint, self)

    def _maintain(self) -> None:
        rebalance_at = 0.0
        while True:
            with self.changing():
                if self.closed:
                    return
                again_at = self._pool.maintain(self._dial)
                self._homeless = [each for each in self._homeless if not self._place(each)]
                now = time.monotonic()
                if now >= rebalance_at:
                    self._pool.rebalance()
                    rebalance_at = now + _REBALANCE_SECONDS
                again_at = min(again_at, now + _SEARCH_SECONDS if self._homeless else rebalance_at)
                if not self._outcomes:
                    self._pool_changed.wait(again_at - now)

    def _resolve(self) -> None:
        while not self._stop.wait(self.dialer.resolve_interval):
            # The addresses that are known stay in use while the look-up fails.
            with suppress(RunnelError):
                addresses = self.dialer.resolve()
                with self.changing():
                    self._pool.set_addresses(addresses)
                    self._pool_changed.notify_all()
