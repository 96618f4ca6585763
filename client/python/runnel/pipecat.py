"""A speech detector and a denoiser for Pipecat.

    TransportParams(audio_in_enabled=True, audio_in_filter=Denoiser("gtcrn.onnx", recipe="gtcrn"))
    LLMUserAggregatorParams(vad_analyzer=Detector())

With `client`, the model is a name on that client's servers.
"""

from __future__ import annotations

import asyncio
import logging
from typing import Any

from pipecat.audio.filters.base_audio_filter import BaseAudioFilter
from pipecat.audio.vad.vad_analyzer import VADAnalyzer, VADParams, VADState
from pipecat.frames.frames import FilterControlFrame, FilterEnableFrame

from runnel._core.voice import ModelSource, VoiceModel, detector
from runnel.blocking import Client, Stream
from runnel.errors import RunnelError

_LOG = logging.getLogger("runnel")
# State is forgotten only after this long with a probability below that.
_QUIET_SECONDS = 0.25
_QUIET_PROBABILITY = 0.1


class Detector(VADAnalyzer):
    """Takes the place of SileroVADAnalyzer, at any common rate. By default it runs Pipecat's file.

    Music can leave Silero deaf to the speech that follows. So, as in Pipecat's own, its state
    starts anew every `forget_after` seconds while no one speaks. None turns that off.
    """

    def __init__(
        self,
        model: ModelSource | None = None,
        *,
        client: Client | None = None,
        sample_rate: int | None = None,
        params: VADParams | None = None,
        forget_after: float | None = 2,
    ) -> None:
        super().__init__(sample_rate=sample_rate, params=params)
        self._model = detector(model, client, ("pipecat.audio.vad", "data/silero_vad.onnx"))
        self._window_seconds = (self._model.output.period or 1) / self._model.sample_rate
        self._forget_after = forget_after
        self._stream: Stream | None = None
        self._first_state: dict[str, Any] = {}
        self._confidence = self._remembered_seconds = self._quiet_seconds = 0.0

    def set_sample_rate(self, sample_rate: int) -> None:
        before = self.sample_rate
        super().set_sample_rate(sample_rate)
        if self.sample_rate != before:
            self._stream = None

    def num_frames_required(self) -> int:
        return round(self._window_seconds * int(self.sample_rate))

    async def analyze_audio(self, buffer: bytes) -> VADState:
        # Pipecat hands this to a thread, which takes longer than a local detector does.
        if self._model.remote or not hasattr(self, "_run_analyzer"):
            return await super().analyze_audio(buffer)
        return self._run_analyzer(buffer)

    def voice_confidence(self, buffer: bytes) -> float:
        if self._stream is None:
            self._stream = self._model.open(self.sample_rate)
            self._first_state = self._stream.state()
        # At another rate than the model's, a window may be complete only with the next buffer.
        for probability in self._model.probabilities_in(self._stream.send(buffer)):
            self._confidence = probability
            self._forget_if_due(self._stream)
        return self._confidence

    async def cleanup(self) -> None:
        self._stream = None
        await super().cleanup()

    def _forget_if_due(self, stream: Stream) -> None:
        self._remembered_seconds += self._window_seconds
        quiet = self._confidence < _QUIET_PROBABILITY
        self._quiet_seconds = self._quiet_seconds + self._window_seconds if quiet else 0
        due = self._forget_after is not None and self._remembered_seconds >= self._forget_after
        if due and self._quiet_seconds >= max(_QUIET_SECONDS, self.params.stop_secs):
            stream.set_state(self._first_state)
            self._remembered_seconds = 0


class Denoiser(BaseAudioFilter):
    """For a transport's `audio_in_filter`. It holds back the pipeline's delay, and no more.

    `channels` are the transport's, which Pipecat does not tell a filter. If a server fails the
    stream, the call goes on with its audio as it came, and that is logged.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        recipe: str | None = None,
        client: Client | None = None,
        channels: int = 1,
    ) -> None:
        self._model = VoiceModel(model, client, recipe, "audio")
        self._channels = channels
        self._sample_rate = 0
        self._enabled = True
        self._stream: Stream | None = None

    async def start(self, sample_rate: int) -> None:
        self._sample_rate = sample_rate
        if self._enabled:
            self._stream = await asyncio.to_thread(self._model.open, sample_rate, self._channels)

    async def stop(self) -> None:
        # A stream that is dropped closes itself, and waits for no server.
        self._sample_rate, self._stream = 0, None

    async def process_frame(self, frame: FilterControlFrame) -> None:
        if isinstance(frame, FilterEnableFrame):
            self._enabled = frame.enable
            if not frame.enable:
                self._stream = None
            elif self._stream is None and self._sample_rate:
                await self.start(self._sample_rate)

    async def filter(self, audio: bytes) -> bytes:
        if (stream := self._stream) is None:
            return audio
        if not self._model.remote:
            return self._model.samples_in(stream.send(audio), self._channels)
        try:
            results = await asyncio.to_thread(stream.send, audio)
        except RunnelError as error:
            _LOG.warning("the denoiser is off until it is enabled again: %s", error)
            self._stream = None
            return audio
        return self._model.samples_in(results, self._channels)
