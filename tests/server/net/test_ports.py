"""Both ports of a real server, when descriptors run out and when clients do not read."""

import ctypes
import os
import resource
import socket
import struct
import urllib.error
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import grpc
import pytest

from tests.support.certificates import certify
from tests.support.server_process import eventually, is_sanitized, serve
from tests.support.triton import write_summing_model

MOST_FILES = 128
REQUEST = b"GET /metrics HTTP/1.1\r\nHost: runnel\r\n\r\n"


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx")


@pytest.fixture(params=["plain", "tls"])
def server(request, model, tmp_path):
    """Its `dial` makes a channel with a connection of its own."""
    own = [("grpc.use_local_subchannel_pool", 1)]
    flags, credentials = [], None
    if request.param == "tls":
        authority = certify(tmp_path, "ca")
        certificate, key = certify(tmp_path, "server", authority)
        flags = [f"--tls-certificate={certificate}", f"--tls-key={key}"]
        credentials = grpc.ssl_channel_credentials(authority[0].read_bytes())
    with serve(model, "--threads=1", *flags) as server:
        server.dial = lambda: (
            grpc.secure_channel(server.address, credentials, own)
            if credentials
            else grpc.insecure_channel(server.address, own)
        )
        yield server


def answers(channel):
    with suppress(grpc.RpcError):
        return b"sum" in channel.unary_unary("/runnel.v1.RunnelService/ListModels")(b"", timeout=30)
    return False


def takes_connections(server):
    with server.dial() as channel:
        return answers(channel)


def probe(server, path):
    try:
        return 200, server.page(path)
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.read().decode()


def connect(address):
    host, _, port = address.rpartition(":")
    return socket.create_connection((host, int(port)), timeout=60)


def limit_files(server, most):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE, (most, hard))


def open_files(server):
    return len(os.listdir(f"/proc/{server.process.pid}/fd"))


def test_a_full_port_is_not_ready_serves_on_and_recovers(server, model):
    def is_refused():
        return not takes_connections(server)

    limit_files(server, MOST_FILES)
    with server.dial() as bystander:
        assert answers(bystander)
        for round_ in range(2):
            with ExitStack() as crowd:
                for _ in range(2 * MOST_FILES):
                    crowd.enter_context(connect(server.address))
                eventually(lambda: server.metric("runnel_ready") == 0)
                eventually(lambda: crowd.enter_context(connect(server.address)) and is_refused())
                assert probe(server, "/readyz") == (503, "out of file descriptors\n")
                assert probe(server, "/healthz") == (200, "alive\n")
                assert server.metric("runnel_connections_refused_total") > MOST_FILES
                assert answers(bystander)
                # A reload needs descriptors too.
                write_summing_model(model.with_name("new.onnx")).rename(model)
                eventually(lambda n=round_: server.metric("runnel_reloads_total") > n)
                assert server.metric("runnel_last_reload_successful") == 1
            eventually(lambda: probe(server, "/readyz")[0] == 200)
            assert takes_connections(server)


@pytest.mark.skipif(is_sanitized(), reason="UBSan needs descriptors to check an object's type")
def test_the_port_recovers_when_accept_itself_has_failed(server):
    assert takes_connections(server)
    limit_files(server, 3)
    with connect(server.address) as waiting:
        waiting.settimeout(0.5)
        with pytest.raises(TimeoutError):
            waiting.recv(1)
    limit_files(server, MOST_FILES)
    assert takes_connections(server)
    eventually(lambda: probe(server, "/readyz")[0] == 200)


def test_connections_that_are_reset_at_once_leave_nothing(server):
    assert takes_connections(server)
    before = open_files(server)
    for address in [server.address, server.metrics_address] * 300:
        with connect(address) as connection:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert takes_connections(server) and server.page("/readyz")
    eventually(lambda: open_files(server) <= before)


