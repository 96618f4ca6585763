"""Who may call the HTTP port, and what a client can make it hold."""

import base64
import json
import socket
import ssl
import time
import urllib.request
from contextlib import ExitStack, suppress

import numpy as np
import pytest
import tritonclient.grpc as triton
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.certificates import certify
from tests.support.command import runnel
from tests.support.server_process import eventually, is_sanitized, serve
from tests.support.triton import add
from tests.support.web import (
    bare_socket,
    call,
    dial,
    frame,
    open_socket,
    read_to_end,
    receive,
    rest,
    serve_http,
)

ONE = np.float32([1, 1]).tobytes()
TOKEN = "s3cret/+?>"


def is_served(server, **options):
    with open_socket(server, "sum", options) as stream:
        stream.send(ONE)
        return receive(stream)["outputs"]["total"] == [[1, 1]]


def test_the_port_is_off_by_default_and_names_its_flag_when_taken(server, models):
    with serve(models / "sum.onnx") as plain:
        assert plain.http_address is None
    flags = [
        "--listen=127.0.0.1:0",
        "--metrics-listen=127.0.0.1:0",
        "--http-listen",
        server.http_address,
    ]
    assert "--http-listen" in runnel("serve", models / "sum.onnx", *flags, status=1).stderr


def test_the_page_comes_with_its_types_and_nothing_else_does(server):
    status, page, headers = call(server, "/")
    assert (
        status == 200
        and b"<html" in page
        and "default-src 'self'" in headers["Content-Security-Policy"]
    )
    assert call(server, "/runnel.js")[2]["Content-Type"].startswith("text/javascript")
    assert call(server, "/", method="HEAD")[:2] == (200, b"")
    assert [call(server, path)[0] for path in ("/../CMakeLists.txt", "/metrics", "/v1")] == [
        404
    ] * 3
    (sums,) = [each for each in call(server, "/v1/models")[1]["models"] if each["name"] == "sum"]
    assert (sums["version"], sums["inputs"][0]["shape"]) == (1, [1, 2])


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1", "junk"])
def test_a_page_from_elsewhere_is_refused(server, origin):
    with pytest.raises(InvalidStatus, match="403"):
        is_served(server, origin=origin)
    for path, body in [("/v1/models", None), ("/v1/run/call", b"x"), ("/v2/models/sum/infer", {})]:
        status, answer, headers = call(server, path, body, {"Origin": origin})
        assert status == 403 and "--http-origins" in answer["error"]
        assert "Access-Control-Allow-Origin" not in headers
    eventually(lambda: "may not call this server" in server.log())


def test_its_own_page_is_served_but_not_under_a_strangers_name(server):
    assert is_served(server, origin=f"http://{server.http_address}")
    for host, status in [("localhost:9", 200), ("rebound.example:9", 403)]:
        assert (
            call(server, "/v1/models", None, {"Host": host, "Origin": f"http://{host}"})[0]
            == status
        )


def test_an_allowed_page_may_ask_before_it_sends_its_token(models, tmp_path):
    (tmp_path / "tokens").write_text(TOKEN)
    flags = [
        "--http-origins=HTTPS://App.Example:443/, http://b.example:81",
        "--token-file",
        tmp_path / "tokens",
    ]
    bearer = {"Authorization": f"Bearer {TOKEN}"}
    with serve_http(models / "sum.onnx", *flags) as server:
        asking = {
            "Origin": "https://app.example",
            "Access-Control-Request-Headers": "authorization",
        }
        status, _, headers = call(server, "/v1/models", None, asking, "OPTIONS")
        assert (status, headers["Access-Control-Allow-Origin"]) == (200, "https://app.example")
        assert headers["Access-Control-Allow-Headers"] == "authorization"
        assert is_served(server, origin="http://b.example:81", additional_headers=bearer)
        assert call(server, "/v1/models", None, {"Origin": "http://b.example", **bearer})[0] == 403
        proxied = {"Host": "speech.example", "Origin": "https://speech.example", **bearer}
        assert call(server, "/v1/models", None, proxied)[0] == 200


