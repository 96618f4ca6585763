"""Both clients behind one address, which gives each connection to the next of several replicas."""

import socket
import socketserver
import threading
from contextlib import suppress
from itertools import cycle

import pytest

from tests.client.fleet import STREAMS
from tests.client.senders import LIBRARIES

pytestmark = pytest.mark.parametrize("library", LIBRARIES)


def pump(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 16):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)


class Relay(socketserver.BaseRequestHandler):
    def handle(self):
        host, port = next(self.server.replicas).split(":")
        with suppress(OSError), socket.create_connection((host, port)) as replica:
            for end in replica, self.request:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=pump, args=(self.request, replica), daemon=True).start()
            pump(replica, self.request)


@pytest.fixture
def balancer():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("fate", ["crash", "freeze", "drain"])
def test_a_stream_finds_its_weights_behind_another_connection(library, fate, fleet, balancer):
    first = fleet.start(0, "--drain-timeout=10m")
    balancer.replicas = cycle([first.address])
    counts = fleet.send(library, through="{}:{}".format(*balancer.server_address))
    counts.take()
    balancer.replicas = cycle([fleet.start(1, weight=2).address, fleet.start(2).address])
    if fate == "drain":
        first.process.terminate()
    else:
        getattr(fleet, fate)(0)
    counts.until(lambda: fleet.load(2) == STREAMS)
    counts.take(20)
    assert not counts.updates
