"""The files that `run` and `stream` read and write."""

import io
import json
import signal
import subprocess
import wave

import numpy as np
import pytest

from tests.support.command import (
    noise,
    printed,
    runnel,
    save,
    write_echo,
    write_gru,
    write_model,
    write_sum,
)
from tests.support.server_process import RUNNEL

PCM = np.arange(-12, 12, dtype=np.int16) * 1000
SAMPLES = np.float32(PCM / 32768)


def write_wav(path, samples, channels=1, rate=8000):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, 2, rate, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


def echo(tmp_path, shape, file, *flags, **options):
    model = write_echo(tmp_path / "echo.onnx", shape, options.pop("element", "float"))
    return runnel("run", model, "--input", f"x={file}", *flags, **options)


def echo_audio(tmp_path, shape, file, *flags, **options):
    return echo(tmp_path, shape, file, "--sample-rate=8000", *flags, **options)


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [("<f4", "C", 1), ("<f8", "F", 2), (">f4", "C", 3), (">i8", "F", 1), ("<f2", "F", 1)],
)
def test_npy_as_numpy_saves_it(dtype, order, version, tmp_path):
    values = np.arange(-30, 30).reshape(2, 5, 1, 2, 3)
    with open(tmp_path / "in put.NPY", "wb") as file:
        np.lib.format.write_array(file, values.astype(dtype, order), (version, 0))
    echo(tmp_path, [1, 2, 3], tmp_path / "in put.NPY", "--out", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), np.float32(values), strict=True)


def saved(array, save=np.save):
    file = io.BytesIO()
    save(file, array)
    return file.getvalue()


BAD_NPY = {
    "is empty": b"",
    "is not a .npy file": b"1,2,3,4,5,6,7",
    "ends inside its header": saved(noise(3, 2))[:40],
    "has 20 bytes of data, but its header promises float32 [3,2]": saved(noise(3, 2))[:-4],
    "has a damaged header": saved(noise(3, 2)).replace(b"(3,", b"(x,"),
    "is an .npz archive": saved(noise(3, 2), np.savez),
    "holds NumPy type '<c8'": saved(np.zeros((3, 2), np.complex64)),
    "holds NumPy type ''": saved(noise(3, 2)).replace(b"'<f4'", b"''   "),
    "holds records": saved(np.zeros(3, [("a", "f4")])),
    "expected [chunks, *shape] or [streams, chunks, *shape], where shape is [2]": saved(noise(2)),
    "and so empty": saved(noise(0, 2)),
}


@pytest.mark.parametrize("message", BAD_NPY)
def test_a_bad_npy_file_is_refused_with_the_cause(message, tmp_path):
    (tmp_path / "x.npy").write_bytes(BAD_NPY[message])
    error = echo(tmp_path, [2], tmp_path / "x.npy", status=1).stderr
    assert message in error and "x.npy" in error


def test_a_chunk_may_have_no_steps(tmp_path):
    file = save(tmp_path / "x.npy", noise(2, 3, 0, 1, 4))
    runnel("run", write_gru(tmp_path / "gru.onnx"), "--input", f"x={file}", "--out", tmp_path)
    assert np.load(tmp_path / "y.npy").shape == (2, 3, 0, 1, 1, 8)


def test_a_file_for_state_is_refused_with_the_flag_that_allows_it(tmp_path):
    file = save(tmp_path / "x.npy", noise(3, 1, 2))
    inputs = ["--input", f"x={file}", "--input", f"state_in={file}"]
    model = write_sum(tmp_path / "sum.onnx")
    assert "--state none" in runnel("run", model, *inputs, status=1).stderr
    runnel("run", model, *inputs, "--state", "none")


def test_numbers_become_integers_only_if_they_are_whole(tmp_path):
    file = save(tmp_path / "x.npy", [[1.0, 1e6]])
    assert '"y":[1,1000000]' in echo(tmp_path, [2], file, element="int64").stdout
    assert "element 1 is 1e+06" in echo(tmp_path, [2], file, element="uint8", status=1).stderr
    save(file, [[1.5, 2]])
    assert "element 0 is 1.5" in echo(tmp_path, [2], file, element="int64", status=1).stderr


