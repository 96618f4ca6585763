"""Loads the named packages in order, uses each, and prints the bundled model's results.

The engine comes into the process when `runnel` has its turn. It runs in a root that has the bundled
model and recording at its top, and the wheels in /wheels.
"""

import importlib
import re
import subprocess
import sys

for name in sys.argv[1:]:
    package = importlib.import_module(name)
    if name == "runnel":
        package.load("/vad.onnx")


def main():
    import numpy as np
    import onnx
    import onnxruntime
    import torch

    import runnel

    onnx.checker.check_model(onnx.load("/vad.onnx"), full_check=True)
    assert (torch.ones(64, 64) @ torch.ones(64, 64)).sum() == 64**3
    model = runnel.load("/vad.onnx", frame="audio=320:320")
    chunk = torch.linspace(-0.5, 0.5, 320)
    (local,) = model.stream().send(chunk)
    feed = {"audio": chunk.numpy()[None], "state": np.zeros((1, 1, 64), np.float32)}
    (expected,) = onnxruntime.InferenceSession("/vad.onnx").run(["speech"], feed)
    np.testing.assert_allclose(local.value, expected, atol=1e-5)

    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    command = [sys.executable, "/wheels/bin/runnel", "serve", "/vad.onnx", *ports]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            found = (re.search(r"listening on ([\d.:]+)", line) for line in server.stderr)
            with runnel.connect(next(filter(None, found))[1]) as client:
                assert client.stream("vad").send(chunk)[0].value == local.value
        finally:
            server.kill()
    print(*model.run("/speech.wav")["speech"].ravel())


main()
