"""Ids, times, missing readings and outputs whose length the run decides, from end to end."""

import json

import numpy as np
import pytest

from runnel import connect
from tests.support import triton
from tests.support.command import DATA, runnel, save, write_model
from tests.support.server_process import serve

CASES = sorted(path.parent.name for path in DATA.glob("cases/values/*/case.json"))
LARGE = 2**53 + 1


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    folder = DATA / "cases/values" / name
    case = json.loads((folder / "case.json").read_text())
    inputs = [f"--input={name}={folder / file}" for name, file in case["inputs"].items()]
    runnel("run", folder / "model.onnx", *case["flags"], *inputs, "--out", tmp_path)
    for output, file in case["expected"].items():
        found, expected = np.load(tmp_path / f"{output}.npy"), np.load(folder / file)
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        bound = case["tolerance"] * max(1, np.abs(expected).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=bound)


def outputs_of(done):
    return [json.loads(line)["outputs"] for line in done.stdout.splitlines()]


def test_ids_keep_every_digit_from_a_table_to_each_format(tmp_path):
    model = write_model(
        tmp_path / "sum.onnx",
        """sum (int64[1,1] x, int64[1,1] state_in) => (int64[1,1] y, int64[1,1] state_out) {
            state_out = Add(state_in, x)
            y = Identity(state_out)
        }""",
    )
    (tmp_path / "ids.csv").write_text(f"id\n{LARGE}\n2\n")
    flags = ["run", model, f"--input=x={tmp_path}/ids.csv", f"--initial=state_in={2 * LARGE}"]
    sums = [3 * LARGE, 3 * LARGE + 2]
    assert outputs_of(runnel(*flags)) == [{"y": [[total]]} for total in sums]
    runnel(*flags, "--out", tmp_path)
    assert np.load(tmp_path / "y.npy").ravel().tolist() == sums
    runnel(*flags, "--out", tmp_path, "--format=csv")
    assert (tmp_path / "y.csv").read_text().split() == ["chunk,y", f"0,{sums[0]}", f"1,{sums[1]}"]


def write_digits(path):
    """Takes "x" [1] and returns its decimal digits as "y" [1,any], the last one first."""
    return write_model(
        path,
        """digits (int64[1] x) => (int64[1,count] y) <int64 zero = {0}, int64 ten = {10}> {
            any = Greater(x, zero)
            rest, rows = Loop("", any, x) <body = each (int64 trip, bool going, int64[1] n)
                => (bool again, int64[1] next, int64[1] digit) {
                    digit = Mod(n, ten)
                    next = Div(n, ten)
                    again = Greater(next, zero)
                }>
            y = Transpose(rows)
        }""",
    )


def test_the_run_decides_a_length_in_the_command_and_both_protocols(tmp_path):
    model = write_digits(tmp_path / "digits.onnx")
    numbers = np.array([[407], [0], [LARGE], [5]])
    expected = [[[int(digit) for digit in str(n).lstrip("0")[::-1]]] for (n,) in numbers]
    flag = f"--input=x={save(tmp_path / 'x.npy', numbers)}"
    assert outputs_of(runnel("run", model, flag)) == [{"y": y} for y in expected]
    with serve(model) as server:
        remote = runnel("stream", server.address, "digits", flag)
        assert outputs_of(remote) == [{"y": y} for y in expected]
        with connect(server.address) as client, client.stream("digits") as stream:
            assert [stream.send(x)[0].value.tolist() for x in numbers] == expected
        with triton.connect(server) as client:
            results = [client.infer("digits", triton.tensors(x=x)) for x in numbers]
            assert [result.as_numpy("y").tolist() for result in results] == expected
