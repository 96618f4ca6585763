"""Both clients, against a server that answers the first of its streams wrongly."""

import pytest

import runnel
from runnel.v1 import runnel_pb2 as pb
from tests.client.mock_server import mock_server, tensor
from tests.support import command as cli


@pytest.mark.parametrize(
    "wrong",
    [
        {"outputs": []},
        {"outputs": [tensor(), tensor()]},
        {"outputs": [tensor(data_type=pb.DATA_TYPE_INT32)]},
        {"outputs": [tensor(shape=[2], data=bytes(8))]},
        {"outputs": [tensor(data=bytes(3))]},
        {"outputs": [tensor()], "sequence": 1},
    ],
)
def test_an_answer_unlike_the_description_ends_only_its_own_stream(wrong, tmp_path):
    def answer(_, command):
        return pb.Result(count=1, **({"outputs": [tensor()]} if command.stream else wrong))

    with mock_server(answer) as address:
        with runnel.connect(address) as client:
            first, second = client.stream("m"), client.stream("m")
            with pytest.raises(runnel.DataLossError):
                first.send([1])
            assert second.send([1])[0].value == 0
        file = cli.save(tmp_path / "x.npy", cli.noise(1, 1))
        done = cli.runnel("stream", address, "m", f"--input=x={file}", status=1)
        assert "a server" in done.stderr and done.stdout == ""
