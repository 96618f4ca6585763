"""Checks that run inside the frameworks' own environment, which test_wheels.py makes."""

import pytest

import runnel
from tests.release.voice.support import gtcrn, silero
from tests.support.server_process import serve


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    config = tmp_path_factory.mktemp("served") / "runnel.yaml"
    config.write_text(
        f"""models:
          - {{name: detector, path: {silero()}, recipe: silero-vad}}
          - {{name: denoiser, path: {gtcrn()}, recipe: gtcrn}}"""
    )
    with serve("--config", config) as process:
        yield process


@pytest.fixture(scope="module")
def client(server):
    with runnel.connect(server.address) as connected:
        yield connected
