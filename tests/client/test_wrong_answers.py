"""Both clients, against a server that answers the first of its streams wrongly."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import runnel
from runnel.v1 import runnel_pb2 as pb
from tests.support import command as cli


def tensor(shape=(1,), data=bytes(4), data_type=pb.DATA_TYPE_FLOAT32):
    return pb.Tensor(type=data_type, shape=shape, data=data)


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
    spec = pb.TensorSpec(name="x", type=pb.DATA_TYPE_FLOAT32, shape=[1])
    model = pb.Model(name="m", version=1, inputs=[spec], outputs=[spec])

    def converse(requests, _):
        for command in (command for request in requests for command in request.commands):
            event = pb.Event(stream=command.stream)
            if command.HasField("open"):
                event.opened.model.CopyFrom(model)
            elif command.HasField("chunk"):
                fields = {"outputs": [tensor()]} if command.stream else wrong
                event.result.CopyFrom(pb.Result(count=1, **fields))
            elif command.HasField("close"):
                event.closed.SetInParent()
            yield pb.StreamResponse(events=[event]).SerializeToString()

    described = pb.DescribeModelResponse(model=model).SerializeToString()
    methods = {
        "ListModels": grpc.unary_unary_rpc_method_handler(lambda *_: b""),
        "DescribeModel": grpc.unary_unary_rpc_method_handler(lambda *_: described),
        "Stream": grpc.stream_stream_rpc_method_handler(converse, pb.StreamRequest.FromString),
    }
    handler = grpc.method_handlers_generic_handler("runnel.v1.RunnelService", methods)
    server = grpc.server(ThreadPoolExecutor(4), [handler])
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        with runnel.connect(address) as client:
            first, second = client.stream("m"), client.stream("m")
            with pytest.raises(runnel.DataLossError):
                first.send([1])
            assert second.send([1])[0].value == 0
        file = cli.save(tmp_path / "x.npy", cli.noise(1, 1))
        done = cli.runnel("stream", address, "m", f"--input=x={file}", status=1)
        assert "a server" in done.stderr and done.stdout == ""
    finally:
        server.stop(0).wait()
