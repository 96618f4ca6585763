"""A folder of inputs runs as one batch, and each file gives what it gives alone."""

import json

import numpy as np
import pytest
import soundfile

from tests.support.command import SPEECH, VAD, noise, runnel, save, write_model, write_sum
from tests.support.server_process import serve


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_sum(folder / "sum.onnx")
    write_model(
        folder / "add.onnx", "add (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }"
    )
    (folder / "vad.onnx").symlink_to(VAD)
    with serve(folder) as server:
        yield folder, server


@pytest.fixture(params=["run", "stream"])
def command(request, models):
    folder, server = models

    def call(model, *arguments, **options):
        if request.param == "run":
            return runnel("run", folder / f"{model}.onnx", "--threads=2", *arguments, **options)
        return runnel("stream", server.address, model, "--streams=20", *arguments, **options)

    return call


@pytest.fixture
def calls(tmp_path):
    (tmp_path / "calls").mkdir()
    return tmp_path / "calls"


def test_more_files_than_are_under_way_each_get_their_own_results(command, calls, tmp_path):
    inputs = {f"take {i}": noise(1 + i * 7 % 11, 1, 2) + i for i in range(150)}
    for name, chunks in inputs.items():
        save(calls / f"{name}.npy", chunks)
    command("sum", f"--input=x={calls}/", "--out", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == inputs.keys()
    for name, chunks in inputs.items():
        np.testing.assert_array_equal(np.load(tmp_path / "out" / name / "y.npy"), chunks.cumsum(0))


def test_bad_files_are_named_and_stop_no_other(command, calls, tmp_path):
    speech, rate = soundfile.read(SPEECH, dtype="int16")
    soundfile.write(calls / "good.flac", speech[:16010], rate)
    soundfile.write(calls / "cut.flac", speech, rate)
    (calls / "cut.flac").write_bytes((calls / "cut.flac").read_bytes()[:30000])
    soundfile.write(calls / "nan.wav", np.r_[np.zeros(3200), np.full(320, np.nan)], rate, "FLOAT")
    (calls / "empty.wav").touch()
    (calls / "gone.wav").symlink_to(tmp_path / "nothing")
    (calls / ".DS_Store").touch()
    (calls / "older").mkdir()

    errors = command("vad", f"--input=audio={calls}", "--out", tmp_path / "out", status=1).stderr
    for name in "cut.flac", "nan.wav", "empty.wav", "gone.wav":
        assert str(calls / name) in errors
    assert "good.flac: the last 10 rows or samples" in errors
    assert errors.endswith("4 of 5 files failed\n")
    left = sorted((tmp_path / "out").rglob("*"))
    assert left == [tmp_path / "out/good", tmp_path / "out/good/speech.npy"]
    command("vad", f"--input=audio={calls / 'good.flac'}", "--out", tmp_path)
    assert (tmp_path / "out/good/speech.npy").read_bytes() == (tmp_path / "speech.npy").read_bytes()


def test_advice_names_flags_whichever_thread_reads_the_file(command, calls):
    for i in range(100):
        (calls / f"{i}.pcm").write_bytes(bytes(640))
    assert command("vad", f"--input=audio={calls}", status=1).stderr.count("need --raw") == 100


def test_files_with_one_stem_keep_their_whole_names(command, calls, tmp_path):
    files = ["a.csv", "A.tsv", "a.csv.txt", "b.csv"]
    for value, name in enumerate(files):
        (calls / name).write_text(f"{value} {value}\n")
    command("sum", f"--input=x={calls}", "--out", tmp_path / "out")
    for value, name in enumerate([*files[:3], "b"]):
        assert np.load(tmp_path / "out" / name / "y.npy").tolist() == [[[value, value]]]


def test_printed_results_name_their_file(command, calls):
    for value, name in enumerate(['a"b', "c"]):
        save(calls / f"{name}.npy", np.full((1, 1, 2), value, np.float32))
    lines = map(json.loads, command("sum", f"--input=x={calls}").stdout.splitlines())
    assert sorted((line["stream"], line["file"], line["outputs"]["y"]) for line in lines) == [
        (0, f'{calls}/a"b.npy', [[0, 0]]),
        (1, f"{calls}/c.npy", [[1, 1]]),
    ]


def test_a_second_input_is_a_folder_with_like_names_or_one_file_for_all(command, calls, tmp_path):
    (tmp_path / "others").mkdir()
    for value, name in enumerate("pq"):
        save(calls / f"{name}.npy", np.float32([[value, value]]))
    other = save(tmp_path / "others/q.npy", np.float32([[10, 20]]))
    out = ["--out", tmp_path / "out"]
    done = command("add", f"--input=a={calls}", f"b={other.parent}", *out, status=1)
    assert "p.npy: " in done.stderr and "others holds no file of that name" in done.stderr
    assert np.load(tmp_path / "out/q/y.npy").tolist() == [[11, 21]]
    command("add", f"--input=a={calls}", f"b={other}", *out)
    assert np.load(tmp_path / "out/p/y.npy").tolist() == [[10, 20]]


def test_a_mistake_in_the_flags_is_reported_once(command, calls):
    assert "holds no file" in command("sum", f"--input=x={calls}", status=1).stderr
    for name in "ab":
        save(calls / f"{name}.npy", noise(1, 1, 2))
    assert command("sum", f"--input=z={calls}", status=1).stderr.count("no input 'z'") == 1
    assert command("sum", f"--input=x={calls}", "--format=csv", status=2).stderr.count("--out") == 1
