"""The keyed call is the same from a server's memory, from Redis, and in the Python process."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest

import runnel
from tests.support.command import VAD, noise, write_gru, write_model
from tests.support.keys import outcomes, send
from tests.support.redis import Redis
from tests.support.server_process import serve
from tests.support.triton import write_summing_model

MIXED = """mixed (float[1,2] x, int64[1] n, int64[1] count_in)
    => (float[1,2] y, int64[1] total, int64[1] count_out) {
    y = Neg(x)
    count_out = Add(count_in, n)
    total = Identity(count_out)
}"""


@pytest.fixture(scope="module", params=["memory", "redis", "process"])
def place(request, tmp_path_factory):
    """For each model, its `keyed` and `stream`."""
    folder = tmp_path_factory.mktemp("keys")
    paths = {
        "sum": write_summing_model(folder / "sum.onnx"),
        "gru": write_gru(folder / "gru.onnx"),
        "mixed": write_model(folder / "mixed.onnx", MIXED),
        "vad": VAD,
    }
    keywords = {"vad": {"frame": {"audio": (320, 320)}}, "mixed": {"state": "count_out=count_in"}}
    with ExitStack() as stack:
        if request.param == "process":
            models = {
                name: runnel.load(path, **keywords.get(name, {})) for name, path in paths.items()
            }
            yield {name: (model.keyed(), model.stream) for name, model in models.items()}
            return
        store = stack.enter_context(Redis(folder)).url if request.param == "redis" else "memory"
        flags = ["--frame=audio=320:320", "--state=count_out=count_in", "--store-timeout=30s"]
        server = stack.enter_context(serve(*paths.values(), *flags, "--store", store))
        client = stack.enter_context(runnel.connect(server.address))
        yield {name: (client.keyed(name), partial(client.stream, name)) for name in paths}


@pytest.fixture
def keyed(place):
    keyed = place["sum"][0]
    keyed.delete(keyed.list())
    return keyed


def test_a_key_starts_when_first_seen_and_runs_its_events_in_order(keyed):
    assert outcomes(keyed, "a", "b", "a") == ["started", "started", "applied"]
    assert send(keyed, ("b", 10), (7, 1), ("b", 100), ("7", 1), ("a", 0)) == [11, 1, 111, 2, 2]
    assert keyed.send([], []) == []


def test_offsets_must_rise_and_may_skip(keyed):
    events = [("a", 1, -5), ("a", 10, 40), ("a", 100, 40), ("a", 100, 39), ("b", 1, 0)]
    assert send(keyed, *events) == [1, 11, "late", "late", 1]
    assert send(keyed, *events, ("a", 100, 2**63 - 1)) == ["late"] * 5 + [111]
    (late,) = keyed.send(["b"], [[1, 1]], offsets=[0])
    assert (late.outputs, late.position, late.error) == ({}, None, None)
    # An event with no offset is always applied, and leaves the last as it is.
    assert [send(keyed, ("b", 1)), send(keyed, ("b", 1, 0))] == [[2], ["late"]]
    days = np.array(["2027-01-02", "2027-01-01"], "datetime64[D]")
    assert keyed.send(["c"], [[1, 1]], offsets=days[:1])[0].applied
    assert not keyed.send(["c"], [[1, 1]], offsets=days[1:].astype("datetime64[ms]"))[0].applied
    for offsets in [1.5], [1, 2], ["1"], [2**63]:
        with pytest.raises(runnel.InvalidArgumentError, match="offsets"):
            keyed.send(["d"], [[1, 1]], offsets=offsets)


def test_one_bad_event_fails_alone(keyed):
    keys = ["a", "a", "a", "a", "", "k" * 257, "\ud800", 1.5, "b", "a"]
    chunks = [[1, 1], [np.nan, 1], [1, 1, 1], "text", *[[1, 1]] * 4, [np.inf, 1], [2, 2]]
    results = keyed.send(keys, chunks, offsets=[1, 9, 9, 9, 1, 1, 1, 1, 1, 2])
    assert [result.outcome for result in results] == ["started", *["failed"] * 8, "applied"]
    assert all(isinstance(result.error, runnel.InvalidArgumentError) for result in results[1:-1])
    with pytest.raises(runnel.InvalidArgumentError, match=r"key 'a'.*'x'"):
        results[1]["total"]
    assert results[-1]["total"][0, 0] == 3
    assert keyed.list() == ["a"]


def test_gets_sets_deletes_and_lists(keyed):
    send(keyed, ("a", 1, 5), ("a", 2, 6), ("b", 1, 5))
    (key, a), *others = keyed.get(["a", "none"]).items()
    assert (key, others, a.offset, a.position) == ("a", [], 6, 2)
    assert a.state["state_in"].tolist() == [[3, 3]]
    keyed.set({"copy": a, "b": {"state_in": [50, 50]}, "a": {}}, offsets={"a": 0})
    events = [("copy", 1, 6), ("copy", 1, 7), ("b", 1, 5), ("b", 1, 6), ("a", 1, 1)]
    assert send(keyed, *events) == ["late", 4, "late", 51, 1]
    with pytest.raises(runnel.InvalidArgumentError, match="key 'b'"):
        keyed.set({"new": {}, "b": {"state_in": [np.nan, 0]}})
    assert keyed.list() == ["a", "b", "copy"]
    assert (keyed.delete(["b", "b", "none"]), keyed.delete("copy")) == (1, 1)
    assert send(keyed, ("b", 1, 0)) == [1]


def test_keys_are_only_text(keyed):
    keys = ["*", "a*", "a?", "a[b]", "ab", "a\\", "a b\r\nDEL x", "a\0b", "%s", "é", "{}", ":"]
    assert send(keyed, *[(key, index) for index, key in enumerate(keys)]) == [*range(len(keys))]
    assert keyed.list() == sorted(keys)
    for prefix in "*", "a*", "a?", "a[", "a\\", "é":
        assert keyed.list(prefix) == [key for key in keys if key.startswith(prefix)]


def test_more_events_than_a_request_holds(keyed):
    keys = np.arange(20_000) % 7000
    results = keyed.send(keys, np.ones((len(keys), 2)), offsets=np.arange(len(keys)))
    assert [result["total"][0, 0] for result in results] == [
        1 + i // 7000 for i in range(len(keys))
    ]
    assert len(keyed.list()) == 7000


def test_racing_senders_apply_each_event_once(keyed):
    def race(_):
        rounds = (send(keyed, *[(key, 1, step) for key in range(20)]) for step in range(20))
        return [each for totals in rounds for each in enumerate(totals) if each[1] != "late"]

    with ThreadPoolExecutor(4) as pool:
        given = sorted(each for run in pool.map(race, range(4)) for each in run)
    assert given == [(key, total) for key in range(20) for total in range(1, 21)]


@pytest.mark.parametrize("name", ["gru", "vad"])
def test_a_key_gives_the_bits_of_a_stream_however_its_events_are_cut(place, name):
    keyed, open_stream = place[name]
    random = np.random.default_rng(0)
    keys = random.integers(3, size=30)
    sizes = random.integers(1, 4 if name == "gru" else 700, size=30)
    chunks = [noise(size, 1, 4) if name == "gru" else noise(size) / 9 for size in sizes]
    results = keyed.send(keys[:11], chunks[:11]) + keyed.send(keys[11:], chunks[11:])
    streams = [open_stream() for _ in range(3)]
    for key, chunk, result in zip(keys, chunks, results, strict=True):
        expected = streams[key].send(chunk)
        got = b"".join(output.tobytes() for output in result.outputs.values())
        assert got == b"".join(each.value.tobytes() for each in expected)
        assert not expected or result.position == expected[0].position
    with open_stream(checkpoint=keyed.get(0)["0"].checkpoint) as resumed:
        more = np.concatenate(chunks)
        assert resumed.send(more)[-1].value.tobytes() == streams[0].send(more)[-1].value.tobytes()


def test_several_inputs_come_as_columns_or_as_rows_and_counts_stay_exact(place):
    keyed = place["mixed"][0]
    columns = {"x": np.ones((2, 2)), "n": np.array([2**53, 1])}
    rows = [{"x": [1, 1], "n": 0.5}, {"n": 1, "x": [2, 2]}]
    results = keyed.send(["a", "a"], columns) + keyed.send(["a", "a"], rows)
    assert [r["total"][0] - 2**53 if r.applied else None for r in results] == [0, 1, None, 2]


def test_asyncio_has_the_same_methods(replica, tmp_path):
    async def use(keyed):
        await keyed.set({"a": {"state_in": [1, 1]}})
        (result,) = await keyed.send(["a"], [[1, 1]], offsets=[3])
        assert (result["total"][0, 0], (await keyed.get("a"))["a"].offset) == (2, 3)
        assert (await keyed.list(), await keyed.delete("a")) == (["a"], 1)

    async def main():
        async with runnel.aio.connect(replica().address) as client:
            await use(client.keyed("sum"))
        async with runnel.aio.load(tmp_path / "times1/sum.onnx") as model:
            await use(keyed := model.keyed())
        with pytest.raises(runnel.ClosedError):
            await keyed.list()

    asyncio.run(main())
