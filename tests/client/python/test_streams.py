"""The Python client against a real server."""

import asyncio
import wave
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import runnel
from tests.support.command import noise, shared, write_echo, write_model, write_sum
from tests.support.server_process import eventually, serve

OPEN_STREAMS = 'runnel_streams_open{model="sum"}'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_sum(folder / "sum.onnx")
    write_echo(folder / "windows.onnx", [1, 4])
    write_echo(folder / "narrow.onnx", [3], "bfloat16")
    write_model(
        folder / "pair.onnx",
        "m (float[1] a, int64[1] n) => (float[1] b, int64[1] m) { b = Neg(a) m = Neg(n) }",
    )
    (folder / "runnel.yaml").write_text(
        "limits: {message_bytes: 65536}\n"
        "models: [., {name: windows, frame: {x: '4:2'}, sample_rate: 8000}]"
    )
    with serve("--config", folder / "runnel.yaml") as process:
        yield process


@pytest.fixture
def client(server):
    with runnel.connect(server.address) as connected:
        yield connected


def add(stream, value):
    (result,) = stream.send([value, 0])
    return result.value[0, 0]


def test_models_are_described(client):
    assert [model.name for model in client.models()] == ["narrow", "pair", "sum", "windows"]
    assert client.describe("sum").state[0].shape == (1, 2)
    assert client.describe("windows").inputs[0].frame == runnel.Frame(window=4, hop=2, channels=1)
    with pytest.raises(runnel.NotFoundError, match="absent"):
        client.stream("absent")


def test_a_stream_starts_from_state_resets_and_forks(client):
    with client.stream("sum", initial_state={"state_in": [100, 0]}) as stream:
        assert add(stream, 1) == 101
        with client.stream("sum", checkpoint=stream.checkpoint()) as fork:
            stream.reset()
            assert (add(stream, 2), add(fork, 2)) == (2, 103)
    with pytest.raises(runnel.ClosedError):
        add(stream, 1)
    with pytest.raises(runnel.RunnelError, match="checkpoint"):
        client.stream("sum", checkpoint=b"damaged")


def test_inputs_and_outputs_go_by_name_and_keep_their_types(client):
    with client.stream("pair") as stream, client.stream("narrow") as narrow:
        (result,) = stream.send({"n": 3.0, "a": 0.5})
        np.testing.assert_array_equal(result["m"], np.int64([-3]), strict=True)
        assert result["b"] == -0.5
        for wrong, message in ([1], "send a dict"), ({"a": 1, "n": 0.5}, "int64 does not hold"):
            with pytest.raises(runnel.InvalidArgumentError, match=message):
                stream.send(wrong)
        assert list(narrow.send([-2, 1 + 2**-8, 1 + 3 * 2**-8])[0].value) == [-2, 1, 1 + 2**-6]


@pytest.mark.parametrize("chunk", [[np.nan, 0], [1, 2, 3], "text", {"z": 1}, np.zeros(20_000)])
def test_a_refused_chunk_changes_nothing(chunk, client):
    with client.stream("sum") as stream:
        assert add(stream, 1) == 1
        with pytest.raises(runnel.InvalidArgumentError):
            stream.send(chunk)
        results = stream.map([[2, 0], chunk, [4, 0]])
        assert next(results).value[0, 0] == 3
        with pytest.raises(runnel.InvalidArgumentError):
            next(results)
        assert add(stream, 10) == 13
    assert client.resumes == 0


def test_a_stream_does_not_go_past_a_refused_chunk_unasked(client):
    with client.stream("sum", max_ahead=3, checkpoint_interval=2) as stream:
        answers = [stream.submit([value, 0]) for value in (1, np.nan, 2, 3, 4, 5)]
        errors = [type(answer.exception()) for answer in answers[1:]]
        assert errors == [runnel.InvalidArgumentError] + [runnel.HaltedError] * 4
        stream.recover()
        assert add(stream, 10) == 11
        with pytest.raises(runnel.InvalidArgumentError):
            list(stream.map([value, 0] for value in (100, np.nan, 2, 3, 4, 5)))
        assert add(stream, 1000) == 1111


