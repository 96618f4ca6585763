"""What each subcommand does, prints and exits with."""

import json
import os
import pty
import signal
import subprocess
import time

import numpy as np
import pytest

from tests.support.command import (
    SPEECH,
    VAD,
    noise,
    printed,
    runnel,
    save,
    write_echo,
    write_gru,
    write_model,
    write_sum,
)
from tests.support.freezing import freeze
from tests.support.server_process import RUNNEL, eventually, serve


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_sum(tmp_path_factory.mktemp("models") / "sum.onnx")


@pytest.fixture(scope="module")
def server(model):
    with serve(model) as process:
        yield process


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "dance",
        "inspect",
        "inspect m.onnx --bogus",
        "inspect m.onnx --precision f8",
        "run m.onnx",
        "run m.onnx --input x",
        "run m.onnx --input x=a.npy --input x=b.npy",
        "run m.onnx --input x=a.npy --threads 0",
        "stream no-port m --input x=a.npy",
        "load localhost:1 m",
        "load localhost:1 m --streams 1 --rate nan",
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    done = runnel(*arguments.split(), status=2)
    assert done.stderr and not done.stdout


@pytest.mark.parametrize("flag", ["--tls-ca", "--token-file"])
def test_an_unset_shell_variable_does_not_turn_off_a_credential(flag):
    done = runnel("load", "localhost:1", "m", "--streams=1", flag, "", status=2)
    assert "expected a path" in done.stderr


def test_inspect_shows_state_and_steps():
    text = runnel("inspect", VAD).stdout
    assert "next_state -> state" in text and "256 bytes for each stream" in text
    report = json.loads(runnel("inspect", "--profile", "--streams=16", "--json", VAD).stdout)
    assert report["inputs"][0]["name"] == "audio" and report["inputs"][0]["shape"] == [1, 320]
    assert [state["shape"] for state in report["state"]] == [[1, 1, 64]]
    assert next(step for step in report["steps"] if step["kind"] == "gru")["microseconds"] > 0
    assert "absent.onnx" in runnel("inspect", "absent.onnx", status=1).stderr


def test_inspect_shows_no_steps_for_a_chunk_that_only_the_user_can_name(tmp_path):
    graph = """m (float[1,n] x, float[1,1] state_in) => (float[1,1] y, float[1,1] state_out) {
        mean = ReduceMean<axes = [1]>(x)
        state_out = Add(state_in, mean)
        y = Neg(state_out)
    }"""
    model = write_model(tmp_path / "m.onnx", graph)
    text = runnel("inspect", model).stdout
    assert "--shape x=1,SIZE" in text and "Steps" not in text
    assert "Steps for x [1,5]" in runnel("inspect", model, "--shape=x=1,5").stdout


def test_a_killed_run_leaves_no_file(tmp_path):
    command = [RUNNEL, "run", VAD, "--input=audio=-", "--raw=s16", "--out", tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        # Far more than a pipe holds, so the first results have been written.
        process.stdin.write(bytes(1 << 20))
        process.stdin.flush()
        process.kill()
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("streams", "threads"), [(1, 2), (5, 2), (150, 1), (150, 3)])
def test_run_keeps_each_streams_state(streams, threads, model, tmp_path):
    chunks = noise(streams, 5000 // streams, 1, 2)
    # The output replaces the input.
    file = save(tmp_path / "y.npy", chunks)
    runnel("run", "--input", f"x={file}", model, "--out", tmp_path, "--threads", threads)
    np.testing.assert_array_equal(np.load(file), chunks.cumsum(axis=1), strict=True)


def test_a_failed_run_names_the_chunk_and_keeps_earlier_results(model, server, tmp_path):
    chunks = noise(3, 6, 1, 2)
    chunks[1, 4] = np.nan
    files = ["--input", f"x={save(tmp_path / 'x.npy', chunks)}", "--out", tmp_path]
    (tmp_path / "y.npy").write_text("earlier")
    for command in (["run", model], ["stream", server.address, "sum"]):
        assert "stream 1, chunk 4: " in runnel(*command, *files, status=1).stderr
        assert (tmp_path / "y.npy").read_text() == "earlier"
        assert sorted(path.name for path in tmp_path.iterdir()) == ["x.npy", "y.npy"]


def test_a_lone_streams_chunks_run_together_and_come_out_in_order(model, tmp_path):
    chunks = noise(150, 1, 2)
    runnel("run", model, "--input", f"x={save(tmp_path / 'x.npy', chunks)}", "--out", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), chunks.cumsum(axis=0), strict=True)

    chunks[100] = np.nan
    failed = runnel("run", model, "--input", f"x={save(tmp_path / 'x.npy', chunks)}", status=1)
    assert "stream 0, chunk 100: " in failed.stderr
    assert len(failed.stdout.splitlines()) == 100


def test_inputs_must_be_the_models_and_agree(tmp_path):
    graph = "m (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }"
    model = write_model(tmp_path / "m.onnx", graph)

    def run(status=1, **arrays):
        files = [f"--input={k}={save(tmp_path / f'{k}.npy', v)}" for k, v in arrays.items()]
        return runnel("run", model, *files, status=status)

    assert printed(run(0, b=[[1]], a=[[5]]), "y") == 4
    pairs = [f"{name}={tmp_path / name}.npy" for name in "ab"]
    assert printed(runnel("run", model, "--input", *pairs, "--threads=1", "--threads=2"), "y") == 4
    assert "also takes 'b'" in run(a=[[1]]).stderr
    assert "no input 'c'; it takes 'a', 'b'" in run(c=[[1]]).stderr
    assert "has 2 chunks" in run(a=noise(2, 1), b=noise(3, 1)).stderr
    assert "has 2 streams" in run(a=noise(2, 3, 1), b=noise(3, 1)).stderr


