"""The ONNX project's node tests: each passes, or is refused for a limit in docs/models.md.

The folder `refused` lists those that are, so that a pass cannot turn into a refusal unseen. With
RUNNEL_UPDATE_REFUSED=1 the test writes the lists anew, and the change shows in the diff.
"""

import os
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

REFUSED = Path(__file__).parent / "refused"
# Each case runs in three forms: by name, the first of its inputs that becomes a constant.
FORMS = {"given": None, "constant_weights": 1, "all_constant": 0}

STATED_LIMITS = re.compile(
    "|".join(
        [
            r"operator \S+ is not supported",
            r"element type \S+ is not supported",
            r"only tensors can enter or leave a model",
            r"float64 .* not supported",
            r"holds a NaN or an infinity",
            r"it is in training mode",
            r"\(NonZero\): input 0 decides a shape",
            r"runtimes disagree",
            r"input 'like' has shape",  # Two old cases break their own declaration.
        ]
    )
)

# These expect float32's rounding noise in results near zero, to the usual absolute bound of 1e-7.
NOISY = re.compile(r"test_(dft_inverse|geglu)")
# These expect another generator's draws. tests/engine/ops/sampling_test.cc checks the distribution.
RANDOM = re.compile(r"test_bernoulli")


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
        if RANDOM.match(case.name):
            assert set(actual.flat) <= {0, 1}
            continue
        if expected.dtype.kind in "iub":
            np.testing.assert_array_equal(actual, expected)
            continue
        # The bounds of ONNX's own runner.
        relative = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
        absolute = 1e-6 if NOISY.match(case.name) else 1e-7
        np.testing.assert_allclose(actual.astype(float), expected.astype(float), relative, absolute)


def forms_of(case):
    for form, first in FORMS.items():
        if first is None:
            yield form, case.model
        elif len(case.inputs) > first and has_only_tensors(case.model):
            yield form, with_constants(case, first)


@pytest.mark.parametrize("source", [debian_cases, package_cases])
def test_each_case_passes_or_is_listed_as_refused_for_a_stated_limit(engine, source):
    if not source():
        pytest.skip("libonnx-testdata is not installed")
    lines, faults = set(), []
    for case in source():
        models, refused = dict(forms_of(case)), []
        for form, model in models.items():
            try:
                check(engine, case, model)
            except Refused as refusal:
                refused.append(form)
                if not STATED_LIMITS.search(str(refusal)):
                    faults.append(f"{case.name}, {form}, was refused: {refusal}")
            except AssertionError as error:
                faults.append(
                    f"{case.name}, {form}, is wrong: {' '.join(str(error).split())[:300]}"
                )
        if refused:
            # A name alone is refused in every form.
            lines.add(case.name if refused == [*models] else " ".join([case.name, *refused]))
    assert not faults, "\n".join(faults)

    path = REFUSED / f"{source.__name__}.txt"
    if os.environ.get("RUNNEL_UPDATE_REFUSED"):
        path.write_text("".join(f"{line}\n" for line in sorted(lines)))
    listed = set(path.read_text().splitlines())
    assert not lines - listed, f"newly refused: {sorted(lines - listed)}"
    assert not listed - lines, (
        f"no longer refused, so remove them from {path}: {sorted(listed - lines)}"
    )
