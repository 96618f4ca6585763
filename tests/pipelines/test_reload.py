"""A server follows a pipeline's file, and the files that it uses."""

import numpy as np
import pytest

import runnel
from bench.transducer_model import Sizes, write_transducer
from tests.pipelines.calls import write_pipeline
from tests.support.command import write_echo
from tests.support.server_process import eventually, serve


@pytest.mark.parametrize("change", ["stage", "model"])
def test_new_streams_get_a_changed_pipeline_and_old_ones_go_on(change, tmp_path):
    pipeline, samples = write_pipeline(tmp_path), np.full(4000, 1e-3, np.float32)
    with (
        serve(tmp_path, "--reload-interval=50ms") as server,
        runnel.connect(server.address) as client,
    ):
        old, expected = client.stream("call"), client.stream("call").send(samples)[0]["clean"]
        if change == "stage":
            pipeline.write_text(pipeline.read_text().replace("sqrt_hann", "hann"))
        else:
            write_echo(tmp_path / "new", [1, 257, 1, 2]).rename(tmp_path / "mask.onnx")
        eventually(lambda: client.describe("call").fingerprint != old.model.fingerprint, 20)
        np.testing.assert_array_equal(old.send(samples)[0]["clean"], expected)
        assert not np.array_equal(client.stream("call").send(samples)[0]["clean"], expected)


def test_a_recipes_folder_is_followed(tmp_path):
    folder = write_transducer(tmp_path / "asr", Sizes(1, 16, 16, 16, 8))
    flags = ["--recipe=transducer", "--reload-interval=50ms"]
    with serve(folder, *flags) as server, runnel.connect(server.address) as client:
        before = client.describe("asr").fingerprint
        tokens = folder / "tokens.txt"
        tokens.write_bytes(tokens.read_bytes().replace(b"w", b"word"))
        eventually(lambda: client.describe("asr").fingerprint != before, 20)