def test_audio_is_cut_into_chunks_and_the_rest_is_dropped_or_padded(tmp_path):
    file = write_wav(tmp_path / "x.wav", PCM)
    done = echo_audio(tmp_path, [1, 10], file)
    np.testing.assert_array_equal(printed(done, "y"), SAMPLES[:20].reshape(2, 1, 10))
    assert "the last 4 rows or samples" in done.stderr
    padded = printed(echo_audio(tmp_path, [1, 10], file, "--pad"), "y")
    np.testing.assert_array_equal(padded.ravel(), np.pad(SAMPLES, (0, 6)))
    assert "fills no whole chunk" in echo_audio(tmp_path, [1, 30], file, status=1).stderr


def test_an_int16_output_is_saved_as_pcm(tmp_path):
    pcm = save(tmp_path / "x.npy", PCM.reshape(1, -1))
    flags = ["--out", tmp_path, "--format", "wav", "--sample-rate", "8000"]
    echo(tmp_path, [24], pcm, *flags, element="int16")
    again = printed(echo_audio(tmp_path, [24], tmp_path / "y.wav"), "y")
    np.testing.assert_array_equal(again.ravel(), SAMPLES)


def test_channels_go_to_their_axis_and_back(tmp_path):
    stereo = write_wav(tmp_path / "x.wav", PCM, channels=2)
    expected = SAMPLES.reshape(3, 1, 4, 2).swapaxes(2, 3)
    np.testing.assert_array_equal(printed(echo_audio(tmp_path, [1, 2, 4], stereo), "y"), expected)
    echo_audio(tmp_path, [1, 2, 4], stereo, "--out", tmp_path, "--format", "wav")
    again = echo(tmp_path, [1, 2, 4], tmp_path / "y.wav", "--sample-rate", "8000")
    np.testing.assert_array_equal(printed(again, "y"), expected)
    assert "2 columns or channels" in echo(tmp_path, [1, 8], stereo, status=1).stderr
    assert "8000" in echo(tmp_path, [1, 2, 4], stereo, "--sample-rate", "16000", status=1).stderr


def test_framing_gives_the_same_windows_from_any_file(tmp_path):
    padded = np.pad(SAMPLES, (3, 1))
    windows = np.lib.stride_tricks.sliding_window_view(padded, 8)[::5, np.newaxis]
    for file in (
        write_wav(tmp_path / "x.wav", PCM),
        save(tmp_path / "pcm.npy", PCM),
        save(tmp_path / "row.npy", SAMPLES.reshape(1, -1)),
        save(tmp_path / "pieces.npy", SAMPLES.reshape(2, 1, 12)),
    ):
        done = echo_audio(tmp_path, [1, 8], file, "--frame", "x=8:5")
        np.testing.assert_array_equal(printed(done, "y"), windows[:4])
        assert json.loads(done.stdout.splitlines()[-1])["position"] == 15
        done = echo_audio(tmp_path, [1, 8], file, "--frame", "x=8:5", "--pad")
        np.testing.assert_array_equal(printed(done, "y"), windows)

    streams = save(tmp_path / "two.npy", np.stack([SAMPLES, -SAMPLES]).reshape(2, 8, 1, 3))
    echo(tmp_path, [1, 8], streams, "--frame", "x=8:5", "--pad", "--out", tmp_path)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), [windows, -windows])


def test_framed_pieces_may_have_their_channels_first(tmp_path):
    pieces = noise(4, 1, 3, 2)
    done = echo(tmp_path, [1, 3, 4], save(tmp_path / "x.npy", pieces), "--frame", "x=4:4")
    np.testing.assert_array_equal(np.dstack(printed(done, "y")), np.dstack(pieces))


