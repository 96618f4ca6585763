"""Integers of every size, float64 and ai.onnx.ml's preprocessing, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

from tests.conformance.engine import Refused, assert_close

RANDOM = np.random.default_rng(3)


def model_of(op, inputs, constants=(), domain="", **attributes):
    names = [*inputs]
    declared = [
        onnx.helper.make_tensor_value_info(
            name, onnx.helper.np_dtype_to_tensor_dtype(value.dtype), value.shape
        )
        for name, value in inputs.items()
        if name not in constants
    ]
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, names, ["y"], domain=domain, **attributes)],
        op,
        declared,
        [onnx.ValueInfoProto(name="y")],
        [onnx.numpy_helper.from_array(inputs[name], name) for name in constants],
    )
    opsets = [onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid("ai.onnx.ml", 1)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8)


def run_both(engine, op, inputs, constants=(), **attributes):
    model = model_of(op, inputs, constants, **attributes)
    given = {name: value for name, value in inputs.items() if name not in constants}
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, given)
    return engine.load(model).run(given)["y"], expected


def large(dtype, *shape):
    """Of every size that `dtype` has, and never zero."""
    if np.dtype(dtype).kind == "f":
        return RANDOM.normal(size=shape) * 10.0 ** RANDOM.integers(-3, 12, shape)
    limits = np.iinfo(dtype)
    values = RANDOM.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return values >> RANDOM.integers(0, limits.bits - 3, shape, dtype) | dtype(2)


@pytest.mark.parametrize("constants", ["", "b", "ab"])
@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64, np.float64])
@pytest.mark.parametrize("op", ["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less"])
def test_arithmetic_is_exact(engine, op, dtype, constants):
    a, b = large(dtype, 5, 9), large(dtype, 9)
    attributes = {"fmod": 1} if (op, dtype) == ("Mod", np.float64) else {}
    found, expected = run_both(engine, op, {"a": a, "b": b}, constants, **attributes)
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float64])
def test_neighbours_are_told_apart(engine, dtype):
    x = np.array([[2, 0, 3, 1]], dtype) + dtype(2**30 if dtype == np.int32 else 2**52)
    for op, more, attributes in [
        ("Equal", {"b": x[:, :1]}, {}),
        ("ArgMax", {}, {"axis": 1}),
        ("ReduceMin", {}, {}),
        ("CumSum", {"axis": np.array(1)}, {}),
        ("Clip", {"low": x[0, 3], "high": x[0, 0]}, {}),
        ("Gather", {"index": np.array([3, -2])}, {"axis": 1}),
        ("MatMul", {"b": np.array([[1], [-1], [1], [-1]], dtype)}, {}),
        ("Cast", {}, {"to": onnx.TensorProto.UINT8 if dtype != np.float64 else 7}),
        ("Cast", {}, {"to": onnx.TensorProto.FLOAT}),
    ]:
        inputs = {"x": x} | {name: np.asarray(value) for name, value in more.items()}
        found, expected = run_both(engine, op, inputs, **attributes)
        np.testing.assert_array_equal(found, expected, op, strict=True)


def test_a_power_of_integers_is_exact(engine):
    inputs = {"a": np.array([3, -7, 1, 2]), "b": np.array([39, 21, -5, -1])}
    found = engine.load(model_of("Pow", inputs)).run(inputs)["y"]
    assert found.tolist() == [3**39, (-7) ** 21, 1, 0]


def test_sums_of_many_bytes_are_exact(engine):
    a, b = (RANDOM.integers(200, 256, shape, np.uint8) for shape in [(2, 1500), (1500, 3)])
    found = engine.load(model_of("MatMulInteger", {"a": a, "b": b}, "b")).run({"a": a})["y"]
    np.testing.assert_array_equal(found, np.int32(a) @ np.int32(b), strict=True)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "reason"),
    [
        ("Div", {"a": np.array([1]), "b": np.array([0])}, {}, "division by zero"),
        ("Cast", {"x": np.array([2.0**31])}, {"to": onnx.TensorProto.INT32}, "does not fit int32"),
        ("Conv", {"x": np.ones((1, 1, 3)), "w": np.ones((1, 1, 2))}, {}, r"\(Conv\): float64"),
    ],
)
def test_what_has_no_exact_result_is_refused(engine, op, inputs, attributes, reason):
    with pytest.raises(Refused, match=reason):
        engine.load(model_of(op, inputs, **attributes)).run(inputs)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64, np.int32])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Scaler", {"offset": [20.0], "scale": [0.25]}),
        ("Scaler", {"offset": [1.0, -2.0, 3.5], "scale": [2.0, 0.5, -1.0]}),
        *(("Normalizer", {"norm": norm}) for norm in ["MAX", "L1", "L2"]),
    ],
)
def test_scaler_and_normalizer(engine, op, attributes, dtype):
    x = np.array([[3, -40, 7], [0, 0, 0], [-5, -2, -9]], dtype)
    found, expected = run_both(engine, op, {"x": x}, domain="ai.onnx.ml", **attributes)
    assert_close({"y": found}, {"y": expected}, 1e-6)


@pytest.mark.parametrize(
    ("missing", "dtype", "attributes"),
    [
        (np.nan, np.float32, {"imputed_value_floats": [1.0, 2.0], "replaced_value_float": np.nan}),
        (0, np.float32, {"imputed_value_floats": [7.0], "replaced_value_float": 0.0}),
        (2**60, np.int64, {"imputed_value_int64s": [2**55 + 1, 5], "replaced_value_int64": 2**60}),
    ],
)
def test_imputer(engine, missing, dtype, attributes):
    x = np.array([[missing, 4], [2**60 + 1, missing]], dtype)
    found, expected = run_both(engine, "Imputer", {"x": x}, domain="ai.onnx.ml", **attributes)
    np.testing.assert_array_equal(found, expected, strict=True)
