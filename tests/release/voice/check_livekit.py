import asyncio

import numpy as np
import pytest
from livekit import rtc
from livekit.agents import Agent, inference
from livekit.agents.vad import VADEventType
from livekit.agents.voice.io import AudioInput

from examples.voice import livekit_agent
from runnel.livekit import Denoiser, Detector
from tests.release.voice.support import cleaned, gtcrn, recording

# What a room delivers.
RATE, FRAME_MILLISECONDS = 24000, 50


def frames_of(samples, rate=RATE, channels=1, milliseconds=FRAME_MILLISECONDS):
    rows = samples.reshape(-1, rate * milliseconds // 1000)
    return [
        rtc.AudioFrame(row.repeat(channels).tobytes(), rate, channels, len(row)) for row in rows
    ]


def samples_of(frames):
    return np.concatenate([np.frombuffer(frame.data, np.int16) for frame in frames])


def events_of(detector, *segments):
    async def listen():
        stream = detector.stream()
        for frames in segments:
            for frame in frames:
                stream.push_frame(frame)
            stream.flush()
        stream.end_input()
        events = [event async for event in stream]
        await stream.aclose()
        return events

    return asyncio.run(listen())


def facts(event):
    times = event.timestamp, event.speech_duration, event.silence_duration
    runs = event.raw_accumulated_speech, event.raw_accumulated_silence
    audio = bytes(event.frames[0].data)
    return event.type, event.speaking, event.samples_index, *np.round([*times, *runs], 6), audio


def turns(events):
    return [event for event in events if event.type != VADEventType.INFERENCE_DONE]


def test_at_the_models_rate_every_event_is_that_of_livekits_own():
    frames = frames_of(recording("speech", 16000), 16000)
    ours, own = events_of(Detector(), frames), events_of(inference.VAD(), frames)
    assert len(turns(own)) > 6
    assert list(map(facts, ours)) == list(map(facts, own))


@pytest.mark.parametrize(("rate", "channels"), [(8000, 1), (RATE, 1), (44100, 1), (48000, 2)])
def test_at_other_rates_it_finds_the_same_turns(rate, channels, client):
    samples = recording("speech", rate)
    frames = frames_of(samples, rate, channels)
    events = events_of(Detector(), frames)
    ours, own = turns(events), turns(events_of(inference.VAD(), frames_of(samples, rate)))
    assert [event.type for event in ours] == [event.type for event in own]
    np.testing.assert_allclose([e.timestamp for e in ours], [e.timestamp for e in own], atol=0.1)
    judged = samples_of([e.frames[0] for e in events if e.type == VADEventType.INFERENCE_DONE])
    np.testing.assert_array_equal(judged[::channels], samples[: len(judged) // channels])
    remote = events_of(Detector("detector", client=client), frames)
    assert list(map(facts, remote)) == list(map(facts, events))


def test_nothing_is_remembered_past_a_flush():
    frames = frames_of(recording("speech", RATE, seconds=3))
    once = list(map(facts, events_of(Detector(), frames)))
    assert list(map(facts, events_of(Detector(), frames, frames))) == once + once


@pytest.mark.parametrize(
    ("rate", "channels", "milliseconds"), [(RATE, 1, 50), (8000, 1, 20), (44100, 2, 10)]
)
def test_the_denoiser_keeps_each_frames_length_and_leaves_no_gap(rate, channels, milliseconds):
    noisy, denoiser = recording("noisy", rate), Denoiser(gtcrn(), recipe="gtcrn")
    frames = frames_of(noisy, rate, channels, milliseconds)
    processed = [denoiser._process(frame) for frame in frames]
    assert {(f.samples_per_channel, f.num_channels) for f in processed} == {
        (frames[0].samples_per_channel, channels)
    }
    heard, clean = samples_of(processed)[::channels], cleaned(noisy, rate)
    lag = np.flatnonzero(heard)[0] - np.flatnonzero(clean)[0]
    print(rate, lag / rate)
    assert 0 < lag < 0.05 * rate
    np.testing.assert_array_equal(heard[lag:], clean[:-lag])
    denoiser.enabled = False
    assert denoiser._process(frames[0]) is frames[0]


class Microphone(AudioInput):
    """A track in this process, read as a room reads a participant's."""

    def __init__(self, options):
        super().__init__(label="microphone")
        self.speaker = rtc.AudioSource(48000, 1)
        self.stream = rtc.AudioStream.from_track(
            track=rtc.LocalAudioTrack.create_audio_track("microphone", self.speaker),
            sample_rate=options.sample_rate,
            frame_size_ms=options.frame_size_ms,
            noise_cancellation=options.noise_cancellation,
        )
        self.heard = []

    async def __anext__(self):
        self.heard.append((await anext(self.stream)).frame)
        return self.heard[-1]


def test_an_agent_hears_speech_but_not_the_noise_before_it(caplog):
    hiss = np.random.default_rng(0).normal(0, 1000, 2 * 48000).astype(np.int16)
    said = np.concatenate([hiss, recording("speech", 48000, seconds=2), 0 * hiss[:48000]])

    async def call():
        offline = {"turn_detection": "vad", "interruption": {"mode": "vad"}}
        session, states = livekit_agent.session(turn_handling=offline), []
        microphone = session.input.audio = Microphone(livekit_agent.options(gtcrn()).audio_input)
        session.on("user_state_changed", lambda event: states.append(event.new_state))
        await session.start(Agent(instructions=""), record=False)
        for frame in frames_of(said, 48000, milliseconds=10):
            await microphone.speaker.capture_frame(frame)
        await microphone.speaker.wait_for_playout()
        seen = states.copy()
        await session.aclose()
        await microphone.stream.aclose()
        return seen, microphone.heard

    states, heard = asyncio.run(call())
    assert states == ["speaking", "listening"]
    assert {(f.sample_rate, f.samples_per_channel) for f in heard} == {(RATE, 1200)}
    # The hiss was 700 at this rate.
    assert np.std(samples_of(heard)[RATE : RATE * 3 // 2]) < 100
    assert "Frame processing failed" not in caplog.text
