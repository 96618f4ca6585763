"""State that is read or set on a server, across a crash and an update."""

import pytest

import runnel
from tests.client.fleet import Fleet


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
