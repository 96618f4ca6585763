"""Triton model repositories, served as they are."""

import shutil
import subprocess
import sys
import wave
from collections.abc import MutableMapping, MutableSequence

import numpy as np
import onnx
import onnxruntime
import pytest
from tritonclient.grpc.model_config_pb2 import ModelConfig

from tests.support.command import runnel, write_model
from tests.support.redis import Redis
from tests.support.server_process import ROOT, eventually, serve
from tests.support.triton import (
    StreamingCall,
    add,
    add_alone,
    connect,
    refused,
    tensors,
    write_summing_model,
)

EXAMPLE = ROOT / "examples/triton"
VAD = ROOT / "examples/vad"


def reference():
    with wave.open(str(VAD / "speech.wav")) as recording:
        samples = np.frombuffer(recording.readframes(-1), np.int16).astype(np.float32) / 32768
    session = onnxruntime.InferenceSession(VAD / "vad.onnx")
    state = np.zeros((1, 1, 64), np.float32)
    for frame in samples[: len(samples) // 320 * 320].reshape(-1, 1, 320):
        speech, state = session.run(["speech", "next_state"], {"audio": frame, "state": state})
        yield speech.item()


def test_the_example_serves_the_triton_client(tmp_path):
    (tmp_path / "vad/1").mkdir(parents=True)
    shutil.copy(EXAMPLE / "config.pbtxt", tmp_path / "vad")
    shutil.copy(VAD / "vad.onnx", tmp_path / "vad/1/model.onnx")
    with serve(tmp_path) as server:
        command = [sys.executable, EXAMPLE / "client.py", server.address, VAD / "speech.wav"]
        printed = subprocess.check_output(command)
    np.testing.assert_allclose(np.array(printed.split(), float), list(reference()), atol=1e-4)


SUM = """
    backend: "onnxruntime"  max_batch_size: 8
    input [{ name: "x", data_type: TYPE_FP32, dims: [2] }]
    output [{ name: "total", data_type: TYPE_FP32, dims: [2] }]
    sequence_batching { %s
      state [{ input_name: "state_in", output_name: "state_out", dims: [2] %s }]
    }
"""
# All that tunes Triton, in each spelling that protobuf has for a list.
TUNING = """
    instance_group [ { count: 2, kind: KIND_GPU, gpus: [0, 1]
                       rate_limiter { resources [ { name: "r", count: 1 } ] } } ]
    optimization { execution_accelerators { cpu_execution_accelerator : [ { name : "openvino" } ]
      gpu_execution_accelerator [ { name: "tensorrt" parameters { key: "a" value: "b" } } ] } }
    parameters: { key: "intra_op_thread_count" value: { string_value: "1" } }
    model_warmup [{ name: "w" inputs [{ key: "x" value { dims: [2] zero_data: true } }] }]
    response_cache { enable: false }
"""


def write_config(folder, text):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.pbtxt").write_text(text)


def test_knows_every_field_that_triton_has(tmp_path):
    def fill(message):
        for field in message.DESCRIPTOR.fields:
            value = getattr(message, field.name)
            if isinstance(value, MutableMapping):
                entry = field.message_type.fields_by_name
                item = value["k" if entry["key"].type == field.TYPE_STRING else 1]
                if entry["value"].message_type:
                    fill(item)
            elif field.message_type:
                (part := value.add() if isinstance(value, MutableSequence) else value).SetInParent()
                fill(part)
            else:
                one = field.enum_type.values[-1].number if field.enum_type else 1
                one = {field.TYPE_STRING: "s", field.TYPE_BOOL: True}.get(field.type, one)
                if isinstance(value, MutableSequence):
                    value.append(one)
                else:
                    setattr(message, field.name, one)

    for kind in "dynamic_batching", "sequence_batching", "ensemble_scheduling":
        fill(config := ModelConfig())
        fill(getattr(config, kind))
        write_config(tmp_path / kind, str(config))
    # Each is read whole, and then skipped for its back end.
    assert "found no model" in runnel("inspect", tmp_path, status=1).stderr


def test_the_version_policy_decides_what_is_served(tmp_path):
    policies = {
        "default": ("", ["3"]),
        "two": ("version_policy: { latest: { num_versions: 2 } }", ["3", "2"]),
        "all": ("version_policy { all {} }", ["3", "2", "1"]),
        "sum": ("version_policy { specific { versions: [1, 2] } }", ["2", "1"]),
    }
    for name, (policy, _) in policies.items():
        write_config(tmp_path / name, SUM % ("", "") + TUNING + policy)
        for version in 1, 2, 3:
            write_summing_model(tmp_path / f"{name}/{version}/model.onnx", weight=version)
    with serve(tmp_path, "--reload-interval", "50ms") as server, connect(server) as client:
        for name, (_, versions) in policies.items():
            assert client.get_model_metadata(name).versions == versions
        assert add_alone(client, 1) == 2
        write_config(tmp_path / "sum", SUM % ("", ""))
        eventually(lambda: add_alone(client, 1) == 3)


def test_finds_the_file_and_skips_other_back_ends(tmp_path):
    write_config(tmp_path / "named", SUM % ("", "") + 'default_model_filename: "best.onnx"')
    write_summing_model(tmp_path / "named/1/best.onnx", weight=2)
    write_summing_model(tmp_path / "named/1/model.onnx", weight=9)
    write_config(tmp_path / "folder", "\ufeff" + (SUM % ("", "")).replace("\n", "\r\n"))
    for name in "folder", "bare":
        path = write_summing_model(tmp_path / name / "1/model.onnx/model.onnx", weight=3)
        onnx.save(onnx.load(path), path, save_as_external_data=True, size_threshold=0)
    write_config(tmp_path / "script", 'backend: "python"')
    write_summing_model(tmp_path / "script/1/helper.onnx")
    write_config(tmp_path / "chain", 'platform: "ensemble" ensemble_scheduling { step [{}] }')
    (tmp_path / "engine/1").mkdir(parents=True)
    (tmp_path / "engine/1/model.plan").touch()
    with serve(tmp_path) as server, connect(server) as client:
        totals = [add_alone(client, 1, model=name) for name in ("named", "folder", "bare")]
        assert totals == [2, 3, 3]
        assert not client.is_model_ready("helper")
        skipped = [line for line in server.log().splitlines() if "skipped" in line]
    assert len(skipped) == 3
    assert all(word in str(skipped) for word in ("'python'", "'ensemble'", "model.plan"))


def test_state_starts_from_its_data_file_and_may_be_an_output(tmp_path):
    initial = 'initial_state { data_type: TYPE_FP32, dims: [2], data_file: "s", name: "s" }'
    also = 'output [{ name: "state_out", data_type: TYPE_FP32, dims: [2] }]'
    write_config(tmp_path / "sum", SUM % ("", initial) + also)
    write_summing_model(tmp_path / "sum/1/model.onnx")
    (tmp_path / "sum/initial_state").mkdir()
    start = np.float32([0.1, -7])
    start.tofile(tmp_path / "sum/initial_state/s")
    with serve(tmp_path) as server, connect(server) as client:
        x = np.ones((1, 2), np.float32)
        result = client.infer("sum", tensors(x=x), sequence_id=1, sequence_start=True)
        np.testing.assert_array_equal(result.as_numpy("state_out"), start + x)
        assert result.as_numpy("echo") is None
        assert add(client, 1, 1) == start[0] + 1 + 1
    assert "state_in" in runnel("inspect", tmp_path / "sum").stdout


def test_with_no_state_in_the_configuration_the_client_carries_it(tmp_path):
    write_config(tmp_path / "sum", 'platform: "onnxruntime_onnx"')
    write_summing_model(tmp_path / "sum/1/model.onnx")
    rows = np.ones((3, 2), np.float32)
    with serve(tmp_path) as server, connect(server) as client:
        result = client.infer("sum", tensors(x=rows, state_in=rows))
        np.testing.assert_array_equal(result.as_numpy("state_out"), 2 * rows)
    with serve(tmp_path, "--state", "state_out=state_in") as server, connect(server) as client:
        assert [add(client, 1, 1, start=True), add(client, 1, 1)] == [1, 2]


@pytest.mark.parametrize("shared", [False, True])
def test_feeds_controls_and_reshapes_and_keeps_the_idle_time(shared, tmp_path):
    write_model(
        tmp_path / "models/m/1/model.onnx",
        """m (float[b,1,2] x, float[b,1,2] sum, int32[b,1] START, float[b,1] READY, bool[b,1] END)
            => (float[b,1,2] y, float[b,1,2] next) {
            start = Cast<to = 1>(START)
            end = Cast<to = 1>(END)
            flags = Sum(start, READY, end)
            next = Add(sum, x)
            y = Add(next, flags)
        }""",
    )
    write_config(
        tmp_path / "models/m",
        """max_batch_size: 4
        input [{ name: "x" data_type: TYPE_FP32 dims: [2] reshape { shape: [1, 2] } }]
        output [{ name: "y" data_type: TYPE_FP32 dims: [2, 1] reshape { shape: [1, 2] } }]
        sequence_batching {
          max_sequence_idle_microseconds: 700000
          direct {}
          control_input [
            { name: "START" control [{ kind: CONTROL_SEQUENCE_START int32_false_true: [0, 100] }] },
            { name: "READY" control [{ kind: CONTROL_SEQUENCE_READY fp32_false_true: [0, 0.5] }] },
            { name: "END" control [{ kind: CONTROL_SEQUENCE_END bool_false_true: [false, true] }] }]
          state [{ input_name: "sum" output_name: "next" data_type: TYPE_FP32 dims: [1, 2] }]
        }""",
    )

    def infer(sequence, shape=(1, 2), **flags):
        x = tensors(x=np.full(shape, 10, np.float32))
        return client.infer("m", x, sequence_id=sequence, **flags).as_numpy("y").tolist()

    with (
        Redis(tmp_path) as redis,
        serve(tmp_path / "models", "--store", redis.url if shared else "memory") as server,
        connect(server) as client,
    ):
        metadata = client.get_model_metadata("m")
        assert [(t.name, t.shape) for t in (*metadata.inputs, *metadata.outputs)] == [
            ("x", [1, 2]),
            ("y", [1, 2, 1]),
        ]
        config = client.get_model_config("m").config
        assert config.sequence_batching.max_sequence_idle_microseconds == 700000
        assert infer(1, sequence_start=True) == [[[110.5], [110.5]]]
        assert [infer(1, request_id="1")[0][0], infer(1, sequence_end=True)[0][0]] == [
            [20.5],
            [31.5],
        ]
        infer(2, sequence_start=True)
        with refused("INVALID_ARGUMENT", r"expected \[1,2\]"):
            infer(2, (1, 1, 2))
        with StreamingCall(server) as call:
            call.send(1, 3, start=True, model="m")
            assert call.reply().as_numpy("y")[0, 0] == 101.5
            eventually(lambda: server.metric('runnel_streams_open{model="m"}') == 0)
        eventually(lambda: all(":seen" in k for k in redis.run("keys", "runnel:seq*").split()))
        for sequence in 2, 3:
            with refused("FAILED_PRECONDITION", "expired after 700ms"):
                infer(sequence)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ('batch_input [{ target_name: "n" }]', "batch_input is not supported"),
        ("model_transaction_policy { decoupled: true }", "decoupled is not supported"),
        ('model_operations { op_library_filename: "ops.so" }', "model_operations"),
        ('input [{ name: "x" data_type: TYPE_STRING dims: [1] }]', "TYPE_STRING, on 'x'"),
        ('input [{ name: "x" dims: [-1] allow_ragged_batch: true }]', "allow_ragged_batch"),
        ('input [{ name: "x" dims: [3] reshape { shape: [-1] } }]', "reshape of 'x'"),
        (
            'sequence_batching { control_input { name: "c" '
            "control { kind: CONTROL_SEQUENCE_CORRID data_type: TYPE_UINT64 } } }",
            "CONTROL_SEQUENCE_CORRID, on 'c'",
        ),
        (
            "sequence_batching { state { initial_state { data_type: 1 data_file: 'no' } } }",
            "cannot read data_file",
        ),
        ("some_later_field: 1", 'no field named "some_later_field"'),
        ("version_policy { specific { versions: 7 } }", "version 7"),
        ("\n\ninput [{", "config.pbtxt: line 3"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(text, named, tmp_path):
    write_config(tmp_path / "sum", text)
    write_summing_model(tmp_path / "sum/1/model.onnx")
    assert named in runnel("inspect", tmp_path, status=1).stderr
