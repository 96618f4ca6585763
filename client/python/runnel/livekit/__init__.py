"""A speech detector and a denoiser for LiveKit Agents.

session = AgentSession(vad=Detector())
AudioInputOptions(noise_cancellation=Denoiser("gtcrn.onnx", recipe="gtcrn"))
"""

from runnel.livekit.denoiser import Denoiser
from runnel.livekit.detector import Detector

__all__ = ["Denoiser", "Detector"]
