"""Streams draw different random numbers, and each can be replayed."""

import json
import signal
import subprocess
from subprocess import PIPE

import numpy as np
import pytest

import runnel
from tests.support import command, triton
from tests.support.command import save, write_model
from tests.support.server_process import RUNNEL, serve

X = np.zeros(8, np.float32)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    graph = "dice (float[8] x) => (float[8] y) { y = RandomUniformLike(x) }"
    return write_model(tmp_path_factory.mktemp("models") / "dice.onnx", graph)


@pytest.fixture(scope="module")
def server(model):
    with serve(model) as server:
        yield server


@pytest.fixture
def client(server):
    with runnel.connect(server.address) as client:
        yield client


def draws(stream, chunks=3):
    return np.float32([result.value for result in stream.map([X] * chunks)]).tobytes()


def test_streams_differ_unless_they_are_seeded_alike(client):
    assert len({draws(client.stream("dice")) for _ in range(50)}) == 50
    seeded = [draws(client.stream("dice", seed=seed)) for seed in (0, 0, 2**64 - 1, 2**64 - 1)]
    assert seeded[0] == seeded[1] != seeded[2] == seeded[3]


def test_a_checkpoint_replays_unless_it_is_given_another_seed(client):
    stream = client.stream("dice", seed=1)
    draws(stream)
    checkpoint = stream.checkpoint()
    rest = draws(stream)

    def fork(**seed):
        return client.stream("dice", checkpoint=checkpoint, **seed)

    assert draws(fork()) == draws(fork(seed=1)) == rest
    assert draws(fork(seed=2)) == draws(fork(seed=2))
    assert len({rest, draws(fork(seed=2)), draws(fork(seed=0))}) == 3
    forked = fork(seed=2)
    assert draws(client.stream("dice", checkpoint=forked.checkpoint())) == draws(forked)


@pytest.mark.parametrize("chunks_before", [0, 1, 40])
@pytest.mark.parametrize("start", ["new", "seeded", "forked"])
def test_a_stream_keeps_its_numbers_through_a_crash(model, client, start, chunks_before):
    options = {} if start == "new" else {"seed": 5}
    if start == "forked":
        options["checkpoint"] = client.stream("dice").checkpoint()
    with serve(model, "--listen", "127.0.0.2:0") as first, runnel.connect(first.address) as own:
        stream = own.stream("dice", **options)
        # A seed is enough to replay from. Otherwise it takes the stream as it began.
        twin = client.stream("dice", **(options or {"checkpoint": stream.checkpoint()}))
        found = draws(stream, chunks_before)
        first.process.send_signal(signal.SIGKILL)
        first.process.wait()
        with serve(model, "--listen", first.address):
            found += draws(stream)
            assert own.resumes > 0
    assert found == draws(twin, chunks_before + 3)


@pytest.mark.parametrize("flags", [[], ["--seed=3"]])
def test_the_cpp_client_replays_the_numbers_that_it_has_passed_on(flags, tmp_path):
    graph = """walk (float[8] x, float[8] state_in)
        => (float[8] y, float[8] at, float[8] state_out) {
        y = RandomUniformLike(x)
        state_out = Add(state_in, y)
        at = Identity(state_out)
    }"""
    model = write_model(tmp_path / "walk.onnx", graph)
    with serve(model, "--listen", "127.0.0.2:0") as first:
        arguments = [RUNNEL, "stream", first.address, "walk", "--input=x=-", "--raw=f32", *flags]
        with subprocess.Popen(arguments, stdin=PIPE, stdout=PIPE, bufsize=0) as process:

            def step():
                process.stdin.write(X.tobytes())
                return json.loads(process.stdout.readline())["outputs"]

            steps = [step() for _ in range(3)]
            first.process.kill()
            first.process.wait()
            with serve(model, "--listen", first.address):
                steps += [step() for _ in range(3)]
                process.stdin.close()
                assert process.wait() == 0
    drawn, sums = (np.float32([each[name] for each in steps]) for name in ("y", "at"))
    np.testing.assert_array_equal(drawn.cumsum(axis=0), sums)


def test_the_commands_give_each_stream_its_own_numbers(model, server, client, tmp_path):
    file = f"--input=x={save(tmp_path / 'x.npy', np.zeros((40, 3, 8), np.float32))}"

    def streams(*arguments):
        command.runnel(*arguments, file, "--out", tmp_path)
        return [stream.tobytes() for stream in np.load(tmp_path / "y.npy")]

    local, remote = ["run", model], ["stream", server.address, "dice"]
    assert streams(*local, "--threads=1") == streams(*local, "--threads=3")
    assert len({*streams(*local), *streams(*remote), *streams(*remote)}) == 120
    seeded = streams(*local, "--seed=100")
    assert seeded == streams(*remote, "--seed=100")
    assert seeded[7] == draws(client.stream("dice", seed=107))


def test_tritons_requests_differ_unless_they_are_seeded(server, client):
    def infer(**options):
        return calls.infer("dice", triton.tensors(x=X), **options).as_numpy("y").tobytes()

    with triton.connect(server) as calls:
        whole = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
        assert len({infer(), infer(), infer(**whole), infer(**whole)}) == 4
        expected = draws(client.stream("dice", seed=9), 2)
        assert expected.startswith(infer(parameters={"seed": 9}))
        first = infer(sequence_id=1, sequence_start=True, parameters={"seed": 9})
        assert first + infer(sequence_id=1, sequence_end=True) == expected
        with triton.refused("INVALID_ARGUMENT", "seed must be an integer"):
            infer(parameters={"seed": "nine"})


def test_streams_of_a_model_that_draws_nothing_have_equal_checkpoints(tmp_path):
    model = command.write_sum(tmp_path / "sum.onnx")
    with serve(model) as server, runnel.connect(server.address) as client:
        assert client.stream("sum").checkpoint() == client.stream("sum").checkpoint()
