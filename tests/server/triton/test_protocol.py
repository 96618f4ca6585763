"""The Open Inference Protocol, through Triton's own client."""

import asyncio
import base64
import json
import shutil
import subprocess

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_asyncio
from tritonclient.grpc import service_pb2, service_pb2_grpc

from tests.support.command import VAD, shared, write_echo
from tests.support.server_process import eventually, serve
from tests.support.triton import (
    StreamingCall,
    add,
    connect,
    refused,
    request,
    tensors,
    total,
    write_summing_model,
)

OPEN_STREAMS = 'runnel_streams_open{model="sum"}'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_summing_model(folder / "sum/1/model.onnx", weight=10)
    write_summing_model(folder / "sum/2/model.onnx")
    with serve(folder, VAD, "--frame", "audio=320:320", "--sample-rate", "16000") as server:
        yield server


@pytest.fixture
def client(server):
    with connect(server) as client:
        yield client
    eventually(lambda: server.metric(OPEN_STREAMS) == 0)


def test_describes_models_without_their_state(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("sum") and client.is_model_ready("sum", "1")
    assert not client.is_model_ready("sum", "3") and not client.is_model_ready("other")
    assert "sequence" in client.get_server_metadata().extensions

    metadata = client.get_model_metadata("sum")
    assert metadata.versions == ["2", "1"]
    assert [(t.name, t.datatype, t.shape) for t in metadata.inputs] == [("x", "FP32", [1, 2])]
    assert [t.name for t in metadata.outputs] == ["total", "echo"]

    config = client.get_model_config("sum", as_json=True)["config"]
    assert config["input"] == [{"name": "x", "data_type": "TYPE_FP32", "dims": ["1", "2"]}]
    assert config["output"][0] == {"name": "total", "data_type": "TYPE_FP32", "dims": ["1", "2"]}
    assert config["sequence_batching"] == {"max_sequence_idle_microseconds": "600000000"}
    with refused("NOT_FOUND", "no model is named 'other'"):
        client.get_model_metadata("other")


def test_keeps_sequences_apart(server, client):
    assert add(client, 1, 7, start=True) == 1
    assert add(client, 2, "7", start=True) == 2
    assert add(client, 3, 8, start=True, model_version="1") == 30
    assert server.metric(OPEN_STREAMS) == 3
    with refused("INVALID_ARGUMENT", "runs on version 1"):
        add(client, 1, 8, model_version="2")
    assert [add(client, 1, sequence, end=True) for sequence in (7, "7", 8)] == [2, 3, 40]


def test_a_model_with_state_needs_a_sequence(server, client):
    for sequence in (0, ""):
        with refused("INVALID_ARGUMENT", "must have a sequence_id"):
            add(client, 5, sequence)
    with StreamingCall(server) as call:
        call.send(5)
        assert "must have a sequence_id" in str(call.reply())
    assert [add(client, 5, 1, start=True, end=True) for _ in range(2)] == [5, 5]


def test_only_a_model_that_remembers_nothing_runs_with_no_sequence(tmp_path):
    write_echo(tmp_path / "echo.onnx", ["batch", 2])
    config = tmp_path / "runnel.yaml"
    config.write_text("models: [echo.onnx, {path: echo.onnx, name: framed, frame: {x: '2:1'}}]")
    batch = np.arange(10, dtype=np.float32).reshape(5, 2)
    with serve("--config", config) as server, connect(server) as client:
        np.testing.assert_array_equal(client.infer("echo", tensors(x=batch)).as_numpy("y"), batch)
        with refused("INVALID_ARGUMENT", "NaN"):
            client.infer("echo", tensors(x=batch * np.nan))
        with refused("INVALID_ARGUMENT", "must have a sequence_id"):
            client.infer("framed", tensors(x=batch[0]))


def test_returns_the_outputs_and_the_id_asked_for(client):
    only_echo = [triton.InferRequestedOutput("echo")]
    response = client.infer(
        **request(1, 1, True, True, outputs=only_echo, request_id="a")
    ).get_response()
    assert [output.name for output in response.outputs] == ["echo"]
    assert (response.id, response.model_name, response.model_version) == ("a", "sum", "2")
    with refused("INVALID_ARGUMENT", "unknown output 'state_out'"):
        add(client, 1, 1, True, outputs=[triton.InferRequestedOutput("state_out")])
    with refused("UNIMPLEMENTED", "classification"):
        add(client, 1, 1, True, outputs=[triton.InferRequestedOutput("total", class_count=1)])


def test_unknown_and_live_sequences_get_their_own_errors(client):
    with refused("NOT_FOUND", "sequence 1 of model 'sum' is unknown"):
        add(client, 1, 1)
    add(client, 1, 1, start=True)
    assert add(client, 1, 1) == 2
    client.infer("sum", [], sequence_id=1, sequence_end=True)
    with refused("NOT_FOUND", "unknown"):
        add(client, 1, 1)


def test_a_start_restarts_a_live_sequence_unless_it_fails(server, client):
    restarts = 'runnel_sequence_restarts_total{model="sum"}'
    before = server.metric(restarts)
    assert [add(client, 1, 1, start=True), add(client, 1, 1)] == [1, 2]
    with refused("INVALID_ARGUMENT", "'x'"):
        add(client, np.nan, 1, start=True)
    with refused("NOT_FOUND", "no version 9"):
        add(client, 1, 1, start=True, model_version="9")
    assert add(client, 1, 1) == 3
    assert [add(client, 100, 1, start=True, request_id="0") for _ in range(2)] == [100, 100]
    assert add(client, 1, 1, end=True) == 101
    assert server.metric(restarts) == before + 1


def test_a_streamed_response_says_that_it_is_final(server):
    with StreamingCall(server) as call:
        call.send(1, 1, start=True, end=True)
        assert call.reply().get_response().parameters["triton_final_response"].bool_param


def test_an_idle_sequence_expires_and_says_so(tmp_path):
    model = write_summing_model(tmp_path / "sum.onnx")
    with serve(model, "--limits-idle-timeout", "500ms") as server, connect(server) as client:
        add(client, 1, 1, start=True)
        eventually(lambda: server.metric(OPEN_STREAMS) == 0)
        with refused("FAILED_PRECONDITION", "expired after 500ms"):
            add(client, 1, 1)
        assert add(client, 5, 1, start=True) == 5


def test_a_failed_request_changes_nothing(client):
    with refused("INVALID_ARGUMENT", "'x'"):
        add(client, np.nan, 1, start=True)
    assert add(client, 1, 1, start=True) == 1
    for bad in np.ones((1, 3), np.float32), np.ones((2, 2), np.float32), np.ones((1, 2), np.int64):
        with refused("INVALID_ARGUMENT", "'x'"):
            client.infer("sum", tensors(x=bad), sequence_id=1, sequence_end=True)
    assert add(client, 1, 1, end=True) == 2


def test_takes_typed_contents(server):
    def infer(model, name, datatype, shape, **contents):
        message = service_pb2.ModelInferRequest(model_name=model)
        message.parameters["sequence_id"].int64_param = 1
        message.parameters["sequence_start"].bool_param = True
        message.parameters["sequence_end"].bool_param = True
        message.inputs.add(name=name, datatype=datatype, shape=shape, contents=contents)
        with grpc.insecure_channel(server.address) as channel:
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            return np.frombuffer(stub.ModelInfer(message).raw_output_contents[0], np.float32)

    assert infer("sum", "x", "FP32", [1, 2], fp32_contents=[3, 4]).tolist() == [3, 4]
    pcm = infer("vad", "audio", "INT16", [320], int_contents=[-8192, 8192] * 160)
    assert pcm == infer("vad", "audio", "FP32", [320], fp32_contents=[-0.25, 0.25] * 160)
    with pytest.raises(grpc.RpcError, match="not INT16"):
        infer("vad", "audio", "INT16", [1], int_contents=[40000])


def test_a_framed_model_takes_pieces_of_any_length(client):
    samples = np.random.default_rng(1).uniform(-0.5, 0.5, 3200).astype(np.float32)
    once = {"sequence_id": 2, "sequence_start": True, "sequence_end": True}
    whole = client.infer("vad", tensors(audio=samples), **once).as_numpy("speech")
    results = [
        client.infer("vad", tensors(audio=piece), sequence_id=1, sequence_start=index == 0)
        for index, piece in enumerate(np.split(samples, [100, 1000, 1001]))
    ]
    assert whole.shape == (10, 1, 1)
    np.testing.assert_array_equal(np.concatenate([r.as_numpy("speech") for r in results]), whole)
    assert results[-1].get_response().parameters["position"].int64_param == 960
    # At half the rate they fill twice the windows, but for the one that the resampler holds back.
    slower = client.infer("vad", tensors(audio=samples), parameters={"sample_rate": 8000}, **once)
    assert slower.as_numpy("speech").shape == (19, 1, 1)


def test_a_streaming_call_answers_in_order_and_survives_errors(server, client):
    with StreamingCall(server) as call:
        # Each round reuses both ids, with no wait for the round before.
        for _ in range(50):
            call.send(1, 1, start=True)
            call.send(2, 1)
            call.send(1, 3, request_id="stray")
            call.send(5, 2, start=True, end=True)
            call.send(7, 4, start=True, end=True)
            call.send(3, 1, end=True)
        for _ in range(50):
            replies = [call.reply() for _ in range(6)]
            assert "NOT_FOUND: sequence 3" in str(replies.pop(2))
            assert [total(reply) for reply in replies] == [1, 3, 5, 7, 6]


def test_a_client_that_waits_for_each_answer_goes_on_after_an_error(server):
    with StreamingCall(server) as call:
        call.add(1, 1, start=True, request_id="0")
        for request_id in "12":
            with pytest.raises(triton.InferenceServerException, match="INVALID_ARGUMENT"):
                call.add(np.nan, 1, request_id=request_id)
        assert call.add(2, 1, end=True, request_id="3") == 3


def test_a_header_makes_an_error_end_the_call_with_nothing_run_past_it(server, client):
    def requests():
        for index, value in enumerate([1, np.nan, 10, 10]):
            message = service_pb2.ModelInferRequest(model_name="sum")
            message.parameters["sequence_id"].int64_param = 1
            message.parameters["sequence_start"].bool_param = index == 0
            contents = {"fp32_contents": [value, 0]}
            message.inputs.add(name="x", datatype="FP32", shape=[1, 2], contents=contents)
            yield message

    with grpc.insecure_channel(server.address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
        with pytest.raises(grpc.RpcError, match="INVALID_ARGUMENT"):
            list(stub.ModelStreamInfer(requests(), metadata=[("triton_grpc_error", "true")]))
    assert add(client, 1, 1, end=True) == 2


def test_a_sequence_outlives_its_call(server, client):
    with StreamingCall(server) as call:
        call.add(1, 1, start=True)
    assert add(client, 1, 1, end=True) == 2


def test_after_a_broken_call_a_sequence_goes_on_or_starts_again(server, client):
    with StreamingCall(server) as call:
        call.add(1, 1, start=True)
        call.add(1, 2, start=True)
        call.client.stop_stream(cancel_requests=True)
    assert add(client, 5, 1, start=True, end=True) == 5
    assert add(client, 1, 2, end=True) == 2


def unary(address, requests):
    with triton.InferenceServerClient(address) as client:
        return [client.infer(**arguments) for arguments in requests]


def streaming(address, requests):
    replies = []
    with triton.InferenceServerClient(address) as client:
        client.start_stream(lambda result, error: replies.append(error or result))
        for arguments in requests:
            client.async_stream_infer(**arguments)
    return replies


def with_asyncio(address, requests):
    async def each():
        for arguments in requests[3:]:
            yield arguments

    async def run():
        async with triton_asyncio.InferenceServerClient(address) as client:
            first = await asyncio.gather(*(client.infer(**start) for start in requests[:3]))
            return first + [error or result async for result, error in client.stream_infer(each())]

    return asyncio.run(run())


@pytest.mark.parametrize("name", ["silero_v6", "dtln_1", "g2p_decoder"])
def test_three_interleaved_sequences_match_the_zoo(name):
    folder = shared(f"zoo/{name}")
    case = json.loads((folder / "case.json").read_text())
    inputs = {name: np.load(folder / path) for name, path in case["inputs"].items()}
    streams, chunks = next(iter(inputs.values())).shape[:2]
    rows = [sequence % streams for sequence in range(3)]
    requests = [
        {
            "model_name": name,
            "inputs": tensors(**{name: array[row, chunk] for name, array in inputs.items()}),
            "sequence_id": sequence + 1,
            "sequence_start": chunk == 0,
            "sequence_end": chunk == chunks - 1,
        }
        for chunk in range(chunks)
        for sequence, row in enumerate(rows)
    ]
    shapes = [f"--shape={name}={list(array.shape[2:])}" for name, array in inputs.items()]
    with serve(folder / "model.onnx", *case["flags"], *shapes) as server:
        for call in unary, streaming, with_asyncio:
            results = call(server.address, requests)
            for output, path in case["expected"].items():
                expected = np.load(folder / path)[rows].swapaxes(0, 1)
                got = np.reshape([result.as_numpy(output) for result in results], expected.shape)
                bound = case["tolerance"] * max(1, np.abs(expected).max())
                assert np.abs(got - expected).max() <= bound, call.__name__


@pytest.mark.skipif(not shutil.which("perf_analyzer"), reason="perf_analyzer is not installed")
@pytest.mark.parametrize("flags", [["--sync"], ["--streaming"]])
def test_perf_analyzer_runs_sequences(server, flags):
    chunks = 'runnel_chunks_total{model="sum"}'
    before = server.metric(chunks)
    command = ["perf_analyzer", "-i", "grpc", "-u", server.address, "-m", "sum", *flags]
    command += ["--input-data", "zero", "--request-count", "200"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "Sequence count" in done.stdout, done.stdout + done.stderr
    assert server.metric(chunks) >= before + 200


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_grpcurl_works_by_reflection(server):
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "contents": {"fp32_contents": [1, 1]}}
    whole = {"sequence_id": {"int64_param": 1}}
    whole |= {edge: {"bool_param": True} for edge in ["sequence_start", "sequence_end"]}
    message = json.dumps({"model_name": "sum", "inputs": [x], "parameters": whole})
    method = "inference.GRPCInferenceService/ModelInfer"
    printed = subprocess.check_output(
        ["grpcurl", "-plaintext", "-d", message, server.address, method]
    )
    assert base64.b64encode(np.ones(2, np.float32).tobytes()) in printed
