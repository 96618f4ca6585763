"""One Stream call with no client library in between."""

import queue
from contextlib import contextmanager

import grpc
import numpy as np

from runnel.v1 import runnel_pb2 as pb

SERVICE = "/runnel.v1.RunnelService"


def message(stream=0, **action):
    return pb.StreamRequest(commands=[pb.Command(stream=stream, **action)]).SerializeToString()


def chunk(x, sequence=0):
    x = np.float32(x)
    tensor = pb.Tensor(type=pb.DATA_TYPE_FLOAT32, shape=x.shape, data=x.tobytes())
    return pb.Chunk(sequence=sequence, inputs=[tensor])


def first_value(result):
    return np.frombuffer(result.outputs[0].data, np.float32)[0]


class RawCall:
    """Reads nothing until it is asked for an event."""

    def __init__(self, channel, method=f"{SERVICE}/Stream"):
        self._requests = queue.Queue()
        start = channel.stream_stream(method, response_deserializer=pb.StreamResponse.FromString)
        self.responses = start(iter(self._requests.get, None), timeout=240)
        self._events = (event for response in self.responses for event in response.events)

    def send(self, stream=0, **action):
        self.send_bytes(message(stream, **action))

    def send_bytes(self, request):
        self._requests.put(request)

    def event(self):
        return next(self._events)

    def exchange(self, stream=0, **action):
        """Sends one command, and returns the next event."""
        self.send(stream, **action)
        return self.event()

    def open(self, model, stream=0, **options):
        self.ask("opened", stream, open=pb.Open(model=model, **options))
        return self

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def stop(self):
        self._requests.put(None)
        self.responses.cancel()

    def expect(self, kind):
        event = self.event()
        assert event.WhichOneof("kind") == kind, str(event)[:1000]
        return getattr(event, kind)

    def ask(self, kind, stream=0, **action):
        """Sends one command, whose answer must be of that kind."""
        self.send(stream, **action)
        return self.expect(kind)

    def add(self, sequence, value, stream=0):
        """Sends a chunk to a summing model."""
        return self.ask("result", stream, chunk=chunk([[value, value]], sequence))


def own_channel(server):
    """A connection that no other channel shares."""
    options = [("grpc.max_receive_message_length", -1), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(server.address, options)


@contextmanager
def raw_call(server):
    with own_channel(server) as channel, RawCall(channel) as call:
        yield call


def total(result):
    (tensor,) = (each for each in result.outputs if each.name == "total")
    return np.frombuffer(tensor.data, np.float32)[0]


def resuming(checkpoint, accept, next_answer=0, model="sum"):
    resume = pb.Resume(accept=accept, origin=checkpoint.origin, next_answer=next_answer)
    return pb.Open(model=model, checkpoint=checkpoint.data, resume=resume)
