"""The benchmark's own checks. Nothing here asserts a speed."""

from dataclasses import replace

import pytest

from bench.case import bundled_case
from bench.cells import Cell, cell_case
from bench.contest import NoResultError, Settings, time_runnel
from bench.families import family_case
from bench.scale_suites import DECIDED_BY_DATA, PIXELS, WEIGHTS

AT_ONCE = Settings(seconds=0)


def test_a_cell_agrees_with_onnx_runtime_and_counts_its_work():
    timing = time_runnel(cell_case(Cell("LSTM", 16, steps=3)), 5, AT_ONCE)
    assert timing.multiply_adds == 3 * 4 * 16 * (16 + 16)


def test_a_wrong_output_gives_no_timing():
    case = bundled_case()
    wrong = replace(case, expected={"speech": case.expected["speech"] + 0.01})
    with pytest.raises(NoResultError, match="outputs differ"):
        time_runnel(wrong, 2, AT_ONCE)


@pytest.mark.parametrize("name", ["conv_gru_128x128", "matting_160x120", *DECIDED_BY_DATA])
def test_a_generated_model_agrees_with_onnx_runtime(name, tmp_path):
    case = (PIXELS | DECIDED_BY_DATA)[name](tmp_path / "model.onnx").expect("y")
    time_runnel(case, 1, AT_ONCE)  # Raises if the outputs differ.


@pytest.mark.parametrize(
    "name",
    ["fsmn_long", "attention_short", "dualpath_step", "image_window", "smalllstm_uint8"],
)
def test_a_family_agrees_with_onnx_runtime(name):
    time_runnel(family_case(name, seed=3), 2, AT_ONCE)  # Raises if the outputs differ.


def test_a_load_is_measured_in_a_process_that_holds_the_weights(tmp_path):
    case = WEIGHTS["lstm_17mb_any_steps"](tmp_path / "model.onnx").expect("y")
    timing = time_runnel(case, 1, AT_ONCE)
    assert timing.peak_bytes >= timing.resident_bytes > case.model.stat().st_size
    assert timing.load_cpu_seconds > 0