@pytest.mark.parametrize("origin", ["app.example", "https://app.example/page", "https://*.example"])
def test_what_is_no_origin_is_refused_at_the_start(models, origin):
    done = runnel("serve", models / "sum.onnx", f"--http-origins={origin}", status=2)
    assert "such as https://" in done.stderr


def test_tokens_guard_every_call_and_stay_out_of_the_log(models, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text(f"ann: {TOKEN}\nbob: other")
    offer = [
        "runnel",
        "runnel.token." + base64.urlsafe_b64encode(TOKEN.encode()).decode().rstrip("="),
    ]
    with serve_http(models / "sum.onnx", "--token-file", tokens, "--log-level=debug") as server:
        for path in ["/v1/models", "/v1/run/sum", "/v2", "/v2/models/sum", "/v2/models/sum/infer"]:
            assert call(server, path, None, {"Authorization": "Bearer wrong"})[0] == 401
        assert [call(server, path)[0] for path in ["/", "/v2/health/ready"]] == [200, 200]
        with pytest.raises(InvalidStatus, match="401"):
            open_socket(server, "sum", token=TOKEN)
        with open_socket(server, "sum", {"subprotocols": offer}, token=TOKEN) as stream:
            assert "unknown parameter 'token'" in rest(stream)[0]["error"]
        with open_socket(server, "sum", {"subprotocols": offer}) as stream:
            assert stream.subprotocol == "runnel"
            tokens.write_text("bob: other")
            assert rest(stream)[0]["code"] == "UNAUTHENTICATED" and stream.close_code == 1008
        eventually(lambda: "does not accept the token" in server.log())
        assert "wrong" not in server.log()
        assert "s3cret" not in server.log() and offer[1] not in server.log()


def test_tls_knows_a_client_as_the_grpc_port_does_and_follows_its_files(models, tmp_path):
    authority = certify(tmp_path, "ca")
    (certificate, key), ann, bob = (
        certify(tmp_path, name, authority) for name in ("server", "ann", "bob")
    )
    flags = [
        f"--tls-certificate={certificate}",
        f"--tls-key={key}",
        f"--tls-client-ca={authority[0]}",
    ]

    def context(client=None):
        made = ssl.create_default_context(cafile=authority[0])
        if client:
            made.load_cert_chain(*client)
        return made

    def infer(client):
        x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 1]}
        body = json.dumps({"parameters": {"sequence_id": 1}, "inputs": [x]}).encode()
        url = f"https://{server.http_address}/v2/models/sum/infer"
        with urllib.request.urlopen(url, body, context=context(client)) as response:
            return json.load(response)["outputs"][0]["data"][0]

    def serial():
        with context(ann).wrap_socket(dial(server), server_hostname="127.0.0.1") as connection:
            return connection.getpeercert()["serialNumber"]

    with serve_http(models / "sum.onnx", *flags) as server:
        files = {
            "root_certificates": authority[0],
            "certificate_chain": ann[0],
            "private_key": ann[1],
        }
        with triton.InferenceServerClient(server.address, ssl=True, **files) as client:
            assert add(client, 5, 1, start=True) == 5
        assert infer(ann) == 6
        with pytest.raises(urllib.error.HTTPError, match="40"):
            infer(bob)
        with pytest.raises(OSError):
            infer(None)
        strict = {"server_hostname": "127.0.0.1", "suppress_ragged_eofs": False}
        with context(ann).wrap_socket(dial(server), **strict) as connection:
            connection.sendall(b"GET /v2 HTTP/1.0\r\n\r\n")
            assert b"runnel" in read_to_end(connection)
        with connect(f"wss://{server.http_address}/v1/stream/sum", ssl=context(ann)) as stream:
            before = serial()
            certify(tmp_path, "server", authority)
            eventually(lambda: serial() != before)
            stream.send(ONE)
            stream.send('{"close": true}')
            assert rest(stream)[0]["outputs"]["total"] == [[1, 1]] and stream.close_code == 1000


