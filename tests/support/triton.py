"""A model whose state is easy to predict, and short ways to call it with Triton's client."""

import queue
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
import tritonclient.grpc as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype


def write_summing_model(path, weight=1):
    """Takes "x" [batch,2]. Returns it as "echo", and `weight` times the sum so far as "total"."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 17]>
        sum (float[batch,2] x, float[batch,2] state_in)
            => (float[batch,2] total, float[batch,2] echo, float[batch,2] state_out)
        <float weight = {{{weight}}}> {{
            state_out = Add(state_in, x)
            total = Mul(state_out, weight)
            echo = Identity(x)
        }}""")
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, path)
    return path


def tensors(**arrays):
    inputs = []
    for name, array in arrays.items():
        inputs.append(triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype)))
        inputs[-1].set_data_from_numpy(array)
    return inputs


def request(value, sequence=0, start=False, end=False, model="sum", **more):
    """The arguments that add `value` to a sequence of the summing model."""
    inputs = tensors(x=np.full((1, 2), value, np.float32))
    flags = {"sequence_id": sequence, "sequence_start": start, "sequence_end": end}
    return {"model_name": model, "inputs": inputs, **flags, **more}


def total(result):
    return result.as_numpy("total")[0, 0]


def connect(server, **options):
    return triton.InferenceServerClient(server.address, **options)


def add(client, *arguments, **options):
    """Sends one unary request, and returns the total."""
    return total(client.infer(**request(*arguments, **options)))


def add_alone(client, value, **options):
    """Sends a sequence of one request."""
    return add(client, value, "alone", start=True, end=True, **options)


@contextmanager
def refused(code, words):
    with pytest.raises(InferenceServerException, match=words) as caught:
        yield
    assert caught.value.status() == f"StatusCode.{code}"


class StreamingCall:
    """One ModelStreamInfer call, on a connection of its own."""

    def __init__(self, server, **options):
        self.client = connect(server)
        self._replies = queue.Queue()
        self.client.start_stream(
            lambda result, error: self._replies.put(error or result), **options
        )

    def send(self, *arguments, **options):
        self.client.async_stream_infer(**request(*arguments, **options))

    def reply(self):
        """The next result, or the next error."""
        return self._replies.get(timeout=60)

    def add(self, *arguments, **options):
        self.send(*arguments, **options)
        if isinstance(reply := self.reply(), Exception):
            raise reply
        return total(reply)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
