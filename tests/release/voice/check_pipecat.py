import asyncio

import numpy as np
import pytest
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADState
from pipecat.frames.frames import (
    EndFrame,
    FilterEnableFrame,
    InputAudioRawFrame,
    VADUserStartedSpeakingFrame,
)
from pipecat.pipeline.worker import PipelineParams
from pipecat.tests.utils import run_test
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams

import runnel
from examples.voice import pipecat_bot
from runnel.pipecat import Denoiser, Detector
from tests.release.voice.support import cleaned, gtcrn, recording, silero
from tests.support.server_process import serve


def packets(samples, rate):
    return [packet.tobytes() for packet in samples.reshape(-1, rate // 50)]


class Playback(BaseInputTransport):
    """A transport whose caller says these samples, and hangs up."""

    def __init__(self, params, samples):
        super().__init__(params)
        self._samples = samples

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)
        for packet in packets(self._samples, self.sample_rate):
            await self.push_audio_frame(InputAudioRawFrame(packet, self.sample_rate, 1))

    async def process_frame(self, frame, direction):
        if isinstance(frame, EndFrame):
            await self._audio_in_queue.join()
        await super().process_frame(frame, direction)


def through_bot(params, samples, rate):
    async def call():
        bot = pipecat_bot.listener(Playback(params, samples))
        rates = PipelineParams(audio_in_sample_rate=rate)
        return await run_test(bot, frames_to_send=[], pipeline_params=rates, start_timeout=30)

    return asyncio.run(call())[0]


def speaking(analyzer, rate):
    async def listen():
        analyzer.set_sample_rate(rate)
        states = [await analyzer.analyze_audio(p) for p in packets(recording("speech", rate), rate)]
        await analyzer.cleanup()
        return np.array([state in (VADState.SPEAKING, VADState.STOPPING) for state in states])

    return asyncio.run(listen())


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("rate", [8000, 16000, 48000])
def test_a_bot_hears_clean_audio_and_speech(rate, remote, client):
    params = pipecat_bot.transport_params(gtcrn())
    if remote:
        denoiser = Denoiser("denoiser", client=client)
        params = TransportParams(audio_in_enabled=True, audio_in_filter=denoiser)
    noisy = recording("noisy", rate)
    frames = through_bot(params, noisy, rate)
    audio = b"".join(frame.audio for frame in frames if isinstance(frame, InputAudioRawFrame))
    heard = np.frombuffer(audio, np.int16)
    assert len(noisy) - len(heard) < 0.05 * rate
    np.testing.assert_array_equal(heard, cleaned(noisy, rate)[: len(heard)])
    assert any(isinstance(frame, VADUserStartedSpeakingFrame) for frame in frames)


@pytest.mark.parametrize("rate", [8000, 16000, 24000, 44100])
def test_the_detector_agrees_with_pipecats_own(rate, client):
    own = speaking(SileroVADAnalyzer(), 8000 if rate == 8000 else 16000)
    ours = speaking(Detector(silero()), rate)
    print(rate, np.mean(own == ours))
    assert 0.3 < own.mean() < 0.9
    assert np.mean(own == ours) > (0.99 if rate == 16000 else 0.95)
    np.testing.assert_array_equal(speaking(Detector("detector", client=client), rate), ours)


def test_the_detector_forgets_only_while_it_is_quiet():
    def confidences(samples, **options):
        detector = Detector(**options)
        detector.set_sample_rate(16000)
        return [detector.voice_confidence(each.tobytes()) for each in samples.reshape(-1, 512)]

    hiss = np.random.default_rng(0).integers(-300, 300, 512 * 100, np.int16)
    forgetting, keeping = confidences(hiss), confidences(hiss, forget_after=None)
    assert forgetting[:63] == keeping[:63] and forgetting[63] != keeping[63]
    speech = recording("speech", 16000)[: 512 * 60]
    assert confidences(speech, forget_after=0) == confidences(speech, forget_after=None)


def test_a_denoiser_passes_audio_on_while_it_is_off_or_has_no_server():
    packet = recording("noisy", 16000)[:8000].tobytes()

    async def call(denoiser, server):
        await denoiser.start(16000)
        first = await denoiser.filter(packet)
        await denoiser.process_frame(FilterEnableFrame(False))
        assert await denoiser.filter(packet) == packet != first
        await denoiser.process_frame(FilterEnableFrame(True))
        assert await denoiser.filter(packet) == first
        server.process.kill()
        server.process.wait()
        assert await denoiser.filter(packet) == packet
        await denoiser.stop()

    with (
        serve(gtcrn(), "--recipe=gtcrn") as server,
        runnel.connect(server.address, resume_timeout=0.2) as client,
    ):
        asyncio.run(call(Denoiser("gtcrn", client=client), server))


def test_a_model_of_the_wrong_kind_is_refused():
    with pytest.raises(runnel.InvalidArgumentError, match="use a recipe"):
        Denoiser(gtcrn())
