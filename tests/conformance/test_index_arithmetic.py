"""Nodes that work out positions or lengths, drawn where rounding decides, against ONNX Runtime.

Where the framework that exported a file computed otherwise, it is followed instead.
RUNNEL_INDEX_DRAWS sets the draws for each family.
"""

import os

import numpy as np
import onnxruntime
import pytest
from onnx import numpy_helper

from tests.conformance.engine import Refused, assert_close
from tests.conformance.test_drawn_nodes import Draw, single_node

DRAWS = int(os.environ.get("RUNNEL_INDEX_DRAWS", 100))
MODES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FLOOR = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


def ramp(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


def awkward_scale(draw):
    return draw.pick(
        1 / draw.int(2, 12), draw.int(1, 40) / 10, draw.int(1, 9) / draw.int(1, 9), 1.005
    )


def target(draw, x):
    """Resize's scales and sizes, one of which is None."""
    if draw.int(0, 1):
        return [np.float32([1, 1, *(awkward_scale(draw) for _ in x.shape[2:])]), None]
    return [None, np.int64([*x.shape[:2], *draw.ints(x.ndim - 2, 1, 70)])]


def nearest(draw):
    x = ramp(1, 1, *draw.ints(draw.int(1, 2), 12, 90))
    attributes = {
        "coordinate_transformation_mode": draw.pick(*MODES),
        "nearest_mode": draw.pick(*ROUNDINGS),
    }
    return "Resize", [x, None, *target(draw, x)], attributes


def blended(draw):
    x = draw.floats(1, 2, *draw.ints(2, 12, 30))
    attributes = {"coordinate_transformation_mode": draw.pick(*MODES)} | draw.pick(
        {"mode": "linear", "antialias": draw.int(0, 1)},
        {
            "mode": "cubic",
            "cubic_coeff_a": draw.pick(-0.5, -0.75),
            "exclude_outside": draw.int(0, 1),
        },
    )
    return "Resize", [x, None, *target(draw, x)], attributes


def cropped(draw):
    x = ramp(1, 1, *draw.ints(2, 4, 41))
    starts, ends = (np.divide(draw.ints(2, *tenths), 10) for tenths in [(-2, 4), (5, 12)])
    region = np.float32([0, 0, *starts, 1, 1, *ends])
    attributes = {
        "coordinate_transformation_mode": "tf_crop_and_resize",
        "mode": draw.pick("nearest", "linear"),
        "extrapolation_value": -7.0,
    }
    # ONNX Runtime forgets to crop an axis that keeps its size.
    sizes = [
        size + (size == old) for size, old in zip(draw.ints(2, 1, 21), x.shape[2:], strict=True)
    ]
    return "Resize", [x, region, None, np.int64([1, 1, *sizes])], attributes


def same_aspect(draw):
    attributes = {
        "axes": [2, 3],
        "keep_aspect_ratio_policy": draw.pick("not_larger", "not_smaller"),
    }
    x = ramp(1, 1, *draw.ints(2, 10, 30))
    return "Resize", [x, None, None, np.int64(draw.ints(2, 4, 30))], attributes


def float_range(draw):
    step = draw.pick(0.01, 0.1, 0.3, 0.7, 1 / 3, 0.025, 1, 2.5) * draw.pick(1, -1)
    start = draw.pick(0, 0, draw.int(-30, 30) / 10)
    limit = round(start + step * draw.int(0, 300), 6)
    return "Range", [*np.float32([start, limit, step])], {}


def integer_range(draw):
    dtype = draw.pick(np.int32, np.int64)
    return "Range", [*dtype([*draw.ints(2, -40, 40), draw.pick(-7, -2, -1, 1, 3, 50)])], {}


def strided_window(draw, axes):
    return {"kernel_shape": draw.ints(axes, 1, 4), "strides": draw.ints(axes, 1, 9)}


def pooled(draw):
    axes = draw.int(1, 2)
    attributes = strided_window(draw, axes)
    pads = [draw.int(0, size - 1) for size in attributes["kernel_shape"] * 2]
    attributes |= draw.pick(
        {"auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER")},
        {"auto_pad": "VALID"},
        {"pads": pads, "ceil_mode": draw.int(0, 1)},
    )
    x = draw.floats(1, 2, *draw.ints(axes, 4, 24))
    return draw.pick(
        ("MaxPool", [x], attributes, 2),
        ("AveragePool", [x], attributes | {"count_include_pad": draw.int(0, 1)}),
        ("LpPool", [x], attributes),
    )


def convolved(draw):
    axes = draw.int(1, 2)
    attributes = strided_window(draw, axes) | {"auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER")}
    x = draw.floats(1, 2, *draw.ints(axes, 1, 24))
    return "Conv", [x, draw.floats(3, 2, *attributes["kernel_shape"])], attributes


