"""Cleans a participant's audio, frame by frame."""

from __future__ import annotations

from livekit import rtc

from runnel._core.voice import ModelSource, VoiceModel
from runnel.blocking import Stream

_SAMPLE_BYTES = 2
_TRIAL_MILLISECONDS = 200


class Denoiser(rtc.FrameProcessor[rtc.AudioFrame]):
    """For one track at a time. Each frame keeps its length, and the audio is late by a fixed time.

    It is always local: LiveKit calls it on the event loop, which must not wait for a server.
    """

    def __init__(self, model: ModelSource, *, recipe: str | None = None) -> None:
        self._model = VoiceModel(model, None, recipe, "audio")
        self._enabled = True
        self._stream: Stream | None = None
        self._format = 0, 0
        self._clean = bytearray()

    @property
    def enabled(self) -> bool:
        return self._enabled

    @enabled.setter
    def enabled(self, value: bool) -> None:
        self._enabled = value
        if not value:
            self._close()

    def _on_stream_info_cleared(self) -> None:
        self._close()

    def _process(self, frame: rtc.AudioFrame) -> rtc.AudioFrame:
        if not self._enabled:
            return frame
        rate, channels = frame.sample_rate, frame.num_channels
        if self._stream is None or self._format != (rate, channels):
            self._clean = bytearray(self._longest_lag(rate) * channels * _SAMPLE_BYTES)
            self._stream, self._format = self._model.open(rate, channels), (rate, channels)
        noisy = bytes(frame.data)
        self._clean += self._model.samples_in(self._stream.send(noisy), channels)
        clean = self._clean[: len(noisy)].rjust(len(noisy), b"\0")
        del self._clean[: len(noisy)]
        processed = rtc.AudioFrame(clean, rate, channels, frame.samples_per_channel)
        processed.userdata.update(frame.userdata)
        return processed

    def _close(self) -> None:
        self._stream = None

    def _longest_lag(self, rate: int) -> int:
        """In samples. It is found by trial, since converting the rate adds to the model's delay."""
        step = max(rate // 1000, 1)
        trial = self._model.open(rate)
        delay = 1000 * self._model.description.delay // self._model.sample_rate
        lag = longest = 0
        for _ in range(delay + _TRIAL_MILLISECONDS):
            answer = self._model.samples_in(trial.send(bytes(step * _SAMPLE_BYTES)), 1)
            lag += step - len(answer) // _SAMPLE_BYTES
            longest = max(longest, lag)
        return longest + step