@pytest.mark.parametrize(
    ("raw", "data", "expected"),
    [
        ("s16", PCM[:2].tobytes(), SAMPLES[:2]),
        ("f32", SAMPLES[:2].tobytes(), SAMPLES[:2]),
        ("mulaw", b"\xff\x00", [0, -32124 / 32768]),
        ("alaw", b"\xd5\x2a", [8 / 32768, -32256 / 32768]),
    ],
)
def test_raw_samples_on_standard_input(raw, data, expected, tmp_path):
    done = echo_audio(tmp_path, [2], "-", "--raw", raw, input=data)
    np.testing.assert_array_equal(printed(done, "y"), [expected])


def test_standard_input_is_a_sound_file_unless_it_is_said_to_be_raw(tmp_path):
    file = write_wav(tmp_path / "x.wav", PCM).read_bytes()
    np.testing.assert_array_equal(
        printed(echo_audio(tmp_path, [24], "-", input=file), "y"), [SAMPLES]
    )
    assert "--raw" in echo(tmp_path, [24], "-", input=PCM.tobytes(), status=1).stderr


def test_live_input_is_answered_as_it_comes_and_an_interrupt_ends_it(tmp_path):
    command = [RUNNEL, "run", write_echo(tmp_path / "m.onnx", [2]), "--input=x=-", "--raw=f32"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for value in (1, 2):
            run.stdin.write(np.float32([value, 0]).tobytes())
            assert json.loads(run.stdout.readline())["outputs"]["y"] == [value, 0]
        run.send_signal(signal.SIGINT)
        assert run.wait() == 0


def test_a_table_streams_along_a_time_axis_however_it_is_cut(tmp_path):
    model, rows = write_gru(tmp_path / "gru.onnx"), noise(10, 4)
    whole = save(tmp_path / "x.npy", rows.reshape(1, 10, 1, 4))
    expected = printed(runnel("run", model, f"--input=x={whole}"), "y")
    np.savetxt(tmp_path / "x.csv", rows[:, ::-1], delimiter=";", header="d;c;b;a", comments="")
    run = ["run", model, f"--input=x={tmp_path}/x.csv", "--columns=A,b,2,d", "--out", tmp_path]
    runnel(*run)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected.reshape(10, 1, 1, 1, 8))
    runnel(*run, "--chunk", 4)
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), expected)
    runnel(*run, "--chunk", 4, "--format", "csv")
    assert (tmp_path / "y.csv").read_text().startswith("step,y_0,y_1,")
    table = np.loadtxt(tmp_path / "y.csv", np.float32, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(table, np.c_[np.arange(10), expected.reshape(10, 8)])


def test_rows_fill_a_square_input_along_the_axis_that_is_named(tmp_path):
    file = tmp_path / "x.csv"
    file.write_text("a,b\n1,2\n3,4\n")
    assert "--row-axis 0 or --row-axis 1" in echo(tmp_path, [2, 2], file, status=1).stderr
    assert printed(echo(tmp_path, [2, 2], file, "--row-axis=0"), "y").tolist() == [[[1, 2], [3, 4]]]
    assert printed(echo(tmp_path, [2, 2], file, "--row-axis=1"), "y").tolist() == [[[1, 3], [2, 4]]]


def test_overlapping_windows_are_refused_along_the_time_axis_of_exposed_state(tmp_path):
    graph = """m (float[t,1,4] x, float[1,1,8] h) => (float[t,1,1,8] y, float[1,1,8] hn) {
        y, hn = GRU<hidden_size = 8>(x, w, r, "", "", h)
    }"""
    model = write_model(tmp_path / "m.onnx", graph, w=noise(1, 24, 4), r=noise(1, 24, 8))
    assert "steps twice" in runnel("inspect", model, "--frame=x=6:3", status=1).stderr
    runnel("inspect", model, "--frame=x=6:6")


def test_an_outputs_name_cannot_leave_the_folder(tmp_path):
    graph = 'm (float[1] x) => (float[1] "../a b/é") { "../a b/é" = Identity(x) }'
    model, file = write_model(tmp_path / "m.onnx", graph), save(tmp_path / "x.npy", [[1.0]])
    runnel("run", model, f"--input=x={file}", "--out", tmp_path / "out")
    assert [path.name for path in (tmp_path / "out").iterdir()] == [".._a_b__.npy"]
