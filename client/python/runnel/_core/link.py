"""One call to one server, and the streams that it carries."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import grpc

from runnel._core.dial import SERVICE, from_grpc
from runnel._core.journal import ENVELOPE_BYTES
from runnel._core.session import Session
from runnel.errors import RunnelError, UnavailableError
from runnel.v1 import runnel_pb2 as pb

if TYPE_CHECKING:
    from runnel._core.pool import Endpoint
    from runnel._core.router import Router

# Enough to spread gRPC's cost for a message thinly.
_MESSAGE_BYTES = 256 << 10
_MESSAGE_COMMANDS = 1024


class Link:
    """Reads on a thread of its own; gRPC writes on another. Guarded by the router's lock."""

    def __init__(self, endpoint: "Endpoint", router: "Router") -> None:
        self.endpoint = endpoint
        self.sessions: dict[int, Session] = {}
        self.connecting = True
        self.done = False
        self._router = router
        self._channel = router.dialer.channel(endpoint.address)
        self._retired = False
        self._next_id = 0
        # The streams with something to send, in turn.
        self._turns: dict[int, Session] = {}
        self._evictions: list[int] = []
        self._has_work = threading.Condition(router.lock)
        self._thread = threading.Thread(target=self._run, name="runnel-link", daemon=True)
        self._thread.start()

    @property
    def accepting(self) -> bool:
        return not (self.connecting or self.done or self._retired)

    def attach(self, session: Session) -> None:
        session.link, session.id = self, self._next_id
        self._next_id += 1
        session.journal.rewind()
        self.sessions[session.id] = session
        self.wake(session)

    def detach(self, session: Session) -> None:
        session.link = None
        del self.sessions[session.id]
        self._turns.pop(session.id, None)
        self._has_work.notify()

    def evict(self, session: Session) -> None:
        """Detaches a stream that the server still has open."""
        self._evictions.append(session.id)
        self.detach(session)

    def wake(self, session: Session) -> None:
        """Notes that the session has something to send."""
        self._turns[session.id] = session
        self._has_work.notify()

    def retire(self) -> None:
        """Takes no more streams, and ends the call when its last one has left."""
        self._retired = True
        self._has_work.notify()

    def cancel(self) -> None:
        """Call without the lock."""
        self._channel.close()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def _run(self) -> None:
        address = self.endpoint.address
        why: RunnelError = UnavailableError(f"{address.authority}: the call ended")
        try:
            self._converse()
        except grpc.RpcError as error:
            why = from_grpc(error, address)
        except RunnelError as error:
            why = error
        except ValueError:
            # What gRPC raises for a call on a channel that `cancel` has closed.
            if not self._router.closed:
                raise
        finally:
            with self._router.changing():
                self.connecting, self.done = False, True
                self._has_work.notify()
                self._router.on_link_down(self, why)
            self._channel.close()

    def _converse(self) -> None:
        dialer = self._router.dialer
        # A streaming call gives no sign that it has connected, or that its token was taken.
        dialer.ask(self._channel, "ListModels", pb.ListModelsRequest(), pb.ListModelsResponse)
        stream: grpc.StreamStreamMultiCallable[bytes, pb.StreamResponse] = (
            self._channel.stream_stream(SERVICE + "Stream", None, pb.StreamResponse.FromString)
        )
        responses = stream(self._requests(), metadata=dialer.metadata())
        with self._router.changing():
            self.connecting = False
            self._router.on_link_up()
        for response in responses:
            with self._router.changing():
                for event in response.events:
                    if session := self.sessions.get(event.stream):
                        self._router.on_event(self, session, event)

    def _requests(self) -> Iterator[bytes]:
        while True:
            with self._has_work:
                while not (request := self._gather()).commands:
                    if self.done or (self._retired and not self.sessions):
                        return
                    self._has_work.wait()
            yield request.SerializeToString()

    def _gather(self) -> pb.StreamRequest:
        request = pb.StreamRequest()
        commands = request.commands
        while self._evictions:
            commands.add(stream=self._evictions.pop(), close=pb.Close())
        size = 0
        while self._turns:
            session = self._turns.pop(next(iter(self._turns)))
            journal = session.journal
            limit = min(_MESSAGE_BYTES, journal.max_message_bytes)
            while (command := journal.peek()) is not None:
                size += command.ByteSize() + ENVELOPE_BYTES
                if commands and (size > limit or len(commands) >= _MESSAGE_COMMANDS):
                    self._turns[session.id] = session
                    return request
                commands.append(command)
                commands[-1].stream = session.id
                journal.mark_sent(command)
        return request
