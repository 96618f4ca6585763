"""Refused opens and first failures are logged with their labels and callers, on every protocol."""

import fcntl
import hashlib
import json
import subprocess
import time
import uuid

import grpc
import numpy as np
import pytest

import runnel
from runnel.v1 import runnel_pb2 as pb
from tests.support import keys, web
from tests.support.raw_call import SERVICE, RawCall, chunk, own_channel, raw_call
from tests.support.server_process import READY, RUNNEL, eventually, serve
from tests.support.triton import StreamingCall, add, connect, refused

REFUSED, FIRST, FAILED = "refused a stream", "a stream had its first failure", "a request failed"
TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
BILLING = {"authorization": "Bearer s3cret-billing"}
NAN = np.full((1, 2), np.nan, np.float32)


@pytest.fixture
def server(models, tokens):
    flags = ["--token-file", tokens / "all", "--log-format=json", "--limits-streams=3"]
    with web.serve_http(models, *flags) as server:
        yield server
        assert "s3cret" not in server.log()


def lines(server):
    return [json.loads(line) for line in server.log().splitlines()]


def incidents(server):
    """All so far: they are written in order, and this causes one more and waits for it."""
    mark = uuid.uuid4().hex
    with own_channel(server) as channel, pytest.raises(grpc.RpcError):
        request = pb.DescribeModelRequest(model=mark).SerializeToString()
        headers = [("authorization", "Bearer s3cret-ops")]
        channel.unary_unary(f"{SERVICE}/DescribeModel")(request, metadata=headers)
    eventually(lambda: mark in server.log())
    return [line for line in lines(server) if "code" in line and line["caller"] != "token:ops"]


def brief(found):
    return [(each["message"], each["model"], each["label"], each["code"]) for each in found]


def run(server, headers, *chunks, **opening):
    request = pb.RunRequest(open=pb.Open(**opening), chunks=chunks).SerializeToString()
    with own_channel(server) as channel, pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary(f"{SERVICE}/Run")(request, metadata=list(headers.items()))
    return caught.value


def test_each_kind_of_refused_open(server, tokens):
    with runnel.connect(server.address, token_file=tokens / "billing") as client:
        for model, label, options in [
            ("nope", "unknown", {}),
            ("vad", "rate", {"sample_rate": 44100}),
            ("sum", "checkpoint", {"checkpoint": b"damaged"}),
        ]:
            with pytest.raises(runnel.RunnelError):
                client.stream(model, label=label, **options)
        with client.stream("sum"), client.stream("sum"), client.stream("sum"):
            run(server, BILLING, model="sum", label="full")
    found = incidents(server)
    assert {(each["level"], each["caller"]) for each in found} == {("warning", "token:billing")}
    assert list(dict.fromkeys(brief(found))) == [
        (REFUSED, "nope", "unknown", "NOT_FOUND"),
        (REFUSED, "vad", "rate", "INVALID_ARGUMENT"),
        (REFUSED, "sum", "checkpoint", "INVALID_ARGUMENT"),
        (REFUSED, "sum", "full", "RESOURCE_EXHAUSTED"),
    ]
    assert "limit of 3 open streams" in found[-1]["error"]


def test_only_a_streams_first_failure_is_logged(server, tokens):
    with runnel.connect(server.address, token_file=tokens / "search") as client:
        for label in "one", "two":
            with client.stream("sum", label=label) as stream:
                for _ in range(3):
                    stream.send([[1, 2]])
                    with pytest.raises(runnel.InvalidArgumentError):
                        stream.send(NAN)
    found = incidents(server)
    assert brief(found) == [(FIRST, "sum", label, "INVALID_ARGUMENT") for label in ("one", "two")]
    assert (found[0]["caller"], found[0]["position"]) == ("token:search", 1)
    assert "NaN" in found[0]["error"]


def test_traceparent_labels_the_streams_that_have_no_label(server):
    traced = BILLING | {"traceparent": TRACE}
    run(server, traced, chunk([1, 2, 3]), model="sum")
    run(server, traced, model="nope", label="own")
    run(server, traced, model="sum", resume=pb.Resume())
    # A header that is too long for a label refuses nothing.
    run(server, BILLING | {"traceparent": "x" * 257}, chunk(NAN), model="sum")
    assert brief(incidents(server)) == [
        (FIRST, "sum", TRACE, "INVALID_ARGUMENT"),
        (REFUSED, "nope", "own", "NOT_FOUND"),
        (REFUSED, "sum", TRACE, "INVALID_ARGUMENT"),
        (FIRST, "sum", "", "INVALID_ARGUMENT"),
    ]