POST = b"POST /v2/models/sum/infer HTTP/1.1\r\n"
CHUNKED = POST + b"Transfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 not HTTP\r\n\r\n", 400),
        (b"GET /%zz HTTP/1.1\r\n\r\n", 400),
        (POST + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\n{}", 400),
        (POST + b"Content-Length: 2\r\nTransfer-Encoding: chunked\r\n\r\n", 400),
        (POST + b"Transfer-Encoding: gzip\r\n\r\nGET / HTTP/1.1\r\n\r\n", 400),
        (b"GET /" + b"x" * 40_000, 431),
        (POST + b"Name: value\r\n" * 4000, 431),
        (CHUNKED + b"0\r\n" + b"Name: value\r\n" * 4000, 431),
        (POST + b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n", 413),
        (CHUNKED + b"2000000\r\n" + bytes(17 << 20), 413),
    ],
    ids=lambda value: repr(value[-24:]) if isinstance(value, bytes) else None,
)
def test_a_request_past_a_limit_is_refused_before_its_end(server, sent, status):
    with dial(server) as client:
        client.sendall(sent)
        answer = read_to_end(client)
    assert answer.startswith(b"HTTP/1.1 %d" % status) and answer.count(b"HTTP/1.1 ") == 1


def test_requests_sent_ahead_are_answered_in_order(server):
    paths = [b"/v2/models/sum/ready", b"/missing"] * 50
    with dial(server) as client:
        client.sendall(
            b"".join(b"GET %s HTTP/1.1\r\n\r\n" % path for path in paths)
            + b"GET /v2 HTTP/1.0\r\n\r\n"
        )
        answers = read_to_end(client).split(b"HTTP/1.1 ")[1:]
    assert [answer[:3] for answer in answers] == [b"200", b"404"] * 50 + [b"200"]


@pytest.mark.parametrize("message", [bytes(17 << 20), " " * (2 << 20)], ids=["binary", "text"])
def test_a_message_past_its_limit_ends_the_stream_with_a_checkpoint(server, message):
    with open_socket(server, "sum") as stream:
        stream.send(ONE)
        stream.send(message)
        _, checkpoint, error = rest(stream)
    assert (
        checkpoint["next_sequence"] == 1 and "limit" in error["error"] and stream.close_code == 1009
    )


def test_slow_and_silent_peers_are_dropped_and_quiet_ones_stay(models):
    flags = ["--http-timeout=500ms", "--keepalive=1s"]
    with serve_http(models / "sum.onnx", *flags) as server, ExitStack() as stack:
        quiet = stack.enter_context(open_socket(server, "sum", {"ping_interval": None}))
        unresumed = stack.enter_context(open_socket(server, "sum", resume="true"))
        deaf = stack.enter_context(bare_socket(server, "/v1/stream/sum"))
        silent, head, body = (stack.enter_context(dial(server)) for _ in range(3))
        unfinished = stack.enter_context(open_socket(server, "sum", resume="true"))
        unfinished.socket.sendall(b"\x02" + frame(bytes(100))[1:])  # It goes on answering pings.
        head.sendall(POST + b"Name: ")
        body.sendall(POST + b"Content-Length: 9999\r\n\r\n")
        for dripping in (head, body):
            dripping.settimeout(0.1)
            for _ in range(600):
                dripping.sendall(b" ")
                with suppress(TimeoutError):
                    assert dripping.recv(12) == b"HTTP/1.1 408"
                    break
            else:
                pytest.fail("a byte now and then has kept it open")
        assert read_to_end(silent) == b"" and read_to_end(deaf) == b"\x89\x00"  # A ping.
        assert rest(unresumed)[0]["code"] == "DEADLINE_EXCEEDED"
        eventually(lambda: server.metric("runnel_http_connections") == 1)
        quiet.send(ONE)
        assert receive(quiet)["sequence"] == 0


