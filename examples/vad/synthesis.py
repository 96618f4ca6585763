"""Synthesises speech and noise at 16 kHz, and labels the speech. Needs espeak-ng and flite."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal
from scipy.io import wavfile

Samples = NDArray[np.float32]
Random = np.random.Generator

RATE = 16_000
CHUNK = 320

FLITE_VOICES = ["awb", "kal16", "rms", "slt"]
ESPEAK_LANGUAGES = ["en-us", "en-gb", "de", "es", "fr", "it", "pl", "sv"]
ESPEAK_VARIANTS = ["m1", "m3", "m7", "f1", "f2", "f4", "klatt", "klatt3"]
WORDS = """
about after again always answer because before between bridge brought busy call change children
coffee could country different early enough evening every family father few first friend garden
good happy have hello here house how idea just kitchen language letter little long machine many
measure money morning mother music never no nothing number often okay only open other people
perhaps picture please question quickly really river said school seven she should sister six
something station story street sure thanks that there think three through today together usually
very village voice walk want water weather well what where why window with would yellow yes you
"""


def say(text: str, voice: str, speed: float = 1.0) -> Samples:
    """Speaks `text` at unit loudness. `speed` moves pitch and formants too."""
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "speech.wav")
        flite = ["flite", "-voice", voice, "-t", text, "-o", path]
        espeak = ["espeak-ng", "-v", voice, "-w", path, text]
        subprocess.run(flite if voice in FLITE_VOICES else espeak, check=True)
        rate, samples = wavfile.read(path)
    return unit(signal.resample_poly(samples.astype(float), 40, round(40 * speed * rate / RATE)))


def random_phrase(random: Random) -> Samples:
    text = " ".join(random.choice(WORDS.split(), random.integers(1, 12)))
    espeak = f"{random.choice(ESPEAK_LANGUAGES)}+{random.choice(ESPEAK_VARIANTS)}"
    voice = random.choice(FLITE_VOICES) if random.random() < 0.65 else espeak
    return say(text + random.choice([".", "?"]), voice, random.uniform(0.8, 1.25))


def unit(samples: NDArray[np.floating]) -> Samples:
    return np.asarray(samples / (samples.std() + 1e-9), np.float32)


def label(speech: Samples) -> NDArray[np.bool_]:
    """Whether each chunk of clean speech is part of a phrase. Pauses under 0.2 s are."""
    loud = speech.reshape(-1, CHUNK).std(axis=1) > 0.05
    return np.asarray(loud | ndimage.binary_closing(loud, np.ones(10)))


def colour(samples: NDArray[np.floating], random: Random, tilt: float) -> Samples:
    """Applies a random smooth response. `tilt` is 0 for level, 1 for pink and 2 for brown."""
    spectrum = np.fft.rfft(samples)
    octaves = np.log2(np.linspace(40, RATE / 2, len(spectrum)) / 40)
    decibels = np.interp(octaves, np.arange(9), random.normal(0, 5, 9)) - 3 * tilt * octaves
    if random.random() < 0.2:
        decibels[octaves > random.uniform(6.4, 7.5)] -= 50
    return unit(np.fft.irfft(spectrum * 10 ** (decibels / 20)))


def reverberate(samples: Samples, random: Random) -> Samples:
    time = np.arange(RATE // 4) / RATE
    room = random.normal(0, random.uniform(0, 0.08), len(time))
    room *= np.exp(-time / random.uniform(0.01, 0.06))
    room[0] = 1
    return unit(signal.fftconvolve(samples, room)[: len(samples)])


def hiss(length: int, random: Random) -> Samples:
    return colour(random.normal(size=length), random, random.uniform(-0.3, 2.2))


def gusts(length: int, random: Random) -> Samples:
    knots = random.normal(0, 0.8, random.integers(3, 25))
    swell = np.exp(np.interp(np.linspace(0, len(knots), length), np.arange(len(knots)), knots))
    return unit(hiss(length, random) * swell)


def strikes(length: int, random: Random) -> NDArray[np.float64]:
    """An envelope of sudden starts that die away."""
    starts = np.zeros(length)
    starts[random.integers(0, length, random.integers(2, 20))] = 1
    decay = np.exp(-1 / (RATE * random.uniform(0.003, 0.15)))
    return np.asarray(signal.lfilter([1], [1, -decay], starts))


def knocks(length: int, random: Random) -> Samples:
    return unit(hiss(length, random) * strikes(length, random))


def tones(length: int, random: Random) -> Samples:
    """A hum, beeps or a tune."""
    notes = random.uniform(50, 700) * 2 ** (random.integers(0, 13, random.integers(1, 20)) / 12)
    phase = 2 * np.pi * np.cumsum(notes[np.arange(length) * len(notes) // length]) / RATE
    sound = np.sum([np.sin(k * phase) / k for k in range(1, random.integers(2, 9))], axis=0)
    return colour(sound * (strikes(length, random) if random.random() < 0.5 else 1), random, 0)


def bursts(length: int, random: Random) -> Samples:
    """Tones or hiss, switched on and off at the pace of words."""
    beep = np.sin(2 * np.pi * random.uniform(200, 3000) * np.arange(length) / RATE)
    sound = [beep, beep, tones(length, random), hiss(length, random)][random.integers(4)]
    switches = np.sort(random.integers(0, length, random.integers(2, 12)))
    return unit(sound * (np.searchsorted(switches, np.arange(length)) % 2))


def random_noise(length: int, random: Random) -> Samples:
    kind = [hiss, hiss, gusts, knocks, tones, bursts][random.integers(6)]
    return unit(kind(length, random) + hiss(length, random) * 10 ** random.uniform(-2.5, -0.3))


def random_talk(
    phrases: list[Samples], length: int, random: Random
) -> tuple[Samples, NDArray[np.bool_]]:
    """Phrases and pauses as a microphone in a room hears them, and their labels."""
    clean = np.zeros(length, np.float32)
    start = int(random.uniform(0, 0.5) * length)
    while start < length:
        phrase = phrases[random.integers(len(phrases))][: length - start]
        clean[start : start + len(phrase)] = phrase * random.uniform(0.6, 1.5)
        start += len(phrase) + int(random.exponential(0.6) * RATE)
    return reverberate(colour(clean, random, random.uniform(-0.7, 0.4)), random), label(clean)
