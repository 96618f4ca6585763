"""Each client as a process that sends a .npy file and prints JSON lines, so one test suits both.

Run as a script, this is the Python client's counterpart of `runnel stream`.
"""

import argparse
import json
import logging
import os
import re
import subprocess
import sys
import time
from collections import deque
from contextlib import contextmanager

import numpy as np

import runnel
from tests.support.server_process import ROOT, RUNNEL

LIBRARIES = ["cpp", "python"]
FILE_FLAGS = {
    "--tls-ca": "ca_file",
    "--tls-certificate": "certificate_file",
    "--tls-key": "key_file",
    "--tls-server-name": "server_name",
    "--token-file": "token_file",
}


@contextmanager
def sender(library, addresses, model, file, *flags, **environment):
    """The process stalls while nobody reads what it prints."""
    command = [RUNNEL, "stream"] if library == "cpp" else [sys.executable, "-m", __name__]
    command += [",".join(addresses), model, f"--input=x={file}", *flags]
    environment |= {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'client/python'}"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


class Transcript:
    """Checks that each stream's results come once and in order, and are the `expected` bits."""

    def __init__(self, process, expected):
        self._process, self._expected = process, expected
        self._counts = [0] * len(expected)

    def take(self, count):
        for _ in range(count):
            text = self._process.stdout.readline()
            assert text, f"results are missing: {self._process.stderr.read()}"
            line = json.loads(text)
            stream, position = line["stream"], line["position"]
            assert position == self._counts[stream]
            got = np.float32(line["outputs"]["y"])
            assert got.tobytes() == self._expected[stream, position].tobytes()
            self._counts[stream] += 1

    @property
    def left(self):
        return self._expected.shape[0] * self._expected.shape[1] - sum(self._counts)

    def finish(self):
        """Returns how often a stream was resumed."""
        self.take(self.left)
        assert self._process.stdout.read() == ""
        errors = self._process.stderr.read()
        assert self._process.wait() == 0, errors
        return int(re.search(r"resumed (\d+) times", errors)[1])


def main():
    parser = argparse.ArgumentParser()
    for name in "addresses", "model", "--input":
        parser.add_argument(name)
    for flag, name in FILE_FLAGS.items():
        parser.add_argument(flag, dest=name, default=argparse.SUPPRESS)
    parser.add_argument("--rate", type=float, default=float("inf"))
    for flag in "--connect-timeout", "--resolve-interval", "--silence-timeout":
        parser.add_argument(flag, type=lambda t: float(t.rstrip("s")), default=argparse.SUPPRESS)
    parser.add_argument("--no-restart", action="store_true")
    options = vars(parser.parse_args())
    chunks = np.load(options.pop("input").removeprefix("x="))
    model, pause = options.pop("model"), 1 / options.pop("rate")
    allow_restart = not options.pop("no_restart")
    logging.basicConfig(level=logging.INFO, format="%(message)s")

    with runnel.connect(**options) as client:
        streams = [client.stream(model, allow_restart=allow_restart) for _ in chunks]
        answers = deque()

        def print_until(left):
            while answers and (len(answers) > left or answers[0][1].done()):
                stream, answer = answers.popleft()
                for result in answer.result():
                    outputs = {name: value.tolist() for name, value in result.outputs.items()}
                    line = {"stream": stream, "position": result.position, "outputs": outputs}
                    line |= {"update": result.update} if result.update else {}
                    print(json.dumps(line), flush=True)

        for step in chunks.swapaxes(0, 1):
            answers.extend((i, stream.submit(step[i])) for i, stream in enumerate(streams))
            time.sleep(pause)
            print_until(left=4 * len(streams))
        print_until(left=0)
        print(f"streams were resumed {client.resumes} times", file=sys.stderr)


if __name__ == "__main__":
    main()
