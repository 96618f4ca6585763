"""The Python client of release 0.1.0, as git holds it, against this server."""

import json
import os
import subprocess
import sys
import textwrap
from contextlib import contextmanager

import pytest

from tests.support.server_process import ROOT, RUNNEL, eventually, serve
from tests.support.triton import write_summing_model

RELEASE = "ba6b62e"
# For each line that it reads, sends a chunk and prints the total or the error.
SENDER = """
    import json, sys
    import runnel
    assert runnel.__file__.startswith(sys.argv[1])
    with runnel.connect(sys.argv[2], resume_timeout=3) as client:
        stream = client.stream("sum", checkpoint_interval=2)
        for _ in sys.stdin:
            try:
                answer = float(stream.send([[1.0, 1.0]])[0]["total"][0, 0])
            except runnel.RunnelError as error:
                answer = str(error)
            print(json.dumps(answer), flush=True)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """A folder with the release's client and tests."""
    paths = ["client/python", "tests/client", "tests/support", "examples/vad", "pyproject.toml"]
    try:
        archive = subprocess.check_output(["git", "archive", RELEASE, *paths], cwd=ROOT)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"git has no commit {RELEASE} here")
    folder = tmp_path_factory.mktemp("release")
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder


def python_in(release, *arguments, **pipes):
    environment = {"PYTHONPATH": str(release / "client/python"), "RUNNEL_BINARY": str(RUNNEL)}
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=release, env=os.environ | environment, text=True, **pipes)


@contextmanager
def released_stream(release, *addresses):
    """Gives a function that adds 1."""
    arguments = ["-c", textwrap.dedent(SENDER), release, ",".join(addresses)]
    with python_in(release, *arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def add():
            print(file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            yield add
        finally:
            process.kill()


def test_its_own_tests_pass(release):
    tests = [
        "tests/client/python/test_streams.py",
        "tests/client/python/test_resuming.py",
        "tests/client/test_failover.py::test_a_rolling_restart_and_crashes_lose_nothing[python]",
        # It expects a refusal of 44.1 kHz, which is now converted.
        "--deselect=tests/client/python/test_streams.py::test_audio_is_never_misread",
    ]
    with python_in(release, "-m", "pytest", "-q", *tests, stdout=subprocess.PIPE) as process:
        report = process.stdout.read()
    assert process.returncode == 0, report


def test_a_drain_does_not_wait_for_it(release, tmp_path):
    model = write_summing_model(tmp_path / "sum.onnx")
    with (
        serve(model, "--drain-timeout=1h") as first,
        serve(model, "--drain-timeout=1h") as second,
        released_stream(release, first.address, second.address) as add,
    ):
        assert [add(), add(), add()] == [1, 2, 3]
        home = first if 'runnel_streams_open{model="sum"} 1' in first.page("/metrics") else second
        home.process.terminate()
        assert home.process.wait(60) == 0
        assert add() == 4


def test_its_idle_stream_finds_a_replaced_model(release, tmp_path):
    model = write_summing_model(tmp_path / "sum.onnx")
    with (
        serve(model, "--reload-interval=50ms", "--limits-idle-timeout=100ms") as server,
        released_stream(release, server.address) as add,
    ):
        assert add() == 1
        write_summing_model(model, weight=10)
        eventually(lambda: server.metric("runnel_reloads_total"))
        eventually(lambda: server.metric('runnel_streams_open{model="sum"}') == 0)
        assert add() == 2


@pytest.mark.parametrize("policy", ["restart", "keep"])
def test_it_is_never_given_other_weights(release, tmp_path, policy):
    old = write_summing_model(tmp_path / "old/sum.onnx")
    new = write_summing_model(tmp_path / "new/sum.onnx", weight=10)
    with serve(old) as first, released_stream(release, first.address) as add:
        assert add() == 1
        first.process.kill()
        first.process.wait()
        with serve(new, "--listen", first.address, "--on-update", policy):
            assert "no server resumed the stream" in add()
