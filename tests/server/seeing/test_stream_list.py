"""Labels, and the list of streams: the call, the Python client's method and `runnel streams`."""

import asyncio
import json
import re
import subprocess
from contextlib import ExitStack

import grpc
import numpy as np
import pytest

import runnel
from runnel.v1 import runnel_pb2 as pb
from tests.support.certificates import certify
from tests.support.command import SPEECH
from tests.support.command import runnel as command
from tests.support.raw_call import SERVICE, chunk, own_channel, raw_call
from tests.support.server_process import RUNNEL, eventually, serve
from tests.support.triton import add, connect

NAN = np.full((1, 2), np.nan, np.float32)


@pytest.fixture
def server(models):
    with serve(models, "--threads=1") as server:
        yield server


def labels(client, **filters):
    return [stream.label for stream in client.list_streams(**filters)]


def printed(*arguments, **options):
    done = command("streams", *arguments, "--json", **options)
    return [json.loads(line) for line in done.stdout.splitlines()]


def page(channel, **request):
    call = channel.unary_unary(f"{SERVICE}/ListStreams")
    return pb.ListStreamsResponse.FromString(
        call(pb.ListStreamsRequest(**request).SerializeToString())
    )


def open_many(call, count):
    opens = [pb.Command(stream=i, open=pb.Open(model="sum", label=str(i))) for i in range(count)]
    call.send_bytes(pb.StreamRequest(commands=opens).SerializeToString())
    for _ in opens:
        call.expect("opened")


def test_streams_of_both_protocols_are_listed_and_filtered(server):
    with runnel.connect(server.address) as client, connect(server) as triton:
        good, bad = client.stream("sum", label="call-é1"), client.stream("sum", label="call-2")
        unlabelled = client.stream("vad")
        add(triton, 1, 77, start=True)
        for _ in range(3):
            good.send([[1, 2]])
        bad.send([[1, 2]])
        for _ in range(2):
            with pytest.raises(runnel.InvalidArgumentError) as caught:
                bad.send(NAN)

        streams = client.list_streams()
        assert [(s.model, s.version, s.label, s.position, s.failures) for s in streams] == [
            ("sum", 1, "call-é1", 3, 0),
            ("sum", 1, "call-2", 1, 2),
            ("vad", 1, "", 0, 0),
            ("sum", 1, "77", 1, 0),
        ]
        assert {(s.replica, s.caller) for s in streams} == {(server.address, "")}
        assert streams[0].age > streams[1].age > streams[1].last_error_age > 0
        assert streams[0].age > streams[0].idle and streams[0].last_error is None
        assert isinstance(streams[1].last_error, runnel.InvalidArgumentError)
        assert str(streams[1].last_error) in str(caught.value)
        assert labels(client, model="vad") == [""]
        assert labels(client, label="ll-") == ["call-é1", "call-2"]
        assert labels(client, failing=True) == ["call-2"]
        assert labels(client, failing=True, label="é") == labels(client, caller="ops") == []
        assert "call-" not in server.page("/metrics")

        for stream in good, bad, unlabelled:
            stream.close()
        add(triton, 1, 77, end=True)
        assert labels(client) == []


def test_the_last_error_is_the_cause_and_not_what_failed_behind_it(server):
    with raw_call(server) as call, own_channel(server) as channel:
        call.open("sum").add(0, 1)
        for sequence, values in (1, NAN), (2, [[1, 1]]), (3, [[1, 1]]):
            call.ask("failure", chunk=chunk(values, sequence))
        (stream,) = page(channel).streams
        assert (stream.failures, stream.last_error.sequence) == (1, 1)
        assert "NaN" in stream.last_error.message
        call.add(1, 1)
        call.ask("failure", chunk=chunk([[1, 1]], 9))
        assert "got number 9" in page(channel).streams[0].last_error.message


