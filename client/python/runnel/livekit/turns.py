"""Makes LiveKit's events of the probability of speech in each window."""

from dataclasses import dataclass
from typing import Any

from livekit import rtc
from livekit.agents.vad import VADEvent, VADEventType

_SAMPLE_BYTES = 2


@dataclass(frozen=True)
class Thresholds:
    """With the names, in seconds and probabilities, of LiveKit's own detectors."""

    min_speech_duration: float
    min_silence_duration: float
    prefix_padding_duration: float
    max_buffered_speech: float
    activation_threshold: float
    deactivation_threshold: float


class Turns:
    """For audio of one format. Events carry that audio, whatever the model's rate."""

    def __init__(self, rate: int, channels: int, period: int, model_rate: int) -> None:
        """A window advances by `period` samples at `model_rate`."""
        self.format = rate, channels
        self._period, self._model_rate = period, model_rate
        self._window_seconds = period / model_rate
        self._windows = 0
        # Audio that no window has covered yet; and the speech so far, with its padding.
        self._unjudged = bytearray()
        self._kept = bytearray()
        self._speaking = False
        # Since the last start or end of speech; and of the present run of windows that are alike.
        self._speech_seconds = self._silence_seconds = 0.0
        self._speech_run = self._silence_run = 0.0

    def add_audio(self, samples: bytes) -> None:
        self._unjudged += samples

    def add_window(self, probability: float, seconds: float, limits: Thresholds) -> list[VADEvent]:
        """`seconds` are those that the model took."""
        audio = self._take_window()
        room = self._bytes_in(limits.max_buffered_speech + limits.prefix_padding_duration)
        self._kept += audio[: max(room - len(self._kept), 0)]
        if self._speaking:
            self._speech_seconds += self._window_seconds
        else:
            self._silence_seconds += self._window_seconds
        inference = self._event(
            VADEventType.INFERENCE_DONE,
            audio,
            probability=probability,
            inference_duration=seconds,
            raw_accumulated_speech=self._speech_run,
            raw_accumulated_silence=self._silence_run,
        )
        goes_on = self._speaking and probability > limits.deactivation_threshold
        if goes_on or probability >= limits.activation_threshold:
            return [inference, *self._on_speech(limits)]
        return [inference, *self._on_silence(limits)]

    def _on_speech(self, limits: Thresholds) -> list[VADEvent]:
        self._speech_run, self._silence_run = self._speech_run + self._window_seconds, 0.0
        if self._speaking or self._speech_run < limits.min_speech_duration:
            return []
        self._speaking, self._speech_seconds, self._silence_seconds = True, self._speech_run, 0.0
        return [self._event(VADEventType.START_OF_SPEECH, self._kept)]

    def _on_silence(self, limits: Thresholds) -> list[VADEvent]:
        self._speech_run, self._silence_run = 0.0, self._silence_run + self._window_seconds
        events = []
        if self._speaking and self._silence_run >= limits.min_silence_duration:
            self._speaking, self._silence_seconds = False, self._silence_run
            self._speech_seconds = max(self._speech_seconds - self._silence_run, 0.0)
            events.append(self._event(VADEventType.END_OF_SPEECH, self._kept))
            self._speech_seconds = 0.0
        if not self._speaking:
            excess = len(self._kept) - self._bytes_in(limits.prefix_padding_duration)
            del self._kept[: max(excess, 0)]
        return events

    def _take_window(self) -> bytearray:
        rate, channels = self.format
        before = self._windows * self._period * rate // self._model_rate
        self._windows += 1
        samples = self._windows * self._period * rate // self._model_rate - before
        audio = self._unjudged[: samples * channels * _SAMPLE_BYTES]
        del self._unjudged[: len(audio)]
        return audio

    def _bytes_in(self, seconds: float) -> int:
        rate, channels = self.format
        return int(seconds * rate) * channels * _SAMPLE_BYTES

    def _event(self, kind: VADEventType, audio: bytearray, **more: Any) -> VADEvent:
        rate, channels = self.format
        samples = len(audio) // (channels * _SAMPLE_BYTES)
        return VADEvent(
            type=kind,
            samples_index=self._windows * self._period,
            timestamp=self._windows * self._window_seconds,
            speech_duration=self._speech_seconds,
            silence_duration=self._silence_seconds,
            frames=[rtc.AudioFrame(bytes(audio), rate, channels, samples)],
            speaking=self._speaking,
            **more,
        )
