"""Each audio rule, through every way in: the Python client, Triton's, `run` and `stream`."""

import json
import wave

import numpy as np
import onnx
import pytest
from tritonclient.utils import InferenceServerException

import runnel
from tests.support import command, triton
from tests.support.command import printed, save, write_echo, write_model
from tests.support.server_process import serve

PCM = np.int16([-32768, -1000, 2000, 32767])
SCALED = np.float32(PCM / 32768)
MULAW, MULAW_PCM = np.uint8([0xFF, 0x00, 0x80, 0xE3]), np.float32([0, -32124, 32124, 324])
FRAMED = {"frame": "x=4:4"}
# Each returns the four samples that it is given.
MODELS = {
    "plain": {},
    "rated": {"sample_rate": 16000},
    "framed": FRAMED,
    "audio": FRAMED | {"sample_rate": 16000},
    "phone": FRAMED | {"sample_rate": 8000},
    "rated_phone": {"sample_rate": 8000},
    "unscaled": FRAMED | {"sample_rate": 8000, "unscaled": True},
    "unscaled_plain": {"unscaled": True},
}
# The model, the samples, what is stated of them, and the values or the words of the refusal.
RULES = [
    ("audio", SCALED, {}, SCALED),
    ("audio", PCM, {"sample_rate": 16000}, SCALED),
    ("audio", PCM, {"sample_rate": 47000}, "47000 Hz; model '.*' takes 16000 Hz.*from 8000, 11025"),
    ("rated", SCALED, {"sample_rate": 8000}, "8000 Hz; model '.*' takes 16000 Hz"),
    ("framed", SCALED, {"sample_rate": 8000}, "--sample-rate 8000"),
    ("plain", PCM, {"sample_rate": 44100}, "--sample-rate 44100"),
    ("phone", MULAW, {"encoding": "mulaw"}, MULAW_PCM / 32768),
    ("rated_phone", MULAW, {"encoding": "mulaw"}, MULAW_PCM / 32768),
    ("rated", MULAW, {"encoding": "alaw"}, "8000 Hz; model '.*' takes 16000 Hz"),
    ("audio", MULAW, {"encoding": "mulaw", "sample_rate": 16000}, MULAW_PCM / 32768),
    ("framed", MULAW, {"encoding": "mulaw"}, "--sample-rate 8000"),
    ("framed", PCM, {}, SCALED),
    ("rated", PCM, {}, SCALED),
    ("plain", PCM, {"encoding": "pcm16"}, SCALED),
    ("plain", PCM, {}, "--sample-rate.*pcm16.*float32"),
    ("audio", np.int32(PCM), {}, "is int32.*int16 for PCM"),
    ("audio", MULAW, {}, "is uint8.*mulaw"),
    ("audio", np.float32(PCM), {}, "holds -32768.*divide it by 32768.*--unscaled"),
    ("audio", SCALED * 64, {}, SCALED * 64),
    ("audio", SCALED * 65, {}, "holds -65"),
    ("framed", np.float32(PCM), {}, PCM),
    ("rated", np.float32(PCM), {}, PCM),
    ("unscaled", np.float32(PCM), {}, PCM),
    ("unscaled", PCM, {}, PCM),
    ("unscaled", PCM, {"sample_rate": 8000}, PCM),
    ("unscaled", MULAW, {"encoding": "mulaw"}, MULAW_PCM),
    ("unscaled_plain", PCM, {}, PCM),
]


class Refused(Exception):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audio")
    write_echo(folder / "echo.onnx", [4])
    return folder


@pytest.fixture(scope="module")
def server(folder):
    entries = [{"path": "echo.onnx", "name": name} | keys for name, keys in MODELS.items()]
    (folder / "runnel.yaml").write_text(json.dumps({"models": entries}))
    with serve("--config", folder / "runnel.yaml") as server:
        yield server


def flags_of(model):
    flags = {f"--{key.replace('_', '-')}": value for key, value in MODELS[model].items()}
    return [flag if value is True else f"{flag}={value}" for flag, value in flags.items()]


def as_keys(words):
    """The server has its models from a configuration file, and so advises that file's keys."""
    return words.replace("--sample-rate", "`sample_rate:").replace("--unscaled", "`unscaled`")


def write_wav(path, pcm, rate):
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, rate, 0, "NONE", ""))
        file.writeframes(pcm.tobytes())
    return path


