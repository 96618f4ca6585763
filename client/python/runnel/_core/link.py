"""One call to one server, and the streams that it carries."""

import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from queue import SimpleQueue
from typing import Protocol

import grpc

from runnel._core.commands import envelope
from runnel._core.dial import SERVICE, Address, Dialer, from_grpc
from runnel._core.journal import ENVELOPE_BYTES
from runnel._core.session import Session
from runnel.errors import RunnelError, UnavailableError
from runnel.v1 import runnel_pb2 as pb

# A link is silent at this many watches in a row with no word. Watches are counted, and not
# seconds, so that a client that was itself held up blames no server.
WATCHES_TO_SILENCE = 4
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"
_NO_ANSWER = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED)
# Enough to spread gRPC's cost for a message thinly.
_MESSAGE_BYTES = 256 << 10
_MESSAGE_COMMANDS = 1024
# So that a replay does not hold up live streams.
_TURN_COMMANDS = 8


class Listener(Protocol):
    """All but the first are called within it."""

    @property
    def changing(self) -> AbstractContextManager[None]: ...
    def take_orders(self, session: Session) -> None: ...
    def on_events(self, link: "Link", events: Sequence[pb.Event]) -> None: ...
    def on_link_up(self) -> None: ...
    def on_link_down(self, link: "Link", why: RunnelError) -> None: ...


