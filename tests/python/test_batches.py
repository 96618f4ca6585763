"""One call for many streams, and one for a whole array or file."""

import tracemalloc

import numpy as np
import pytest

import runnel
from tests.python.support import plain, speech
from tests.support import command
from tests.support.command import SPEECH, VAD, noise, printed


@pytest.mark.parametrize("form", [np.asarray, list, np.float64, np.asfortranarray])
@pytest.mark.parametrize("count", [1, 7, 640])
def test_a_batch_gives_what_its_streams_would_alone(places, form, count):
    model = places.models["gru"]
    together, alone = ([model.stream() for _ in range(count)] for _ in range(2))
    for chunks in noise(3, count, 2, 1, 4):
        expected = [stream.send(chunk) for stream, chunk in zip(alone, chunks, strict=True)]
        assert plain(model.send(together, form(chunks))) == plain(expected)


def test_an_array_is_read_where_it_lies(tmp_path):
    mean = "mean (float[100000] x) => (float[1] y) { y = ReduceMean(x) }"
    model = runnel.load(command.write_model(tmp_path / "mean.onnx", mean))
    streams, chunks = [model.stream(), model.stream()], np.ones((2, 100000), np.float32)
    tracemalloc.start()
    try:
        for _ in range(2):
            assert streams[0].send(chunks[0])[0].value == model.send(streams, chunks)[1][0].value
        assert tracemalloc.get_traced_memory()[1] < chunks.nbytes / 10
        streams[0].send(chunks[0, ::-1])
        assert tracemalloc.get_traced_memory()[1] > chunks[0].nbytes
    finally:
        tracemalloc.stop()


def test_the_streams_of_a_batch_may_differ_in_length_and_encoding(places):
    model, samples = places.models["vad"], speech()[8000:9000]
    streams = [model.stream(), model.stream(encoding="pcm16"), model.stream()]
    results = model.send(streams, [samples[:700], samples.tobytes(), samples[:10] / 32768])
    assert [len(each) for each in results] == [2, 3, 0]
    assert plain(results[0]) == plain(results[1][:2])
    assert model.send([], []) == []


def test_one_stream_of_a_batch_harms_no_other(places):
    model = places.models["sum"]
    streams = [model.stream() for _ in range(6)]
    streams[3].close()
    streams[4].submit([np.nan, 0])
    with pytest.raises(runnel.BatchError, match=r"4 of 6 .* stream 1") as raised:
        model.send(streams, [[1, 2], [np.nan, 0], "text", [1, 1], [1, 1], [3, 4]])
    assert {index: type(error) for index, error in raised.value.errors.items()} == {
        1: runnel.InvalidArgumentError,
        2: runnel.InvalidArgumentError,
        3: runnel.ClosedError,
        4: runnel.HaltedError,
    }
    assert raised.value.outcomes[5][0].value.tolist() == [[3, 4]]
    del streams[3]
    sums = [each[0].value[0, 0] for each in model.send(streams, np.ones((5, 2), np.float32))]
    assert sums == [2, 1, 1, 1, 4]


def test_a_wrong_batch_runs_nothing(places):
    model, stream = places.models["sum"], places.local("sum")
    for other in stream, places.local("draws"), places.remote("sum"):
        with pytest.raises(runnel.InvalidArgumentError, match=r"twice|another model|remote"):
            model.send([stream, other], [[1, 1], [1, 1]])
    with pytest.raises(runnel.InvalidArgumentError, match="2 chunks for 1 streams"):
        model.send([stream], [[1, 1], [1, 1]])
    assert stream.send([0, 0])[0].value.tolist() == [[0, 0]]


def test_a_whole_recording_gives_what_the_command_does(places, tmp_path):
    done = command.runnel("run", VAD, "--frame=audio=320:320", f"--input=audio={SPEECH}")
    expected = printed(done, "speech").ravel()
    array = command.save(tmp_path / "speech.npy", speech())
    for whole in SPEECH, str(array), speech(), speech()[np.newaxis], {"audio": speech("float32")}:
        np.testing.assert_array_equal(places.models["vad"].run(whole)["speech"].ravel(), expected)
    whole = places.models["vad"].run(speech().tobytes(), encoding="pcm16")
    np.testing.assert_array_equal(whole["speech"].ravel(), expected)
    assert len(places.models["vad"].run(speech()[:0])["speech"]) == 0


def test_a_whole_table_or_dict_is_a_chunk_for_each_row(places, tmp_path):
    table = tmp_path / "pump.CSV"
    table.write_bytes(b"\xef\xbb\xbfPump 4\r\ntime;a;b\r\nnoon;1;2\r\none;3;4\r\n")
    assert places.models["sum"].run(table, columns=["b", 2])["y"].tolist() == [[[2, 1]], [[6, 4]]]
    whole = places.models["mixed"].run({"x": np.ones((3, 2)), "n": [1, 2, 3]})
    assert whole["total"].tolist() == [[1], [3], [6]]
    with pytest.raises(runnel.InvalidArgumentError, match="one length"):
        places.models["mixed"].run({"x": np.ones((3, 2)), "n": [1, 2]})


def test_a_file_that_cannot_be_run_is_refused_in_keywords(places, tmp_path):
    (tmp_path / "words.csv").write_text("a,b\n1,2\n3,x\n")
    (tmp_path / "raw.pcm").write_bytes(b"\1" * 5000)
    for name, file, says in [
        ("sum", tmp_path / "words.csv", "`columns`"),
        ("vad", tmp_path / "raw.pcm", "`encoding`"),
        ("sum", SPEECH, "frame="),
        ("vad", tmp_path / "gone.wav", "no such file"),
    ]:
        with pytest.raises(runnel.RunnelError, match=says):
            places.models[name].run(file)
