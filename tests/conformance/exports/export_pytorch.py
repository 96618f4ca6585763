"""Writes the torchscript_* and dynamo_* models here. Needs torch, onnx and onnxscript.

python -m tests.conformance.exports.export_pytorch [NAME...]
"""

import sys

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import rnn

from tests.conformance.exports.cases import FOLDER, save

STEPS = 12


class Stacked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 6, num_layers=2, batch_first=True)
        self.gru = nn.GRU(6, 5, batch_first=True)
        self.head = nn.Sequential(nn.LayerNorm(5), nn.Linear(5, 2), nn.GELU())

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(self.lstm(x)[0])[0])


class StackedWithState(Stacked):
    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        y, (h, c) = self.lstm(x, (h, c))
        return y, h, c


class Elman(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.rnn = nn.RNN(3, 5, num_layers=2, nonlinearity="relu", batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.rnn(x)[0]


class Projected(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(3, 6, proj_size=4, batch_first=True)

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        y, (h, c) = self.lstm(x, (h, c))
        return y, h, c


class ProjectedByHand(Projected):
    """The same layer, step by step, since neither exporter can write proj_size."""

    def forward(self, x: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        w, r, w_bias, r_bias, projection = self.lstm.all_weights[0]
        steps = []
        for row in x.unbind(1):
            sums = functional.linear(row, w, w_bias) + functional.linear(h, r, r_bias)
            i, f, g, o = sums.chunk(4, 2)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            h = functional.linear(o.sigmoid() * c.tanh(), projection)
            steps.append(h)
        return torch.cat(steps, 1), h, c


class Attention(nn.Module):
    """Bidirectional, and pooled by attention."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(3, 4, num_layers=2, bidirectional=True, batch_first=True)
        self.attend = nn.MultiheadAttention(8, 2, batch_first=True)
        self.score = nn.Linear(8, 1)

    def forward(self, x: Tensor) -> Tensor:
        y = self.gru(x)[0]
        y = y + self.attend(y, y, y, need_weights=False)[0]
        weights = self.score(y).squeeze(2).softmax(1)
        return torch.einsum("bt,btf->bf", weights, y).log_softmax(1)


class Packed(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20, 3, padding_idx=0)
        self.lstm = nn.LSTM(3, 4, bidirectional=True, batch_first=True)

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        packed = rnn.pack_padded_sequence(self.embed(tokens), lengths, True, enforce_sorted=False)
        y, (h, _) = self.lstm(packed)
        return rnn.pad_packed_sequence(y, batch_first=True)[0], torch.cat([h[0], h[1]], 1)


class Masked(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed = nn.Embedding(20, 3)
        self.gru = nn.GRU(3, 4, batch_first=True)

    def forward(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, ...]:
        y = self.gru(self.embed(tokens))[0]
        past = torch.arange(y.shape[1])[None] >= lengths[:, None]
        peak = y.masked_fill(past[..., None], -torch.inf).amax(1)
        return peak, y[torch.arange(y.shape[0]), lengths - 1]


class Cells(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTMCell(3, 6)
        self.gru = nn.GRUCell(6, 6)
        self.head = nn.Linear(6, 2)

    def forward(self, x: Tensor, a: Tensor, b: Tensor, d: Tensor) -> tuple[Tensor, ...]:
        a, b = self.lstm(x[:, 0], (a, b))
        d = self.gru(a, d)
        return self.head(d)[:, None], a, b, d


class ScriptedLoop(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.from_input = nn.Linear(3, 5)
        self.from_state = nn.Linear(5, 5)

    def forward(self, x: Tensor) -> Tensor:
        h = torch.zeros(x.size(0), 5)
        steps = []
        for t in range(x.size(1)):
            h = torch.tanh(self.from_input(x[:, t]) + self.from_state(h))
            steps.append(h)
        return torch.stack(steps, 1)


class CausalConvolution(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = nn.Conv1d(3, 4, 3)
        self.norm = nn.BatchNorm1d(4)
        nn.init.uniform_(self.norm.running_mean)
        self.second = nn.Conv1d(4, 4, 2, dilation=3, padding=3, groups=4)
        self.gru = nn.GRU(4, 5, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.first(functional.pad(x.transpose(1, 2), (2, 0)))).relu()
        y = functional.elu(self.second(y)[:, :, :-3])
        return self.gru(y.transpose(1, 2))[0]


class Denoiser(nn.Module):
    """An encoder and a decoder over time and frequency, round a GRU along each."""

    def __init__(self) -> None:
        super().__init__()
        self.encode = nn.Sequential(
            nn.ConstantPad2d((0, 0, 1, 0), 0), nn.Conv2d(1, 4, (2, 3), (1, 2), (0, 1)), nn.PReLU(4)
        )
        self.across = nn.GRU(4, 2, bidirectional=True, batch_first=True)
        self.along = nn.GRU(8, 8, batch_first=True)
        self.grouped = nn.Parameter(torch.randn(2, 4, 4) / 2)
        self.decode = nn.ConvTranspose2d(4, 1, (2, 3), (1, 2), (0, 1))

    def forward(self, x: Tensor) -> Tensor:
        batch, steps, _ = x.shape
        y = self.encode(x[:, None]).permute(0, 2, 3, 1)
        y = self.across(y.reshape(-1, 2, 4))[0]
        y = self.along(y.reshape(batch, steps, 8))[0].reshape(batch, steps, 2, 4)
        y = torch.einsum("btgi,gih->btgh", y, self.grouped).permute(0, 3, 1, 2)
        return x * self.decode(y)[:, 0, :-1].sigmoid()


class Recogniser(nn.Module):
    """Reads a line of text, which is as wide as it likes."""

    def __init__(self) -> None:
        super().__init__()
        self.look = nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1),
            nn.InstanceNorm2d(4, affine=True),
            nn.Hardswish(),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.Upsample(scale_factor=(1, 2), mode="bilinear"),
            nn.AvgPool2d((3, 1), 1, (1, 0)),
        )
        self.lstm = nn.LSTM(4, 3, bidirectional=True, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.lstm(self.look(x[:, None]).mean(3).transpose(1, 2))[0].softmax(2)


class Spectrogram(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("window", torch.hann_window(8))
        self.gru = nn.GRU(5, 4, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        bins = torch.stft(x.flatten(1), 8, 4, window=self.window, return_complex=False)
        return self.gru((bins.square().sum(3) + 1e-3).log().transpose(1, 2))[0]


def signal(steps: int = STEPS) -> dict[str, Tensor]:
    return {"x": torch.randn(1, steps, 3)}


def text() -> dict[str, Tensor]:
    return {"tokens": torch.randint(1, 20, (3, 7)), "lengths": torch.tensor([4, 7, 1])}


def state(**shapes: tuple[int, ...]) -> dict[str, Tensor]:
    return {name: torch.zeros(shape) for name, shape in shapes.items()}


BOTH = ["torchscript", "dynamo"]
# The module, its inputs, the names of its outputs, and the exporters that can write it.
CASES = {
    "stacked": (Stacked, signal, ["y"], BOTH),
    "state": (
        StackedWithState,
        lambda: signal() | state(h=(2, 1, 6), c=(2, 1, 6)),
        ["y", "hn", "cn"],
        BOTH,
    ),
    "elman": (Elman, signal, ["y"], BOTH),
    "proj_size": (
        Projected,
        lambda: signal(2) | state(h=(1, 1, 4), c=(1, 1, 6)),
        ["y", "first", "second"],
        ["dynamo"],
    ),
    "projected": (
        ProjectedByHand,
        lambda: signal(2) | state(h=(1, 1, 4), c=(1, 1, 6)),
        ["y", "first", "second"],
        BOTH,
    ),
    "attention": (Attention, signal, ["y"], BOTH),
    "packed": (Packed, text, ["y", "last"], ["torchscript"]),
    "masked": (Masked, text, ["peak", "last"], BOTH),
    "cells": (
        Cells,
        lambda: signal(1) | state(a=(1, 6), b=(1, 6), d=(1, 6)),
        ["y", "p", "q", "r"],
        BOTH,
    ),
    "loop": (lambda: torch.jit.script(ScriptedLoop()), signal, ["y"], ["torchscript"]),
    "causal": (CausalConvolution, signal, ["y"], BOTH),
    "denoiser": (Denoiser, signal, ["y"], BOTH),
    "recogniser": (Recogniser, signal, ["y"], BOTH),
    "spectrogram": (Spectrogram, signal, ["y"], ["torchscript"]),
}


def export(name: str, exporter: str) -> None:
    make_module, make_inputs, output_names, _ = CASES[name]
    torch.manual_seed(0)
    module, inputs = make_module().eval(), make_inputs()
    first = next(iter(inputs))
    has_time = inputs[first].shape[1] > 2
    if exporter == "dynamo":
        time = {1: torch.export.Dim.AUTO} if has_time else None
        options = {"dynamic_shapes": [time] + [None] * (len(inputs) - 1), "external_data": False}
    else:
        options = {"dynamic_axes": {first: {1: "time"}} if has_time else {}, "opset_version": 17}
    torch.onnx.export(
        module,
        tuple(inputs.values()),
        FOLDER / f"{exporter}_{name}.onnx",
        input_names=list(inputs),
        output_names=output_names,
        dynamo=exporter == "dynamo",
        verbose=False,
        **options,
    )
    results = module(*inputs.values())
    results = results if isinstance(results, tuple) else (results,)
    save(
        f"{exporter}_{name}",
        {key: value.numpy() for key, value in inputs.items()},
        {key: value.detach().numpy() for key, value in zip(output_names, results, strict=True)},
    )


if __name__ == "__main__":
    for case in sys.argv[1:] or CASES:
        for each in CASES[case][3]:
            export(case, each)