def test_a_stream_whose_client_reads_nothing_lags(models):
    flags = [
        "--frame=audio=320:320",
        "--limits-call-queued-bytes=4MiB",
        "--limits-overload-wait=1s",
    ]
    with serve(models / "vad.onnx", *flags) as server, raw_call(server) as call:
        call.open("vad", 0, label="stuck")
        # Far more answers than the call and its socket hold, for few bytes of requests.
        takes = [pb.Command(take_checkpoint=pb.TakeCheckpoint())] * 60_000
        for _ in range(2):
            call.send_bytes(pb.StreamRequest(commands=takes).SerializeToString())
        with runnel.connect(server.address) as client, client.stream("vad", label="idle"):
            (stream,) = eventually(lambda: client.list_streams(lagging=True))
            assert stream.label == "stuck" and stream.queued > 0 and stream.lag >= 1
            assert [line["label"] for line in printed(server.address, "--lagging")] == ["stuck"]


def test_pages_are_bounded_and_give_each_lasting_stream_once(server):
    with raw_call(server) as call, own_channel(server) as channel:
        open_many(call, 2100)
        assert len(page(channel).streams) == len(page(channel, page_size=5000).streams) == 1000
        first = page(channel, page_size=2, label="20")
        assert [stream.label for stream in first.streams] == ["20", "120"]
        for closed in 120, 200:
            call.ask("closed", closed, close=pb.Close())
        second = page(channel, page_size=2, label="20", page_token=first.next_page_token)
        assert [stream.label for stream in second.streams] == ["201", "202"]
        assert page(channel, page_size=1, label="2099").next_page_token == ""
        with pytest.raises(grpc.RpcError, match="page_token"):
            page(channel, page_token="x")

        expected = [str(i) for i in range(2100) if i not in (120, 200)]
        with runnel.connect(server.address) as client:
            assert labels(client) == expected
        assert [line["label"] for line in printed(server.address)] == expected


def test_a_caller_sees_only_its_own_unless_it_is_an_operator(models, tokens, tmp_path):
    (tmp_path / "runnel.yaml").write_text("operator: [token:ops, token:absent]")
    flags = ["--token-file", tokens / "all", "--config", tmp_path / "runnel.yaml"]
    with serve(models, *flags) as server, ExitStack() as stack:
        clients = {}
        for name in "billing", "search", "bare", "ops":
            client = stack.enter_context(runnel.connect(server.address, token_file=tokens / name))
            stack.enter_context(client.stream("sum", label=name))
            clients[name] = client
        for name in "billing", "search", "bare":
            assert labels(clients[name]) == [name]
            assert labels(clients[name], caller="ops") == labels(clients[name], label="ops") == []
        everyone = [stream.caller for stream in clients["ops"].list_streams()]
        assert everyone == ["token:billing", "token:search", "unnamed token", "token:ops"]
        for caller, label in zip(everyone, clients, strict=True):
            assert labels(clients["ops"], caller=caller) == [label]
        found = printed(server.address, "--token-file", tokens / "ops", "--caller=search")
        assert [line["label"] for line in found] == ["search"]
        assert "needs a token" in command("streams", server.address, status=1).stderr


def test_an_operator_may_be_named_by_a_certificate(models, tokens, tmp_path):
    authority = certify(tmp_path, "authority")
    certificate, key = certify(tmp_path, "server", authority)
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--tls-client-ca", authority[0]]
    # A certificate is not the token of the same name, and a name is not its part.
    flags += [
        "--token-file",
        tokens / "all",
        "--operator=certificate:admin",
        "--operator=token:ops",
    ]
    with serve(models, *flags) as server, ExitStack() as stack:
        seen = {}
        for name in "ops", "x,CN=admin", "admin":
            own = certify(tmp_path, name, authority)
            files = {"ca_file": authority[0], "certificate_file": own[0], "key_file": own[1]}
            client = runnel.connect(server.address, token_file=tokens / "billing", **files)
            stack.enter_context(stack.enter_context(client).stream("sum", label=name))
            seen[name] = labels(client)
        assert seen == {"ops": ["ops"], "x,CN=admin": ["x,CN=admin"], "admin": list(seen)}
        assert labels(client, caller="certificate:127.0.0.1") == list(seen)
        flags = ["--tls-ca", authority[0], "--tls-certificate", own[0], "--tls-key", own[1]]
        (line,) = printed(server.address, *flags, "--token-file", tokens / "bare", "--caller=ops")
        assert line["caller"] == "token:billing, certificate:ops"


