"""A local stream and a remote one cannot be told apart."""

import random

import numpy as np
import pytest

import runnel
from tests.python.support import packets, plain, speech
from tests.support.command import noise


def outcome(action):
    try:
        return plain(action())
    except runnel.RunnelError as error:
        return type(error), error.code, str(error)


def test_both_describe_a_model_alike(places):
    for name, model in places.models.items():
        assert model.describe() == places.client.describe(name) == model.stream().model


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("name", ["sum", "gru", "vad", "mixed", "draws"])
def test_any_calls_give_the_same_results_errors_and_checkpoints(places, name, seed):
    draw = random.Random(seed)
    values = noise(4000) / 8

    def array():
        size = {"gru": 4 * draw.randint(1, 3), "vad": draw.randint(0, 900)}.get(name, 2)
        start = draw.randrange(3000)
        good = values[start : start + size].reshape((-1, 1, 4) if name == "gru" else -1)
        wrong = [good * np.nan, np.ones((3, 5, 7), np.float32), np.int16(good * 999), "text"]
        right = [good, np.float64(good), good[::-1], good.tolist(), good.astype(">f4")]
        return draw.choice(right if draw.random() < 0.8 else wrong)

    def chunk():
        return {"x": array(), "n": [2**40]} if name == "mixed" else array()

    def state():
        specs = places.models[name].describe().state
        chosen = [spec for spec in specs if name != "draws" and draw.random() < 0.7]
        return {s.name: np.full(s.shape, draw.choice([1, 2, np.nan])) for s in chosen}

    steps = [
        *[(chunk, lambda stream, x: stream.send(x))] * 6,
        (chunk, lambda stream, x: stream.submit(x).result()),
        (lambda: [chunk(), chunk()], lambda stream, xs: list(stream.map(xs[:1]))),
        (state, lambda stream, x: stream.reset(x)),
        (state, lambda stream, x: stream.set_state(x)),
        (tuple, lambda stream, _: stream.state()),
        (tuple, lambda stream, _: stream.state("none")),
        (tuple, lambda stream, _: stream.recover()),
        (tuple, lambda stream, _: stream.checkpoint()),
    ]
    local, remote = (open_(name, seed=7, label="call") for open_ in (places.local, places.remote))
    ending = [
        (tuple, lambda stream, _: stream.close(pad=name == "vad")),
        (chunk, lambda stream, x: stream.checkpoint()),
        (tuple, lambda stream, _: stream.close()),
    ]
    for make, step in [*draw.choices(steps, k=80), *ending]:
        given = make()
        here, there = (outcome(lambda: step(each, given)) for each in (local, remote))  # noqa: B023
        if isinstance(here, tuple):
            # Only the settings that a message names are worded differently.
            here, there = (each[: 2 if "`" in there[2] else 3] for each in (here, there))
        assert here == there


def test_a_stream_moves_to_a_server_and_back(places):
    pieces = packets(speech(), 250)[:90]
    expected = list(places.local("vad").map(pieces))
    results, checkpoint = [], b""
    for part, open_ in enumerate([places.local, places.remote, places.local]):
        with open_("vad", checkpoint=checkpoint) as stream:
            results += stream.map(pieces[30 * part : 30 * part + 30])
            checkpoint = stream.checkpoint()
    assert len(results) == 70
    assert plain(results) == plain(expected)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"checkpoint": b"RNCK" + bytes(60)}, runnel.RunnelError),
        ({"initial_state": {"state_in": [1, 2, 3]}}, runnel.InvalidArgumentError),
        ({"version": 9}, runnel.NotFoundError),
        ({"sample_rate": 8000}, runnel.InvalidArgumentError),
        ({"channels": 5}, runnel.InvalidArgumentError),
        ({"seed": -1}, runnel.InvalidArgumentError),
        ({"encoding": "opus"}, runnel.InvalidArgumentError),
        ({"colour": 1}, TypeError),
    ],
)
def test_a_wrong_option_is_refused(open_stream, options, error):
    with pytest.raises(error):
        open_stream("sum", **options)


def test_state_is_read_and_set_by_name(open_stream):
    with open_stream("mixed") as stream:
        stream.send({"x": [1, 2], "n": [2**40 + 1]})
        assert plain(stream.state("count_in")) == plain({"count_in": np.int64([2**40 + 1])})
        stream.set_state({"state_in": [10, 20]})
        (result,) = stream.send({"x": [1, 1], "n": [1]})
        assert (result.position, result["y"].tolist()) == (1, [[11, 21]])
        assert {k: v.tolist() for k, v in stream.state().items()} == {
            "count_in": [2**40 + 2],
            "state_in": [[11, 21]],
        }


def test_state_that_is_partly_wrong_changes_nothing(open_stream):
    with open_stream("mixed") as stream:
        before = plain(stream.state())
        with pytest.raises(runnel.InvalidArgumentError, match="state_in"):
            stream.set_state({"count_in": [5], "state_in": [1, np.inf]})
        assert plain(stream.state()) == before


def test_a_fork_goes_on_by_itself(open_stream):
    pieces = [piece.tobytes() for piece in packets(speech(), 250)[:40]]
    with open_stream("vad", encoding="pcm16") as stream:
        list(stream.map(pieces[:21]))
        with stream.fork() as fork:
            ahead = list(fork.map(pieces[21:]))
        assert len(ahead) == 15
        assert plain(list(stream.map(pieces[21:]))) == plain(ahead)


def test_a_fork_draws_its_own_numbers_if_given_a_seed(open_stream):
    with open_stream("draws", seed=1) as stream:
        same, other = stream.fork(), stream.fork(seed=2)
        again = other.fork()
        draws = [plain(each.send([0, 0])) for each in (stream, same, other, again)]
    assert draws[0] == draws[1] != draws[2] == draws[3]
