"""What a stream carries and where it starts, through the command and its configuration."""

import json
import re

import numpy as np
import pytest

import runnel as client
from tests.support.command import DATA, noise, printed, runnel, save, shared, write_model, write_sum
from tests.support.server_process import eventually, serve

CASES = sorted(path.parent.name for path in DATA.glob("cases/state/*/case.json"))
# With `--state none` or `only`, a user has chosen to forget. Any other advice must give the answer.
ADVICE = re.compile(r"--state carry(?: --initial file)?|--state in-order|--sample-rate")


def write_peak(path):
    """Returns the largest "x" so far, which needs a start of minus infinity."""
    return write_model(
        path,
        """peak (float[1,2] x, float[1,2] m) => (float[1,2] y, float[1,2] m_out) {
            m_out = Max(m, x)
            y = Identity(m_out)
        }""",
    )


@pytest.mark.parametrize("name", CASES)
def test_a_case_holds_or_is_refused_with_advice_that_works(name, tmp_path):
    folder = shared(f"cases/state/{name}")
    case = json.loads((folder / "case.json").read_text())
    inputs = [f"--input={key}={folder / path}" for key, path in case["inputs"].items()]
    command = ["run", folder / "model.onnx", *case["flags"], *inputs, "--out", tmp_path]
    if case["may_refuse"]:
        refusal = runnel(*command, status=1).stderr
        assert case.get("never_says", "\0") not in refusal
        advice = ADVICE.search(refusal.replace("--state carry cannot", ""))
        if not advice:
            assert "--state none" in refusal
            runnel("inspect", folder / "model.onnx", "--state", "none")
            return
        command += advice[0].split() + (["16000"] if advice[0] == "--sample-rate" else [])
    runnel(*command)
    for output, path in case["expected"].items():
        got, expected = np.load(tmp_path / f"{output}.npy"), np.load(folder / path)
        assert got.shape == expected.shape
        assert np.abs(got - expected).max() <= case["tolerance"] * max(1, np.abs(expected).max())


def test_state_starts_at_a_number_a_list_or_a_file(tmp_path):
    model = write_sum(tmp_path / "sum.onnx")
    data = ["--input", f"x={save(tmp_path / 'x.npy', np.ones((1, 1, 2), np.float32))}"]
    (tmp_path / "run=1").mkdir()
    file = save(tmp_path / "run=1/start.npy", np.array([10.0, 20.0]))
    for start, expected in [("5", [6, 6]), ("1,2", [2, 3]), (file, [11, 21])]:
        done = runnel("run", model, "--initial", f"state_in={start}", *data)
        assert printed(done, "y").ravel().tolist() == expected


def test_a_start_that_does_not_fit_is_refused_by_name(tmp_path):
    model = write_sum(tmp_path / "sum.onnx")
    for start, message in [
        ("h=1", "no state 'h'; it carries 'state_in'"),
        ("state_in=nan", "'nan' is not such a value"),
        ("state_in=1,2,3", "3 numbers do not fill"),
        (f"state_in={tmp_path / 'gone.npy'}", "cannot read"),
        (f"state_in={save(tmp_path / 'long.npy', noise(3))}", "has [3]"),
        (f"state_in={save(tmp_path / 'nan.npy', np.float32([0, np.nan]))}", "holds a NaN"),
    ]:
        assert message in runnel("inspect", model, "--initial", start, status=1).stderr
    assert "NAME=FILE.npy" in runnel("inspect", model, "--initial", "learnt", status=2).stderr


def test_a_stream_that_starts_at_minus_infinity_resumes_before_its_first_chunk(tmp_path):
    write_peak(tmp_path / "peak.onnx")
    config = tmp_path / "runnel.yaml"
    config.write_text("models: [{path: peak.onnx, initial: {m: -.inf}}]")
    with serve("--config", config) as server, client.connect(server.address) as remote:
        with remote.stream("peak") as stream:
            checkpoint = stream.checkpoint()
        with remote.stream("peak", checkpoint=checkpoint) as stream:
            assert stream.send(np.float32([[-5, -7]]))[0].value.tolist() == [[-5, -7]]


def test_a_configuration_takes_words_and_a_file_beside_it(tmp_path):
    write_sum(tmp_path / "sum.onnx")
    save(tmp_path / "start.npy", np.float32([[3, 4]]))
    config = tmp_path / "runnel.yaml"
    config.write_text(
        """models:
          - path: sum.onnx
            state: [state_out=state_in, only]
            initial: [zero, {state_in: start.npy}]"""
    )
    with serve("--config", config) as server, client.connect(server.address) as remote:
        assert remote.stream("sum").send(np.float32([[1, 1]]))[0].value.tolist() == [[4, 5]]


def test_a_start_is_read_again_when_its_file_changes(tmp_path):
    start = save(tmp_path / "start.npy", np.float32([3, 4]))
    flags = [f"--initial=state_in={start}", "--reload-interval=50ms"]
    with (
        serve(write_sum(tmp_path / "sum.onnx"), *flags) as server,
        client.connect(server.address) as remote,
    ):
        save(tmp_path / "next.npy", np.float32([5, 6])).replace(start)
        eventually(lambda: remote.stream("sum").send(np.float32([[1, 1]]))[0].value[0, 0] == 6)


def test_inspect_explains_a_decision_and_a_refusal(tmp_path):
    def write(pads):
        graph = f"""m (float[1,1,time] x) => (float[1,1,time] y) {{
            y = Conv<pads = {pads}>(x, w)
        }}"""
        return write_model(tmp_path / "m.onnx", graph, w=noise(1, 1, 3))

    assert "compute what one long run does" in runnel("inspect", write([2, 0]), "--explain").stdout
    report = json.loads(runnel("inspect", write([1, 1]), "--explain", "--json").stdout)
    assert "look ahead" in " ".join(report["explanation"])
    refused = runnel("inspect", write([1, 1]), "--explain", "--state", "carry", status=1)
    assert "look ahead" in refused.stdout
    assert "--state carry cannot be right" in refused.stderr
