"""Checkpoints of release 0.1.0 open on models that carry more than they did."""

import numpy as np
import pytest

import runnel
from tests.server.released.record import FIXTURES
from tests.support.server_process import serve

# The flags that each takes today, and the tensors that it then carries.
TODAY = {
    "convolution": ([], 1),
    "half_exposed": (["--state", "carry"], 2),
    "default_over_free_time": ([], 1),
    "default_over_a_block": ([], 1),
    "one_step_with_a_sum": (["--state", "carry", "--initial", "zero"], 2),
}


@pytest.mark.parametrize("name", TODAY)
def test_what_was_stored_goes_on_and_the_rest_starts_at_its_initial_value(name):
    flags, tensors = TODAY[name]
    stored = np.load(FIXTURES / f"{name}.npz")
    with (
        serve(FIXTURES / f"{name}.onnx", *flags) as server,
        runnel.connect(server.address) as client,
    ):
        assert len(client.describe(name).state) == tensors
        with client.stream(name, checkpoint=stored["checkpoint"].tobytes()) as stream:
            result = stream.send(stored["x"])[0]
    assert result.position == 1
    np.testing.assert_allclose(result["y"], stored["y"], atol=1e-6)
