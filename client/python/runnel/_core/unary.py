"""Makes a unary call on whichever server answers."""

import threading
import time
from collections import deque
from queue import Empty, SimpleQueue

import grpc
from google.protobuf.message import Message

from runnel._core.backoff import Backoff
from runnel._core.dial import Address, Dialer, Response, from_grpc
from runnel.errors import ClosedError, RunnelError

# How long a server has to itself, before the next is asked as well.
_HEAD_START_SECONDS = 0.2


class UnaryCaller:
    """Safe to use from any thread."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        # The server that answered last. A channel closes when nothing refers to it.
        self._last: tuple[Address, grpc.Channel] | None = None
        self._closed = False

    def call(self, method: str, request: Message, kind: type[Response]) -> Response:
        """Tries until the connect timeout, while it may yet succeed."""
        deadline = time.monotonic() + self._dialer.connect_timeout
        backoff = Backoff()
        while True:
            try:
                return self._call_any(method, request, kind)
            except RunnelError as error:
                pause = backoff.next()
                if not error.transient or time.monotonic() + pause >= deadline:
                    raise
            time.sleep(pause)

    def close(self) -> None:
        self._closed = True
        last, self._last = self._last, None
        if last is not None:
            last[1].close()

    def _call_any(self, method: str, request: Message, kind: type[Response]) -> Response:
        """In a rollout, one replica may have a model or a token that another lacks."""
        answers: SimpleQueue[Response | RunnelError] = SimpleQueue()

        def ask(address: Address, channel: grpc.Channel | None) -> None:
            try:
                channel = channel or self._dialer.channel(address)
                answer = self._dialer.ask(channel, method, request, kind)
                self._last = None if self._closed else (address, channel)
                answers.put(answer)
            except grpc.RpcError as error:
                answers.put(from_grpc(error, address))
            except RunnelError as error:
                answers.put(error)
            except ValueError:
                # What gRPC raises for a call on a channel that has been closed.
                answers.put(ClosedError("the client is closed"))

        last = self._last
        servers: deque[tuple[Address, grpc.Channel | None]] = deque([last] if last else [])
        errors: list[RunnelError] = []
        resolved, unanswered = False, 0
        while servers or unanswered or not resolved:
            if not servers and not resolved:
                servers.extend((address, None) for address in self._dialer.resolve())
                resolved = True
            if servers:
                arguments = servers.popleft()
                threading.Thread(None, ask, "runnel-call", arguments, daemon=True).start()
                unanswered += 1
            # Once one has refused, a server that stays silent is not waited for.
            refused = any(not error.transient for error in errors)
            patience = self._dialer.silence_timeout if refused else None
            more = bool(servers) or not resolved
            try:
                answer = answers.get(timeout=_HEAD_START_SECONDS if more else patience)
            except Empty:
                if more:
                    continue
                break
            if not isinstance(answer, RunnelError):
                return answer
            unanswered -= 1
            errors.append(answer)
        raise min(errors, key=lambda error: error.transient)
