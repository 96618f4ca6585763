"""One Stream call with no client library in between."""

import queue
from contextlib import contextmanager

import grpc
import numpy as np

from runnel.v1 import runnel_pb2 as pb


class RawCall:
    def __init__(self, channel):
        self._requests = queue.Queue()
        method = channel.stream_stream(
            "/runnel.v1.RunnelService/Stream",
            pb.StreamRequest.SerializeToString,
            pb.StreamResponse.FromString,
        )
        self.responses = method(iter(self._requests.get, None), timeout=120)
        self._events = (event for response in self.responses for event in response.events)

    def send(self, stream=0, **action):
        self._requests.put(pb.StreamRequest(commands=[pb.Command(stream=stream, **action)]))

    def stop(self):
        self._requests.put(None)
        self.responses.cancel()

    def expect(self, kind):
        event = next(self._events)
        assert event.WhichOneof("kind") == kind, str(event)[:1000]
        return getattr(event, kind)

    def ask(self, kind, stream=0, **action):
        """Sends one command, whose answer must be of that kind."""
        self.send(stream, **action)
        return self.expect(kind)

    def add(self, sequence, value, stream=0):
        """Sends a chunk to a summing model."""
        data = np.float32([value, value]).tobytes()
        x = pb.Tensor(type=pb.DATA_TYPE_FLOAT32, shape=[1, 2], data=data)
        return self.ask("result", stream, chunk=pb.Chunk(sequence=sequence, inputs=[x]))


@contextmanager
def raw_call(server):
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(server.address, options) as channel:
        call = RawCall(channel)
        try:
            yield call
        finally:
            call.stop()


def total(result):
    (tensor,) = (each for each in result.outputs if each.name == "total")
    return np.frombuffer(tensor.data, np.float32)[0]


def resuming(checkpoint, accept, next_answer=0, model="sum"):
    resume = pb.Resume(accept=accept, origin=checkpoint.origin, next_answer=next_answer)
    return pb.Open(model=model, checkpoint=checkpoint.data, resume=resume)
