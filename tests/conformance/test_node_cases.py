"""The ONNX project's node tests: each passes, or is refused for a limit in docs/models.md."""

import re
import warnings
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

from tests.conformance.engine import Refused

DEBIAN = Path("/usr/share/libonnx-testdata/data")

STATED_LIMITS = re.compile(
    "|".join(
        [
            r"operator \S+ is not supported",
            r"element type \S+ is not supported",
            r"only tensors can enter or leave a model",
            r"float64 .* not supported",
            r"holds a NaN or an infinity",
            r"it is in training mode",
            r"integer (past|result|too large)",
            r"\(NonZero\): input 0 decides a shape",
            r"runtimes disagree",
            r"input 'like' has shape",  # Two old cases break their own declaration.
        ]
    )
)

# These expect float32's rounding noise in results near zero, to the usual absolute bound of 1e-7.
NOISY = re.compile(r"test_(dft_inverse|geglu)")


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list


def has_only_tensors(model):
    return all(v.type.HasField("tensor_type") for v in [*model.graph.input, *model.graph.output])


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


@cache
def debian_cases():
    cases = []
    for path in sorted(DEBIAN.glob("node/*/model.onnx")):
        model = onnx.load(path)
        inputs, outputs = (
            [as_array(onnx.load_tensor(file)) for file in sorted(path.parent.glob(f"*_0/{kind}_*"))]
            if has_only_tensors(model)
            else []
            for kind in ("input", "output")
        )
        cases.append(Case(path.parent.name, model, inputs, outputs))
    return cases


@cache
def package_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        collected = collect_testcases(None)
    return [
        Case(case.name, case.model, *([*map(as_array, side)] for side in case.data_sets[0]))
        for case in collected
    ]


def as_declared(declared, value):
    """Older cases keep bfloat16 in uint16 arrays."""
    dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
    array = np.asarray(value)
    return array.view(dtype) if array.dtype == np.uint16 else array


def with_constants(case, first):
    """Turns the inputs from `first` on into initializers."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for declared, value in zip(model.graph.input[first:], case.inputs[first:], strict=True):
        tensor = numpy_helper.from_array(as_declared(declared, value), declared.name)
        model.graph.initializer.append(tensor)
    return model


def check(engine, case, model):
    engine.load(model)
    inputs = zip(model.graph.input, case.inputs, strict=True)
    found = engine.run({declared.name: as_declared(declared, value) for declared, value in inputs})
    for declared, value in zip(model.graph.output, case.outputs, strict=True):
        actual, expected = found[declared.name], as_declared(declared, value)
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
            continue
        # The bounds of ONNX's own runner.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        absolute = 1e-6 if NOISY.match(case.name) else 1e-7
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), relative, absolute)


@pytest.mark.parametrize("first", [None, 1, 0], ids=["given", "constant_weights", "all_constant"])
@pytest.mark.parametrize("source", [debian_cases, package_cases])
def test_each_case_passes_or_meets_a_stated_limit(engine, source, first):
    if not source():
        pytest.skip("libonnx-testdata is not installed")
    passed, refused, faults = 0, 0, []
    for case in source():
        if first is not None and (len(case.inputs) <= first or not has_only_tensors(case.model)):
            continue
        try:
            check(engine, case, case.model if first is None else with_constants(case, first))
            passed += 1
        except Refused as refusal:
            refused += 1
            if not STATED_LIMITS.search(str(refusal)):
                faults.append(f"{case.name} was refused: {refusal}")
        except AssertionError as error:
            faults.append(f"{case.name} is wrong: {' '.join(str(error).split())[:300]}")
    print(f"{passed} passed, {refused} refused")
    assert not faults, "\n".join(faults)
    assert passed > refused
