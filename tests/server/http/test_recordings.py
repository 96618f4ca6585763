"""A whole recording, posted to a pipeline."""

import io
import json
import subprocess

import numpy as np
import pytest
import soundfile

from tests.support.command import SPEECH, runnel
from tests.support.server_process import eventually
from tests.support.web import call, dial, serve_http


def encoded(samples, rate, format_, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=format_, **options)
    return file.getvalue()


def test_curl_gets_what_the_command_gives(server, speech, expected):
    url = f"http://{server.http_address}/v1/run/call"
    body = json.loads(subprocess.check_output(["curl", "-sf", "--data-binary", f"@{SPEECH}", url]))
    assert body["seconds"] == len(speech) / 16000
    assert body["outputs"]["speech"] == expected["speech"]
    assert np.array_equal(
        np.float32(body["outputs"]["probability"]).ravel(), expected["probability"]
    )
    assert body["outputs"]["clean"] == len(speech)


@pytest.mark.parametrize("format_", ["WAV", "FLAC", "OGG", "MP3"])
def test_any_common_file_gives_what_the_command_gives(server, models, speech, tmp_path, format_):
    file = tmp_path / f"stereo.{format_.lower()}"
    stereo = np.repeat(np.stack([speech, speech // 2], axis=1), 2, axis=0)
    file.write_bytes(encoded(stereo, 32000, format_))
    runnel("run", models / "call.pipeline.yaml", "--input", f"audio={file}", "--out", tmp_path)
    _, body, _ = call(server, "/v1/run/call?output=probability&output=speech", file.read_bytes())
    assert list(body["outputs"]) == ["probability", "speech"]
    assert np.array_equal(
        np.float32(body["outputs"]["probability"]).ravel(),
        np.load(tmp_path / "probability.npy").ravel(),
    )
    _, wav, headers = call(server, "/v1/run/call?output=clean", file.read_bytes())
    assert headers["Content-Type"] == "audio/wav" and wav == (tmp_path / "clean.wav").read_bytes()


def test_raw_samples_may_come_in_chunks(server, speech, expected):
    chunks = (piece.tobytes() for piece in np.array_split(speech.view(np.uint8), 7))
    _, body, _ = call(server, "/v1/run/call?encoding=pcm16&sample_rate=16000", chunks)
    assert body["outputs"]["speech"] == expected["speech"]


def test_a_framed_model_takes_a_recording_too(server, speech):
    _, body, _ = call(server, "/v1/run/framed", SPEECH.read_bytes())
    assert np.shape(body["outputs"]["speech"]) == (len(speech) // 320, 1, 1)


def test_a_recording_of_no_samples_has_no_results(server):
    _, body, _ = call(server, "/v1/run/call", encoded(np.int16([]), 16000, "WAV"))
    assert body == {"seconds": 0, "outputs": {"clean": 0, "probability": [], "speech": []}}


def test_a_file_larger_than_a_message_goes_through(server, speech):
    long = np.resize(speech, 9_000_000)
    _, body, _ = call(server, "/v1/run/framed", encoded(long, 16000, "WAV"))
    assert len(body["outputs"]["speech"]) == len(long) // 320


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("missing", None, 404, "missing"),
        ("sum", None, 400, "takes tensors"),
        ("call?output=text", None, 400, "unknown output 'text'"),
        ("call?sample_rate=8000", None, 400, "need an encoding"),
        ("call?encoding=pcm16", b"odd", 400, "within a sample"),
        ("call?encoding=pcm16&channels=4000000000", b"", 400, "channel"),
        ("call?encoding=float32", np.float32([0, np.nan]).tobytes(), 400, "NaN"),
        ("call", b"", 400, "expected WAV"),
        ("call", bytes(100), 400, "raw samples need ?encoding="),
        ("call", b"RIFF" + bytes(100), 400, "cannot read the body"),
        ("call", b"\xff" * 100, 400, "as MP3"),
        ("call", encoded(np.zeros(100), 123, "WAV"), 400, "123 Hz"),
    ],
    ids=lambda value: "body" if isinstance(value, bytes) else None,
)
def test_what_cannot_run_is_refused_by_name(server, path, body, status, words):
    found, answer, _ = call(
        server, f"/v1/run/{path}", SPEECH.read_bytes() if body is None else body
    )
    assert found == status and words in answer["error"]


ID3V2 = b"ID3\x03\0\0\0\0\x01\0" + bytes(128)


@pytest.mark.parametrize(
    ("format_", "before", "after"),
    [
        ("FLAC", ID3V2, b""),
        ("FLAC", b"", b"TAG" + bytes(125)),
        ("WAV", ID3V2, b""),
        ("WAV", b"", b"LIST\0\x20\0\0INFO" + b"\xaa" * 8188),
        ("WAV", b"", bytes(8192)),
    ],
    ids=["flac, id3v2", "flac, id3v1", "wav, id3v2", "wav, chunk", "wav, padding"],
)
def test_tags_change_nothing(server, speech, expected, format_, before, after):
    _, body, _ = call(server, "/v1/run/call", before + encoded(speech, 16000, format_) + after)
    assert (
        body["seconds"] == len(speech) / 16000 and body["outputs"]["speech"] == expected["speech"]
    )


@pytest.mark.parametrize("stated", [0, 3200])
def test_a_wav_that_states_too_few_samples_is_not_cut_short(
    server, models, speech, tmp_path, stated
):
    wav = bytearray(encoded(speech, 16000, "WAV"))
    wav[4:8], wav[40:44] = ((stated + more).to_bytes(4, "little") for more in (36, 0))
    status, body, _ = call(server, "/v1/run/call", bytes(wav))
    assert status == 400 and f"states {stated // 2} samples, but more follow" in body["error"]
    (tmp_path / "short.wav").write_bytes(wav)
    done = runnel(
        "run", models / "call.pipeline.yaml", "--input", f"audio={tmp_path}/short.wav", status=1
    )
    assert "more follow" in done.stderr


def test_a_form_is_told_how_to_send_the_file(server):
    url = f"http://{server.http_address}/v1/run/call"
    assert b"--data-binary" in subprocess.check_output(["curl", "-s", "-F", f"file=@{SPEECH}", url])


def test_a_small_file_cannot_hold_days_of_silence(server):
    flac = bytearray(encoded(np.zeros(100_000, np.int16), 16000, "FLAC"))
    flac[22:26] = (25 * 3600 * 16000).to_bytes(4, "big")  # The count of samples that it states.
    status, body, _ = call(server, "/v1/run/call", bytes(flac))
    assert status == 400 and "24 hours" in body["error"]


def test_the_limit_covers_the_file_and_its_results(models):
    with serve_http(models / "call.pipeline.yaml", "--limits-recording-bytes=100KiB") as server:
        path = "/v1/run/call?encoding=mulaw&output=clean"
        assert call(server, path, bytes(10_000))[0] == 200
        assert call(server, path, bytes(200_000))[0] == 413
        assert call(server, path, iter([bytes(100_000)] * 2))[0] == 413
        assert "result passes the limit" in call(server, path, bytes(100_000))[1]["error"]


def test_a_client_that_leaves_stops_its_work(server):
    def series(name):
        return server.metric(f'runnel_{name}{{model="call"}}')

    hour = encoded(np.zeros(3600 * 16000, np.int16), 16000, "FLAC")
    before = series("chunks_total")
    with dial(server) as client:
        client.sendall(
            b"POST /v1/run/call HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(hour) + hour
        )
        eventually(lambda: series("chunks_total") > before)
    eventually(lambda: series("streams_open") == 0)
    assert series("chunks_total") - before < 3600 * 16000 // 65536
