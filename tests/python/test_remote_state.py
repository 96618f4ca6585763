"""State that is read or set on a server, across a crash and an update."""

import numpy as np
import pytest

import runnel
from tests.client.fleet import Fleet, write_counter

PIPELINE = """
input: {name: audio, sample_rate: 16000}
stages:
  - {name: total, model: {path: counter.onnx, hop: window, output: y}}
outputs: [total]
"""


@pytest.mark.parametrize(
    ("successor", "expected"), [({}, [11]), ({"weight": 2, "state": 3}, [0, 0, 0])]
)
def test_setting_and_reading_state_are_replayed_like_chunks(tmp_path, successor, expected):
    with Fleet(tmp_path) as fleet, runnel.connect(fleet.start(0).address) as client:
        stream = client.stream("counter")
        stream.set_state({"state_in": [10]})
        assert stream.state()["state_in"].tolist() == [10]
        stream.send([1])
        fleet.crash(0)
        fleet.start(0, **successor)
        assert stream.state()["state_in"].tolist() == expected
        assert client.resumes == 1


def test_state_that_was_set_on_a_pipeline_is_not_forced_on_its_successor(tmp_path):
    def start(state):
        model = write_counter(tmp_path / f"{state}/counter.onnx", weight=state, state=state)
        file = model.with_name("p.pipeline.yaml")
        file.write_text(PIPELINE)
        return fleet.serve(0, file)

    with Fleet(tmp_path) as fleet, runnel.connect(start(state=1).address) as client:
        stream = client.stream("p")
        (name,) = stream.state()
        stream.set_state({name: [10]})
        assert stream.send(np.float32([1]))[0]["total"].item() == 11
        fleet.crash(0)
        start(state=3)
        assert stream.send(np.float32([1]))[0]["total"].item() == 3
