"""Each recipe, against what its upstream gives for real audio."""

import json

import numpy as np
import onnxruntime
import pytest
import soundfile

from tests.support.command import runnel, shared, write_model

# In samples, from get_speech_timestamps of silero-vad 6.3 for audio/speech.wav.
SILERO_SPANS = [
    [32, 32736], [42528, 75232], [79392, 110048], [149024, 213472], [216608, 241632],
    [245280, 253920], [260640, 286688], [293920, 313824], [325152, 521696], [523296, 569824],
    [571936, 602080], [607264, 623072], [637984, 692704], [697888, 714208], [720416, 749024],
    [781344, 799712], [817184, 867808], [871456, 918496], [920096, 953312],
]  # fmt: skip


def read(path):
    return soundfile.read(shared(path), dtype="float32")[0]


def step_through(case, name, steps):
    """A model's first output for each step, with its other outputs fed back in order."""
    session = onnxruntime.InferenceSession(shared(f"zoo/{case}/model.onnx"))
    state = {v.name: np.zeros(v.shape, np.float32) for v in session.get_inputs() if v.name != name}
    for step in steps:
        result, *rest = session.run(None, {name: np.float32(step), **state})
        state = dict(zip(state, rest, strict=True))
        yield result


@pytest.mark.parametrize("case", ["silero_v6", "silero_v6_dynamo", "silero_v6_seq"])
def test_silero_gives_its_probabilities_and_time_stamps(run, case):
    got = run(
        shared(f"zoo/{case}/model.onnx"), shared("audio/speech.wav"), "--recipe", "silero-vad"
    )
    if case != "silero_v6_seq":  # It has other weights.
        expected = np.load(shared("audio/speech.silero_v6.npy"))
        np.testing.assert_allclose(got["probability"].ravel(), expected.ravel(), atol=1e-4)
        spans = [[round(event[key] * 16000) for key in ("start", "end")] for event in got["speech"]]
        assert spans == SILERO_SPANS
    starts = {event["start"] for event in got["speech_started"]}
    assert len(got["speech"]) > 10
    assert starts >= {event["start"] for event in got["speech"]}


def test_dtln_gives_its_samples_with_no_delay(run, tmp_path):
    for part in 1, 2:
        (tmp_path / f"model_{part}.onnx").symlink_to(shared(f"zoo/dtln_{part}/model.onnx"))
    clean = run(tmp_path, shared("audio/noisy.wav"), "--recipe", "dtln")["clean"]
    expected = np.load(shared("audio/noisy.dtln.npy")).ravel()[384:]
    assert len(clean) == len(read("audio/noisy.wav"))
    np.testing.assert_allclose(clean[: len(expected)], expected, atol=1e-4)


def test_gtcrn_equals_its_network_between_transforms(run):
    x = read("audio/noisy.wav")[:32_100]
    taper = np.hanning(513)[:-1] ** 0.5
    padded = np.pad(x, (256, 512))
    spectra = [np.fft.rfft(padded[at : at + 512] * taper) for at in range(0, len(x) + 256, 256)]
    frames = [np.stack([s.real, s.imag], -1).reshape(1, 257, 1, 2) for s in spectra]
    expected = np.zeros_like(padded)
    for i, out in enumerate(step_through("gtcrn", "mix", frames)):
        expected[i * 256 : i * 256 + 512] += np.fft.irfft(out[0, :, 0] @ [1, 1j]) * taper
    clean = run(shared("zoo/gtcrn/model.onnx"), x, "--recipe", "gtcrn")["clean"]
    np.testing.assert_allclose(clean, expected[256:-512], atol=1e-4)


def test_fastenhancer_equals_its_network_with_no_delay(run):
    x = read("audio/noisy.wav")[:32_100]
    hops = np.pad(x, (0, 512 - len(x) % 256)).reshape(-1, 1, 256)
    expected = np.ravel(list(step_through("fastenhancer_t", "wav_in", hops)))[256:][: len(x)]
    clean = run(shared("zoo/fastenhancer_t/model.onnx"), x, "--recipe", "fastenhancer")["clean"]
    np.testing.assert_allclose(clean, expected, atol=1e-4)


