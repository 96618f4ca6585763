"""Short ways to call a server's HTTP port."""

import json
import socket
import urllib.error
import urllib.request
from contextlib import suppress
from urllib.parse import urlencode

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.support.command import VAD
from tests.support.server_process import serve

CLOSE = json.dumps({"close": True})


def serve_http(*arguments):
    return serve(*arguments, "--http-listen=127.0.0.1:0")


def write_pipeline(path):
    """Gives "clean", which is its audio again, rows of "probability", and events of "speech"."""
    path.write_text(f"""
input: {{name: audio, sample_rate: 16000}}
stages:
  - {{name: spectrum, stft: {{window: 512, hop: 256, taper: sqrt_hann}}}}
  - {{name: clean, istft: spectrum}}
  - {{name: windows, frame: {{window: 320, hop: 320}}}}
  - {{name: probability, model: {VAD}}}
  - {{name: speech, segments: {{}}}}
outputs: [clean, probability, speech]""")
    return path


def call(server, path, body=None, headers=None, method=None):
    """The status, the body (parsed, if it is JSON) and the headers."""
    if isinstance(body, dict):
        body = json.dumps(body).encode()
    url = f"http://{server.http_address}{path}"
    try:
        response = urllib.request.urlopen(
            urllib.request.Request(url, body, headers or {}, method=method), timeout=60
        )
    except urllib.error.HTTPError as error:
        response = error
    with response:
        content = response.read()
        is_json = response.headers["Content-Type"] == "application/json" and content
        return response.status, json.loads(content) if is_json else content, response.headers


def open_socket(server, model, options=None, **query):
    url = f"ws://{server.http_address}/v1/stream/{model}?{urlencode(query)}"
    return connect(url, max_size=None, max_queue=None, **options or {})


def receive(stream):
    message = stream.recv(timeout=60)
    return json.loads(message) if isinstance(message, str) else message


def rest(stream):
    """All that comes until the socket closes."""
    messages = []
    with suppress(ConnectionClosed):
        while True:
            messages.append(receive(stream))
    return messages


def gathered(messages, output):
    results = [each for each in messages if isinstance(each, dict) and "outputs" in each]
    return [item for result in results for item in result["outputs"][output]]


def dial(server):
    return socket.create_connection(("127.0.0.1", server.http_port), timeout=60)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))


def handshake(target):
    return (
        f"GET {target} HTTP/1.1\r\nHost: runnel\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
        f"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n"
    ).encode()


def bare_socket(server, target):
    """A WebSocket that does nothing by itself: it neither reads nor answers pings."""
    connection = dial(server)
    connection.sendall(handshake(target))
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1)
    assert head.startswith(b"HTTP/1.1 101")
    return connection


def frame(data, length=None):
    """A binary message, under a mask of zeros."""
    length = len(data) if length is None else length
    if length < 126:
        size = bytes([0x80 | length])
    elif length < 1 << 16:
        size = b"\xfe" + length.to_bytes(2, "big")
    else:
        size = b"\xff" + length.to_bytes(8, "big")
    return b"\x82" + size + bytes(4) + data
