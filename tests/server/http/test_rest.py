"""The Open Inference Protocol over REST."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support import triton as over_grpc
from tests.support.redis import Redis
from tests.support.web import call, serve_http

X = {"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [1, 2]}
ALONE = {"sequence_id": "alone", "sequence_start": True, "sequence_end": True}


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.http_address) as client:
        yield client


def infer(client, model, array, binary=True, name="x", **options):
    tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
    return client.infer(model, [tensor.set_data_from_numpy(array, binary_data=binary)], **options)


def add(client, value, sequence, **options):
    result = infer(
        client, "sum", np.full((1, 2), value, np.float32), sequence_id=sequence, **options
    )
    return over_grpc.total(result)


def test_it_describes_the_server_and_its_models(client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("sum") and client.is_model_ready("plain vad", "1")
    assert not client.is_model_ready("missing") and not client.is_model_ready("sum", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("sum")
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [1, 2]}]
    config = client.get_model_config("sum")
    assert (config["max_batch_size"], config["output"][0]["data_type"]) == (0, "TYPE_FP32")
    assert config["sequence_batching"] == {"max_sequence_idle_microseconds": 600_000_000}
    assert "sequence_batching" not in client.get_model_config("flags")


@pytest.mark.parametrize("sequence", [7, 2**64 - 1, "seven"])
def test_a_sequence_keeps_its_state_across_both_ports(server, client, sequence):
    assert add(client, 1, sequence, sequence_start=True) == 1
    assert add(client, 2, sequence, binary=False) == 3
    if sequence != 2**64 - 1:  # Triton's gRPC client has only int64.
        with over_grpc.connect(server) as other:
            assert over_grpc.add(other, 0, sequence) == 3
    assert add(client, 4, sequence, sequence_end=True) == 7
    with pytest.raises(InferenceServerException, match="sequence"):
        add(client, 1, sequence)


def test_a_stored_sequence_goes_on_at_any_replica(models, tmp_path):
    with Redis(tmp_path) as store:
        flags = [models / "sum.onnx", "--store", store.url]
        with serve_http(*flags) as first, serve_http(*flags) as second:
            clients = [triton.InferenceServerClient(each.http_address) for each in (first, second)]
            totals = [add(clients[i % 2], 1, 5, sequence_start=i == 0) for i in range(4)]
    assert totals == [1, 2, 3, 4]


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("model", "array"),
    [
        ("ids", np.int64([2**63 - 1, -(2**63), 2**53 + 1])),
        ("flags", np.array([True, False])),
        ("wide", np.random.default_rng(0).normal(size=(1, 65536)).astype(np.float32)),
    ],
)
def test_values_come_back_exactly(client, model, array, binary):
    outputs = [triton.InferRequestedOutput("y", binary_data=binary)]
    result = infer(client, model, array, binary, outputs=outputs, request_id='a\n"b')
    assert np.array_equal(result.as_numpy("y"), array) and result.get_response()["id"] == 'a\n"b'
    assert ("data" in result.get_output("y")) != binary


def test_outputs_may_be_binary_and_json_in_one_response(client):
    outputs = [triton.InferRequestedOutput(name, name == "total") for name in ("echo", "total")]
    result = infer(client, "sum", np.float32([[1, 2]]), outputs=outputs, **ALONE)
    assert result.get_output("echo")["data"] == [1, 2] and result.as_numpy("total").tolist() == [
        [1, 2]
    ]


def test_a_pipeline_takes_pcm(client, speech, expected):
    result = infer(client, "call", speech, name="audio", parameters={"sample_rate": 16000}, **ALONE)
    assert np.array_equal(result.as_numpy("probability").ravel(), expected["probability"])
    assert (
        list(map(json.loads, result.as_numpy("speech").tobytes().splitlines()))
        == expected["speech"]
    )


def test_curl_sends_nested_data_twice_on_one_connection(server):
    url = f"http://{server.http_address}/v2/models/sum/versions/1/infer"
    body = json.dumps({"parameters": ALONE, "inputs": [{**X, "data": [[1, 2.5]]}]})
    command = ["curl", "-sf", "-H", "Expect: 100-continue", "-d", body, "-w", " %{num_connects}\n"]
    lines = subprocess.check_output([*command, url, url], text=True).splitlines()
    assert [line.split()[1] for line in lines] == ["1", "0"]
    assert json.loads(lines[1].split()[0])["outputs"][0] == {**X, "name": "total", "data": [1, 2.5]}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"parameters": {}}, "must have a sequence_id"),
        ({"parameters": {**ALONE, "sequence_start": 1}}, "true or false"),
        ({"parameters": {**ALONE, "seed": []}}, "parameter 'seed'"),
        ({"id": 5}, "'id' is of type number; expected string"),
        ({"inputs": [5]}, "has no 'name'"),
        ({"inputs": [{**X, "datatype": "BYTES"}]}, "datatype 'BYTES'"),
        ({"inputs": [{**X, "shape": [1, 2.5]}]}, "must be integers"),
        ({"inputs": [{**X, "shape": [-1, 2]}]}, "shape"),
        ({"inputs": [{**X, "data": [1]}]}, "bytes"),
        ({"inputs": [{**X, "data": None}]}, "has no 'data'"),
        ({"inputs": [{**X, "datatype": "INT8", "data": [1, 300]}]}, "300, which is no int8"),
        ({"inputs": [{**X, "parameters": {"binary_data_size": 8}}]}, "0 bytes that are left"),
        ({"outputs": [{"name": "z"}]}, "unknown output 'z'"),
    ],
)
def test_a_bad_request_is_refused_by_name(server, change, words):
    status, body, _ = call(
        server, "/v2/models/sum/infer", {"parameters": ALONE, "inputs": [X], **change}
    )
    assert status == 400 and words in body["error"]


@pytest.mark.parametrize(
    ("path", "body", "headers", "status"),
    [
        ("/v2/models/missing/infer", {}, {}, 404),
        ("/v2/models/sum/stats", None, {}, 404),
        ("/v2/repository/index", {}, {}, 404),
        ("/v2/models/sum/infer", None, {}, 405),
        ("/v2/models/sum/infer", b"", {}, 400),
        ("/v2/models/sum/infer", b"{}more", {"Inference-Header-Content-Length": "2"}, 400),
        ("/v2/models/sum/infer", b"{}", {"Inference-Header-Content-Length": "3"}, 400),
        ("/v2/models/sum/infer", b"{}", {"Content-Encoding": "gzip"}, 415),
    ],
)
def test_errors_have_their_status(server, path, body, headers, status):
    found, answer, _ = call(server, path, body, headers)
    assert found == status and answer["error"]


@pytest.mark.skipif(not shutil.which("perf_analyzer"), reason="perf_analyzer is not installed")
@pytest.mark.parametrize("form", ["binary", "json"])
def test_perf_analyzer_runs_sequences(server, form):
    command = ["perf_analyzer", "-u", server.http_address, "-m", "sum", "--shape=x:1,2"]
    command += [f"--input-tensor-format={form}", f"--output-tensor-format={form}"]
    command += ["--input-data=zero", "--request-count=200"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Sequence count" in done.stdout, done.stdout + done.stderr
