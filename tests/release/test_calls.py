"""Denoising and detection at full size, with GTCRN and Silero VAD."""

from tests.pipelines.calls import at_rate, check_calls_outlive_a_replica
from tests.support.command import shared

PIPELINE = """\
input: {name: audio, sample_rate: 16000}
stages:
  - {name: spectrum, stft: {window: 512, hop: 256, taper: sqrt_hann}}
  - {name: masked, model: gtcrn.onnx}
  - {name: clean, istft: spectrum}
  - {name: windows, frame: {window: 576, hop: 512}}
  - {name: probability, model: {path: silero_vad.onnx, set: {sr: 16000}}}
  - {name: speech, segments: {}}
outputs: [clean, speech]
"""


def test_500_calls_lose_no_sample_or_event_when_a_replica_is_killed(tmp_path):
    (tmp_path / "gtcrn.onnx").symlink_to(shared("zoo/gtcrn/model.onnx"))
    (tmp_path / "silero_vad.onnx").symlink_to(shared("zoo/silero_v6/model.onnx"))
    (tmp_path / "call.pipeline.yaml").write_text(PIPELINE)
    speech = at_rate(8000, shared("audio/speech.wav"))
    check_calls_outlive_a_replica(tmp_path / "call.pipeline.yaml", speech, 500, 5, tmp_path)
