"""Trains a GRU to warn of a failing pump, and exports it as it is: no state inputs, no batch.

Writes pump.onnx, readings.csv and PyTorch's own answers, expected.csv, beside itself.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parent


class Pump(nn.Module):
    """From [1, time, 3] readings to [1, time, 1] probabilities of a fault."""

    def __init__(self) -> None:
        super().__init__()
        self.gru = nn.GRU(3, 16, batch_first=True)
        self.decide = nn.Linear(16, 1)

    def forward(self, readings: Tensor) -> Tensor:
        return torch.sigmoid(self.decide(self.gru(readings)[0]))


def simulate(onsets: Tensor) -> tuple[Tensor, Tensor]:
    """200 readings for each pump. A fault shifts them by less than their noise."""
    faulty = (torch.arange(200) >= onsets[:, None]).float()[..., None]
    return torch.randn(len(onsets), 200, 3) + faulty * torch.tensor([0.8, 0.5, -0.6]), faulty


def main() -> None:
    torch.manual_seed(0)
    model = Pump()
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(150):
        readings, faulty = simulate(torch.randint(300, (32,)))
        optimiser.zero_grad()
        nn.functional.binary_cross_entropy(model(readings), faulty).backward()
        optimiser.step()

    readings = simulate(torch.tensor([120]))[0].round(decimals=3)
    torch.onnx.export(
        model,
        (readings,),
        FOLDER / "pump.onnx",
        input_names=["readings"],
        output_names=["fault"],
        dynamic_axes={"readings": {1: "time"}, "fault": {1: "time"}},
        dynamo=False,
    )
    header = "vibration,temperature,pressure"
    np.savetxt(FOLDER / "readings.csv", readings[0], "%.3f", ",", header=header, comments="")
    np.savetxt(FOLDER / "expected.csv", model(readings)[0].detach(), "%.6f")


if __name__ == "__main__":
    main()
