"""Pipelines through each subcommand."""

import csv
import json
import re
import subprocess
import time

import numpy as np
import pytest
import soundfile

from bench.transducer_model import Sizes, write_transducer
from tests.pipelines.calls import WORDS, at_rate, contents, events
from tests.support.command import SPEECH, VAD, runnel, save
from tests.support.server_process import RUNNEL, serve

AUDIO = f"--input=audio={SPEECH}"


def assert_finds_the_phrases(segments):
    assert len(segments) == len(WORDS)
    assert all(s["start"] < word < s["end"] for s, word in zip(segments, WORDS, strict=True))


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def transducer(tmp_path_factory):
    sizes = Sizes(layers=1, width=32, hidden=32, feed_forward=32, tokens=20, blank_bias=0.5)
    folder = write_transducer(tmp_path_factory.mktemp("asr") / "asr", sizes)
    tokens = (folder / "tokens.txt").read_text(encoding="utf-8")
    (folder / "tokens.txt").write_text(tokens.replace("w", '<é,"'), encoding="utf-8")
    return folder


def test_each_kind_of_output_has_its_files(pipeline, tmp_path):
    runnel("run", pipeline, AUDIO, "--out", tmp_path)
    files = ["clean.npy", "clean.wav", "probability.npy", "speech.csv", "speech.jsonl"]
    assert sorted(path.name for path in tmp_path.iterdir()) == files
    speech, clean = soundfile.read(SPEECH)[0], np.load(tmp_path / "clean.npy")
    assert clean.dtype == np.float32
    np.testing.assert_allclose(clean, speech, atol=0.05 * np.abs(speech).max())
    np.testing.assert_array_equal(soundfile.read(tmp_path / "clean.wav")[0], clean)
    segments = events(tmp_path / "speech.jsonl")
    assert_finds_the_phrases(segments)
    assert [
        {k: float(v) for k, v in row.items()} for row in table(tmp_path / "speech.csv")
    ] == segments

    runnel("run", pipeline, AUDIO, "--out", tmp_path, "--format=csv")
    rows, probability = table(tmp_path / "probability.csv"), np.load(tmp_path / "probability.npy")
    assert len(probability) == -(-len(speech) // 320)
    np.testing.assert_allclose([float(row["time"]) for row in rows], 0.02 * np.arange(len(rows)))
    np.testing.assert_array_equal(np.float32([r["probability"] for r in rows]), probability.ravel())


def test_a_folder_of_mixed_recordings_gives_the_same_files_every_way(pipeline, server, tmp_path):
    (calls := tmp_path / "calls").mkdir()
    kinds = {"a.wav": (8000, 1), "b.flac": (44100, 2), "c.ogg": (22050, 1), "d.aiff": (96000, 3)}
    for name, (rate, channels) in kinds.items():
        soundfile.write(calls / name, np.tile(at_rate(rate)[:, None], channels), rate)
    soundfile.write(calls / "none.wav", np.zeros(0), 16000)
    soundfile.write(calls / "slow.wav", np.zeros(100), 50)
    ways = {
        "batch": ["run", pipeline],
        "cut": ["run", pipeline, "--chunk=4321", "--threads=1"],
        "served": ["stream", server.address, "call", "--streams=3"],
    }
    for way, command in ways.items():
        done = runnel(*command, f"--input=audio={calls}", "--out", tmp_path / way, status=1)
        assert re.search(r"slow\.wav: .*\b50 Hz", done.stderr) and "1 of 6 files" in done.stderr
        assert contents(tmp_path / way) == contents(tmp_path / "batch")
    for name, (rate, _) in kinds.items():
        clean = soundfile.info(tmp_path / "batch" / name[0] / "clean.wav")
        assert (clean.samplerate, clean.channels) == (rate, 1)
        assert clean.frames == soundfile.info(calls / name).frames
        if rate > 8000:
            assert_finds_the_phrases(events(tmp_path / "batch" / name[0] / "speech.jsonl"))
    assert np.load(tmp_path / "batch/none/clean.npy").shape == (0,)
    assert events(tmp_path / "batch/none/speech.jsonl") == []


def test_arrays_hold_samples_channels_or_several_streams(pipeline, tmp_path):
    def run(name, array):
        file = save(tmp_path / f"{name}.npy", array)
        runnel("run", pipeline, f"--input=audio={file}", "--out", tmp_path / name)
        return np.load(tmp_path / name / "clean.npy"), events(tmp_path / name / "speech.jsonl")

    speech = at_rate(16000)[:48000]
    clean, segments = run("mono", speech)
    assert len(clean) == len(speech) and segments
    np.testing.assert_array_equal(run("stereo", np.stack([speech, speech], axis=1))[0], clean)
    both, all_segments = run("two", np.stack([0 * speech, speech]).reshape(2, 30, -1))
    np.testing.assert_array_equal(both, [0 * clean, clean])
    assert all_segments == [{"stream": 1} | segment for segment in segments]


def test_live_audio_gets_its_events_before_it_ends(pipeline):
    command = [RUNNEL, "run", pipeline, "--input=audio=-", "--raw=s16", "--output=speech"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(soundfile.read(SPEECH, 3 * 16000, dtype="int16")[0].tobytes())
        process.stdin.flush()
        (segment,) = json.loads(process.stdout.readline())["outputs"]["speech"]
        process.communicate()
    assert segment["start"] < WORDS[0] < segment["end"]
    assert process.returncode == 0


def test_a_stages_setting_is_overridden_by_a_flag(pipeline, tmp_path):
    runnel("run", pipeline, AUDIO, "--stage=speech.threshold=0", "--out", tmp_path)
    assert len(events(tmp_path / "speech.jsonl")) == 1
    assert "nowhere" in runnel("inspect", pipeline, "--stage=nowhere.a=1", status=1).stderr
    assert "STAGE.KEY=VALUE" in runnel("inspect", pipeline, "--stage=a=1", status=2).stderr


def test_a_framed_model_takes_other_rates_and_channels(tmp_path):
    soundfile.write(tmp_path / "in.wav", np.tile(at_rate(44100)[:, None], 2), 44100, "FLOAT")
    scores = []
    for file in SPEECH, tmp_path / "in.wav":
        flags = ["--frame=audio=320:320", "--pad", "--out", tmp_path]
        runnel("run", VAD, f"--input=audio={file}", *flags)
        scores.append(np.load(tmp_path / "speech.npy"))
    assert scores[0].shape == scores[1].shape
    assert np.mean((scores[0] > 0.5) == (scores[1] > 0.5)) > 0.98


def test_text_comes_as_a_table_a_transcript_and_subtitles(transducer, tmp_path):
    runnel("run", transducer, "--recipe=transducer", AUDIO, "--out", tmp_path)
    tokens, said = events(tmp_path / "tokens.jsonl"), events(tmp_path / "utterances.jsonl")
    assert [row["text"] for row in table(tmp_path / "tokens.csv")] == [t["text"] for t in tokens]
    assert '<é,"' in said[0]["text"]

    def text(ending):
        return (tmp_path / f"utterances.{ending}").read_text(encoding="utf-8")

    def times(each):
        return f"00:00:{each['start']:06.3f} --> 00:00:{each['end']:06.3f}"

    assert text("txt").splitlines() == [each["text"] for each in said]
    assert text("srt") == "".join(
        f"{i + 1}\n{times(each).replace('.', ',')}\n{each['text']}\n\n"
        for i, each in enumerate(said)
    )
    assert text("vtt") == "WEBVTT\n\n" + "".join(
        f"{times(each)}\n{each['text'].replace('<', '&lt;')}\n\n" for each in said
    )
    assert not (tmp_path / "tokens.srt").exists()

    soundfile.write(nothing := tmp_path / "nothing.wav", np.zeros(0), 16000)
    runnel("run", transducer, "--recipe=transducer", f"--input=audio={nothing}", "--out", tmp_path)
    assert (text("txt"), text("srt"), text("csv")) == ("", "", "start,end,text\n")


def test_serving_a_recipes_folder_without_it_names_the_recipe(transducer):
    def log_of(*arguments):
        try:
            with serve(*arguments) as server:
                return server.log()
        except RuntimeError as did_not_start:
            return str(did_not_start)

    for folder in transducer, transducer.parent:
        advice = f"{transducer} is taken for 3 separate models.*load it with --recipe transducer"
        assert re.search(advice, log_of(folder))
    with serve(transducer, "--recipe=transducer") as server:
        assert "fits a recipe" not in server.log()


def test_each_stages_time_is_counted(server):
    def times():
        series = r'^runnel_stage_seconds_total\{model="call",stage="(\w+)"\} (\S+)$'
        return {k: float(v) for k, v in re.findall(series, server.page("/metrics"), re.MULTILINE)}

    before, started = times(), time.monotonic()
    runnel("stream", server.address, "call", AUDIO)
    elapsed = time.monotonic() - started
    spent = {stage: seconds - before.get(stage, 0) for stage, seconds in times().items()}
    assert spent.keys() == {"spectrum", "masked", "clean", "windows", "probability", "speech"}
    assert all(seconds > 0 for seconds in spent.values())
    # One stream's stages run one at a time.
    assert sum(spent.values()) < elapsed


def test_a_printed_recipe_runs_as_the_recipe_does(transducer, tmp_path):
    names = ["dtln", "fastenhancer", "gtcrn", "openwakeword", "silero-vad", "transducer"]
    assert sorted(runnel("recipe").stdout.split()) == names
    assert all("stages:" in runnel("recipe", name).stdout for name in names)
    assert "silero-vad" in runnel("recipe", "silero", status=1).stderr
    assert "--recipe transducer" in runnel("run", transducer, AUDIO, status=1).stderr
    file = tmp_path / "mine.pipeline.yaml"
    file.write_text(runnel("recipe", "transducer", transducer).stdout)
    expected = runnel("run", transducer, "--recipe=transducer", AUDIO).stdout
    assert runnel("run", file, AUDIO).stdout == expected != ""


def test_inspect_shows_stages_delay_and_profile(pipeline):
    names = ["spectrum", "masked", "clean", "windows", "probability", "speech"]
    report = json.loads(runnel("inspect", pipeline, "--json", "--profile").stdout)
    stages = {stage["name"]: stage for stage in report["stages"]}
    assert [name for name in stages if name in names] == names
    assert stages["spectrum"]["kind"] == "stft"
    assert stages["probability"]["microseconds"] > 0 and stages["probability"]["steps"]
    assert report["name"] == "call" and 256 <= report["delay"] < 1600
    assert [each["content"] for each in report["outputs"]] == ["audio", "rows", "events"]
    text = runnel("inspect", pipeline).stdout
    assert all(name in text for name in names) and f"{report['delay']} samples" in text


def test_compare_measures_each_kind_of_output(pipeline):
    report = json.loads(runnel("compare", pipeline, AUDIO, "--precision=bf16", "--json").stdout)
    exact, narrow = report["precisions"]
    assert exact["microseconds_per_chunk"] > 0
    if "not_narrowed" in narrow:
        pytest.skip(narrow["not_narrowed"])
    clean, probability, speech = narrow["outputs"]
    assert clean["same_decisions"] is None and speech["largest_error"] is None
    assert 0 < probability["largest_error"] < 0.1 and probability["same_decisions"] > 0.98
    assert speech["same_decisions"] > 0.3


def test_load_sends_real_time_packets(server):
    flags = ["--streams=3", "--rate=25", "--warmup=0s", "--duration=400ms", "--json"]
    report = json.loads(runnel("load", server.address, "call", *flags).stdout)
    assert report["errors"] == 0 and report["chunks_in_all"] + report["unsent"] == 30