def test_stream_keeps_to_its_rate_and_shows_progress_at_a_terminal(server, tmp_path):
    chunks = noise(2, 8, 1, 2)
    file = save(tmp_path / "x.npy", chunks)
    command = [RUNNEL, "stream", server.address, "sum", f"--input=x={file}", "--out", tmp_path]
    screen, terminal = pty.openpty()
    start = time.monotonic()
    subprocess.run([*command, "--rate=10"], stderr=terminal, check=True)
    assert time.monotonic() - start >= 0.7
    assert b"of 16 chunks" in os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), chunks.cumsum(axis=1))


def test_stream_pads_framed_streams_as_run_does(tmp_path):
    model = [write_echo(tmp_path / "echo.onnx", [1, 8]), "--frame", "x=8:5"]
    files = [f"--input=x={save(tmp_path / 'x.npy', noise(3, 4, 1, 6))}", "--pad", "--out"]
    runnel("run", *model, *files, tmp_path / "run")
    with serve(*model) as server:
        runnel("stream", server.address, "echo", *files, tmp_path)
    assert np.load(tmp_path / "y.npy").shape == (3, 5, 1, 8)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.load(tmp_path / "run/y.npy"))


def test_stream_names_a_missing_model_or_server(model, tmp_path):
    rest = ["other", f"--input=x={save(tmp_path / 'x.npy', noise(1, 1, 2))}"]
    with serve(model) as gone:
        assert "other" in runnel("stream", gone.address, *rest, status=1).stderr
    done = runnel("stream", gone.address, *rest, "--connect-timeout=200ms", status=1)
    assert gone.address in done.stderr


@pytest.mark.parametrize("pace", [["--rate=50"], ["--ahead=3", "--no-resume"]])
def test_load_counts_what_the_server_counts(pace, model):
    with serve(model) as server:
        flags = ["--streams=7", "--connections=2", "--warmup=100ms", "--duration=300ms", "--json"]
        report = json.loads(runnel("load", server.address, "sum", *flags, *pace).stdout)
        assert report["chunks_in_all"] == server.metric('runnel_chunks_total{model="sum"}')
        assert server.metric('runnel_streams_open{model="sum"}') == 0
    if "--rate=50" in pace:
        assert report["chunks_in_all"] + report["unsent"] == 7 * 20
    assert report["errors"] == 0
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["max"]
    assert report["kept_latency_ms"] == report["latency_ms"]


def test_load_keeps_its_schedule_for_other_streams_while_one_gets_no_answers(model):
    flags = ["--streams=2", "--rate=500", "--warmup=0s", "--duration=60s", "--no-resume"]
    with serve(model) as frozen, serve(model) as live:
        addresses = f"{frozen.address},{live.address}"
        chunks = 'runnel_chunks_total{model="sum"}'
        with subprocess.Popen([RUNNEL, "load", addresses, "sum", *flags]) as process:
            try:
                eventually(lambda: frozen.metric('runnel_streams_open{model="sum"}') == 1)
                freeze(frozen.process)
                # A stream has at most 256 chunks unanswered.
                past_its_window = live.metric(chunks) + 400
                eventually(lambda: live.metric(chunks) > past_its_window)
            finally:
                frozen.process.send_signal(signal.SIGCONT)
                process.kill()


def test_load_fails_when_chunks_are_refused(server, tmp_path):
    file = save(tmp_path / "x.npy", noise(1, 1, 3))
    flags = ["--streams=2", "--warmup=0s", "--duration=100ms", f"--input=x={file}"]
    assert "[1,3]" in runnel("load", server.address, "sum", *flags, status=1).stderr


def test_compare_reports_what_numpy_finds_in_the_outputs(tmp_path):
    model = write_gru(tmp_path / "gru.onnx", hidden=256)
    files = [f"--input=x={save(tmp_path / 'x.npy', noise(2, 50, 1, 1, 4))}"]
    outputs = {}
    for precision in ("f32", "bf16", "int8"):
        runnel("run", model, *files, "--precision", precision, "--out", tmp_path)
        outputs[precision] = np.float64(np.load(tmp_path / "y.npy"))
    exact, *narrow = json.loads(runnel("compare", model, *files, "--json").stdout)["precisions"]
    assert exact["speedup"] == 1 and len(narrow) == 2
    for trial in narrow:
        if "not_narrowed" in trial:
            np.testing.assert_array_equal(outputs[trial["precision"]], outputs["f32"])
            continue
        reference, got, (found,) = outputs["f32"], outputs[trial["precision"]], trial["outputs"]
        error = got - reference
        assert found["largest_error"] == pytest.approx(np.abs(error).max())
        assert found["same_decisions"] == pytest.approx(
            np.mean(got.argmax(-1) == reference.argmax(-1))
        )
        ratio = 10 * np.log10(np.sum(reference**2) / np.sum(error**2)) if error.any() else None
        assert found["signal_to_error_db"] == pytest.approx(ratio)


def test_compare_prints_a_table_for_one_precision():
    text = runnel("compare", VAD, f"--input=audio={SPEECH}", "--precision=bf16").stdout
    assert [line.split()[0] for line in text.splitlines()] == ["precision", "f32", "bf16"]
