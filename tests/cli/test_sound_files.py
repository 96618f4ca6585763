"""A sound file is read whole, from a file or a pipe, or is refused."""

import io
import socket

import numpy as np
import pytest
import soundfile

from tests.support.command import runnel, write_echo, write_model

RATE = 16000
# Loud and then silent, so that an MP3's first frames are far larger than its mean.
SOUND = np.r_[np.random.default_rng(0).uniform(-0.5, 0.5, RATE), np.zeros(2 * RATE)]


def encoded(kind, samples=SOUND, rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=kind, **options)
    return file.getvalue()


def variable_mp3(samples=SOUND, rate=RATE):
    return encoded("MP3", samples, rate, bitrate_mode="VARIABLE", compression_level=0.2)


@pytest.fixture(params=["file", "pipe"])
def read(request, tmp_path):
    """Returns the samples that a model gets, or the error."""
    model = write_echo(tmp_path / "echo.onnx", [1, "samples"])
    flags = [f"--sample-rate={RATE}", "--shape=x=1,100", "--pad", "--out", tmp_path]

    def read(contents, status=0):
        (tmp_path / "sound").write_bytes(contents)
        source = "-" if request.param == "pipe" else tmp_path / "sound"
        done = runnel("run", model, *flags, f"--input=x={source}", input=contents, status=status)
        return done.stderr if status else np.load(tmp_path / "y.npy").ravel()

    return read


@pytest.mark.parametrize("kind", ["WAV", "FLAC", "AIFF", "AU", "W64", "OGG", "MP3"])
def test_each_format_gives_what_libsndfile_decodes(read, kind):
    contents = encoded(kind)
    np.testing.assert_allclose(read(contents), soundfile.read(io.BytesIO(contents))[0], atol=1e-5)


def test_a_variable_rate_mp3_with_no_length_header_is_read_to_its_end(read):
    contents = variable_mp3()
    bare = contents[contents.index(contents[:2], contents.index(b"Xing")) :]
    # The header also said how much of the start is the encoder's delay.
    delay = 1105
    np.testing.assert_allclose(read(bare)[delay:][: len(SOUND)], read(contents), atol=1e-5)


def test_joined_mp3_files_are_read_to_the_end_unless_their_rates_differ(read):
    assert len(read(variable_mp3() * 3)) >= 3 * len(SOUND)
    assert "sample rate or channels change" in read(variable_mp3() + variable_mp3(rate=22050), 1)


def test_flac_that_does_not_know_its_length_is_read_to_its_end(read):
    contents = bytearray(encoded("FLAC"))
    contents[22:26] = bytes(4)
    np.testing.assert_allclose(read(bytes(contents)), SOUND, atol=2**-15)


def test_a_chain_of_ogg_recordings_is_refused(read):
    assert "chains several" in read(encoded("OGG") + encoded("OGG"), 1)


def test_a_format_that_a_pipe_would_damage_is_refused_there(tmp_path):
    model = write_echo(tmp_path / "echo.onnx", [100])
    done = runnel("run", model, "--input=x=-", input=encoded("RF64"), status=1)
    assert "cannot come through a pipe" in done.stderr


def test_standard_input_may_be_a_socket(tmp_path):
    model = write_echo(tmp_path / "echo.onnx", [100])
    near, far = socket.socketpair()
    with near:
        near.sendall(encoded("FLAC", SOUND[:1000]))
    with far:
        done = runnel("run", model, f"--sample-rate={RATE}", "--input=x=-", stdin=far)
    assert len(done.stdout.splitlines()) == 10


@pytest.mark.parametrize("kind", ["MP3", "FLAC"])
def test_a_model_that_needs_a_file_whole_gets_all_of_it_in_one_chunk(kind, tmp_path):
    contents = bytearray(variable_mp3() * 2 if kind == "MP3" else encoded(kind, np.tile(SOUND, 2)))
    if kind == "FLAC":
        contents[22:26] = bytes(4)
    (tmp_path / "sound").write_bytes(contents)
    graph = "centred (float[1,1,n] x) => (float[1,1,n] y) { y = Conv<pads = [1, 1]>(x, w) }"
    model = write_model(tmp_path / "m.onnx", graph, w=np.ones((1, 1, 3), np.float32))
    runnel("run", model, f"--sample-rate={RATE}", f"--input=x={tmp_path}/sound", "--out", tmp_path)
    chunks, *_, samples = np.load(tmp_path / "y.npy").shape
    assert chunks == 1 and samples >= 2 * len(SOUND)
