from contextlib import ExitStack

import pytest

import runnel
from tests.support.redis import Redis
from tests.support.server_process import serve
from tests.support.triton import write_summing_model


@pytest.fixture
def redis(tmp_path):
    with Redis(tmp_path) as redis:
        yield redis


@pytest.fixture
def replica(tmp_path):
    """Starts a server of the summing model, which comes with a `client` and its `keyed`."""
    with ExitStack() as stack:

        def start(*flags, weight=1, **options):
            model = write_summing_model(tmp_path / f"times{weight}/sum.onnx", weight)
            server = stack.enter_context(serve(model, "--store-timeout", "30s", *flags))
            server.client = stack.enter_context(runnel.connect(server.address, **options))
            server.keyed = server.client.keyed("sum")
            return server

        yield start
