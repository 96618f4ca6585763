"""A pipeline gives the Python client and Triton's what `runnel run` gives."""

import asyncio
import json

import numpy as np
import pytest
import soundfile

import runnel
from tests.pipelines.calls import as_mulaw, at_rate, events, from_mulaw
from tests.support import command, triton
from tests.support.server_process import serve


def run_locally(pipeline, samples, rate, folder):
    soundfile.write(folder / "in.wav", samples, rate, "FLOAT")
    command.runnel("run", pipeline, f"--input=audio={folder / 'in.wav'}", "--out", folder)
    arrays = {name: np.load(folder / f"{name}.npy") for name in ("clean", "probability")}
    return arrays | {"speech": events(folder / "speech.jsonl")}


def joined(results):
    arrays = {k: np.concatenate([each[k] for each in results]) for k in ("clean", "probability")}
    return arrays | {"speech": [event for each in results for event in each["speech"]]}


def packets(samples, size):
    return [samples[start : start + size] for start in range(0, len(samples), size)]


@pytest.fixture(scope="module")
def client(server):
    with runnel.connect(server.address) as client:
        yield client


@pytest.fixture(scope="module")
def speech():
    """It ends within a phrase, which only a flush reports."""
    return at_rate(16000)[:66001]


@pytest.fixture(scope="module")
def expected(pipeline, speech, tmp_path_factory):
    outputs = run_locally(pipeline, speech, 16000, tmp_path_factory.mktemp("expected"))
    assert len(outputs["speech"]) == 2
    return outputs


def test_a_description_has_stages_and_says_what_outputs_hold(client):
    (model,) = client.models()
    assert (model.name, model.sample_rate) == ("call", 16000) and model.delay >= 256
    assert ("spectrum", "stft") in [(stage.name, stage.kind) for stage in model.stages]
    assert [(output.name, output.content, output.period) for output in model.outputs] == [
        ("clean", "audio", None),
        ("probability", "rows", 320),
        ("speech", "events", None),
    ]


def test_each_packet_has_one_result_and_closing_gives_the_rest(client, speech, expected):
    stream = client.stream("call")
    results = list(stream.map(packets(speech, 250)))
    assert len(results) == len(packets(speech, 250))
    assert len(joined(results)["speech"]) == 1
    np.testing.assert_equal(joined(results + stream.close()), expected)


def test_asyncio_flushes_too(server, speech, expected):
    async def send():
        async with runnel.aio.connect(server.address) as client:
            stream = await client.stream("call")
            return await stream.send(speech) + await stream.close()

    np.testing.assert_equal(joined(asyncio.run(send())), expected)


def test_a_stream_that_is_saved_is_not_flushed_and_goes_on(client, speech, expected):
    first = client.stream("call")
    results = first.send(speech[:20001])
    checkpoint = first.checkpoint()
    assert first.close() == []
    second = client.stream("call", checkpoint=checkpoint)
    second.checkpoint()
    results += second.send(speech[20001:]) + second.close()
    np.testing.assert_equal(joined(results), expected)


def test_a_refused_packet_changes_nothing(client, speech, expected):
    stream = client.stream("call")
    results = stream.send(speech[:1000])
    with pytest.raises(runnel.InvalidArgumentError):
        stream.send(np.r_[speech[1000:5000], np.nan])
    np.testing.assert_equal(joined(results + stream.send(speech[1000:]) + stream.close()), expected)


def test_stereo_pcm_comes_back_as_pcm_at_its_rate(client, pipeline, tmp_path):
    left = np.int16(at_rate(48000)[:150000] * 32767)
    stereo = np.stack([left, left // 2], axis=1)
    stream = client.stream("call", sample_rate=48000, channels=2, encoding="pcm16")
    got = joined([*stream.map(packets(stereo.tobytes(), 3840)), *stream.close()])
    expected = run_locally(pipeline, stereo / 32768, 48000, tmp_path)
    assert got["clean"].dtype == np.int16 and got["speech"] == expected["speech"] != []
    np.testing.assert_allclose(got["clean"], expected["clean"] * 32768, atol=1)


def test_a_mulaw_call_outlives_its_replica(pipeline, tmp_path):
    codes = as_mulaw(at_rate(8000)[:24001])
    with (
        serve(pipeline) as one,
        serve(pipeline) as two,
        runnel.connect([one.address, two.address]) as client,
    ):

        def call(kill_at=None):
            stream, results = client.stream("call", encoding="mulaw"), []
            for i, packet in enumerate(packets(codes, 160)):
                if i == kill_at:
                    gauge = 'runnel_streams_open{model="call"}'
                    (one if one.metric(gauge) else two).process.kill()
                results += stream.send(packet)
            return joined(results + stream.close())

        unbroken = call()
        np.testing.assert_equal(call(kill_at=75), unbroken)
        assert client.resumes == 1
    expected = run_locally(pipeline, from_mulaw(codes), 8000, tmp_path)
    assert unbroken["clean"].dtype == np.uint8 and unbroken["speech"] == expected["speech"]
    np.testing.assert_allclose(from_mulaw(unbroken["clean"]), expected["clean"], 0.07, 3e-4)


def test_a_triton_sequence_is_flushed_at_its_end(server, speech, expected):
    pieces, results = packets(speech, 3000), []
    with triton.connect(server) as client:
        for i, piece in enumerate(pieces):
            flags = {"sequence_start": i == 0, "sequence_end": i == len(pieces) - 1}
            answer = client.infer("call", triton.tensors(audio=piece), sequence_id=7, **flags)
            outputs = {name: answer.as_numpy(name) for name in expected}
            lines = outputs["speech"].tobytes().splitlines()
            results.append(outputs | {"speech": list(map(json.loads, lines))})
    np.testing.assert_equal(joined(results), expected)
