"""How `runnel serve` starts and stops, and what its metrics port shows."""

import os
import signal
import subprocess
import urllib.error
import urllib.request

import pytest

from tests.support.server_process import ROOT, RUNNEL, ServerProcess, serve
from tests.support.triton import add, connect, write_summing_model


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx")


def failure(*arguments):
    done = subprocess.run([RUNNEL, "serve", *arguments], capture_output=True, text=True, timeout=60)
    return done.returncode, done.stderr


def test_serves_the_example_configuration():
    with serve("--config", ROOT / "config/example.yaml") as server, connect(server) as client:
        assert client.is_model_ready("vad") and client.is_model_ready("vad_any_packet")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_logs_the_state_found_and_stops_cleanly(model, stop):
    with serve(model) as server, connect(server) as client:
        assert "info sum: carries state_in [1,2] from state_out: " in server.log()
        add(client, 1, 1, start=True)
        server.process.send_signal(stop)
        assert server.process.wait() == 0


def test_wrong_usage_exits_with_2_and_failure_with_1(model, tmp_path):
    (tmp_path / "bad.onnx").write_text("not a model")
    for arguments, status, words in [
        ([], 2, "give a model file"),
        ([model, "--listen", "8001"], 2, "--listen: expected HOST:PORT"),
        ([model, "--frame", "x=2"], 2, "--frame: expected NAME=WINDOW:HOP"),
        ([tmp_path / "absent.onnx"], 1, "absent.onnx: no such file"),
        ([tmp_path], 1, "bad.onnx: "),
    ]:
        code, message = failure(*arguments)
        assert code == status and words in message, message


def test_a_port_in_use_is_an_error(model):
    with serve(model) as first:
        for flag, address in (
            ("--listen", first.address),
            ("--metrics-listen", first.metrics_address),
        ):
            with pytest.raises(RuntimeError, match=f"{address}.*{flag}"):
                serve(model, flag, address)


def test_a_name_stays_text_in_the_log_and_on_the_status_page(tmp_path):
    name = '<b>"a&b"\nerror forged'
    with serve(write_summing_model(tmp_path / f"{name}.onnx")) as server, connect(server) as client:
        add(client, 1, 1, start=True, model=name)
        assert "\nerror forged" not in server.log()
        page = server.page("/")
    assert '<h2>&lt;b&gt;"a&amp;b"' in page and "<b>" not in page
    assert "<dt>Open streams</dt><dd>1</dd>" in page and "state_in" in page and "&le; " in page


def test_the_metrics_port_only_reads(model):
    with serve(model) as server:
        assert (server.page("/healthz"), server.page("/readyz")) == ("alive\n", "ready\n")
        with pytest.raises(urllib.error.HTTPError, match="404"):
            server.page("/sum.onnx")
        with pytest.raises(urllib.error.HTTPError, match="405"):
            urllib.request.urlopen(f"http://{server.metrics_address}/", data=b"")


def test_the_thread_count_follows_the_cpus_allowed(model):
    one_cpu = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with ServerProcess(*one_cpu, RUNNEL, "serve", model, *ports) as server:
        assert server.metric("runnel_workers") == 1