def test_a_slow_reader_gets_all_of_a_large_answer(models):
    flags = [models / "call.pipeline.yaml", "--http-timeout=1s"]
    with serve_http(*flags) as server, socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 14)
        client.connect(("127.0.0.1", server.http_port))
        head = b"POST /v1/run/call?encoding=mulaw&output=clean HTTP/1.0\r\n"
        client.sendall(head + b"Content-Length: 2000000\r\n\r\n" + bytes(2_000_000))
        received = 0
        for _ in range(250):
            received += len(client.recv(1 << 12))
            time.sleep(0.01)
        assert received + len(read_to_end(client)) > 8_000_000


def test_what_browsers_and_proxies_put_in_a_target_is_taken(server):
    for target in (b"/v2?a=[1|2]", b"http://runnel:8000/v2", b"/v2/"):
        with dial(server) as client:
            client.sendall(b"GET %s HTTP/1.0\r\n\r\n" % target)
            assert b'"name":"runnel"' in read_to_end(client)


def test_an_idle_stream_gets_its_checkpoint(models):
    with (
        serve_http(models / "sum.onnx", "--limits-idle-timeout=100ms") as server,
        open_socket(server, "sum") as stream,
    ):
        checkpoint, error = rest(stream)
    assert checkpoint["checkpoint"] and error["code"] == "DEADLINE_EXCEEDED"


def test_a_client_that_does_not_read_is_held_back_and_then_gets_everything(models):
    chunk = frame(np.ones(65536, np.float32).tobytes())
    flags = [models / "wide.onnx", models / "sum.onnx", "--limits-call-queued-bytes=1MiB"]
    with serve_http(*flags) as server, bare_socket(server, "/v1/stream/wide") as client:
        client.settimeout(1)
        sent = 0
        with pytest.raises(TimeoutError):
            while sent < 1000 * len(chunk):
                sent += client.send(chunk[sent % len(chunk) :])
        assert server.metric("runnel_queued_bytes") < 3 << 20 and is_served(server)
        client.settimeout(60)
        last, received = b'"sequence":%d,' % (sent // len(chunk) - 1), b""
        while last not in received:
            received = received[-20:] + client.recv(1 << 20)


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer's memory is not the server's")
@pytest.mark.parametrize(
    "start",
    [
        POST + b"Content-Length: 16000000\r\n\r\n",
        b"POST /v1/run/call HTTP/1.1\r\nContent-Length: 16000000\r\n\r\n",
        None,
    ],
    ids=["bodies", "recordings", "messages"],
)
def test_unfinished_uploads_stay_within_the_memory_limit(models, start):
    limit = 200 << 20
    flags = [
        models / "sum.onnx",
        models / "call.pipeline.yaml",
        f"--limits-memory={limit}",
        "--http-timeout=5m",
        "--keepalive=5m",
    ]
    with serve_http(*flags) as server, open_socket(server, "sum") as bystander:
        with ExitStack() as crowd:
            for _ in range(30):
                client = crowd.enter_context(
                    dial(server) if start else bare_socket(server, "/v1/stream/sum")
                )
                with suppress(OSError):
                    client.sendall((start or frame(b"", 16_000_000)) + bytes(15_000_000))
            eventually(lambda: server.metric('runnel_memory_refusals_total{work="call"}') > 0)
            assert server.metric("runnel_memory_used_bytes") < 1.1 * limit
            bystander.send(ONE)
            assert receive(bystander)["sequence"] == 0
            eventually(lambda: server.metric("runnel_memory_used_bytes") < 0.78 * limit)
            assert is_served(server)
        eventually(lambda: server.metric('runnel_memory_held_bytes{use="working"}') < 1 << 20)
        assert server.peak_bytes() < 1.1 * limit


@pytest.mark.skipif(is_sanitized(), reason="a sanitizer's memory is not the server's")
def test_json_that_would_swell_past_the_memory_limit_is_not_parsed(models):
    with serve_http(models / "sum.onnx", "--limits-memory=200MiB") as server:
        status, body, _ = call(
            server, "/v2/models/sum/infer", b'{"a":[' + b"{}," * 5_000_000 + b"1]}"
        )
        assert status == 503 and "binary" in body["error"] and server.peak_bytes() < 200 << 20