def test_what_is_too_long_is_refused_and_clipped(server):
    error = run(server, BILLING, model="sum", label="a" + "é" * 128)
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
    assert error.details() == "the label has 257 bytes; the limit is 256"
    run(server, BILLING, model="m" * 100_000, label="l" * 100_000)
    first, second = incidents(server)
    assert first["label"] == "a" + "é" * 127 + "..."
    assert len(json.dumps(second)) < 1500


def test_an_unnamed_token_is_not_shown_by_its_digest(server):
    run(server, {"authorization": "Bearer s3cret-bare"}, model="nope")
    assert [each["caller"] for each in incidents(server)] == ["unnamed token"]
    assert hashlib.sha256(b"s3cret-bare").hexdigest()[:8] not in server.log()


def test_triton_sequences_go_by_traceparent_or_else_by_their_ids(server):
    with connect(server) as client:
        with refused("NOT_FOUND", "nope"):
            add(client, 1, 7, start=True, model="nope", headers=BILLING)
        with refused("NOT_FOUND", "unknown"):
            add(client, 1, "né", headers=BILLING)
        with refused("INVALID_ARGUMENT", "sequence_id"):
            add(client, 1, headers=BILLING | {"traceparent": TRACE})
        with refused("INVALID_ARGUMENT", "rate"):
            add(client, 1, 8, start=True, headers=BILLING, parameters={"sample_rate": 8000})
        with refused("INVALID_ARGUMENT", "NaN"):
            add(client, np.nan, 9, start=True, headers=BILLING)
        # The adapter finds this one, and the stream layer the next.
        add(client, 1, 10, start=True, headers=BILLING)
        with refused("INVALID_ARGUMENT", "version"):
            add(client, 1, 10, model_version="5", headers=BILLING)
        with refused("INVALID_ARGUMENT", "NaN"):
            add(client, np.nan, 10, headers=BILLING)
    with StreamingCall(server, headers=BILLING | {"traceparent": TRACE}) as call:
        call.add(1, 11, start=True)
        for value in np.nan, 1, 1:
            call.send(value, 11)
        assert "NaN" in str([str(call.reply()) for _ in range(3)])
    found = incidents(server)
    assert {each["caller"] for each in found} == {"token:billing"}
    assert brief(found) == [
        (REFUSED, "nope", "7", "NOT_FOUND"),
        (FAILED, "sum", "né", "NOT_FOUND"),
        (FAILED, "sum", TRACE, "INVALID_ARGUMENT"),
        (REFUSED, "sum", "8", "INVALID_ARGUMENT"),
        (FIRST, "sum", "9", "INVALID_ARGUMENT"),
        (FIRST, "sum", "10", "INVALID_ARGUMENT"),
        (FIRST, "sum", TRACE, "INVALID_ARGUMENT"),
    ]


def test_a_keyed_request_that_fails_in_whole_or_in_part(server, tokens):
    with runnel.connect(server.address, token_file=tokens / "billing") as client:
        keyed = client.keyed("sum")
        assert keys.send(keyed, ("a", 1)) == [1]
        assert keys.send(keyed, ("a", 1), ("b", np.nan), ("c", np.nan)) == [2, "failed", "failed"]
    with own_channel(server) as channel, pytest.raises(grpc.RpcError):
        channel.unary_unary("/runnel.v1.KeyService/SendEvents")(
            pb.SendEventsRequest(model="nope").SerializeToString(),
            metadata=[*BILLING.items(), ("traceparent", TRACE)],
        )
    found = incidents(server)
    assert brief(found) == [
        (FAILED, "sum", "", "INVALID_ARGUMENT"),
        (FAILED, "nope", TRACE, "NOT_FOUND"),
    ]
    assert found[0]["error"].startswith("2 of 3 events failed, the first with key 'b'")


