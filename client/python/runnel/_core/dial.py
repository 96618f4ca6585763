"""From names to addresses, and from an address to a channel with its credentials."""

import codecs
import os
import re
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import grpc
from google.protobuf.message import Message

from runnel.errors import (
    InvalidArgumentError,
    RunnelError,
    UnavailableError,
    error_for,
)

SERVICE = "/runnel.v1.RunnelService/"
_HOST_AND_PORT = re.compile(r"(?:\[(.+)\]|([^:\[\]]+)):([0-9]{1,5})")
_CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    # `no_proxy` lists names, which a numeric address would never match.
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    # Despite its name, this is the time that a connection attempt is given.
    ("grpc.min_reconnect_backoff_ms", 3_000),
    # A server whose machine has gone closes no connection, so only a ping finds out.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.max_receive_message_length", -1),
)

Response = TypeVar("Response", bound=Message)


class Address(NamedTuple):
    socket: str
    """Numeric, such as "10.0.0.7:8001" or "[::1]:8001"."""
    authority: str
    """The HOST:PORT that it came from."""


@dataclass(frozen=True)
class Dialer:
    """See ConnectOptions."""

    names: Sequence[str]
    tls: bool = False
    ca_file: str | os.PathLike[str] | None = None
    certificate_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None
    server_name: str | None = None
    token_file: str | os.PathLike[str] | None = None
    connect_timeout: float = 5
    resume_timeout: float = 60
    resolve_interval: float = 10
    silence_timeout: float = 1

    def __post_init__(self) -> None:
        if not self.names:
            raise InvalidArgumentError("no address was given")
        if not self.silence_timeout > 0:
            raise InvalidArgumentError("silence_timeout must be above 0")
        if (self.certificate_file is None) != (self.key_file is None):
            raise InvalidArgumentError("a client certificate and its key go together")

    def resolve(self) -> list[Address]:
        """Fails only if no name resolves."""
        addresses = []
        cause = ""
        for name in self.names:
            parts = _HOST_AND_PORT.fullmatch(name)
            if parts is None or not 0 < int(parts[3]) < 65536:
                raise InvalidArgumentError(f"expected HOST:PORT, but got {name!r}")
            try:
                found = socket.getaddrinfo(parts[1] or parts[2], None, type=socket.SOCK_STREAM)
            except (OSError, UnicodeError) as error:
                cause = f"cannot resolve {name}: {error}"
                continue
            for family, *_, place in found:
                host = f"[{place[0]}]" if family == socket.AF_INET6 else place[0]
                addresses.append(Address(f"{host}:{parts[3]}", name))
        if not addresses:
            raise UnavailableError(cause)
        return addresses

    def channel(self, address: Address) -> grpc.Channel:
        """With a connection of its own, and the credentials that the files hold now."""
        target = ("ipv6:" if address.socket.startswith("[") else "ipv4:") + address.socket
        # The authority is also the name that the server's certificate is checked against.
        authority = ("grpc.default_authority", self.server_name or address.authority)
        options = (authority, *_CHANNEL_OPTIONS)
        if not (self.tls or self.ca_file or self.certificate_file or self.server_name):
            return grpc.insecure_channel(target, options)
        pem = map(_read, (self.ca_file, self.key_file, self.certificate_file))
        return grpc.secure_channel(target, grpc.ssl_channel_credentials(*pem), options)

    def metadata(self) -> tuple[tuple[str, str], ...]:
        """With the token that the file holds now."""
        token = _read(self.token_file)
        if token is None:
            return ()
        token = token.removeprefix(codecs.BOM_UTF8).strip()
        if not re.fullmatch(rb"[!-~]+", token):
            raise InvalidArgumentError(f"{self.token_file} must hold one token, in printable ASCII")
        return (("authorization", "Bearer " + token.decode()),)

    def ask(
        self, channel: grpc.Channel, method: str, request: Message, kind: type[Response]
    ) -> Response:
        call: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(SERVICE + method)
        answer = call(request.SerializeToString(), self.connect_timeout, self.metadata())
        return kind.FromString(answer)


def _read(path: str | os.PathLike[str] | None) -> bytes | None:
    try:
        contents = None if path is None else Path(path).read_bytes()
    except OSError as error:
        raise InvalidArgumentError(f"cannot read {path}: {error.strerror}") from None
    if contents == b"":
        raise InvalidArgumentError(f"{path} is empty")
    return contents


def from_grpc(error: grpc.RpcError, address: Address) -> RunnelError:
    """Names the server where the fault may be its own."""
    source = f"{address.authority}: " if error.code() == grpc.StatusCode.UNAVAILABLE else ""
    return error_for(error.code(), f"{source}{error.details()}")
