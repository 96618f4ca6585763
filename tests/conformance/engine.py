"""The engine, through driver.cc, and the comparison that these tests share."""

import math
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

BUILD = Path(os.environ.get("RUNNEL_BINARY", Path(__file__).parents[2] / "build/runnel")).parent
STATE_MODES = ["find", "carry", "none"]


class Refused(Exception):
    pass


class Engine:
    """Holds one model and one stream of it."""

    def __init__(self, folder):
        self._folder = folder
        self._process = None

    def load(self, model, state="none"):
        if isinstance(model, onnx.ModelProto):
            path = self._folder / "model.onnx"
            path.write_bytes(model.SerializeToString())
            model = path
        if self._process is None or self._process.poll() is not None:
            self._process = subprocess.Popen(
                [BUILD / "engine_driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        counts = self._ask(f"load {STATE_MODES.index(state)} {model}\n".encode())
        self.summary, self.fingerprint = self._line(), self._line()
        self.inputs, self.outputs, self.state = ([self._line() for _ in range(n)] for n in counts)
        return self

    def run(self, inputs):
        """Takes and returns arrays by name."""
        request = b"run\n"
        for name in self.inputs:
            array = np.asarray(inputs[name])
            header = [onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape]
            request += " ".join(map(str, header)).encode() + b"\n" + array.tobytes()
        (same_in_batch,) = self._ask(request)
        outputs = {name: self._array() for name in self.outputs}
        assert same_in_batch, "a batch gave other bits than the stream alone"
        return outputs

    def close(self):
        if self._process is not None:
            self._process.communicate()

    def _ask(self, request):
        self._process.stdin.write(request)
        self._process.stdin.flush()
        verdict, *numbers = self._line().split()
        if verdict == "refused":
            raise Refused(self._process.stdout.read(int(numbers[0])).decode())
        return list(map(int, numbers))

    def _line(self):
        line = self._process.stdout.readline()
        assert line, f"the engine ended with status {self._process.wait()}"
        return line.decode().removesuffix("\n")

    def _array(self):
        code, *shape = map(int, self._line().split())
        dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(code))
        elements = self._process.stdout.read(math.prod(shape) * dtype.itemsize)
        return np.frombuffer(elements, dtype).reshape(shape)


def assert_close(found, expected, tolerance=1e-5):
    """Same types and shapes, and errors within `tolerance` of the largest value, or of 1."""
    for name, value in found.items():
        wanted = np.asarray(expected[name])
        assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape), name
        bound = tolerance * np.abs(wanted.astype(float)).max(initial=1)
        np.testing.assert_allclose(
            value.astype(float), wanted.astype(float), rtol=0, atol=bound, err_msg=name
        )
