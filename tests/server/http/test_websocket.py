"""A WebSocket is one stream."""

import base64
import json
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

import runnel
from tests.support.server_process import eventually
from tests.support.triton import write_summing_model
from tests.support.web import CLOSE, call, gathered, open_socket, receive, rest, serve_http


def pieces(samples, seed):
    cuts = np.random.default_rng(seed).integers(0, len(samples), 60)
    return [piece.tobytes() for piece in np.split(samples, np.sort(cuts))]


def audio(messages, dtype):
    return np.frombuffer(b"".join(each for each in messages if isinstance(each, bytes)), dtype)


def run(server, model, packets, close=CLOSE, **query):
    with open_socket(server, model, **query) as stream:
        for packet in [*packets, close]:
            stream.send(packet)
        messages = rest(stream)
        assert stream.close_code == 1000
    return messages


def add(stream, value):
    stream.send(np.float32([value, value]).tobytes())
    return receive(stream)["outputs"]["total"][0][0]


def test_many_sockets_get_what_the_command_gives_however_they_cut_it(server, speech, expected):
    def check(seed):
        packets = pieces(speech / np.float32(32768), seed)
        messages = run(server, "call", packets)
        assert np.array_equal(
            np.float32(gathered(messages, "probability")).ravel(), expected["probability"]
        )
        assert gathered(messages, "speech") == expected["speech"]
        assert np.array_equal(audio(messages, np.float32), expected["clean"])
        results = [each for each in messages if isinstance(each, dict)]
        assert [each["sequence"] for each in results] == list(range(len(packets) + 1))
        assert sum(each["outputs"]["clean"] for each in results) == len(speech)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(check, range(16)))


@pytest.mark.parametrize(
    ("encoding", "dtype", "rate", "channels"),
    [("pcm16", np.int16, 48000, 2), ("mulaw", np.uint8, 8000, 1), ("alaw", np.uint8, 8000, 1)],
)
def test_audio_comes_back_as_it_does_through_grpc(server, speech, encoding, dtype, rate, channels):
    samples = speech[: 9600 * channels].astype(dtype).reshape(-1, channels)
    format_ = {"encoding": encoding, "sample_rate": rate, "channels": channels}
    messages = run(server, "call", pieces(samples, 0), **format_)
    with runnel.connect(server.address) as client:
        stream = client.stream("call", **format_)
        results = stream.send(samples) + stream.close(pad=True)
    assert np.array_equal(
        audio(messages, dtype), np.concatenate([each["clean"] for each in results])
    )
    assert len(audio(messages, dtype)) == len(samples)


def test_a_framed_model_counts_its_windows_and_pads_only_when_asked(server, speech):
    before = server.metric('runnel_chunks_total{model="framed"}')
    packets = [speech[:100].tobytes(), speech[100:1000].tobytes()]
    short, long = run(server, "framed", packets, encoding="pcm16", sample_rate=16000)
    assert (short["count"], short["outputs"]) == (0, {"speech": []})
    assert (long["count"], np.shape(long["outputs"]["speech"])) == (3, (3, 1, 1))
    assert server.metric('runnel_chunks_total{model="framed"}') == before + 3
    padded = run(server, "framed", packets, '{"close": true, "pad": true}', encoding="pcm16")
    assert [each["count"] for each in padded] == [0, 3, 1]
    plain = run(server, "plain%20vad", [speech[:320].tobytes()], encoding="pcm16")
    assert plain[0]["outputs"]["speech"] == long["outputs"]["speech"][0]


def test_tensors_come_as_bytes_or_as_json(server):
    messages = [
        np.float32([1, 2]).tobytes(),
        json.dumps({"inputs": {"x": [[10, 20]]}}),
        json.dumps({"inputs": {"x": [100, 200.5]}}),
        json.dumps({"reset": True}),
        json.dumps({"inputs": {"x": [5, 5]}}),
    ]
    assert gathered(run(server, "sum", messages), "total") == [
        [1, 2],
        [11, 22],
        [111, 222.5],
        [5, 5],
    ]
    ids = [2**63 - 1, -(2**63), 2**53 + 1]
    messages = [json.dumps({"inputs": {"x": ids}}), np.int64(ids).tobytes()]
    assert gathered(run(server, "ids", messages), "y") == ids + ids