@pytest.mark.parametrize(
    ("operator", "words"),
    [
        ("ops", "token:NAME or certificate:NAME"),
        ("token:", "token:NAME or certificate:NAME"),
        ("token:ops", "needs --token-file"),
        ("certificate:ops", "needs --tls-client-ca"),
    ],
)
def test_an_operator_that_no_one_could_be_is_wrong_usage(models, operator, words):
    assert words in command("serve", models, "--operator", operator, status=2).stderr


def test_labels_go_with_their_streams_to_another_replica(models, caplog):
    def places():
        return {(line["label"], line["replica"]) for line in printed(addresses)}

    with serve(models) as one, serve(models) as other, ExitStack() as stack:
        addresses = f"{one.address},{other.address}"
        client = stack.enter_context(runnel.connect(addresses))
        streams = [stack.enter_context(client.stream("sum", label=label)) for label in "ab"]
        for stream in streams:
            stream.send([[1, 1]])
        eventually(lambda: {replica for _, replica in places()} == {one.address, other.address})
        flags = [f"--input=audio={SPEECH}", "--rate=10", "--label=command"]
        sender = subprocess.Popen(
            [RUNNEL, "stream", addresses, "vad", *flags], stdout=subprocess.PIPE
        )
        stack.enter_context(sender)
        stack.callback(sender.kill)
        assert sender.stdout.readline()
        (home,) = (replica for label, replica in places() if label == "command")
        gone, left = (one, other) if home == one.address else (other, one)
        gone.process.kill()
        gone.process.wait()
        for stream in streams:
            stream.send([[1, 1]])
        stack.enter_context(streams[0].fork())
        eventually(lambda: sorted(labels(client)) == ["a", "a", "b", "command"])
        assert f"the streams of {gone.address} are missing" in caplog.text

        done = command("streams", addresses, status=1)
        assert done.stdout.count(left.address) == 4 and gone.address in done.stderr


def test_the_table_shows_a_label_as_text(server):
    with runnel.connect(server.address) as client:
        stream = client.stream("sum", label="a\nb\x1b[2J\x9b")
        stream.send([[1, 1]])
        with pytest.raises(runnel.InvalidArgumentError):
            stream.send(NAN)
        # A server that is named twice is listed once.
        names = f"{server.address},{server.address}"
        head, row = (
            re.split(r"  +", line.strip()) for line in command("streams", names).stdout.splitlines()
        )
        cells = dict(zip(head, row, strict=True))
        assert cells["LABEL"] == r"a\x0ab\x1b[2J\u009b"
        assert (cells["MODEL"], cells["POSITION"], cells["FAILURES"]) == ("sum/1", "1", "1")
        assert re.match(r"[\d.]+m?s ago: .*NaN", cells["LAST ERROR"])
        (line,) = printed(server.address, "--failing", "--model=sum", "--label=b")
        assert line["last_error"]["code"] == "INVALID_ARGUMENT"
        assert printed(server.address, "--model=vad") == []


def test_asyncio_has_both(server):
    async def main():
        async with runnel.aio.connect(server.address) as client, client.stream("sum", label="é"):
            return await client.list_streams(model="sum")

    assert [stream.label for stream in asyncio.run(main())] == ["é"]


def test_the_clients_refuse_what_is_no_label(server):
    with runnel.connect(server.address) as client:
        with client.stream("sum", label="é" * 128):
            assert labels(client) == ["é" * 128]
        for label, words in ("é" * 129, "258 bytes"), ("\ud800", "UTF-8"), (7, "expected str"):
            with pytest.raises(runnel.InvalidArgumentError, match=words):
                client.stream("sum", label=label)
    for label, words in ("x" * 257, "the limit is 256"), ("\udced\udca0\udc80", "not UTF-8"):
        done = command("stream", server.address, "sum", "--label", label, status=2)
        assert words in done.stderr