def transposed(draw):
    attributes = strided_window(draw, 1)
    size, (kernel,), (stride,) = draw.int(1, 9), *attributes.values()
    whole = (size - 1) * stride + kernel
    stated = {"output_shape": [max(whole + draw.int(-3, stride - 1), 1)]}
    same = {
        "auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER"),
        "output_padding": [draw.int(0, stride - 1)],
    }
    # With a kernel below the stride, ONNX Runtime's SAME is shorter than the specification's.
    attributes |= draw.pick(stated, same) if kernel >= stride else stated
    return "ConvTranspose", [draw.floats(1, 2, size), draw.floats(2, 3, kernel)], attributes


def split(draw):
    parts = draw.int(2, 5)
    return (
        "Split",
        [ramp(2, draw.int(parts * parts, 40))],
        {"axis": -1, "num_outputs": parts},
        parts,
    )


def sliced(draw):
    far = [-(2**63), -(2**31), 2**31 - 2, 2**63 - 2]
    start, end = (draw.pick(draw.int(-12, 12), draw.pick(*far)) for _ in range(2))
    step = draw.pick(1, 2, 5, -1, -2, -5, 2**40)
    return "Slice", [ramp(9), *np.int64([[start], [end], [0], [step]])], {}


def padded(draw):
    pads = np.int64([0, draw.int(-3, 6), 0, draw.int(-3, 6)])
    return "Pad", [ramp(2, draw.int(7, 12)), pads], {"mode": draw.pick("reflect", "edge", "wrap")}


def rounded(draw):
    x, y = (
        np.float32(draw.ints(12, -40, 40)) / 4,
        np.float32(draw.ints(12, 1, 30)) / draw.pick(10, -4),
    )
    return draw.pick(
        ("Round", [x], {}),
        ("Cast", [x], {"to": draw.pick(6, 7, 9)}),
        ("Mod", [x, y], {"fmod": 1}),
        ("Mod", [np.int64(x * 4), np.int64(y * 10 + 0.5 * np.sign(y))], {"fmod": draw.int(0, 1)}),
        ("OneHot", [x, np.float32(draw.int(20, 40) / 4), np.float32([0, 1])], {}),
        ("QuantizeLinear", [x, np.float32(draw.pick(0.1, 0.5, 0.3)), np.int8(draw.int(-3, 3))], {}),
    )


def rearranged(draw):
    block, mode = draw.int(2, 3), draw.pick("DCR", "CRD")
    flags = {"exclusive": draw.int(0, 1), "reverse": draw.int(0, 1)}
    return draw.pick(
        ("DepthToSpace", [ramp(1, 2 * block**2, 2, 3)], {"blocksize": block, "mode": mode}),
        ("SpaceToDepth", [ramp(1, 2, 2 * block, 3 * block)], {"blocksize": block}),
        ("Trilu", [ramp(2, 3, 5) + 1, np.int64(draw.int(-6, 6))], {"upper": draw.int(0, 1)}),
        ("EyeLike", [ramp(3, 5)], {"k": draw.int(-6, 6)}),
        ("CumSum", [ramp(3, 5), np.int64(draw.int(-2, 1))], flags),
        ("Tile", [ramp(2, 3), np.int64(draw.ints(2, 0, 3))], {}),
        ("Shape", [ramp(2, 3, 4)], {"start": draw.int(-5, 5), "end": draw.int(-5, 5)}),
    )


def windows(draw):
    kind = draw.pick("Hann", "Hamming", "Blackman")
    return f"{kind}Window", [np.int64(draw.int(2, 50))], {"periodic": draw.int(0, 1)}


FAMILIES = [nearest, blended, cropped, same_aspect, float_range, integer_range, pooled, convolved]
FAMILIES += [transposed, split, sliced, padded, rounded, rearranged, windows]


def with_constants(model, inputs):
    """All but the first input become initializers."""
    for name in [*inputs][1:]:
        model.graph.initializer.append(numpy_helper.from_array(inputs[name], name))
    return model