def file_flags(folder, samples, encoding=None, sample_rate=None):
    stated = [f"--input-rate={sample_rate}"] if sample_rate else []
    if encoding:
        (folder / "x.raw").write_bytes(samples.tobytes())
        return [f"--input=x={folder}/x.raw", f"--raw={encoding.replace('pcm', 's')}", *stated]
    if sample_rate and samples.dtype == np.int16:
        return [f"--input=x={write_wav(folder / 'x.wav', samples, sample_rate)}"]
    return [f"--input=x={save(folder / 'x.npy', [samples])}", *stated]


def through_command(*arguments):
    try:
        return printed(command.runnel(*arguments), "y")
    except AssertionError as error:
        raise Refused(error) from None


def run(folder, _, model, samples, stated):
    files = file_flags(folder, samples, **stated)
    return through_command("run", folder / "echo.onnx", *flags_of(model), *files)


def stream(folder, server, model, samples, stated):
    return through_command("stream", server.address, model, *file_flags(folder, samples, **stated))


def python(_, server, model, samples, stated):
    try:
        with runnel.connect(server.address) as client:
            return client.stream(model, **stated).send(samples)[0].value
    except runnel.InvalidArgumentError as error:
        raise Refused(error) from None


def triton_client(_, server, model, samples, stated):
    whole = {"sequence_id": 1, "sequence_start": True, "sequence_end": True}
    try:
        with triton.connect(server) as client:
            result = client.infer(model, triton.tensors(x=samples), parameters=stated, **whole)
    except InferenceServerException as error:
        raise Refused(error) from None
    return result.as_numpy("y")


@pytest.mark.parametrize("send", [run, stream, python, triton_client])
@pytest.mark.parametrize(("model", "samples", "stated", "expected"), RULES)
def test_rule(folder, server, send, model, samples, stated, expected):
    if isinstance(expected, str):
        with pytest.raises(Refused, match=expected if send is run else as_keys(expected)):
            send(folder, server, model, samples, stated)
    else:
        found = send(folder, server, model, samples, stated)
        np.testing.assert_array_equal(found.ravel(), expected)


@pytest.mark.parametrize("send", [run, stream, triton_client])
@pytest.mark.parametrize(
    ("samples", "stated", "level", "length"),
    [
        (np.full(1200, 8192, np.int16), {"sample_rate": 48000}, 0.25, 400),
        (np.full(200, 0xE3, np.uint8), {"encoding": "mulaw"}, 324 / 32768, 400),
    ],
)
def test_framed_audio_of_another_rate_is_converted(
    folder, server, send, samples, stated, level, length
):
    found = send(folder, server, "audio", samples, stated).ravel()
    assert length - 100 <= len(found) <= length
    np.testing.assert_allclose(found[100:300], level, rtol=1e-3)


def test_load_and_compare_keep_to_the_rules(folder, server):
    load = ["load", server.address, "audio", "--streams=1", "--warmup=0s", "--duration=100ms"]
    for start in load, ["compare", folder / "echo.onnx", *flags_of("audio")]:
        command.runnel(*start, *file_flags(folder, PCM, sample_rate=16000))
        for samples, stated, words in [
            (PCM, {"sample_rate": 9000}, "takes 16000 Hz"),
            (np.float32(PCM), {}, "--unscaled"),
        ]:
            done = command.runnel(*start, *file_flags(folder, samples, **stated), status=1)
            assert (as_keys(words) if start is load else words) in done.stderr


def test_python_takes_bytes_unframed_and_int16_as_values_when_told(server):
    with runnel.connect(server.address) as client:
        assert client.describe("unscaled").unscaled and not client.describe("audio").unscaled
        (result,) = client.stream("plain", encoding="pcm16").send(PCM.tobytes())
        np.testing.assert_array_equal(result.value, SCALED)
        for model in "plain", "rated", "framed":
            (result,) = client.stream(model, encoding="float32").send(PCM)
            np.testing.assert_array_equal(result.value, PCM)
        with pytest.raises(runnel.InvalidArgumentError, match="no input is int16"):
            client.stream("plain", encoding="pcm16").send(PCM.tolist())


def test_triton_checks_the_rate_of_every_request_that_states_one(server):
    inputs = triton.tensors(x=PCM)
    with triton.connect(server) as client:
        client.infer("audio", inputs, sequence_id=2, sequence_start=True)
        with triton.refused("INVALID_ARGUMENT", "8000 Hz"):
            client.infer("audio", inputs, sequence_id=2, parameters={"sample_rate": 8000})