@pytest.mark.parametrize(
    ("message", "words"),
    [
        (np.float32([1, np.nan]).tobytes(), "NaN"),
        (np.float32([1, 2, 3]).tobytes(), "shape"),
        (bytes(9), "9 bytes"),
        ("hello", "not JSON"),
        ("[1]", "expected an object"),
        ("{}", "expected samples"),
        ('{"close": "yes"}', "true or false"),
        ('{"close": true, "flush": true}', "unexpected key 'flush'"),
        ('{"close": true, "inputs": {"x": [1, 2]}}', "unexpected key 'inputs'"),
        ('{"checkpoint": "AAAA"}', "resume=true"),
        ('{"inputs": [1, 2]}', "must be an object"),
        ('{"inputs": {"z": [1, 2]}}', "unknown input 'z'"),
        ('{"inputs": {"x": [[1], [2, 3]]}}', "unequal lengths"),
        ('{"inputs": {"x": [1, null]}}', "JSON null"),
        ('{"inputs": {"x": [1, 1e999]}}', "overflow"),
        pytest.param('{"inputs": ' + "[" * 100_000, "the limit is 40", id="deep"),
    ],
)
def test_a_bad_message_fails_in_its_turn_and_loses_nothing(server, message, words):
    one = np.float32([1, 1]).tobytes()
    first, failure, last = run(server, "sum", [one, message, one])
    assert words in failure["error"] and "closed" not in failure
    assert (first["sequence"], last["sequence"], last["outputs"]["total"]) == (0, 1, [[2, 2]])


@pytest.mark.parametrize(
    ("model", "query", "code", "words"),
    [
        ("missing", {}, "NOT_FOUND", "missing"),
        ("", {}, "NOT_FOUND", "/v1/stream/MODEL"),
        ("sum/more", {}, "NOT_FOUND", "/v1/stream/MODEL"),
        ("call", {"sample_rate": 123}, "INVALID_ARGUMENT", "123 Hz"),
        ("call", {"sample_rate": "16k"}, "INVALID_ARGUMENT", "sample_rate is '16k'"),
        ("call", {"encoding": "opus"}, "INVALID_ARGUMENT", "pcm16"),
        ("call", {"samplerate": 8000}, "INVALID_ARGUMENT", "unknown parameter 'samplerate'"),
        ("call", {"resume": "perhaps"}, "INVALID_ARGUMENT", "true or false"),
    ],
)
def test_a_refusal_comes_as_a_message_that_a_browser_can_read(server, model, query, code, words):
    with open_socket(server, model, **query) as stream:
        (refusal,) = rest(stream)
    assert (refusal["code"], refusal["closed"], stream.close_code) == (code, True, 1008)
    assert words in refusal["error"]


def test_a_plain_request_is_told_to_upgrade(server):
    status, body, _ = call(server, "/v1/stream/sum")
    assert status == 426 and "WebSocket" in body["error"]


def test_sockets_count_as_streams_until_they_go(models):
    with serve_http(models / "sum.onnx", "--limits-streams=1") as server:
        with open_socket(server, "sum") as first, open_socket(server, "sum") as second:
            assert rest(second)[0]["code"] == "RESOURCE_EXHAUSTED" and second.close_code == 1013
            assert server.metric('runnel_streams_open{model="sum"}') == 1
            eventually(lambda: server.metric("runnel_websockets_open") == 1)
            assert add(first, 1) == 1
        eventually(lambda: server.metric('runnel_streams_open{model="sum"}') == 0)
        eventually(lambda: server.metric("runnel_http_connections") == 0)
        assert server.metric('runnel_http_requests_total{code="101"}') == 2