class Link:
    """Reads on a thread of its own; gRPC writes on another. Guarded by the listener's lock."""

    def __init__(self, address: Address, dialer: Dialer, listener: Listener) -> None:
        self.address = address
        self.started_at = time.monotonic()
        # By their numbers here: the streams that are open, and those that are about to be.
        self.sessions: dict[int, Session] = {}
        self.offers: dict[int, Session] = {}
        self.connecting = True
        self.done = False
        self.retired = False
        # What the server had when the link came up.
        self.listing = pb.ListModelsResponse()
        self._dialer = dialer
        self._listener = listener
        self._channel = dialer.channel(address)
        self._cancelled = False
        self._ids: dict[Session, int] = {}
        self._next_id = 0
        self._max_message_bytes = sys.maxsize
        self._heard = False
        self._quiet_watches = 0
        self._probe: grpc.Future[bytes] | None = None
        # The streams with something to send, in turn; and what opens streams or drops them.
        self._turns: dict[Session, None] = {}
        self._errands: deque[pb.Command] = deque()
        self._errands_first = False
        self._wakeups: SimpleQueue[Session | None] = SimpleQueue()
        # Notes that a session has something to send. Needs no lock.
        self.wake = self._wakeups.put
        self.thread = threading.Thread(target=self._run, name="runnel-link", daemon=True)
        self.thread.start()

    @property
    def accepting(self) -> bool:
        return not (self.connecting or self.done or self.retired)

    @property
    def silent(self) -> bool:
        return self._quiet_watches >= WATCHES_TO_SILENCE and not self._heard

    def reserve(self, session: Session) -> None:
        self._ids[session] = self._next_id
        self.offers[self._next_id] = session
        self._next_id += 1

    def open(self, session: Session, opening: pb.Open) -> None:
        """Follows `reserve`."""
        number = self._ids[session]
        limit = self.listing.max_message_bytes
        if not limit or opening.ByteSize() + ENVELOPE_BYTES <= limit:
            self._errands.append(pb.Command(stream=number, open=opening))
        else:
            whole = opening.SerializeToString()
            step = min(_MESSAGE_BYTES, limit) - 2 * ENVELOPE_BYTES
            for at in range(0, len(whole), step):
                piece = pb.OpenPiece(total_bytes=len(whole), offset=at, data=whole[at : at + step])
                self._errands.append(pb.Command(stream=number, open_piece=piece))
        self.wake(None)

    def attach(self, session: Session) -> None:
        """The server has opened the stream."""
        number = self._ids[session]
        self.sessions[number] = self.offers.pop(number)
        self._max_message_bytes = session.journal.max_message_bytes
        session.wake = self.wake
        self.wake(session)

    def detach(self, session: Session) -> None:
        """Forgets a stream or an offer that the server no longer has."""
        number = self._ids.pop(session)
        (self.sessions if number in self.sessions else self.offers).pop(number)
        self._turns.pop(session, None)
        self.wake(None)

    def evict(self, session: Session) -> None:
        """Forgets one that the server may still have."""
        self._errands.append(pb.Command(stream=self._ids[session], close=pb.Close(discard=True)))
        self.detach(session)

    def retire(self) -> None:
        """Takes no more streams, and ends the call when its last one has left."""
        self.retired = True
        self.wake(None)

    def watch(self) -> bool:
        """Call at a steady pace. Returns whether the link has just fallen silent.

        A slow model leaves a call as quiet as a frozen server does, but only the latter fails to
        answer a health check. That is a call of its own, which no queue of chunks holds up.
        """
        if self._heard or not (self.silent or self._expects_word()):
            self._heard, self._quiet_watches = False, 0
            return False
        self._quiet_watches += 1
        if self._probe is None or self._probe.done():
            with suppress(ValueError):  # The channel has just been closed.
                check: grpc.UnaryUnaryMultiCallable[bytes, bytes]
                check = self._channel.unary_unary(_HEALTH_CHECK)
                self._probe = check.future(b"")
                self._probe.add_done_callback(self._on_probed)
        return self._quiet_watches == WATCHES_TO_SILENCE

    def cancel(self) -> None:
        """Call without the lock."""
        self._cancelled = True
        self._channel.close()

    def _expects_word(self) -> bool:
        return bool(self.offers) or any(session.waiting for session in self.sessions.values())

    def _on_probed(self, probe: "grpc.Future[bytes]") -> None:
        if isinstance(probe, grpc.Call) and probe.code() not in _NO_ANSWER:
            self._heard = True

    def _run(self) -> None:
        why: RunnelError = UnavailableError(f"{self.address.authority}: the call ended")
        try:
            self._converse()
        except grpc.RpcError as error:
            why = from_grpc(error, self.address)
        except RunnelError as error:
            why = error
        except ValueError:
            # What gRPC raises for a call on a channel that has been closed.
            if not self._cancelled:
                raise
        finally:
            with self._listener.changing:
                self.done = True
                self._listener.on_link_down(self, why)
                self.connecting = False
                self.wake(None)
            self._channel.close()

    def _converse(self) -> None:
        dialer, listener = self._dialer, self._listener
        # A streaming call gives no sign that it has connected, or that its token was taken.
        self.listing = dialer.ask(
            self._channel, "ListModels", pb.ListModelsRequest(), pb.ListModelsResponse
        )
        self._max_message_bytes = self.listing.max_message_bytes or sys.maxsize
        stream: grpc.StreamStreamMultiCallable[bytes, pb.StreamResponse] = (
            self._channel.stream_stream(SERVICE + "Stream", None, pb.StreamResponse.FromString)
        )
        responses = stream(self._requests(), metadata=dialer.metadata())
        with listener.changing:
            self.connecting = False
            listener.on_link_up()
        for response in responses:
            self._heard = True
            with listener.changing:
                # A slice, since iterating over a repeated field ends in a costly exception.
                listener.on_events(self, response.events[:])

    def _requests(self) -> Iterator[bytes]:
        wakeups, changing = self._wakeups, self._listener.changing
        over = False
        while not over:
            woken = {} if self._turns or self._errands else {wakeups.get(): None}
            while not wakeups.empty():
                woken[wakeups.get()] = None
            with changing:
                for session in woken:
                    if session is not None:
                        self._take_turn(session)
                commands = self._gather()
                over = self.done or (self.retired and not (self._ids or self._errands))
            if commands:
                yield b"".join(commands)

    def _take_turn(self, session: Session) -> None:
        if self._ids.get(session) in self.sessions:
            session.take_orders()
            self._turns[session] = None
        else:
            self._listener.take_orders(session)

    def _gather(self) -> list[bytes]:
        """The parts of a StreamRequest, one for each command."""
        commands: list[bytes] = []
        room = min(_MESSAGE_BYTES, self._max_message_bytes)
        if not self._errands:
            self._gather_turns(commands, room)
            return commands
        # By turns, so that neither a large state nor busy streams hold up the other.
        self._errands_first = not self._errands_first
        if self._errands_first:
            self._gather_turns(commands, self._gather_errands(commands, room))
        else:
            self._gather_errands(commands, self._gather_turns(commands, room))
        return commands

    def _gather_errands(self, commands: list[bytes], room: int) -> int:
        while self._errands:
            command = self._errands[0]
            if command.stream in self.offers or command.HasField("close"):
                room -= command.ByteSize() + ENVELOPE_BYTES
                if commands and (room < 0 or len(commands) >= _MESSAGE_COMMANDS):
                    break
                commands.append(pb.StreamRequest(commands=[command]).SerializeToString())
            self._errands.popleft()
        return room

    def _gather_turns(self, commands: list[bytes], room: int) -> int:
        turns = self._turns
        while turns:
            session = next(iter(turns))
            del turns[session]
            journal, number = session.journal, self._ids[session]
            end_of_turn = len(commands) + _TURN_COMMANDS
            while (command := journal.peek()) is not None:
                if len(commands) == end_of_turn:
                    turns[session] = None
                    break
                room -= len(command) + ENVELOPE_BYTES
                if commands and (room < 0 or len(commands) >= _MESSAGE_COMMANDS):
                    turns[session] = None
                    return room
                commands.append(envelope(number, len(command)) + command)
                journal.mark_sent(command)
        return room
