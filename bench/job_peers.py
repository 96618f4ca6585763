"""The same jobs on sherpa-onnx and libsoxr, each on one thread."""

import time
from pathlib import Path

import numpy as np
import onnx
import sherpa_onnx
import soundfile
import soxr
from onnxruntime import quantization

from bench.case import Array
from bench.transducer_model import PARTS

RATE = 16000


def detect(model: Path, audio: Array, piece: int) -> tuple[float, list[tuple[float, float]]]:
    """CPU seconds, without loading or reading out; and the starts and ends of speech."""
    config = sherpa_onnx.VadModelConfig(sample_rate=RATE, num_threads=1)
    config.silero_vad.model = str(model)
    config.silero_vad.min_silence_duration = 0.1
    detector = sherpa_onnx.VoiceActivityDetector(config, buffer_size_in_seconds=len(audio) / RATE)
    began = time.process_time()
    for start in range(0, len(audio), piece):
        detector.accept_waveform(audio[start : start + piece])
    detector.flush()
    seconds, spans = time.process_time() - began, []
    while not detector.empty():
        segment = detector.front
        spans.append((segment.start / RATE, (segment.start + len(segment.samples)) / RATE))
        detector.pop()
    return seconds, spans


class Recogniser:
    def __init__(self, folder: Path) -> None:
        files = {part: str(next(folder.glob(f"{part}*.onnx"))) for part in PARTS}
        self._recogniser = sherpa_onnx.OnlineRecognizer.from_transducer(
            tokens=str(folder / "tokens.txt"), num_threads=1, **files
        )
        batch_axis = onnx.load(files["encoder"]).graph.input[0].type.tensor_type.shape.dim[0]
        self._batches = batch_axis.dim_value != 1
        # Of the last recordings.
        self.tokens: list[list[str]] = []

    def transcribe(self, recordings: list[Array]) -> None:
        """Batches all that are ready, if the file allows. Else each runs to its end in turn."""
        streams = [self._recogniser.create_stream() for _ in recordings]
        for stream, samples in zip(streams, recordings, strict=True):
            stream.accept_waveform(RATE, samples)
            stream.input_finished()
        for batch in [streams] if self._batches else [[stream] for stream in streams]:
            while ready := list(filter(self._recogniser.is_ready, batch)):
                self._recogniser.decode_streams(ready)
        self.tokens = [
            [token.replace(" ", "▁") for token in self._recogniser.tokens(stream)]
            for stream in streams
        ]


def quantise(model: Path) -> None:
    """In place, as icefall's export does."""
    quantization.quantize_dynamic(
        model, model, op_types_to_quantize=["MatMul"], weight_type=quantization.QuantType.QInt8
    )


def upsample(samples: Array, rate: int, new_rate: int) -> Array:
    return np.asarray(soxr.resample(samples, rate, new_rate))


def convert(source: Path, target: Path, rate: int, quality: str) -> None:
    """Reads, mixes, resamples and writes, a second at a time so that all stays in cache."""
    with soundfile.SoundFile(source) as file:
        resampler = soxr.ResampleStream(file.samplerate, rate, 1, quality=quality)
        pieces = []
        while len(block := file.read(file.samplerate, dtype="float32")):
            mixed = (block[:, 0] + block[:, 1]) * np.float32(0.5)
            pieces.append(resampler.resample_chunk(mixed, last=file.tell() == file.frames))
    np.save(target, np.concatenate(pieces))
