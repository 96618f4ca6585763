"""Each kind of stage, against NumPy or the library that defines it."""

import kaldi_native_fbank as knf
import numpy as np
import pytest
import soxr

from tests.support.command import noise, runnel, write_gru, write_model

RATES = [8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000, 64000, 88200, 96000]


def pipeline(*stages, outputs, rate=16000):
    lines = "".join(f"  - {{{stage}}}\n" for stage in stages)
    return f"input: {{name: audio, sample_rate: {rate}}}\nstages:\n{lines}outputs: [{outputs}]\n"


def windows(samples, window, hop, count):
    padded = np.concatenate([np.zeros(window - hop), samples, np.zeros(2 * window)])
    return np.stack([padded[i * hop : i * hop + window] for i in range(count)])


def hann(length):
    return np.hanning(length + 1)[:-1]


def assert_close(got, expected, tolerance=1e-5):
    assert got.shape == expected.shape
    assert np.abs(got - expected).max() <= tolerance * max(1, np.abs(expected).max())


@pytest.mark.parametrize(
    ("window", "hop", "size", "taper"),
    [(512, 256, 512, "sqrt_hann"), (400, 160, 512, "hann"), (320, 100, 320, "hamming")],
)
@pytest.mark.parametrize("length", [1, 5003])
def test_a_transform_is_numpys_and_its_inverse_gives_the_input(
    run, window, hop, size, taper, length
):
    x = noise(length) / 4
    stft = f"name: s, stft: {{window: {window}, hop: {hop}, size: {size}, taper: {taper}}}"
    got = run(pipeline(stft, "name: back, istft: s", outputs="s, back"), x)
    weights = {"hann": hann(window), "sqrt_hann": hann(window) ** 0.5}
    weights["hamming"] = 0.08 + 0.92 * hann(window)
    spectra = np.fft.rfft(windows(x, window, hop, len(got["s"])) * weights[taper], size)
    assert_close(got["s"], np.stack([spectra.real, spectra.imag], -1))
    assert_close(got["back"], x)


def test_magnitudes_masks_scaling_and_normalising(run):
    x = noise(640) / 4
    got = run(
        pipeline(
            "name: s, stft: {window: 64, hop: 64, taper: none}",
            "name: size, magnitude: {}",
            "name: real, mask: s",
            "name: complex, from: s, mask: s",
            "name: root, from: s, magnitude: {power: 0.5}",
            "name: logged, log: {floor: 1}",
            "name: even, normalize: {}",
            "name: moved, from: s, normalize: {mean: [1, 2], std: [2, 4]}",
            "name: turned, transpose: {}",
            "name: louder, from: audio, scale: {by: 2, add: 0.25}",
            outputs="real, complex, even, turned, louder",
        ),
        x,
    )
    s = np.fft.rfft(x.reshape(10, 64))
    logged = np.log(np.maximum(np.abs(s) ** 0.5, 1))
    assert_close(got["real"] @ [1, 1j], s * np.abs(s))
    assert_close(got["complex"] @ [1, 1j], s * s)
    even = (logged - logged.mean(1, keepdims=True)) / np.sqrt(logged.var(1, keepdims=True) + 1e-7)
    assert_close(got["even"], even)
    assert_close(got["turned"], np.stack([(s.real - 1) / 2, (s.imag - 2) / 4], 1))
    assert_close(got["louder"], x * 2 + 0.25)


@pytest.mark.parametrize("scale", ["htk", "slaney"])
def test_mel_filters_are_triangles_on_their_scale(run, scale):
    x = noise(4096) / 4
    stages = "name: s, stft: {window: 512, hop: 512}", "name: p, magnitude: {power: 2}"
    got = run(pipeline(*stages, f"name: m, mel: {{bins: 40, scale: {scale}}}", outputs="p, m"), x)
    hertz = np.linspace(0, 8000, 800_001)
    mels = 2595 * np.log10(1 + hertz / 700)
    if scale == "slaney":
        high = 15 + np.log(np.maximum(hertz, 1) / 1000) / (np.log(6.4) / 27)
        mels = np.where(hertz < 1000, hertz / (200 / 3), high)
    corners = np.interp(np.linspace(0, mels[-1], 42), mels, hertz)
    bins = np.fft.rfftfreq(512, 1 / 16000)
    bank = np.stack([np.interp(bins, corners[i : i + 3], [0, 1, 0]) for i in range(40)], 1)
    if scale == "slaney":
        bank *= 2 / (corners[2:] - corners[:-2])
    assert_close(got["m"], got["p"] @ bank)


