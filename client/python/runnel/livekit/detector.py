"""Finds speech in a participant's audio."""

from __future__ import annotations

import asyncio
import time
from dataclasses import replace

from livekit import rtc
from livekit.agents import vad

from runnel._core.voice import ModelSource, VoiceModel, detector
from runnel.blocking import Client, Stream
from runnel.livekit.turns import Thresholds, Turns

_BUNDLED = "livekit.plugins.silero", "resources/silero_vad.onnx"
# Windows that may run before the event loop's other tasks have a turn.
_WINDOWS_IN_TURN = 32


class Detector(vad.VAD):
    """Takes the place of LiveKit's own, with its options and defaults, for any number of sessions.

    By default it runs the file of livekit-plugins-silero. With `client`, the model is a name on
    that client's servers.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        *,
        client: Client | None = None,
        min_speech_duration: float = 0.05,
        min_silence_duration: float = 0.25,
        prefix_padding_duration: float = 0.5,
        max_buffered_speech: float = 60,
        activation_threshold: float = 0.5,
        deactivation_threshold: float | None = None,
    ) -> None:
        self._model = detector(model, client, _BUNDLED)
        interval = (self._model.output.period or 1) / self._model.sample_rate
        super().__init__(capabilities=vad.VADCapabilities(update_interval=interval))
        if deactivation_threshold is None:
            deactivation_threshold = max(activation_threshold - 0.15, 0.01)
        self.thresholds = Thresholds(
            min_speech_duration=min_speech_duration,
            min_silence_duration=min_silence_duration,
            prefix_padding_duration=prefix_padding_duration,
            max_buffered_speech=max_buffered_speech,
            activation_threshold=activation_threshold,
            deactivation_threshold=deactivation_threshold,
        )

    @property
    def model(self) -> str:
        return self._model.description.name

    @property
    def provider(self) -> str:
        return "runnel"

    @property
    def min_silence_duration(self) -> float:
        return self.thresholds.min_silence_duration

    def update_options(self, **thresholds: float) -> None:
        """Streams that are open follow too."""
        self.thresholds = replace(self.thresholds, **thresholds)

    def stream(self) -> vad.VADStream:
        return _DetectorStream(self, self._model)


class _DetectorStream(vad.VADStream):
    def __init__(self, owner: Detector, model: VoiceModel) -> None:
        self._owner = owner
        self._model = model
        super().__init__(owner)

    async def _main_task(self) -> None:
        model = self._model
        segment: tuple[Stream, Turns] | None = None
        windows = 0
        async for frame in self._input_ch:
            if not isinstance(frame, rtc.AudioFrame):
                segment = None  # A flush, after which nothing is remembered.
                continue
            if segment is None or segment[1].format != (frame.sample_rate, frame.num_channels):
                segment = await self._begin(frame.sample_rate, frame.num_channels)
            windows += await self._judge(bytes(frame.data), *segment)
            if windows >= _WINDOWS_IN_TURN and not model.remote:
                windows = 0
                await asyncio.sleep(0)

    async def _begin(self, rate: int, channels: int) -> tuple[Stream, Turns]:
        model = self._model
        stream = await asyncio.to_thread(model.open, rate, channels)
        return stream, Turns(rate, channels, model.output.period or 1, model.sample_rate)

    async def _judge(self, samples: bytes, stream: Stream, turns: Turns) -> int:
        """Returns the windows that the samples complete."""
        start = time.perf_counter()
        if self._model.remote:
            results = await asyncio.wrap_future(stream.submit(samples))
        else:
            results = stream.send(samples)
        seconds = time.perf_counter() - start
        turns.add_audio(samples)
        probabilities = self._model.probabilities_in(results)
        for probability in probabilities:
            share = seconds / len(probabilities)
            for event in turns.add_window(probability, share, self._owner.thresholds):
                self._event_ch.send_nowait(event)
        return len(probabilities)
