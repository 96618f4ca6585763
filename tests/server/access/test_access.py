"""TLS, client certificates and bearer tokens, on a real server."""

import json
import queue

import grpc
import pytest
from tritonclient.utils import InferenceServerException

from runnel.v1.runnel_pb2 import StreamRequest, StreamResponse
from tests.support.certificates import certify
from tests.support.server_process import eventually, serve
from tests.support.triton import (
    StreamingCall,
    add,
    add_alone,
    connect,
    refused,
    write_summing_model,
)


@pytest.fixture
def model(tmp_path):
    return write_summing_model(tmp_path / "sum.onnx")


def bearer(token):
    return {"authorization": f"Bearer {token}"}


def admits(client, **options):
    try:
        return add_alone(client, 1, **options) == 1
    except InferenceServerException as error:
        assert error.status() in ("StatusCode.UNAUTHENTICATED", "StatusCode.UNAVAILABLE")
        return False


def call_with_no_fields(server, method, token=None):
    with grpc.insecure_channel(server.address) as channel:
        metadata = list(bearer(token).items()) if token else None
        try:
            channel.unary_unary(method)(b"", metadata=metadata)
        except grpc.RpcError as error:
            return error.code().name
        return "OK"


def test_every_method_but_health_checks_needs_a_token(model, tmp_path):
    (tmp_path / "tokens").write_text("s3cret\n")
    native = ["ListModels", "DescribeModel", "Run", "Stream", "ListStreams"]
    triton = ["ModelReady", "ServerMetadata", "ModelMetadata", "ModelConfig", "ModelInfer"]
    guarded = [f"/runnel.v1.RunnelService/{name}" for name in native]
    guarded += [f"/inference.GRPCInferenceService/{name}" for name in triton]
    with serve(model, "--token-file", tmp_path / "tokens") as server, connect(server) as client:
        for method in guarded:
            assert call_with_no_fields(server, method) == "UNAUTHENTICATED", method
            assert call_with_no_fields(server, method, "s3cre") == "UNAUTHENTICATED", method
        assert call_with_no_fields(server, guarded[0], "s3cret") == "OK"
        with StreamingCall(server) as call:
            assert "needs a token" in str(call.reply())
        assert call_with_no_fields(server, "/grpc.health.v1.Health/Check") == "OK"
        assert client.is_server_live() and client.is_server_ready()


def test_tokens_tell_callers_apart_and_rotate(model, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_bytes(b"\xef\xbb\xbf# Callers\r\nbilling: s3cret-1\r\n\r\ns3cret-2 \r\ns3cret-3")
    flags = ["--token-file", tokens, "--log-format", "json", "--log-level", "debug"]
    with serve(model, *flags) as server, connect(server) as client:
        assert add(client, 1, 7, start=True, headers=bearer("s3cret-1")) == 1
        assert add(client, 31337, 7, start=True, headers=bearer("s3cret-2")) == 31337
        with refused("NOT_FOUND", "unknown"):
            add(client, 1, 7, headers=bearer("s3cret-3"))

        tokens.write_text("billing: s3cret-4\n")
        eventually(lambda: not admits(client, headers=bearer("s3cret-1")))
        assert add(client, 1, 7, headers=bearer("s3cret-4")) == 2

        tokens.write_text("s3cret-5 with spaces\n")
        eventually(lambda: "tokens:1: expected TOKEN" in server.log())
        assert admits(client, headers=bearer("s3cret-4"))
        lines = [json.loads(line) for line in server.log().splitlines()]
    assert all(line.keys() >= {"time", "level", "message"} for line in lines)
    assert not any("s3cret" in line["message"] or "31337." in line["message"] for line in lines)


def test_a_revoked_token_ends_its_calls_and_no_others(model, tmp_path):
    tokens = tmp_path / "tokens"
    tokens.write_text("billing: old\nbilling: new\n")
    with (
        serve(model, "--token-file", tokens) as server,
        StreamingCall(server, headers=bearer("old")) as revoked,
        StreamingCall(server, headers=bearer("new")) as kept,
        grpc.insecure_channel(server.address) as channel,
    ):
        assert revoked.add(1, 7, start=True) == kept.add(1, 8, start=True) == 1
        requests = queue.Queue()
        requests.put(StreamRequest(commands=[{"open": {"model": "sum"}}]).SerializeToString())
        native = channel.stream_stream("/runnel.v1.RunnelService/Stream")(
            iter(requests.get, None), metadata=list(bearer("old").items()), timeout=60
        )
        assert StreamResponse.FromString(next(native)).events[0].HasField("opened")

        tokens.write_text("billing: new\n")
        assert revoked.reply().status() == "StatusCode.UNAUTHENTICATED"
        assert native.code() == grpc.StatusCode.UNAUTHENTICATED
        requests.put(None)
        assert kept.add(1, 7) == kept.add(1, 8) == 2
        eventually(lambda: server.metric('runnel_streams_open{model="sum"}') == 2)


def connect_tls(server, authority, identity=(None, None)):
    return connect(
        server,
        ssl=True,
        root_certificates=authority[0],
        certificate_chain=identity[0],
        private_key=identity[1],
        # Otherwise gRPC would share a connection, or its backoff, with an earlier client.
        channel_args=[("grpc.use_local_subchannel_pool", 1)],
    )


def test_tls_follows_its_files(model, tmp_path):
    old, new = certify(tmp_path, "old"), certify(tmp_path, "new")
    certificate, key = certify(tmp_path, "server", old)
    with serve(model, "--tls-certificate", certificate, "--tls-key", key) as server:
        before = connect_tls(server, old)
        assert admits(before)
        assert not admits(connect(server)) and not admits(connect_tls(server, new))
        certify(tmp_path, "server", new)
        eventually(lambda: admits(connect_tls(server, new)))
        assert admits(before)

        key.write_bytes(old[1].read_bytes())
        eventually(lambda: "expected the unencrypted PEM key" in server.log())
        assert admits(connect_tls(server, new))


def test_client_certificates_admit_callers_and_tell_them_apart(model, tmp_path):
    authority = certify(tmp_path, "authority")
    certificate, key = certify(tmp_path, "server", authority)
    flags = ["--tls-certificate", certificate, "--tls-key", key, "--tls-client-ca", authority[0]]
    with serve(model, *flags) as server:

        def caller(name, signer=authority):
            return connect_tls(server, authority, certify(tmp_path, name, signer))

        assert not admits(connect_tls(server, authority))
        assert not admits(caller("first", signer=certify(tmp_path, "other")))
        assert add(caller("first"), 1, 7, start=True) == 1
        with refused("NOT_FOUND", "unknown"):
            add(caller("second"), 1, 7)
        assert add(caller("first"), 1, 7) == 2  # With a renewed certificate.
        assert server.page("/readyz") == "ready\n"


def test_unusable_files_stop_the_start(model, tmp_path):
    (certificate, key), (_, other_key) = certify(tmp_path, "one"), certify(tmp_path, "other")
    (tmp_path / "empty").write_text("# No one yet.\n")
    tls = ["--tls-certificate", certificate, "--tls-key"]
    for flags, words in [
        ([*tls, other_key], "other.key: expected the unencrypted PEM key"),
        ([*tls, key, "--tls-client-ca", tmp_path / "absent"], "absent: No such file"),
        (["--tls-client-ca", certificate], "needs both"),
        (["--token-file", tmp_path / "empty"], "holds no token"),
        (["--token-file", ""], "expected a path"),
    ]:
        with pytest.raises(RuntimeError, match=words):
            serve(model, *flags)
