"""A LiveKit agent's ears: `await session().start(agent, room=room, room_options=options(path))`."""

from typing import Any

from livekit.agents import AgentSession, room_io

from runnel.livekit import Denoiser, Detector


def options(gtcrn: str) -> room_io.RoomOptions:
    audio = room_io.AudioInputOptions(noise_cancellation=Denoiser(gtcrn, recipe="gtcrn"))
    return room_io.RoomOptions(audio_input=audio)


def session(**more: Any) -> AgentSession:
    """`more` are the agent's other parts, such as `stt`, `llm` and `tts`."""
    return AgentSession(vad=Detector(), **more)
