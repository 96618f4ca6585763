"""Where keyed requests go."""

import threading
import time
import weakref
from copy import copy
from typing import Protocol

import grpc
from google.protobuf.message import Message

from runnel._core.backoff import RANDOM, Backoff
from runnel._core.dial import Address, Dialer, Response, from_grpc
from runnel._core.router import Router
from runnel.errors import ClosedError, OverloadedError, RunnelError, UnavailableError
from runnel.v1 import runnel_pb2 as pb

_SERVICE = "/runnel.v1.KeyService/"
_Server = tuple[Address, grpc.Channel]


class KeyService(Protocol):
    """That of runnel.proto, on servers or in this process."""

    patience: float
    """Seconds for which a request is worth sending again."""

    def call(
        self, method: str, request: Message, kind: type[Response], repeatable: bool = True
    ) -> Response: ...


class RemoteKeyService:
    """Stays with one server until it fails. Safe to use from any thread.

    It never asks two at once: the one that found the events late might answer first.
    """

    def __init__(self, dialer: Dialer, router: Router) -> None:
        self.patience = dialer.resume_timeout
        self._dialer = dialer
        # Weakly, since the registry of forks keeps this object for as long as the router lives.
        self._router = weakref.proxy(router)
        self._lock = threading.Lock()
        self._server: _Server | None = None
        # Differs in each client, so that clients spread over the servers.
        self._turn = RANDOM.randrange(1 << 30)

    def call(
        self, method: str, request: Message, kind: type[Response], repeatable: bool = True
    ) -> Response:
        """A request that is not `repeatable` goes again only if it was certainly not applied."""
        start, backoff, payload = time.monotonic(), Backoff(), request.SerializeToString()
        while True:
            if self._router.ending is not None:
                raise copy(self._router.ending)
            server = None
            try:
                server = self._connected()
                return kind.FromString(self._ask(server, method, payload))
            except RunnelError as error:
                if not error.transient:
                    raise
                self._leave(server)
                full = isinstance(error, OverloadedError)
                refused = server is None or full or "server is draining" in str(error)
                patience = self._dialer.connect_timeout if full else self.patience
                pause = backoff.next()
                if not (repeatable or refused) or time.monotonic() + pause >= start + patience:
                    raise
            time.sleep(pause)

    def close(self) -> None:
        server, self._server = self._server, None
        if server is not None:
            server[1].close()

    def _ask(self, server: _Server, method: str, payload: bytes) -> bytes:
        timeout = max(self.patience, self._dialer.connect_timeout)
        try:
            call: grpc.UnaryUnaryMultiCallable[bytes, bytes]
            call = server[1].unary_unary(_SERVICE + method)
            return call(payload, timeout, self._dialer.metadata())
        except grpc.RpcError as error:
            raise from_grpc(error, server[0]) from None
        except ValueError:
            # What gRPC raises for a call on a channel that has been closed.
            raise ClosedError("the client is closed") from None

    def _connected(self) -> _Server:
        """A server that has answered."""
        with self._lock:
            if self._server is not None:
                return self._server
            addresses = sorted(self._dialer.resolve())
            failure: RunnelError = UnavailableError("no server has answered")
            for _ in addresses:
                self._turn += 1
                address = addresses[self._turn % len(addresses)]
                channel = self._dialer.channel(address)
                try:
                    request = pb.ListModelsRequest()
                    self._dialer.ask(channel, "ListModels", request, pb.ListModelsResponse)
                except grpc.RpcError as error:
                    failure = from_grpc(error, address)
                else:
                    self._server = address, channel
                    return self._server
            raise failure

    def _leave(self, server: _Server | None) -> None:
        with self._lock:
            if self._server is server:
                self._server = None
