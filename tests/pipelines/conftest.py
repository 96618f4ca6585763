import pytest

from tests.pipelines.calls import write_pipeline
from tests.support.server_process import serve


@pytest.fixture(scope="session")
def pipeline(tmp_path_factory):
    return write_pipeline(tmp_path_factory.mktemp("pipeline"))


@pytest.fixture(scope="module")
def server(pipeline):
    with serve(pipeline.parent) as server:
        yield server
