"""Models and configuration that change under a running server."""

import shutil
import signal
from contextlib import contextmanager

import numpy as np
import onnx

from tests.support.server_process import eventually, serve
from tests.support.triton import add, add_alone, connect, write_summing_model

QUICKLY = ("--reload-interval", "50ms")


@contextmanager
def reloading(server, succeeds=True):
    before = server.metric("runnel_reloads_total")
    yield
    eventually(lambda: server.metric("runnel_reloads_total") > before)
    eventually(lambda: server.metric("runnel_last_reload_successful") == succeeds)


def test_new_streams_take_a_new_version_and_live_ones_keep_theirs(tmp_path):
    write_summing_model(tmp_path / "sum/9/model.onnx")
    with serve(tmp_path, *QUICKLY) as server, connect(server) as client:
        add(client, 1, 1, start=True)
        with reloading(server):
            write_summing_model(tmp_path / "sum/10/model.onnx", weight=10)
        assert (add_alone(client, 1), add_alone(client, 1, model_version="9")) == (10, 1)
        with reloading(server):
            shutil.rmtree(tmp_path / "sum/9")
        assert not client.is_model_ready("sum", "9")
        assert add(client, 1, 1) == 2
        assert server.log().count("loaded sum version 9") == 1


def test_external_weights_are_watched_under_any_name(tmp_path):
    path = write_summing_model(tmp_path / "sum.onnx")
    model = onnx.load(path)
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.float32(1), "weight"))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    with serve(path, *QUICKLY) as server, connect(server) as client:
        assert add_alone(client, 1) == 1
        with reloading(server):
            (tmp_path / "weights.bin").write_bytes(np.float32(7).tobytes())
        assert add_alone(client, 1) == 7
        assert server.metric("runnel_reloads_total") == 1


def test_a_bad_file_leaves_the_old_version_serving(tmp_path):
    model = write_summing_model(tmp_path / "sum.onnx")
    with serve(tmp_path, *QUICKLY) as server, connect(server) as client:
        with reloading(server, succeeds=False):
            model.write_bytes(model.read_bytes()[:50])
        assert add_alone(client, 1) == 1
        assert server.metric("runnel_reload_failures_total") >= 1
        assert f"error reload failed, and what was serving goes on: {model}" in server.log()

        with reloading(server, succeeds=False):
            write_summing_model(tmp_path / "other.onnx", weight=3)
        assert add_alone(client, 1, model="other") == 3
        with reloading(server):
            write_summing_model(model, weight=2)
        assert add_alone(client, 1) == 2


def test_follows_the_links_of_a_kubernetes_volume(tmp_path):
    def publish(folder, weight, outputs):
        write_summing_model(tmp_path / folder / "sum.onnx", weight)
        (tmp_path / folder / "runnel.yaml").write_text(f"models: [{{path: ., output: {outputs}}}]")
        (tmp_path / "..data_tmp").symlink_to(folder)
        (tmp_path / "..data_tmp").replace(tmp_path / "..data")

    publish("..first", 1, "[total, echo]")
    for name in "sum.onnx", "runnel.yaml":
        (tmp_path / name).symlink_to(f"..data/{name}")
    with serve("--config", tmp_path / "runnel.yaml", *QUICKLY) as server, connect(server) as client:
        with reloading(server):
            publish("..second", 2, "[total]")
        assert add_alone(client, 1) == 2
        assert len(client.get_model_metadata("sum").outputs) == 1


def test_sighup_reads_the_configuration_again(tmp_path):
    write_summing_model(tmp_path / "sum.onnx")
    config = tmp_path / "runnel.yaml"
    config.write_text("reload_interval: 0\nmodels: [sum.onnx]\n")
    with serve("--config", config) as server, connect(server) as client:
        config.write_text("reload_interval: 0\nmodles: []\n")
        with reloading(server, succeeds=False):
            server.process.send_signal(signal.SIGHUP)
        assert "runnel.yaml:2: unknown key 'modles'" in server.log()
        assert client.is_model_ready("sum")

        config.write_text("threads: 7\nmodels: [{path: sum.onnx, name: renamed}]\n")
        with reloading(server):
            server.process.send_signal(signal.SIGHUP)
        assert client.is_model_ready("renamed") and not client.is_model_ready("sum")
        assert "take effect at the next start" in server.log()
