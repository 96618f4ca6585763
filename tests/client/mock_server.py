"""A server of one model, "m", whose answers a test makes up."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from runnel.v1 import runnel_pb2 as pb


def tensor(shape=(1,), data=bytes(4), data_type=pb.DATA_TYPE_FLOAT32):
    return pb.Tensor(type=data_type, shape=shape, data=data)


@contextmanager
def mock_server(answer):
    """Yields its address. `answer` gives the Result for a request and one of its chunk commands."""
    spec = pb.TensorSpec(name="x", type=pb.DATA_TYPE_FLOAT32, shape=[1])
    model = pb.Model(name="m", version=1, inputs=[spec], outputs=[spec])

    def converse(requests, _):
        for request, command in ((r, command) for r in requests for command in r.commands):
            event = pb.Event(stream=command.stream)
            if command.HasField("open"):
                event.opened.model.CopyFrom(model)
            elif command.HasField("chunk"):
                event.result.CopyFrom(answer(request, command))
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
        yield address
    finally:
        server.stop(0).wait()