def oracle(model, inputs):
    """None for what ONNX Runtime refuses."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    errors = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
    except (errors.Fail, errors.InvalidArgument, errors.RuntimeException):
        return None
    return {f"y{i}": result for i, result in enumerate(results)}


@pytest.mark.parametrize("family", FAMILIES)
def test_a_file_of_no_known_framework_matches_onnx_runtime(engine, family):
    compared, faults = 0, []
    for seed in range(DRAWS):
        op, arrays, attributes, *outputs = family(Draw(seed))
        model, inputs = single_node(op, arrays, attributes, *outputs)
        if (expected := oracle(model, inputs)) is None:
            continue
        compared += 1
        try:
            assert_close(engine.load(with_constants(model, inputs)).run(inputs), expected, 2e-5)
        except (AssertionError, Refused) as error:
            given = {name: a.tolist() if a.size < 9 else a.shape for name, a in inputs.items()}
            faults.append(
                f"seed {seed}: {op} {attributes} {given}: {' '.join(str(error).split())[:150]}"
            )
    assert not faults, f"{len(faults)} of {compared}:\n" + "\n".join(faults[:12])
    assert compared > DRAWS * 0.7


def exported(engine, producer, op, arrays, attributes):
    model, inputs = single_node(op, arrays, attributes)
    model.producer_name = producer
    model.opset_import[0].version = 17
    return engine.load(with_constants(model, inputs)).run(inputs)["y0"].ravel()


@pytest.mark.parametrize("producer", ["", "pytorch", "tf2onnx"])
@pytest.mark.parametrize("step", [3, 10])
def test_a_scale_that_float32_cannot_hold_takes_every_nth_element(engine, producer, step):
    arrays = [ramp(1, 1, 10 * step), None, np.float32([1, 1, 1 / step])]
    found = exported(engine, producer, "Resize", arrays, FLOOR)
    np.testing.assert_array_equal(found, np.arange(10) * step)


def test_pytorchs_nearest_elements(engine):
    """Its rule is floor(i * float32(1 / scale)), and its size floor(size * scale) in float64."""
    for seed in range(DRAWS):
        draw = Draw(seed)
        size, scale = draw.int(12, 120), draw.pick(awkward_scale(draw), draw.int(10, 400) / 100)
        length = int(size * scale)
        stated = [np.float32([1, 1, scale]), None]
        if draw.int(0, 1):
            stated, scale = [None, np.int64([1, 1, length])], length / size
        positions = np.arange(length, dtype=np.float32) * np.float32(1 / scale)
        found = exported(engine, "pytorch", "Resize", [ramp(1, 1, size), None, *stated], FLOOR)
        np.testing.assert_array_equal(
            found, np.minimum(np.floor(positions), size - 1), f"seed {seed}"
        )


def test_pytorch_aligns_corners_by_the_size_that_it_gives(engine):
    attributes = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    arrays = [ramp(1, 1, 5), None, np.float32([1, 1, 1.5])]
    found = exported(engine, "pytorch", "Resize", arrays, attributes)
    np.testing.assert_allclose(found, np.linspace(0, 4, 7), atol=1e-6)
    with pytest.raises(Refused, match="runtimes disagree"):
        exported(engine, "", "Resize", arrays, attributes)


@pytest.mark.parametrize(("producer", "count"), [("pytorch", 100), ("tf2onnx", 100), ("", 101)])
def test_a_range_in_hundredths(engine, producer, count):
    found = exported(engine, producer, "Range", np.float32([0, 1, 0.01]), {})
    np.testing.assert_allclose(found, np.arange(count) / 100, atol=1e-6)


@pytest.mark.parametrize(("producer", "starts"), [("tf2onnx", [0, 5]), ("", [2, 7])])
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
def test_same_windows_with_gaps_between_them(engine, op, producer, starts):
    attributes = {"kernel_shape": [1], "strides": [5], "auto_pad": "SAME_UPPER"}
    assert exported(engine, producer, op, [ramp(1, 1, 10)], attributes).tolist() == starts


def test_where_onnx_runtime_departs_from_the_specification(engine):
    same = {"strides": [3], "auto_pad": "SAME_UPPER"}
    found = exported(engine, "", "ConvTranspose", [ramp(1, 1, 2) + 1, np.float32([[[1]]])], same)
    assert found.tolist() == [1, 0, 0, 2, 0, 0]
    crop = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    arrays = [ramp(5), np.float32([0.5, 1]), None, np.int64([5])]
    assert exported(engine, "", "Resize", arrays, crop).tolist() == [2, 2.5, 3, 3.5, 4]


@pytest.mark.parametrize(("op", "opset"), [("Upsample", 9), ("Resize", 10)])
def test_older_opsets_match_onnx_runtime(engine, op, opset):
    for seed in range(DRAWS):
        draw = Draw(seed)
        scales = np.float32([1, 1, awkward_scale(draw), awkward_scale(draw)])
        scales = np.maximum(scales, 1) if op == "Upsample" else scales
        x = draw.floats(1, 1, *draw.ints(2, 12, 40))
        model, inputs = single_node(op, [x, scales], {"mode": draw.pick("nearest", "linear")})
        model.opset_import[0].version = opset
        expected = oracle(model, inputs)
        assert_close(engine.load(with_constants(model, inputs)).run(inputs), expected, 2e-5)
