"""The benchmark's own checks. Nothing here asserts a speed."""

from dataclasses import replace

import pytest

from bench.case import bundled_case
from bench.cells import Cell, cell_case
from bench.contest import NoResultError, Settings, time_runnel

AT_ONCE = Settings(seconds=0)


def test_a_cell_agrees_with_onnx_runtime_and_counts_its_work():
    timing = time_runnel(cell_case(Cell("LSTM", 16, steps=3)), 5, AT_ONCE)
    assert timing.multiply_adds == 3 * 4 * 16 * (16 + 16)


def test_a_wrong_output_gives_no_timing():
    case = bundled_case()
    wrong = replace(case, expected={"speech": case.expected["speech"] + 0.01})
    with pytest.raises(NoResultError, match="outputs differ"):
        time_runnel(wrong, 2, AT_ONCE)