def test_stated_channels_must_fit_an_input_that_is_not_framed(tmp_path):
    models = [write_echo(tmp_path / f"{n}.onnx", [1, n, 4]) for n in (1, 2)]
    with serve(*models) as server, runnel.connect(server.address) as client:
        client.stream("1", channels=1)
        client.stream("2", channels=2)
        with pytest.raises(runnel.InvalidArgumentError, match="channel count is 2"):
            client.stream("1", channels=2)


def test_a_control_input_is_not_audio(tmp_path):
    graph = "gain (float[4] x, float[1] gain) => (float[4] y) { y = Mul(x, gain) }"
    flags = [write_model(tmp_path / "gain.onnx", graph), *flags_of("audio")]
    with serve(*flags) as server, runnel.connect(server.address) as client:
        stream = client.stream("gain")
        (result,) = stream.send({"x": PCM, "gain": [1000]})
        np.testing.assert_array_equal(result.value, SCALED * 1000)
        with pytest.raises(runnel.InvalidArgumentError, match="'gain' is int16"):
            stream.send({"x": PCM, "gain": np.int16([1000])})


def test_a_sound_file_reaches_an_int16_input_as_pcm(tmp_path):
    model = write_echo(tmp_path / "echo.onnx", [4], "int16")
    done = command.runnel("run", model, *flags_of("rated"), *file_flags(tmp_path, PCM, None, 16000))
    np.testing.assert_array_equal(printed(done, "y"), [PCM])


def test_an_unscaled_models_audio_is_saved_at_its_true_level(folder, tmp_path):
    model = ["run", folder / "echo.onnx", "--sample-rate=8000"]
    files = file_flags(tmp_path, PCM, sample_rate=8000)
    command.runnel(*model, "--unscaled", *files, "--out", tmp_path, "--format=wav")
    saved = printed(command.runnel(*model, f"--input=x={tmp_path}/y.wav"), "y")
    np.testing.assert_array_equal(saved, [SCALED])


def test_an_unscaled_checkpoint_does_not_open_on_a_scaled_model(server):
    with runnel.connect(server.address) as client:
        checkpoint = client.stream("unscaled").checkpoint()
        with pytest.raises(runnel.RunnelError, match="other weights or settings"):
            client.stream("phone", checkpoint=checkpoint)


def write_rated(path, input_name, metadata):
    graph = (
        f"""m (float[4] x, float "{input_name}") => (float[4] y) {{ y = Mul(x, "{input_name}") }}"""
    )
    model = onnx.load(write_model(path, graph))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("pinned", "metadata", "flags", "rate"),
    [
        ("sr=8000", {}, [], 8000),
        ("samplingRate:0=22050.0", {}, [], 22050),
        ("gain=8000", {}, [], None),
        ("rate=0.5", {}, [], None),
        ("gain=1", {"sample_rate": "16000", "author": "x"}, [], 16000),
        ("gain=1", {"Audio.Sample-Rate": " 48000 "}, [], 48000),
        ("gain=1", {"input_sample_rate": "8000", "output_sample_rate": "48000"}, [], 8000),
        ("gain=1", {"sr": "8000", "sample_rate": "16000"}, [], None),
        ("gain=1", {"sample_rate": "8000,16000"}, [], None),
        ("sr=8000", {"sample_rate": "16000"}, [], 8000),
        ("gain=1", {"sample_rate": "16000"}, ["--sample-rate=8000"], 8000),
        ("sr=8000", {}, ["--sample-rate=8000"], 8000),
    ],
)
def test_where_a_models_rate_comes_from(pinned, metadata, flags, rate, tmp_path):
    model = write_rated(tmp_path / "m.onnx", pinned.split("=")[0], metadata)
    report = command.runnel("inspect", model, "--set", pinned, *flags, "--json").stdout
    assert json.loads(report)["sample_rate"] == rate


def test_a_model_is_not_told_one_rate_and_given_another(tmp_path):
    model = write_rated(tmp_path / "m.onnx", "sr", {})
    done = command.runnel("inspect", model, "--set=sr=8000", "--sample-rate=16000", status=1)
    assert "'sr' is pinned to 8000" in done.stderr
