"""Whole jobs through `runnel run`, beside what users run today."""

import difflib
import json
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

from bench import job_peers
from bench.case import Array, zoo
from bench.contest import Settings
from bench.engine_suites import peer_times
from bench.programs import built, installed
from bench.report import Table
from bench.run import Run, find_case
from bench.transducer_model import Sizes, write_transducer

RATE = 16000
ROUNDS = 3
# Rounding flips a close choice now and then, and more often among random weights in int8.
LEAST_AGREEMENT = 0.5


def fastest(work: Callable[[], object], clock: Callable[[], float] = time.process_time) -> float:
    """CPU seconds."""
    times = []
    for _ in range(ROUNDS):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def agreement(got: Sequence[object], expected: Sequence[object]) -> float:
    return difflib.SequenceMatcher(None, got, expected, autojunk=False).ratio()


class Jobs:
    """Each method adds rows, whose times are microseconds for a second of one stream's audio."""

    def __init__(self, run: Run, table: Table, folder: Path) -> None:
        self.run, self.table, self.folder = run, table, folder
        self.data = zoo()["gtcrn"].parent.parent
        self.speech: Array = soundfile.read(self.data / "audio/speech.wav", dtype="float32")[0]

    def recordings(self, streams: int, seconds: int) -> list[Array]:
        return [np.resize(np.roll(self.speech, -RATE * i), RATE * seconds) for i in range(streams)]

    def time_runnel(
        self, model: Sequence[str | Path], audio: list[Array], rate: int = RATE
    ) -> float:
        """Less a run on a tenth of a second, which is the start-up. Leaves results in `out`."""
        times = []
        for length in rate // 10, len(audio[0]):
            calls = self.folder / "calls"
            shutil.rmtree(calls, ignore_errors=True)
            calls.mkdir()
            for i, samples in enumerate(audio):
                soundfile.write(calls / f"{i}.wav", samples[:length], rate)
            command = [built("runnel"), "run", *model, "--threads=1", f"--input=audio={calls}"]
            command += ["--out", self.folder / "out"]
            times.append(fastest(partial(subprocess.run, command, check=True), children_seconds))
        return 1e6 * (times[1] - times[0]) * rate / (len(audio[0]) - rate // 10) / len(audio)

    def events(self, output: str, stream: int = 0) -> list[dict[str, Any]]:
        lines = (self.folder / f"out/{stream}/{output}.jsonl").read_text(encoding="utf-8")
        return [json.loads(line) for line in lines.splitlines()]

    def add(self, job: str, streams: int, ours: float, peer: str, theirs: float | None) -> None:
        self.table.add(job, streams, ours, peer, theirs, theirs and theirs / ours)

    def check(self, job: str, what: str, share: float, least: float) -> None:
        self.table.note(f"{job}: {share:.1%} of {what} agree with the peer's")
        if not share >= least:
            self.run.fail(self.table, f"{job}: too few {what} agree")

    def speech_events(self) -> None:
        model, seconds = zoo()["silero_v6"] / "model.onnx", 600
        (audio,) = self.recordings(1, seconds)
        ours, theirs = self.time_runnel([model, "--recipe=silero-vad"], [audio]), None
        if self.run.peers:
            best, found = job_peers.detect(model, audio, piece=512)
            spans = [(event["start"], event["end"]) for event in self.events("speech")]
            moments = np.arange(0, seconds, 0.1)
            ours_in, theirs_in = (
                np.any([(start <= moments) & (moments < end) for start, end in each], axis=0)
                for each in (spans, found)
            )
            self.check("speech events", "moments", float(np.mean(ours_in == theirs_in)), 0.85)
            # Longer pieces spare it calls from Python, though they blur its events.
            best = min(best, *(job_peers.detect(model, audio, RATE)[0] for _ in range(ROUNDS)))
            theirs = 1e6 * best / seconds
        self.add("speech events", 1, ours, "sherpa-onnx", theirs)

    def denoising(self) -> None:
        case, frames_in_second = find_case("gtcrn"), RATE / 256
        ours = self.time_runnel([case.model, "--recipe=gtcrn"], self.recordings(1, 240))
        times = {}
        for peer in installed("onnxruntime", "openvino") if self.run.peers else []:
            for frame in peer_times(self.table, peer, case, [1], Settings(self.run.seconds)):
                if frame:
                    times[peer] = frame * frames_in_second
        peer = min(times, key=times.__getitem__, default="-")
        self.add("GTCRN, audio to audio", 1, ours, peer, times.get(peer))

    def transcribe(self, job: str, model: Path, streams: int, seconds: int) -> None:
        audio = self.recordings(streams, seconds)
        ours, theirs = self.time_runnel([model, "--recipe=transducer"], audio), None
        if self.run.peers:
            recogniser = job_peers.Recogniser(model)
            theirs = 1e6 * fastest(partial(recogniser.transcribe, audio)) / streams / seconds
            shares = [
                agreement([event["text"] for event in self.events("tokens", i)], tokens)
                for i, tokens in enumerate(recogniser.tokens)
            ]
            rate = np.mean([len(tokens) for tokens in recogniser.tokens]) / seconds
            what = f"{rate:.1f} tokens a second"
            self.check(f"{job} for {streams}", what, float(np.mean(shares)), LEAST_AGREEMENT)
        self.add(job, streams, ours, "sherpa-onnx", theirs)

    def zipformer(self) -> None:
        for streams in self.run.counts([1, 32]):
            self.transcribe("Zipformer", self.data / "transducer", streams, max(120 // streams, 10))

    def lstm(self) -> None:
        exact = write_transducer(self.folder / "f32", Sizes())
        narrow = shutil.copytree(exact, self.folder / "int8")
        for part in "encoder", "joiner":
            job_peers.quantise(narrow / f"{part}.onnx")
        for streams in self.run.counts([64]):
            self.transcribe("LSTM transducer, float32", exact, streams, 3)
            self.transcribe("LSTM transducer, int8", narrow, streams, 3)

    def resampling(self) -> None:
        pipeline, rate, seconds = self.folder / "convert.pipeline.yaml", 48000, 600
        pipeline.write_text(
            f"input: {{name: audio, sample_rate: {RATE}}}\n"
            "stages: [{name: samples, frame: {window: 1600, hop: 1600}}]\n"
            "outputs: [samples]\n"
        )
        left, right = (job_peers.upsample(x, RATE, rate) for x in self.recordings(2, seconds))
        ours = self.time_runnel([pipeline], [np.stack([left, right], axis=1) / 2], rate)
        job, file = "48 kHz stereo to 16 kHz", self.folder / "calls/0.wav"
        if not self.run.peers:
            return self.add(job, 1, ours, "libsoxr", None)
        convert = partial(job_peers.convert, file, self.folder / "peer.npy", RATE)
        theirs = min(fastest(partial(convert, quality)) for quality in ("MQ", "HQ"))
        expected = np.load(self.folder / "peer.npy")
        got = np.load(self.folder / "out/0/samples.npy").ravel()[: len(expected)]
        self.check(job, "samples", float(np.mean(np.abs(got - expected) < 0.01)), 0.99)
        return self.add(job, 1, ours, "libsoxr", 1e6 * theirs / seconds)


def jobs(run: Run) -> None:
    """Audio in; events, clean audio or text out. Beside sherpa-onnx, other engines and libsoxr."""
    if not zoo():
        print("The jobs are left out: they need the public models.")
        return
    columns = ["job", "streams", "runnel", "peer", "peer's", "ratio"]
    with (
        run.table("Whole jobs: microseconds for a second of audio", columns) as table,
        tempfile.TemporaryDirectory() as folder,
    ):
        each = Jobs(run, table, Path(folder))
        for job in each.speech_events, each.denoising, each.zipformer, each.lstm, each.resampling:
            if run.wants(job.__name__):
                job()
