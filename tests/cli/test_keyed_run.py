"""`runnel run --key`: a table of many devices."""

import csv
import gzip
import json

import numpy as np
import pytest

import runnel as library
from tests.support.command import printed, runnel, write_model, write_sum
from tests.support.redis import Redis
from tests.support.server_process import ROOT, serve

SENSOR = ROOT / "examples/sensor"
TABLE = "time,device,a,b\n1,007,1,2\n1,7,10,20\n5,007,1,2\n"


def run(tmp_path, text, *flags, model=None, **options):
    (tmp_path / "table.csv").write_bytes(text.encode())
    model = model or write_sum(tmp_path / "sum.onnx")
    return runnel("run", model, "--input", f"x={tmp_path / 'table.csv'}", *flags, **options)


def test_each_device_gets_what_it_would_alone_beside_its_key_and_time(tmp_path):
    header, *readings = (SENSOR / "readings.csv").read_text().splitlines()
    devices = ['pump "A", north', "007", "é"]
    order = np.random.default_rng(0).permutation(np.repeat(range(3), len(readings)))
    rows, steps = [], [0, 0, 0]
    for device in order:
        stamp = f"2027-01-04 10:{steps[device] // 60:02}:{steps[device] % 60:02}"
        rows.append([stamp, devices[device], *readings[steps[device]].split(",")])
        steps[device] += 1
    with open(tmp_path / "fleet.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file).writerows(
            [["Plant 4"], [], ["Timestamp", "Device", *header.split(",")], *rows]
        )
    model, inputs = SENSOR / "pump.onnx", f"readings={tmp_path / 'fleet.csv'}"
    runnel("run", model, "--input", inputs, "--key", "device", "--out", tmp_path)

    with open(tmp_path / "fault.csv", newline="", encoding="utf-8") as file:
        names, *results = csv.reader(file)
    assert names == ["Device", "Timestamp", "fault"]
    assert [row[:2] for row in results] == [[row[1], row[0]] for row in rows]
    alone = printed(runnel("run", model, "--input", f"readings={SENSOR / 'readings.csv'}"), "fault")
    for device in devices:
        got = np.float32([row[2] for row in results if row[0] == device])
        np.testing.assert_array_equal(got, alone.ravel())


def test_prints_json_lines_and_leaves_out_late_rows(tmp_path):
    done = run(tmp_path, TABLE + "5,007,9,9\n", "--key", "2", "--offset", "time")
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        {"device": "007", "time": "1", "outputs": {"y": [[1, 2]]}},
        {"device": "7", "time": "1", "outputs": {"y": [[10, 20]]}},
        {"device": "007", "time": "5", "outputs": {"y": [[2, 4]]}},
    ]
    assert "1 events were left out" in done.stderr


@pytest.mark.parametrize(("flags", "times"), [([], ["5"]), (["--frame", "x=3:2"], ["5"])])
def test_a_chunk_of_several_rows_takes_them_from_one_key(flags, times, tmp_path):
    rows = 3 if flags else 2
    graph = f"echo (float[1,{rows}] x) => (float[1,{rows}] y) {{ y = Identity(x) }}"
    model = write_model(tmp_path / "echo.onnx", graph)
    done = run(tmp_path, TABLE, "--key", "device", "--columns", "a", *flags, model=model)
    assert [json.loads(line)["time"] for line in done.stdout.splitlines()] == times
    assert printed(done, "y").tolist() == [[[0, 1, 1][-rows:]]]


@pytest.mark.parametrize(
    ("row", "flags", "words"),
    [
        ("3,007,1,2", [], "line 5: the time of key '007' goes back"),
        ("6,,1,2", [], "line 5: key '': the key has 0 bytes"),
        ("6.5,7,1,2", ["--offset", "time"], "line 5: expected a whole number"),
        ("6,7,3e38,0\n7,7,3e38,0", [], "line 6: key '7'"),
        ("", ["--time", "when"], "no column 'when'"),
    ],
)
def test_a_bad_row_is_named_and_no_results_are_left(row, flags, words, tmp_path):
    flags = ["--key", "device", "--out", tmp_path / "out", *flags]
    assert words in run(tmp_path, TABLE + row, *flags, status=1).stderr
    assert not [*tmp_path.glob("out/*")]


def test_flags_that_would_do_nothing_are_wrong_usage(tmp_path):
    for flags in ["--offset", "time"], ["--key=device", "--caller=a"], ["--key=device", "--pad"]:
        run(tmp_path, TABLE, *flags, status=2)


def test_a_server_goes_on_from_the_states_that_a_run_leaves(tmp_path):
    (tmp_path / "tokens").write_text("plant: secret")
    (tmp_path / "token").write_text("secret")
    with Redis(tmp_path) as redis:
        flags = ["--key", "device", "--offset", "time", "--store", redis.url, "--caller", "plant"]
        assert "stored the state of 2 keys" in run(tmp_path, TABLE, *flags).stderr
        with serve(
            tmp_path / "sum.onnx", "--store", redis.url, "--token-file", tmp_path / "tokens"
        ) as server:
            keyed = library.connect(server.address, token_file=tmp_path / "token").keyed("sum")
            late, new = keyed.send(["007", "007"], np.ones((2, 2)), offsets=[5, 6])
            assert (late.outcome, new.value.tolist()) == ("late", [[3, 5]])
            assert "left 1 keys as they are" in run(tmp_path, TABLE, *flags).stderr
            states = keyed.get(keyed.list())
    assert {key: state.state["state_in"].tolist() for key, state in states.items()} == {
        "007": [[3, 5]],
        "7": [[10, 20]],
    }


@pytest.mark.parametrize(
    ("name", "contents", "named"),
    [
        ("fleet.parquet", b"PAR1" + bytes(99), "Parquet"),
        ("fleet.csv", b"PK\x03\x04" + bytes(99), "a workbook"),
        ("fleet.csv.gz", gzip.compress(TABLE.encode()), "gzip"),
        ("fleet.jsonl", b'{"a": 1}', "JSON"),
        ("fleet.xml", b"<rows/>", "a .xml file"),
    ],
)
def test_a_format_that_is_not_read_is_named_as_such(name, contents, named, tmp_path):
    (tmp_path / name).write_bytes(contents)
    arguments = ["run", write_sum(tmp_path / "sum.onnx"), "--input", f"x={tmp_path / name}"]
    for flags in [[], ["--key", "device"]][: 1 if name.endswith(".xml") else 2]:
        message = runnel(*arguments, *flags, status=1).stderr
        assert f"it is {named}" in message and "does not read" in message
