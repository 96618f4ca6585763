import json
from contextlib import ExitStack

import pytest

import runnel
from tests.python.support import write_pipeline
from tests.support.command import VAD, write_gru, write_model, write_sum
from tests.support.server_process import serve

MIXED = """mixed (float[1,2] x, int64[1] n, int64[1] count_in, float[1,2] state_in)
    => (float[1,2] y, int64[1] total, int64[1] count_out, float[1,2] state_out) {
    state_out = Add(state_in, x)
    y = Identity(state_out)
    count_out = Add(count_in, n)
    total = Identity(count_out)
}"""
DRAWS = """draws (float[1,2] x) => (float[1,2] y) {
    noise = RandomNormalLike(x)
    y = Add(x, noise)
}"""


class Places:
    """The same models in this process and on a server."""

    def __init__(self, folder, stack):
        paths = {
            "vad": VAD,
            "voice": write_pipeline(folder),
            "sum": write_sum(folder / "sum.onnx"),
            "gru": write_gru(folder / "gru.onnx"),
            "mixed": write_model(folder / "mixed.onnx", MIXED),
            "draws": write_model(folder / "draws.onnx", DRAWS),
        }
        pairs = {"count_out": "count_in", "state_out": "state_in"}
        keywords = {"vad": {"frame": {"audio": "320:320"}}, "mixed": {"state": pairs}}
        self.paths = paths
        self.models = {
            name: stack.enter_context(runnel.load(path, **keywords.get(name, {})))
            for name, path in paths.items()
        }
        config = folder / "runnel.yaml"
        entries = [{"path": str(path), **keywords.get(name, {})} for name, path in paths.items()]
        config.write_text(json.dumps({"models": entries}))
        self.server = stack.enter_context(serve("--config", config))
        self.client = stack.enter_context(runnel.connect(self.server.address))

    def local(self, name, **options):
        return self.models[name].stream(**options)

    def remote(self, name, **options):
        return self.client.stream(name, **options)


@pytest.fixture(scope="module")
def places(tmp_path_factory):
    with ExitStack() as stack:
        yield Places(tmp_path_factory.mktemp("models"), stack)


@pytest.fixture(params=["local", "remote"])
def open_stream(request, places):
    return getattr(places, request.param)