def test_the_http_port_reports_as_the_others_do(server, tokens):
    headers = {"additional_headers": BILLING}
    for model, query in ("nope", {"label": "a"}), ("vad", {"label": "b", "rat": 8000}):
        with web.open_socket(server, model, headers, **query) as socket:
            web.rest(socket)
    with web.open_socket(server, "sum", headers, label=b"\xed\xa0\x80") as socket:
        assert "not UTF-8" in web.rest(socket)[0]["error"]
    with web.open_socket(server, "sum", headers, label="c") as socket:
        socket.send("{")
        assert "error" in web.receive(socket)
        with runnel.connect(server.address, token_file=tokens / "billing") as client:
            assert [stream.label for stream in client.list_streams(failing=True)] == ["c"]
    web.call(server, "/v1/run/sum?label=d", b"RIFF", BILLING)
    web.call(server, "/v2/models/sum/infer", b"{", BILLING | {"traceparent": TRACE})
    found = incidents(server)
    assert {each["caller"] for each in found} == {"token:billing"}
    assert brief(found) == [
        (REFUSED, "nope", "a", "NOT_FOUND"),
        (REFUSED, "vad", "b", "INVALID_ARGUMENT"),
        (REFUSED, "sum", r"\xed\xa0\x80", "INVALID_ARGUMENT"),
        (FIRST, "sum", "c", "INVALID_ARGUMENT"),
        (REFUSED, "sum", "d", "INVALID_ARGUMENT"),
        (FAILED, "sum", TRACE, "INVALID_ARGUMENT"),
    ]


FORGERY = 'x" caller="ops\\\n2030-01-01T00:00:00.000Z error forged\r\x1b[2J\x85\u2028\u202eé{}%s'


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_label_forges_no_line_and_no_field(models, form):
    with serve(models, "--log-format", form) as server:
        before = len(server.log().splitlines())
        run(server, {}, model=FORGERY, label=FORGERY)
        eventually(lambda: REFUSED in server.log())
        (line,) = server.log().splitlines()[before:]
    assert line.isprintable()
    if form == "json":
        assert json.loads(line)["label"] == json.loads(line)["model"] == FORGERY
    else:
        escaped = (
            r'"x\" caller=\"ops\\\n2030-01-01T00:00:00.000Z error forged'
            r'\r\033[2J\u0085\u2028\u202eé{}%s"'
        )
        assert f' warning {REFUSED} model={escaped} label={escaped} caller="" code="NOT_' in line


def refuse_many(call, count):
    opens = [pb.Command(stream=i, open=pb.Open(model="nope")) for i in range(count)]
    call.send_bytes(pb.StreamRequest(commands=opens).SerializeToString())
    for _ in opens:
        call.expect("closed")


def test_a_flood_is_counted_and_hides_no_other_trouble(models):
    def written_and_left_out():
        found = lines(server)
        written = sum(line.get("model") == "nope" for line in found)
        return written, sum(line.get("count", 0) for line in found)

    with serve(models, "--log-format=json") as server, raw_call(server) as call:
        started = time.monotonic()
        refuse_many(call, 3000)
        periods = int(time.monotonic() - started) + 1
        call.open("sum", 3000, label="lone").ask("failure", 3000, chunk=chunk(NAN))
        eventually(lambda: sum(written_and_left_out()) == 3000 and "lone" in server.log())
        assert 10 <= written_and_left_out()[0] <= 10 * periods
        # The count of the last moment is written before the server exits.
        refuse_many(call, 500)
        server.process.terminate()
        assert server.process.wait() == 0
        assert sum(written_and_left_out()) == 3500


def test_a_log_that_no_one_reads_holds_up_no_stream(models):
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    with subprocess.Popen(
        [RUNNEL, "serve", models, "--threads=1", *ports], stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            address = next(filter(None, map(READY.search, process.stderr)))[1]
            fcntl.fcntl(process.stderr, fcntl.F_SETPIPE_SZ, 4096)
            with grpc.insecure_channel(address) as channel, RawCall(channel) as call:
                # Each line has over 1 kB.
                for stream in range(20):
                    call.open("sum", stream, label="\x01" * 256)
                    call.ask("failure", stream, chunk=chunk(NAN))
                    assert call.add(0, 1, stream).count == 1
        finally:
            process.kill()
