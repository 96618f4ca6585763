import pytest

from tests.client.fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as replicas:
        yield replicas
