"""Lists the streams that are open on a service's replicas."""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import grpc

from runnel._core.dial import Address, Dialer, from_grpc
from runnel._core.handle import check_label
from runnel.errors import RunnelError, error_for
from runnel.options import StreamFilter
from runnel.v1 import runnel_pb2 as pb
from runnel.values import StreamStatus

_LOG = logging.getLogger("runnel")
# By a replica's numeric address, or by a name that does not resolve.
_Replies = dict[str, list[StreamStatus] | RunnelError]


def list_streams(dialer: Dialer, filters: StreamFilter) -> list[StreamStatus]:
    if unknown := filters.keys() - StreamFilter.__annotations__.keys():
        raise TypeError(f"unexpected keyword arguments {sorted(unknown)}")
    check_label(filters.get("label"))
    replies: _Replies = {}
    with ThreadPoolExecutor(len(dialer.names)) as threads:
        for host in threads.map(lambda name: _ask_host(dialer, name, filters), dialer.names):
            replies |= host
    streams: list[StreamStatus] = []
    for replica, reply in sorted(replies.items()):
        if isinstance(reply, list):
            streams += reply
        elif _answered(replies):
            _LOG.warning("the streams of %s are missing from the list: %s", replica, reply)
        else:
            raise reply
    return streams


def _answered(replies: _Replies) -> bool:
    return any(isinstance(reply, list) for reply in replies.values())


def _ask_host(dialer: Dialer, name: str, filters: StreamFilter) -> _Replies:
    """A host's IPv6 addresses are taken for the same servers as its IPv4 ones."""
    try:
        addresses = replace(dialer, names=[name]).resolve()
    except RunnelError as error:
        return {name: error}
    failed: _Replies = {}
    for version_6 in False, True:
        family = [each for each in addresses if each.socket.startswith("[") == version_6]
        with ThreadPoolExecutor(max(len(family), 1)) as threads:
            asked = {each.socket: threads.submit(_ask, dialer, each, filters) for each in family}
        replies = {socket: reply.result() for socket, reply in asked.items()}
        if _answered(replies):
            return replies
        failed = failed or replies
    return failed


def _ask(
    dialer: Dialer, address: Address, filters: StreamFilter
) -> list[StreamStatus] | RunnelError:
    request = pb.ListStreamsRequest(**filters)
    streams: list[StreamStatus] = []
    try:
        # One connection, so that behind a balancer of connections all pages are one server's.
        with dialer.channel(address) as channel:
            while True:
                page = dialer.ask(channel, "ListStreams", request, pb.ListStreamsResponse)
                streams += (_read(stream, address) for stream in page.streams)
                if not page.next_page_token:
                    return streams
                request.page_token = page.next_page_token
    except grpc.RpcError as error:
        return from_grpc(error, address)


def _read(stream: pb.StreamStatus, address: Address) -> StreamStatus:
    error = stream.last_error
    return StreamStatus(
        replica=address.socket,
        model=stream.model,
        version=stream.version,
        label=stream.label,
        caller=stream.caller,
        age=stream.age_seconds,
        idle=stream.idle_seconds,
        position=stream.position,
        queued=stream.queued,
        lag=stream.lag_seconds,
        failures=stream.failures,
        last_error=error_for(error.code, error.message) if stream.failures else None,
        last_error_age=stream.last_error_age_seconds if stream.failures else None,
    )
