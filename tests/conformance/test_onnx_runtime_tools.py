"""Exports after ONNX Runtime's optimiser and quantiser, against ONNX Runtime on the same file."""

import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from tests.conformance.engine import assert_close
from tests.conformance.test_exports import read

NAMES = [
    "torchscript_stacked",
    "torchscript_attention",
    "torchscript_causal",
    "torchscript_cells",
    "dynamo_recogniser",
    "keras_causal",
    "keras_loops",
]
LEVELS = onnxruntime.GraphOptimizationLevel


def session(path, level=LEVELS.ORT_DISABLE_ALL, save_to=""):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = level
    options.optimized_model_filepath = str(save_to)
    return onnxruntime.InferenceSession(path, options)


def compare(engine, path, inputs, tolerance):
    reference = session(path)
    names = [output.name for output in reference.get_outputs()]
    expected = dict(zip(names, reference.run(None, inputs), strict=True))
    assert_close(engine.load(path).run(inputs), expected, tolerance)


def compare_optimised_too(engine, path, inputs, tolerance):
    compare(engine, path, inputs, tolerance)
    optimised = path.with_suffix(".optimised")
    session(path, LEVELS.ORT_ENABLE_EXTENDED, optimised)
    compare(engine, optimised.rename(optimised.with_suffix(".onnx")), inputs, tolerance)


class OneExample(quantization.CalibrationDataReader):
    def __init__(self, inputs):
        self._left = [inputs]

    def get_next(self):
        return self._left.pop() if self._left else None


@pytest.mark.parametrize("name", NAMES)
def test_optimised(engine, name, tmp_path):
    path, inputs, _ = read(name)
    session(path, LEVELS.ORT_ENABLE_EXTENDED, tmp_path / "fused.onnx")
    compare(engine, tmp_path / "fused.onnx", inputs, 1e-5)


# Seven-bit weights, because on some CPUs ONNX Runtime's sums of eight-bit ones saturate.
@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_dynamically_quantised(engine, name, per_channel, tmp_path):
    path, inputs, _ = read(name)
    quantised = tmp_path / "quantised.onnx"
    quantization.quantize_dynamic(
        onnx.load(path), quantised, per_channel=per_channel, reduce_range=True
    )
    compare_optimised_too(engine, quantised, inputs, 1e-3)


@pytest.mark.parametrize("form", quantization.QuantFormat)
@pytest.mark.parametrize("name", NAMES[:-1])
def test_statically_quantised(engine, name, form, tmp_path):
    path, inputs, _ = read(name)
    quantised = tmp_path / "quantised.onnx"
    quantization.quantize_static(
        onnx.load(path),
        quantised,
        OneExample(inputs),
        form,
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )
    # A sum that lands on a half may round to the next of 255 steps.
    compare_optimised_too(engine, quantised, inputs, 1e-2)


@pytest.mark.parametrize("name", NAMES[:-1])
def test_float16(engine, name):
    path, inputs, expected = read(name)
    model = convert_float_to_float16(onnx.load(path), keep_io_types=True)
    assert_close(engine.load(model).run(inputs), expected, 5e-3)