@pytest.mark.parametrize("snip", [False, True])
@pytest.mark.parametrize(
    ("rate", "length"), [(16000, 8079), (16000, 8080), (8000, 4321), (16000, 100)]
)
def test_the_filter_bank_is_kaldis(run, rate, length, snip):
    x = noise(length) / 4 + 0.1
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.samp_freq = 0, rate
    options.frame_opts.snip_edges = snip
    options.mel_opts.num_bins, options.mel_opts.high_freq = 40, -400
    oracle = knf.OnlineFbank(options)
    oracle.accept_waveform(rate, x.tolist())
    oracle.input_finished()
    expected = np.float32([oracle.get_frame(i) for i in range(oracle.num_frames_ready)])
    stage = f"name: f, fbank: {{bins: 40, high: -400, snip_edges: {snip}}}"
    got = run(pipeline(stage, outputs="f", rate=rate), x, rate=rate)["f"]
    assert len(got) == len(expected)
    if len(expected):
        assert_close(got, expected, 1e-4)


@pytest.mark.parametrize("rate", [rate for rate in RATES if rate != 16000])
def test_resampling_agrees_with_libsoxr_both_ways(run, rate):
    times = np.arange(rate // 2 + 7) / rate
    tones = np.linspace(100, 0.85 * min(rate, 16000) / 2, 9)
    x = np.float32(np.sin(2 * np.pi * np.outer(times, tones)).mean(1) * np.hanning(len(times)))
    stereo = np.stack([x * 1.5, x * 0.5], 1)
    stages = "name: same, scale: 1", "name: inner, frame: 100"
    got = run(pipeline(*stages, outputs="same, inner"), stereo, rate=rate)
    expected = soxr.resample(x, rate, 16000, "VHQ")
    assert_close(got["inner"].ravel()[: len(expected)], expected, 1e-4)
    assert_close(got["same"], x, 1e-4)


def scored(run, scores, stage, outputs):
    """Each score stands for 100 samples."""
    stages = "name: w, frame: 100", "name: p, model: mean.onnx", stage
    return run(pipeline(*stages, outputs=outputs), np.repeat(np.float32(scores), 100))


@pytest.fixture
def mean(tmp_path):
    write_model(tmp_path / "mean.onnx", "m (float[1,n] x) => (float[1,1] y) { y = ReduceMean(x) }")


def spans(events):
    return [(round(event["start"] * 16000), round(event["end"] * 16000)) for event in events]


def test_segments_have_hysteresis_least_lengths_and_padding(run, mean):
    # A pause too short, a score between the levels, a blip, two that share a gap, and an open one.
    scores = [0, 1, 1, 0, 1, 0.4, 0.4, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0]
    scores += [1, 1, 1, 0, 0, 0, 1, 1, 1]
    stage = "name: s, segments: {min_length: 0.0125, min_silence: 0.0125, pad: 0.0125}"
    got = scored(run, scores, stage, "s, s_started, s_dropped")
    assert spans(got["s"]) == [(0, 900), (2200, 2850), (2850, 3300)]
    assert spans(got["s_dropped"]) == [(1300, 1600)]
    assert [round(event["start"] * 16000) for event in got["s_started"]] == [0, 1300, 2200, 2850]


def test_a_long_segment_is_cut(run, mean):
    got = scored(run, [1] * 10, "name: s, segments: {min_length: 0, max_length: 0.025}", "s")
    assert spans(got["s"]) == [(0, 400), (400, 800), (800, 1000)]


def test_a_threshold_holds_off(run, mean):
    stage = "name: t, threshold: {level: 0.7, hold_off: 0.01875, warm_up: 0.00625}"
    got = scored(run, [1, 0.6, 0.75, 1, 1, 1, 0, 0, 0, 1], stage, "t")["t"]
    assert [(round(event["time"] * 16000), event["score"]) for event in got] == [
        (300, 0.75),
        (600, 1),
        (1000, 1),
    ]


def test_a_gated_model_runs_and_counts_only_while_the_gate_is_open(run, mean, tmp_path):
    write_model(
        tmp_path / "count.onnx",
        """c (float[1,200] x, float[1] state_in) => (float[1] y, float[1] state_out) {
            state_out = Add(state_in, one)
            peak = ReduceMax<keepdims = 0>(x)
            y = Max(state_out, peak)
        }""",
        one=np.float32([1]),
    )
    stage = "name: c, from: audio, model: {path: count.onnx, hop: window}, gate: {from: p, hold: 0}"
    got = scored(run, [0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 0], stage, "c")
    assert got["c"].ravel().tolist() == [0, 1, 2, 0, 0, 3, 0]


def test_a_model_joins_signals_of_different_delay(run, tmp_path):
    write_model(
        tmp_path / "two.onnx",
        """t (float[n,50] a, float[50] b) => (float[n,50] less, float[n,50] sum) {
            less = Sub(a, b)
            sum = Add(a, b)
        }""",
    )
    x = noise(3000) / 4
    got = run(
        pipeline(
            "name: s, stft: {window: 256, hop: 64}",
            "name: back, istft: s",
            "name: late, frame: 50",
            "name: early, from: audio, frame: 50",
            "name: both, from: {b: late, a: early}, model: {path: two.onnx, state: none}",
            "name: twice, from: both.sum, overlap_add: {}",
            outputs="both, twice",
        ),
        x,
    )
    assert_close(got["both"], np.zeros((60, 1, 50)))
    assert_close(got["twice"], 2 * x)


def test_a_model_that_looks_a_frame_ahead_gives_aligned_audio(run, tmp_path):
    graph = "m (float[3,33,2] x) => (float[33,2] y) { y = Gather(x, middle) }"
    write_model(tmp_path / "middle.onnx", graph, middle=np.array(1))
    x = noise(1000) / 4
    stages = (
        "name: s, stft: {window: 64, hop: 16}",
        "name: m, model: {path: middle.onnx, hop: 1, lead: 1}",
    )
    assert_close(run(pipeline(*stages, "name: back, istft: s", outputs="back"), x)["back"], x)


def test_state_is_never_shown_a_step_twice(tmp_path):
    write_gru(tmp_path / "gru.onnx")
    stages = "name: a, frame: 4", "name: b, frame: {window: 6, hop: 3}", "name: c, scale: 2"
    path = tmp_path / "a.pipeline.yaml"
    path.write_text(pipeline(*stages, "name: d, model: gru.onnx", outputs="d"))
    assert "overlapping steps twice" in runnel("inspect", path, status=1).stderr
    runnel("inspect", path, "--stage", "d.state=none")
    runnel("inspect", path, "--stage", "b.hop=6")


def test_a_plainly_framed_model_converts_rate_and_channels(run, tmp_path):
    echo = write_model(
        tmp_path / "e.onnx", "e (float[1,80] audio) => (float[1,80] y) { y = Abs(audio) }"
    )
    x = np.float32(np.sin(np.arange(4410) / 9) * np.hanning(4410))
    flags = "--frame", "audio=80:80", "--sample-rate", 16000
    got = run(echo, np.stack([x, x], 1), *flags, rate=44100)["y"].ravel()
    assert_close(got, np.abs(soxr.resample(x, 44100, 16000)), 1e-4)


GOOD = pipeline("name: s, stft: {window: 64, hop: 32}", "name: back, istft: s", outputs="back")


@pytest.mark.parametrize(
    ("old", "new", "line", "says"),
    [
        ("hop: 32", "hop: 65", 3, "from 1 to 64"),
        ("hop: 32", "hop: 32, tapper: hann", 3, "tapper: no such key in stft; expected window"),
        ("hop: 32", "hop: 32, hop: 16", 3, "given twice"),
        (", hop: 32", "", 3, "needs 'hop'"),
        ("hop: 32", "hop: 64", 4, "loses some samples"),
        ("istft: s", "istft: audio", 4, "no stage of stft"),
        ("istft: s", "istf: s", 4, "no such key"),
        ("istft: s", "istft: s, log: {}", 4, "already one of istft"),
        ("istft: s", "istft: s, gate: audio", 4, "only a model"),
        ("istft: s", "istft: s, from: later", 4, "nothing before this is named 'later'"),
        ("istft: s", "segments: {}", 4, "expected one score"),
        ("istft: s", "fbank: {}", 4, "expected audio"),
        ("istft: s", "model: absent.onnx", 4, "cannot read"),
        ("istft: s", "model: narrow.onnx", 4, "takes [1,5], and would get [33,2]"),
        ("name: back", "name: s", 4, "is taken"),
        ("[back]", "[front]", 5, "'front'"),
        ("[back]", "[back", 6, "end of sequence"),
        ("sample_rate: 16000", "sample_rate: fast", 1, "whole number"),
        ("  - {name: s,", "\t- {name: s,", 3, "in '\\t- {name"),
        ("stages", "steps", 2, "no such key"),
    ],
)
def test_a_mistake_is_refused_with_its_line(tmp_path, old, new, line, says):
    write_model(tmp_path / "narrow.onnx", "n (float[1,5] x) => (float[1,5] y) { y = Abs(x) }")
    path = tmp_path / "a.pipeline.yaml"
    path.write_text(GOOD.replace(old, new))
    message = runnel("inspect", path, status=1).stderr
    assert f"{path}:{line}: " in message
    assert says in message


def test_a_file_as_an_editor_saves_it_is_the_same_pipeline(tmp_path):
    path = tmp_path / "a.pipeline.yaml"
    path.write_text(GOOD)
    clean = runnel("inspect", path, "--json").stdout
    retyped = GOOD.replace("hop: 32", "Hop: 32, taper: HANN").replace("\n", "\r\n\r\n")
    path.write_bytes(b"\xef\xbb\xbf# A title\r\n" + retyped.encode())
    assert runnel("inspect", path, "--json").stdout == clean
    assert runnel("inspect", path, "--json", "--stage", "s.hop=16").stdout != clean
