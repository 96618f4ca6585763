"""Trains the bundled voice-activity detector, and writes vad.onnx and speech.wav beside itself.

apt-get install espeak-ng flite && pip install torch scipy onnx && python -m examples.vad.train
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from scipy.io import wavfile
from torch import Tensor, nn

from examples.vad import synthesis
from examples.vad.synthesis import CHUNK, RATE, Random

FOLDER = Path(__file__).parent
BANDS, TAPS, HIDDEN = 40, 160, 64
CLIP = 200 * CHUNK


def filter_bank() -> Tensor:
    """Cosine, then sine filters on the mel scale, with shorter windows for the wider bands."""
    centres = 700 * (np.geomspace(1 + 100 / 700, 1 + 7000 / 700, BANDS) - 1)
    widths = np.minimum(TAPS, 1.5 * RATE / np.gradient(centres))[:, None]
    time = np.arange(TAPS) - (TAPS - 1) / 2
    windows = np.cos(np.pi * np.clip(time / widths, -0.5, 0.5)) ** 2 / widths
    waves = windows * np.exp(2j * np.pi * centres[:, None] * time / RATE)
    return torch.tensor(np.concatenate([waves.real, waves.imag])[:, None].round(9)).float()


class Detector(nn.Module):
    """Takes 20 ms of audio and the state; gives the probability of speech and the next state."""

    def __init__(self) -> None:
        super().__init__()
        self.filters = filter_bank()
        self.mix = nn.Linear(BANDS, 48)
        self.gru = nn.GRU(48, HIDDEN)
        self.decide = nn.Linear(HIDDEN, 1)

    def features(self, audio: Tensor) -> Tensor:
        bands = nn.functional.conv1d(audio.unsqueeze(1), self.filters, stride=32)
        power = (bands * bands).mean(dim=2)
        return torch.log(power[:, :BANDS] + power[:, BANDS:] + 1e-10) * 0.25 + 3.5

    def logits(self, features: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        hidden, next_state = self.gru(torch.relu(self.mix(features)), state)
        return self.decide(hidden), next_state

    def forward(self, audio: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        logits, next_state = self.logits(self.features(audio).unsqueeze(0), state)
        return torch.sigmoid(logits[0]), next_state


def make_clips(model: Detector, count: int, random: Random) -> tuple[Tensor, Tensor]:
    """Features [chunks, clips, bands] and labels [chunks, clips, 1], from fresh phrases."""
    phrases = [synthesis.random_phrase(random) for _ in range(count // 8)]
    features, labels = [], []
    for _ in range(count):
        talk, truth = synthesis.random_talk(phrases, CLIP, random)
        speaks = random.random() < 0.8
        noise = synthesis.random_noise(CLIP, random) * 10 ** (-random.uniform(-2, 35) / 20)
        audio = synthesis.unit(talk * speaks + noise) * 10 ** (random.uniform(-50, -14) / 20)
        if random.random() < 0.03:
            audio, speaks = audio * 0, False
        features.append(model.features(torch.tensor(audio).reshape(-1, CHUNK)))
        labels.append(torch.tensor(truth & speaks).float()[:, None])
    return torch.stack(features, dim=1), torch.stack(labels, dim=1)


def train(model: Detector, features: Tensor, labels: Tensor, steps: int) -> None:
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 8e-3, total_steps=steps)
    state = torch.zeros(1, 48, HIDDEN)
    for _ in range(steps):
        clips = torch.randint(features.shape[1], (state.shape[1],))
        # Most clips start from another's state, since a live stream runs for hours.
        state = state.detach() * (torch.rand(state.shape[1], 1) < 0.7)
        logits, state = model.logits(features[:, clips], state)
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy_with_logits(logits, labels[:, clips]).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def export(model: Detector) -> None:
    batch_axes = {"audio": 0, "speech": 0, "state": 1, "next_state": 1}
    torch.onnx.export(
        model,
        (torch.zeros(1, CHUNK), torch.zeros(1, 1, HIDDEN)),
        FOLDER / "vad.onnx",
        input_names=["audio", "state"],
        output_names=["speech", "next_state"],
        dynamic_axes={name: {axis: "batch"} for name, axis in batch_axes.items()},
        opset_version=17,
        dynamo=False,
    )
    exported = onnx.load(FOLDER / "vad.onnx")
    onnx.helper.set_model_props(exported, {"sample_rate": str(RATE)})
    onnx.save(exported, FOLDER / "vad.onnx")


def record(random: Random) -> None:
    """Writes eight seconds: three phrases, and beeps and knocks as loud as they are."""
    audio = 0.004 * synthesis.hiss(8 * RATE, random)
    beep = np.sin(2 * np.pi * 880 * np.arange(RATE // 2) / RATE)
    sounds = {
        0.5: synthesis.say("Runnel keeps every stream.", "en-us+m3"),
        2.7: beep,
        3.6: synthesis.say("Can you hear me?", "en-gb+f2"),
        5.1: synthesis.knocks(RATE // 2, random),
        6.2: synthesis.say("Loud and clear.", "en-us+m3"),
    }
    for second, sound in sounds.items():
        audio[int(second * RATE) :][: len(sound)] += 0.06 * sound
    wavfile.write(FOLDER / "speech.wav", RATE, (audio.clip(-1, 1) * 32767).astype(np.int16))


def main() -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    model = Detector()
    train(model, *make_clips(model, 4000, random), steps=1900)
    features, labels = make_clips(model, 300, random)
    right = (model.logits(features)[0] > 0) == labels.bool()
    print(f"{right.float().mean():.1%} of chunks right on new synthesised clips")
    export(model)
    record(np.random.default_rng(1))


if __name__ == "__main__":
    main()