def test_threads_share_one_client(client, server):
    chunks = noise(8, 300, 1, 2)

    def run(rows):
        with client.stream("sum") as stream:
            return [result.value for result in stream.map(rows)]

    with ThreadPoolExecutor(8) as pool:
        np.testing.assert_array_equal(list(pool.map(run, chunks)), chunks.cumsum(axis=1))
    eventually(lambda: server.metric(OPEN_STREAMS) == 0)


@pytest.mark.parametrize(
    ("encoding", "packet", "sample"),
    [
        (None, np.full(5, 0.25), 0.25),
        (None, np.full((1, 5), 8192, np.int16), 0.25),
        ("pcm16", b"\x00\x20" * 5, 0.25),
        ("mulaw", b"\x80" * 5, 32124 / 32768),
        ("alaw", np.full(5, 0xD5, np.uint8), 8 / 32768),
    ],
)
def test_samples_are_framed_and_the_last_hop_is_padded(encoding, packet, sample, client):
    stream = client.stream("windows", encoding=encoding, sample_rate=8000)
    results = stream.send(packet) + stream.close(pad=True)
    assert [result.position for result in results] == [0, 2, 4]
    expected = np.float32([[[0, 0, 1, 1]], [[1, 1, 1, 1]], [[1, 1, 1, 0]]]) * sample
    np.testing.assert_array_equal([result.value for result in results], expected)


def test_the_last_hop_is_padded_after_a_refused_chunk_but_not_past_one_unasked(client):
    told, untold = client.stream("windows"), client.stream("windows")
    for stream in told, untold:
        stream.send([0.5])
    with pytest.raises(runnel.InvalidArgumentError):
        told.send([np.nan])
    assert told.close(pad=True)[0].value.tolist() == [[0, 0, 0.5, 0]]
    untold.submit([np.nan])
    with pytest.raises(runnel.HaltedError):
        untold.close(pad=True)


def test_audio_is_never_misread(client):
    with pytest.raises(runnel.InvalidArgumentError, match="44101"):
        client.stream("windows", sample_rate=44101)
    with client.stream("windows") as stream:
        for packet in b"1234", np.zeros(4, np.uint8), np.zeros((4, 2, 2)):
            with pytest.raises(runnel.InvalidArgumentError):
                stream.send(packet)
        assert stream.send([]) == []


def test_an_exception_frees_the_stream_and_closing_the_client_ends_the_rest(client, server):
    left_open = client.stream("sum")
    with pytest.raises(KeyError), client.stream("sum"):
        raise KeyError
    eventually(lambda: server.metric(OPEN_STREAMS) == 1)
    client.close()
    with pytest.raises(runnel.ClosedError):
        add(left_open, 1)
    eventually(lambda: server.metric(OPEN_STREAMS) == 0)


def test_asyncio(server):
    chunks = noise(20, 40, 1, 2)

    async def arriving(rows):
        for row in rows:
            yield row

    async def run(client, rows):
        async with client.stream("sum", max_ahead=4) as stream:
            results = await stream.send(rows[0])
            with pytest.raises(runnel.InvalidArgumentError):
                await stream.send([np.inf, 0])
            results += [result async for result in stream.map(rows[1:20])]
            fork = await client.stream("sum", checkpoint=await stream.checkpoint())
        results += [result async for result in fork.map(arriving(rows[20:]))]
        await fork.close()
        return [result.value for result in results]

    async def main():
        async with runnel.aio.connect(server.address) as client:
            assert (await client.describe("sum")).version == 1
            return await asyncio.gather(*(run(client, rows) for rows in chunks))

    np.testing.assert_array_equal(asyncio.run(main()), chunks.cumsum(axis=1))


def test_a_recording_in_pieces_of_random_length_gives_sileros_probabilities():
    with wave.open(str(shared("audio/speech.wav"))) as file:
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    packets = np.split(samples, np.sort(np.random.default_rng(0).integers(len(samples), size=1500)))
    flags = ["--set", "sr=16000", "--frame", "input=576:512"]
    with (
        serve(shared("zoo/silero_v6/model.onnx"), *flags) as server,
        runnel.connect(server.address) as client,
        client.stream("silero_v6") as vad,
    ):
        results = [result for packet in packets for result in vad.send(packet)]
    assert [result.position for result in results] == list(range(0, len(samples), 512))
    expected = np.load(shared("audio/speech.silero_v6.npy")).ravel()
    assert np.abs(np.ravel([result.value for result in results]) - expected).max() < 1e-4