@contextmanager
def worker_stopped(server):
    """Stops that thread alone, as a debugger would."""
    seize, interrupt, detach, any_thread = 0x4206, 0x4207, 17, 0x40000000
    names = Path(f"/proc/{server.process.pid}/task").glob("*/comm")
    (worker,) = [int(each.parent.name) for each in names if each.read_text() == "runnel-worker\n"]
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(seize, worker, None, None) != 0:
        pytest.skip("ptrace is not allowed")
    ptrace(interrupt, worker, None, None)
    os.waitpid(worker, any_thread)
    try:
        yield
    finally:
        ptrace(detach, worker, None, None)


@pytest.mark.parametrize("server", ["tls"], indirect=True)
def test_both_probes_fail_while_the_workers_are_stuck(server):
    assert takes_connections(server)
    with worker_stopped(server):
        eventually(lambda: probe(server, "/healthz") == (503, "workers stuck\n"))
        assert probe(server, "/readyz")[0] == 503
    eventually(lambda: probe(server, "/readyz")[0] == 200)
    assert probe(server, "/healthz")[0] == 200


@pytest.mark.parametrize(
    ("start", "more"),
    [
        (b"", REQUEST),
        (REQUEST, b"x"),
        (b"GET /", b"x"),
        (REQUEST[:-2], b"Name: value\r\n"),
        (REQUEST[:-2] + b"Content-Length: 999999999\r\n\r\n", b"x"),
        (REQUEST[:-2] + b"Transfer-Encoding: chunked\r\n\r\n", b"0"),
        (REQUEST[:-2] + b"Transfer-Encoding: chunked\r\n\r\n0\r\n", b"Name: value\r\n"),
    ],
    ids=["requests", "after a request", "path", "headers", "body", "chunk size", "trailers"],
)
def test_the_metrics_port_keeps_little_for_a_client_that_never_reads(model, start, more):
    with serve(model) as server, connect(server.metrics_address) as client:
        server.page("/metrics")
        before = server.peak_bytes()
        client.settimeout(0.5)
        with suppress(OSError):
            client.sendall(start)
            for _ in range(100):
                client.sendall(more * (2**20 // len(more)))
        assert server.page("/readyz") == "ready\n"
        assert server.peak_bytes() - before < 8 << 20


def test_a_crowd_on_the_metrics_port_keeps_out_neither_probes_nor_calls(server):
    limit_files(server, MOST_FILES)
    with ExitStack() as crowd:
        for _ in range(4 * MOST_FILES):
            crowd.enter_context(connect(server.metrics_address)).sendall(b"GET /met")
        assert server.page("/readyz") == "ready\n"
        assert takes_connections(server)


def test_large_pages_that_are_not_read_do_not_pile_up(tmp_path, model):
    entries = "".join(f"- {{path: {model}, name: {'m' * 2000}{i}}}\n" for i in range(20))
    (tmp_path / "runnel.yaml").write_text(f"models:\n{entries}")
    with serve("--config", tmp_path / "runnel.yaml") as server, ExitStack() as crowd:
        size = len(server.page("/metrics"))
        clients = [crowd.enter_context(connect(server.metrics_address)) for _ in range(20)]
        for client in clients:
            client.sendall(REQUEST)
            client.recv(1, socket.MSG_PEEK)
        whole = [len(b"".join(iter(lambda c=c: c.recv(1 << 20), b""))) >= size for c in clients]
    assert whole[-1] and not whole[0] and (sum(whole) - 2) * size < 16 << 20


def has_ipv6():
    with suppress(OSError), socket.create_server(("::1", 0), family=socket.AF_INET6):
        return True
    return False


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
@pytest.mark.parametrize("host", ["0.0.0.0", "[::]"])
def test_both_ports_take_ipv4_and_ipv6(model, host):
    with serve(model, "--listen", f"{host}:0", "--metrics-listen", f"{host}:0") as server:
        calls, pages = server.address, server.metrics_address
        for each in ("127.0.0.1", "[::1]"):
            server.metrics_address = pages.replace(host, each)
            assert server.page("/readyz") == "ready\n"
            with grpc.insecure_channel(calls.replace(host, each)) as channel:
                assert answers(channel)
