"""The front of a Pipecat bot: its transport cleans the audio, and speech is found in that."""

from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.audio.vad_processor import VADProcessor
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_transport import TransportParams

from runnel.pipecat import Denoiser, Detector


def transport_params(gtcrn: str) -> TransportParams:
    return TransportParams(audio_in_enabled=True, audio_in_filter=Denoiser(gtcrn, recipe="gtcrn"))


def listener(transport_input: BaseInputTransport) -> Pipeline:
    """Speech recognition and the rest of the bot go after it."""
    return Pipeline([transport_input, VADProcessor(vad_analyzer=Detector())])
