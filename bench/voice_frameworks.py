"""Prints, as JSON, what detection costs Pipecat and LiveKit Agents for each window.

It runs in an environment that has the frameworks, and takes a recording at 16 kHz.
"""

import asyncio
import json
import sys
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from typing import Any

import numpy as np
import soundfile
import soxr
from livekit import rtc
from livekit.agents import inference, vad
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADAnalyzer

import runnel.livekit
import runnel.pipecat
from bench.rounds import best_of

RATE, WINDOW = 16_000, 512
ROOM_RATE, ROOM_FRAME = 24_000, 1200
ROUNDS = 15


class NoModel(VADAnalyzer):
    def num_frames_required(self) -> int:
        return WINDOW

    def voice_confidence(self, buffer: bytes) -> float:
        return 0


async def analyse(analyzer: VADAnalyzer, packets: list[bytes]) -> None:
    for packet in packets:
        await analyzer.analyze_audio(packet)


async def detect(detector: vad.VAD, frames: list[rtc.AudioFrame]) -> None:
    stream = detector.stream()
    for frame in frames:
        stream.push_frame(frame)
    stream.end_input()
    kinds = {event.type async for event in stream}
    await stream.aclose()
    assert vad.VADEventType.START_OF_SPEECH in kinds


def main(recording: str) -> None:
    samples = soundfile.read(recording, dtype="int16")[0]
    samples = np.resize(samples, 8 * RATE)
    loop = asyncio.new_event_loop()

    def times(jobs: Mapping[str, Callable[[], Coroutine[Any, Any, None]]]) -> dict[str, float]:
        rivals = {k: lambda job=job: loop.run_until_complete(job()) for k, job in jobs.items()}
        return best_of(rivals, len(samples) // WINDOW, ROUNDS)

    packets = [packet.tobytes() for packet in samples.reshape(-1, RATE // 50)]
    analyzers = {"runnel": runnel.pipecat.Detector(), "none": NoModel(), "own": SileroVADAnalyzer()}
    for analyzer in analyzers.values():
        analyzer.set_sample_rate(RATE)
    room = soxr.resample(samples, RATE, ROOM_RATE).reshape(-1, ROOM_FRAME)
    frames = [rtc.AudioFrame(each.tobytes(), ROOM_RATE, 1, ROOM_FRAME) for each in room]
    detectors = {"runnel": runnel.livekit.Detector(), "own": inference.VAD()}
    figures = {
        "pipecat": times({k: partial(analyse, each, packets) for k, each in analyzers.items()}),
        "livekit": times({k: partial(detect, each, frames) for k, each in detectors.items()}),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1])