def test_a_transducer_gives_sherpas_tokens_and_an_utterance_for_each_recording(run):
    folder = shared("transducer")
    expected = json.loads((folder / "expected.json").read_text())
    for name, tokens in expected.items():
        got = run(folder, folder / name, "--recipe", "transducer")
        assert [token["text"] for token in got["tokens"]] == tokens
        assert [utterance["text"] for utterance in got["utterances"]] == ["".join(tokens)]
    first, second = (read(f"transducer/{name}") for name in expected)
    both = run(folder, np.concatenate([first, np.zeros(16000), second]), "--recipe", "transducer")
    ended, started = both["utterances"][0]["end"], both["utterances"][1]["start"]
    assert len(both["utterances"]) == 2
    assert ended < len(first) / 16000 < started


def test_a_printed_recipe_is_a_pipeline_that_can_be_overridden(run):
    model, speech = shared("zoo/silero_v6/model.onnx"), shared("audio/speech.wav")
    text = runnel("recipe", "silero-vad", model.resolve()).stdout
    edited = run(text.replace("min_silence: 0.1", "min_silence: 0.5"), speech)["speech"]
    flags = "--recipe", "silero-vad", "--stage", "speech.min_silence=0.5"
    assert run(model, speech, *flags)["speech"] == edited
    assert 0 < len(edited) < len(SILERO_SPANS)


def test_a_bare_model_that_cannot_be_served_names_its_recipe():
    done = runnel("serve", shared("zoo/silero_v6/model.onnx"), "--listen=127.0.0.1:0", status=1)
    assert "--recipe silero-vad" in done.stderr


def test_wake_words_are_scored_on_windows_of_embeddings(run, tmp_path):
    """Stand-ins with openWakeWord's shapes. tests/release has its own models."""
    mel = """m (float[n,samples] x) => (float[1,1,8,32] y) {
        peak = ReduceMax(x)
        y = Expand(peak, shape)
    }"""
    write_model(tmp_path / "melspectrogram.onnx", mel, shape=np.int64([1, 1, 8, 32]))
    embedding = """e (float[n,76,32,1] x) => (float[1,1,1,96] y) {
        peak = ReduceMax(x)
        y = Expand(peak, shape)
    }"""
    write_model(tmp_path / "embedding_model.onnx", embedding, shape=np.int64([1, 1, 1, 96]))
    word = """w (float[1,16,96] x) => (float[1,1] y) {
        least = ReduceMin<keepdims = 0>(x)
        y = Sub(least, level)
    }"""
    write_model(tmp_path / "hey: you.onnx", word, level=np.float32([[2]]))
    audio = np.full(1280 * 20, 6 / 32768)
    got = run(tmp_path, audio, "--recipe", "openwakeword")
    np.testing.assert_allclose(got["hey__you"], np.full((20, 1, 1), 0.6), rtol=1e-5)
    assert [(event["time"], event["name"]) for event in got["words"]] == [
        (0.48, "hey: you"),
        (1.52, "hey: you"),
    ]


def test_a_gated_transducer_hears_the_same_words(run):
    folder = shared("transducer").resolve()
    detector = runnel("recipe", "silero-vad", shared("zoo/silero_v6/model.onnx").resolve()).stdout
    recogniser = runnel("recipe", "transducer", folder).stdout.partition("stages:\n")[2]
    both = detector.partition("outputs:")[0] + recogniser
    audio = np.concatenate([np.zeros(51_200), read("transducer/utterance_2.wav")])
    got = run(both, audio, "--stage=features.from=audio", "--stage=text.gate=speech")
    expected = json.loads((folder / "expected.json").read_text())["utterance_2.wav"]
    assert [token["text"] for token in got["tokens"]] == expected
    assert got["tokens"][0]["time"] > 3.2
