"""Streams through the proxy configurations in deploy/proxy, with only their ports changed."""

import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from websockets.exceptions import InvalidStatus

from tests.release.browser import assert_equals_unbroken_run, speak
from tests.release.support import (
    SPEECH_PIPELINE,
    expected_speech,
    free_port,
    listening,
    posted,
    run,
    speech_from,
    speech_through_websocket,
)
from tests.support.command import SPEECH, VAD
from tests.support.server_process import ROOT, RUNNEL, eventually
from tests.support.web import open_socket, serve_http

CHUNKS = 'runnel_chunks_total{model="vad"}'
CHECKPOINTS = 'runnel_checkpoints_total{model="speech"}'
RESUMES = 'runnel_resumes_total{model="vad"}'


def proxy_command(name, ports, folder):
    shipped = next((ROOT / "deploy/proxy").glob(f"{name}.*")).read_text()
    config = re.sub(r"\b([89]00\d)\b", lambda port: str(ports[port[0]]), shipped)
    if name == "nginx":
        main = f"daemon off; master_process off; pid {folder}/pid; events {{}}"
        config = (
            f"{main} http {{ access_log off; client_body_temp_path {folder}/bodies;\n{config}}}"
        )
    (folder / "config").write_text(config)
    flags = ["-e", "stderr", "-c"] if name == "nginx" else ["-f"]
    return [name, *flags, folder / "config"]


@pytest.fixture(params=["nginx", "haproxy"])
def proxied(request, start, tmp_path):
    """The proxy's address for gRPC, the proxy as a server of HTTP, and the replicas."""
    flags = [VAD, SPEECH_PIPELINE, "--keepalive=5m"]  # Pings would hide a proxy's timeouts.
    with serve_http(*flags) as a, serve_http(*flags) as b:
        addresses = [a.address, a.metrics_address, b.address, b.metrics_address]
        ports = {str(8001 + i): address.split(":")[1] for i, address in enumerate(addresses)}
        grpc, http = free_port(), free_port()
        ports |= {"8000": a.http_port, "8005": b.http_port, "9000": grpc, "9001": http}
        start(*proxy_command(request.param, ports, tmp_path))
        eventually(lambda: listening(grpc) and listening(http))
        yield f"127.0.0.1:{grpc}", SimpleNamespace(http_address=f"127.0.0.1:{http}"), [a, b]


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_stream_outlives_its_replica(proxied, ending):
    address, _, replicas = proxied
    with ThreadPoolExecutor() as pool:
        speech = pool.submit(speech_from, "stream", address, "vad", "--rate=150")
        first = eventually(lambda: next((r for r in replicas if r.metric(CHUNKS) > 100), None))
        first.process.send_signal(ending)
        np.testing.assert_array_equal(speech.result(), expected_speech())
    replicas.remove(first)
    assert replicas[0].metric(RESUMES) >= 1


def test_a_long_call_is_not_cut(proxied, tmp_path):
    address, _, replicas = proxied
    np.save(tmp_path / "long.npy", np.zeros((5000, 1, 320), np.float32))
    run(RUNNEL, "stream", address, "vad", f"--input=audio={tmp_path}/long.npy", "--out", tmp_path)
    assert sum(replica.metric(CHUNKS) for replica in replicas) == 5000
    assert sum(replica.metric(RESUMES) for replica in replicas) == 0


def test_a_websocket_is_open_to_the_proxys_own_origin_alone(proxied):
    _, proxy, replicas = proxied
    expected = posted(replicas[0], "speech")["outputs"]["speech"]
    assert len(expected) == 3
    for scheme in ("http", "https"):  # The proxy may be where TLS ends.
        assert speech_through_websocket(proxy, f"{scheme}://{proxy.http_address}") == expected
    with pytest.raises(InvalidStatus, match="403"):
        speech_through_websocket(proxy, "https://elsewhere.example")


def test_a_silent_websocket_outlasts_the_proxys_usual_minute(proxied):
    _, proxy, _ = proxied
    assert len(speech_through_websocket(proxy, midway=lambda: time.sleep(65))) == 3


def test_a_recording_of_50_megabytes_is_posted(proxied, tmp_path):
    _, proxy, _ = proxied
    samples, rate = soundfile.read(SPEECH, dtype="int16")
    copies = 50_000_000 // samples.nbytes + 1
    soundfile.write(tmp_path / "long.wav", np.tile(samples, copies), rate)
    answer = posted(proxy, "speech", tmp_path / "long.wav")
    assert answer["seconds"] == pytest.approx(copies * len(samples) / rate)
    assert answer["outputs"]["speech"][-1]["end"] > answer["seconds"] - len(samples) / rate


def test_new_websockets_avoid_a_replica_that_drains(proxied):
    _, proxy, (draining, _) = proxied
    with open_socket(draining, "speech") as stays:
        stays.send(bytes(640))
        stays.recv()
        draining.process.terminate()
        assert "notice" in stays.recv()
        for _ in range(4):
            assert len(speech_through_websocket(proxy)) == 3


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_page_outlives_its_replica(proxied, page, ending, tmp_path):
    _, proxy, replicas = proxied
    page.goto(f"http://{proxy.http_address}/")
    page.get_by_label("Model").select_option("speech")
    with speak(page):
        first = eventually(lambda: next((r for r in replicas if r.metric(CHECKPOINTS)), None))
        first.process.send_signal(ending)
        replicas.remove(first)
        eventually(lambda: replicas[0].metric(CHECKPOINTS) >= 2)
    assert_equals_unbroken_run(page, SPEECH_PIPELINE, tmp_path)