def test_a_drain_hands_over_a_checkpoint_that_a_new_socket_opens(server, models, speech, expected):
    packets = pieces(speech / np.float32(32768), 1)
    with serve_http(models / "call.pipeline.yaml") as old:
        with open_socket(old, "call", resumable="true") as stream:
            for packet in packets[:20]:
                stream.send(packet)
            before = [receive(stream)]
            old.process.send_signal(signal.SIGTERM)
            with suppress(ConnectionClosed):
                for packet in packets[20:40]:
                    stream.send(packet)
            *more, checkpoint, ending = rest(stream)
        assert (ending["code"], stream.close_code, old.process.wait(60)) == ("UNAVAILABLE", 1012, 0)
    unanswered = packets[checkpoint["next_sequence"] :]
    messages = (
        before + more + run(server, "call", [json.dumps(checkpoint), *unanswered], resume="true")
    )
    assert np.array_equal(
        np.float32(gathered(messages, "probability")).ravel(), expected["probability"]
    )
    assert np.array_equal(audio(messages, np.float32), expected["clean"])
    assert gathered(messages, "speech") == expected["speech"]


def test_a_stream_that_cannot_move_is_served_through_the_drain(server, models):
    with serve_http(models / "sum.onnx", "--drain-timeout=3s") as old:
        with open_socket(old, "sum") as stream, open_socket(old, "sum", resume="true") as unopened:
            assert add(stream, 1) == 1
            old.process.send_signal(signal.SIGTERM)
            notice = receive(stream)
            assert "draining" in notice["notice"] and add(stream, 2) == 3
            with pytest.raises(InvalidStatus, match="503"):
                open_socket(old, "sum")
            assert call(old, "/v2/health/ready")[0] == 503
            assert rest(unopened)[0]["code"] == "UNAVAILABLE"
            last, _ = rest(stream)
        assert (stream.close_code, old.process.wait(60)) == (1012, 0)
    for checkpoint, total in [(notice, 11), (last, 13)]:
        with open_socket(server, "sum", resume="true") as stream:
            stream.send(json.dumps(checkpoint))
            assert add(stream, 10) == total


def test_checkpoints_come_when_asked_and_open_through_grpc_too(server):
    one = np.float32([1, 1]).tobytes()
    messages = run(
        server, "sum", [one] * 5, '{"close": true, "checkpoint": true}', checkpoint_interval=2
    )
    checkpoints = [each for each in messages if "checkpoint" in each]
    assert [each["next_sequence"] for each in checkpoints] == [2, 4, 5]
    data = base64.b64decode(checkpoints[-1]["checkpoint"])
    with runnel.connect(server.address) as client, client.stream("sum", checkpoint=data) as stream:
        assert stream.send(np.float32([[1, 1]]))[0]["total"][0, 0] == 6


def test_other_weights_need_next_answer_and_follow_on_update(server, tmp_path):
    one = np.float32([1, 1]).tobytes()
    *_, checkpoint = run(server, "sum", [one, one], checkpoint_interval=2)
    retrained = write_summing_model(tmp_path / "sum.onnx", weight=10)
    with serve_http(retrained, "--on-update=keep") as new:
        with open_socket(new, "sum", resume="true") as stream:
            stream.send(json.dumps(checkpoint))
            assert rest(stream)[0]["code"] == "FAILED_PRECONDITION"
        first = json.dumps({**checkpoint, "next_answer": 2})
        renewed, result = run(new, "sum", [first, one], resume="true")
    assert renewed["origin"] != checkpoint["origin"]
    assert (result["update"], result["outputs"]["total"]) == ("keep", [[30, 30]])


@pytest.mark.parametrize("first", [bytes(8), "{}", '{"checkpoint": 5}', '{"checkpoint": "AAAA"}'])
def test_resuming_from_anything_else_is_refused(server, first):
    with open_socket(server, "sum", resume="true") as stream:
        stream.send(first)
        (refusal,) = rest(stream)
    assert "checkpoint" in refusal["error"] and stream.close_code == 1008
