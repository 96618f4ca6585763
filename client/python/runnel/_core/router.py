"""The client's lock and threads, which carry orders to servers and events to streams."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from queue import Empty, SimpleQueue

from runnel._core.changing import Changing
from runnel._core.dial import Address, Dialer
from runnel._core.journal import Journal
from runnel._core.link import WATCHES_TO_SILENCE, Link
from runnel._core.notes import Notes
from runnel._core.placer import Placer
from runnel._core.pool import Pool
from runnel._core.promise import Reply
from runnel._core.session import Session, Terms
from runnel.errors import ClosedError, RunnelError, error_for
from runnel.v1 import runnel_pb2 as pb

_FIRST_CONNECTIONS_SECONDS = 0.2
_SWEEP_SECONDS = 0.2
_REBALANCE_SECONDS = 1.0
# How late a chunk's deadline may be noticed.
_DEADLINE_SECONDS = 0.005


class Router:
    """One lock guards the router, its pool and every session.

    The methods down to `disown` take no lock: they suit a user's thread, and a finalizer.
    """

    def __init__(self, dialer: Dialer) -> None:
        # What use of the client raises, once it is over.
        self.ending: RunnelError | None = None
        self._dialer = dialer
        self.changing = Changing()
        self._pool = Pool()
        self._notes = Notes()
        timeouts = dialer.connect_timeout, dialer.resume_timeout
        self._placer = Placer(self._pool, self._notes, timeouts, self._end)
        self._sessions: set[Session] = set()
        # Those with a chunk timeout, and when to look at them.
        self._timed: set[Session] = set()
        self._expire_at = math.inf
        # For the router's thread, to run with the lock. None only wakes it.
        self._tasks: SimpleQueue[Callable[[], None] | None] = SimpleQueue()
        self._connected: Reply[None] = Reply()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._maintain, name="runnel-router", daemon=True)

    @property
    def resumes(self) -> int:
        return self._placer.resumes

    def start(self) -> None:
        self._pool.set_addresses(self._dialer.resolve())
        self._thread.start()
        threading.Thread(target=self._resolve, name="runnel-resolver", daemon=True).start()
        # Gives each address a moment to connect, so that the first streams are spread.
        self._connected.result()

    def new_session(self, journal: Journal, terms: Terms) -> Session:
        return Session(journal, terms, self.changing.outcomes, self._wake)

    def admit(self, session: Session) -> None:
        self._tasks.put(partial(self._admit, session))
        # Checked after, since the router may stop at any moment and then runs no more tasks.
        if self.ending is not None:
            raise copy(self.ending)

    def order(self, session: Session, order: Callable[[], None]) -> None:
        """For all but chunks. It is seen at once, even if the stream's link cannot write."""
        session.orders.append(order)
        self._wake(session)

    def abandon(self, session: Session) -> None:
        if session.ending is None:
            self._tasks.put(partial(self._end, session, None))

    def stop(self) -> None:
        self.ending = self.ending or ClosedError("the client is closed")
        self._tasks.put(None)

    def join(self) -> None:
        """Follows `stop`, and waits for the threads. One of them may be running this callback."""
        for thread in self._thread, *(link.thread for link in self._pool.links()):
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()

    def disown(self, error: RunnelError) -> None:
        """In a forked child, where the threads are gone and the connections are the parent's."""
        self.ending = error
        for session in self._sessions:
            session.disown(error)

    def take_orders(self, session: Session) -> None:
        session.take_orders()
        if session in self._placer.homes:
            session.wake(session)
        elif session.ending is not None:
            return
        elif session.journal.closing and session.journal.settled:
            self._end(session, None)
        elif session.waiting:
            self._placer.admit(session)
            self._tasks.put(None)

    def on_link_up(self) -> None:
        self._tasks.put(None)

    def on_link_down(self, link: Link, why: RunnelError) -> None:
        self._placer.on_link_down(link, why)
        self._tasks.put(None)

    def on_events(self, link: Link, events: Sequence[pb.Event]) -> None:
        for event in events:
            if (session := link.sessions.get(event.stream)) is None:
                self._on_offer_event(link, event)
                continue
            journal = session.journal
            try:
                if event.HasField("result"):
                    session.on_result(event.result)
                    if not journal.closing:
                        continue
                else:
                    self._on_other_event(link, session, event)
            except RunnelError as error:
                if error.transient:
                    self._placer.on_lost(session, error, evict=True)
                else:
                    self._end(session, error)
            if journal.peek() is not None:
                session.wake(session)

    def _on_offer_event(self, link: Link, event: pb.Event) -> None:
        if (session := link.offers.get(event.stream)) is None:
            return
        if event.HasField("opened"):
            self._placer.on_opened(link, session, event.opened)
        elif event.HasField("closed"):
            self._placer.on_refused(link, session, event.closed)
            self._tasks.put(None)

    def _on_other_event(self, link: Link, session: Session, event: pb.Event) -> None:
        kind = event.WhichOneof("kind")
        if kind == "checkpoint":
            session.on_checkpoint(event.checkpoint)
            self._placer.on_checkpoint(session)
        elif kind == "failure":
            for answer in session.journal.on_failure(event.failure):
                session.deliver(answer)
        elif kind == "notice":
            self._placer.on_notice(
                link, session, error_for(event.notice.code, event.notice.message)
            )
            self._tasks.put(None)
        elif kind == "closed":
            closed = event.closed
            if closed.HasField("checkpoint"):
                session.on_checkpoint(closed.checkpoint)
            why = error_for(closed.code, closed.message) if closed.code else None
            self._placer.on_closed(link, session, why)

    def _wake(self, session: Session) -> None:
        self._tasks.put(partial(self.take_orders, session))

    def _admit(self, session: Session) -> None:
        self._sessions.add(session)
        self._placer.admit(session)
        if session.terms.chunk_timeout is not None:
            self._timed.add(session)
            self._expire_at = 0

    def _end(self, session: Session, error: RunnelError | None) -> None:
        if session.ending is not None:
            return
        if error is not None and error is not self.ending and session.journal.ever_opened:
            self._notes.warn(f"ended: {error}")
        self._sessions.discard(session)
        self._timed.discard(session)
        self._placer.remove(session)
        session.end(error)

    def _dial(self, address: Address) -> Link:
        return Link(address, self._dialer, self)

    def _maintain(self) -> None:
        watch_seconds = self._dialer.silence_timeout / (WATCHES_TO_SILENCE + 1)
        connected_by = time.monotonic() + _FIRST_CONNECTIONS_SECONDS
        again_at = watch_at = sweep_at = rebalance_at = 0.0
        while self.ending is None:
            task = None
            with suppress(Empty):
                task = self._tasks.get(timeout=max(again_at - time.monotonic(), 0))
            notes = None
            with self.changing:
                self._run_tasks(task)
                now = time.monotonic()
                if now >= sweep_at:
                    self._sweep()
                    notes, sweep_at = self._notes.take(), now + _SWEEP_SECONDS
                if now >= watch_at:
                    self._watch()
                    watch_at = now + watch_seconds
                if now >= self._expire_at:
                    self._expire(now)
                if now >= rebalance_at:
                    self._placer.rebalance()
                    rebalance_at = now + _REBALANCE_SECONDS
                redial_at, search_at = self._pool.maintain(self._dial), self._placer.search()
                again_at = min(redial_at, search_at, sweep_at, watch_at, self._expire_at)
                if now >= connected_by or not any(each.connecting for each in self._pool):
                    self._connected.release(None)
            if notes is not None:
                notes.write()
        self._shut_down()

    def _run_tasks(self, first: Callable[[], None] | None) -> None:
        for task in first, *(self._tasks.get() for _ in range(self._tasks.qsize())):
            if task is not None:
                task()

    def _sweep(self) -> None:
        """Finds the orders whose link cannot write, or was never told."""
        for session in [session for session in self._sessions if session.orders]:
            self.take_orders(session)

    def _watch(self) -> None:
        for link in self._pool.links():
            if not link.done and link.watch():
                self._placer.on_silent(link)

    def _expire(self, now: float) -> None:
        self._expire_at = math.inf
        for session in list(self._timed):
            if session.orders:
                self.take_orders(session)
            try:
                self._expire_at = min(self._expire_at, session.expire())
            except RunnelError as error:
                self._end(session, error)
        self._expire_at = max(self._expire_at, now + _DEADLINE_SECONDS)

    def _shut_down(self) -> None:
        self._stopped.set()
        with self.changing:
            self._run_tasks(None)
            for session in list(self._sessions):
                self._end(session, self.ending)
            self._connected.release(None)
            notes = self._notes.take()
        notes.write()
        for link in self._pool.links():
            link.cancel()

    def _resolve(self) -> None:
        while not self._stopped.wait(self._dialer.resolve_interval):
            # The addresses that are known stay in use while the look-up fails.
            with suppress(RunnelError):
                self._tasks.put(partial(self._pool.set_addresses, self._dialer.resolve()))
