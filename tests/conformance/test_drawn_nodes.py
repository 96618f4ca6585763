"""Single nodes with drawn shapes and attributes, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

from tests.conformance.engine import assert_close

DRAWS = 40


class Draw:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)

    def int(self, low, high):
        return int(self.random.integers(low, high + 1))

    def ints(self, count, low, high):
        return self.random.integers(low, high + 1, count).tolist()

    def pick(self, *choices):
        return choices[self.int(0, len(choices) - 1)]

    def floats(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def tied(self, *shape):
        return self.floats(*shape).round()

    def indices(self, size, *shape):
        return self.random.integers(-size, size, shape)


def window(draw, axes):
    return {
        "kernel_shape": draw.ints(axes, 1, 4),
        "strides": draw.ints(axes, 1, 3),
        "dilations": draw.ints(axes, 1, 2),
    }


def conv(draw):
    axes, group, inputs, outputs = draw.int(1, 2), draw.int(1, 3), draw.int(1, 3), draw.int(1, 6)
    attributes = window(draw, axes) | draw.pick(
        {"pads": draw.ints(2 * axes, 0, 3)},
        {"auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER", "VALID"), "dilations": [1] * axes},
    )
    x = draw.floats(draw.int(1, 2), group * inputs, *draw.ints(axes, 7, 10))
    weights = draw.floats(group * outputs, inputs, *attributes["kernel_shape"])
    return "Conv", [x, weights, draw.floats(group * outputs)], attributes | {"group": group}


def conv_transpose(draw):
    axes, group, inputs, outputs = draw.int(1, 2), draw.int(1, 3), draw.int(1, 3), draw.int(1, 5)
    attributes = window(draw, axes)
    sizes = draw.ints(axes, 5, 7)
    extra = [draw.int(0, stride - 1) for stride in attributes["strides"]]
    whole = [
        (n - 1) * s + (k - 1) * d + 1
        for n, k, s, d in zip(sizes, *attributes.values(), strict=True)
    ]
    attributes |= draw.pick(
        {"pads": draw.ints(2 * axes, 0, 2), "output_padding": extra},
        # With a kernel shorter than the stride, ONNX Runtime departs from the specification.
        {"auto_pad": draw.pick("SAME_UPPER", "SAME_LOWER"), "kernel_shape": draw.ints(axes, 3, 4)},
        {"output_shape": [size - draw.int(0, 3) for size in whole]},
    )
    x = draw.floats(draw.int(1, 2), group * inputs, *sizes)
    weights = draw.floats(group * inputs, outputs, *attributes["kernel_shape"])
    bias = draw.floats(group * outputs)
    return "ConvTranspose", [x, weights, bias], attributes | {"group": group}


def pooling(draw):
    axes = draw.int(1, 2)
    attributes = window(draw, axes) | {"ceil_mode": draw.int(0, 1)}
    attributes["pads"] = [draw.int(0, size // 2) for size in attributes["kernel_shape"] * 2]
    x = draw.floats(2, 3, *draw.ints(axes, 7, 10))
    if draw.int(0, 1):
        return "MaxPool", [x], attributes | {"storage_order": draw.int(0, 1)}, 2
    counted = draw.pick({}, {"count_include_pad": 1, "dilations": [1] * axes})
    return "AveragePool", [x], attributes | counted


def pad(draw):
    mode = draw.pick("constant", "reflect", "edge", "wrap")
    pads = np.int64(draw.ints(6, -1 if mode != "wrap" else 0, 2))
    return "Pad", [draw.floats(5, 6, 5), pads, draw.floats()], {"mode": mode}


def slices(draw):
    def bounds():
        return np.int64([draw.pick(draw.int(-7, 7), -(2**63), 2**62) for _ in range(2)])

    steps = np.int64([draw.pick(1, 1, 2, -1, -3, 100) for _ in range(2)])
    return "Slice", [draw.floats(4, 3, 5), bounds(), bounds(), np.int64([-1, 0]), steps], {}


def matmul(draw):
    m, k, n = draw.ints(3, 1, 20)
    a = draw.pick([k], [m, k], [2, m, k], [3, 1, m, k])
    b = draw.pick([k], [k, n], [2, k, n], [1, 2, k, n])
    return "MatMul", [draw.floats(*a), draw.floats(*b)], {}


def einsum(draw):
    sizes = dict(zip("abcde", draw.ints(5, 1, 4), strict=True))
    terms = [
        "".join(draw.random.choice([*sizes], draw.int(1, 3), False)) for _ in range(draw.int(1, 3))
    ]
    labels = draw.random.permutation(sorted(set("".join(terms))))
    result = draw.pick("", "->" + "".join(labels[: draw.int(0, len(labels))]))
    operands = [draw.floats(*(sizes[label] for label in term)) for term in terms]
    return "Einsum", operands, {"equation": ",".join(terms) + result}


def reduction(draw):
    kind = draw.pick("Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp")
    axes = draw.random.choice(3, draw.int(1, 3), False) - draw.pick(0, 3)
    x = draw.floats(draw.int(1, 3), draw.int(1, 70), draw.int(1, 5))
    return f"Reduce{kind}", [x, axes], {"keepdims": draw.int(0, 1)}


def search(draw):
    x, axis = draw.tied(4, 5, 6), draw.int(-3, 2)
    if draw.int(0, 1):
        return "TopK", [x, np.int64([draw.int(1, 4)])], {"axis": axis, "largest": draw.int(0, 1)}, 2
    return draw.pick("ArgMax", "ArgMin"), [x], {"axis": axis, "select_last_index": draw.int(0, 1)}


def gather(draw):
    x, axis = draw.floats(4, 4, 4), draw.int(-3, 2)
    batch = draw.int(0, 1)
    return draw.pick(
        ("Gather", [x, draw.indices(4, *draw.ints(draw.int(0, 2), 1, 3))], {"axis": axis}),
        ("GatherElements", [x, draw.indices(4, *draw.ints(3, 1, 4))], {"axis": axis}),
        ("GatherND", [x, draw.indices(4, 4, 2, draw.int(1, 2))], {"batch_dims": batch}),
        ("OneHot", [draw.indices(6, 2, 3), np.int64(5), draw.floats(2)], {"axis": axis}),
        (
            "ReverseSequence",
            [x, np.int64(draw.ints(4, 1, 4))],
            {"batch_axis": batch, "time_axis": 1 - batch},
        ),
    )


def scatter(draw):
    x, shape, depth = draw.floats(4, 4, 4), draw.ints(3, 1, 4), draw.int(1, 3)
    how = {"reduction": draw.pick("none", "add", "mul", "max", "min")}
    return draw.pick(
        ("ScatterElements", [x, draw.indices(4, *shape), draw.floats(*shape)], how | {"axis": 1}),
        ("ScatterND", [x, draw.indices(4, 3, depth), draw.floats(3, *x.shape[depth:])], how),
    )


def resize(draw):
    sizes = np.int64([1, 2, *draw.ints(2, 2, 9)])
    attributes = {
        "mode": draw.pick("nearest", "linear", "cubic"),
        "coordinate_transformation_mode": draw.pick("half_pixel", "asymmetric", "align_corners"),
    }
    return "Resize", [draw.floats(1, 2, 5, 4), None, None, sizes], attributes


def fourier(draw):
    length = draw.pick(draw.int(2, 20), 64, 100, 128)
    if draw.int(0, 1):
        signal = draw.floats(2, length + draw.int(0, 30), 1)
        return "STFT", [signal, np.int64(draw.int(3, 9)), draw.floats(length)], {}
    planes = draw.int(1, 2)
    flags = {"inverse": draw.int(0, 1)} if planes == 2 else {"onesided": draw.int(0, 1)}
    x = draw.floats(2, length + draw.int(-1, 1), planes)
    return "DFT", [x, np.int64(length)], flags


def integers(draw):
    dtype = draw.pick(np.int32, np.int64)
    a, b = dtype(draw.ints(9, -50, 50)), dtype([draw.pick(-7, -2, 1, 3, 8) for _ in range(9)])
    return draw.pick("Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Less", "Equal"), [a, b], {}


def normalisation(draw):
    x, scale, bias = draw.floats(2, 3, 3), draw.floats(3), draw.floats(3)
    statistics = [draw.floats(3), draw.floats(3) ** 2]
    epsilon = {"epsilon": draw.pick(1e-5, 0.1)}
    return draw.pick(
        ("BatchNormalization", [x, scale, bias, *statistics], epsilon),
        ("InstanceNormalization", [x, scale, bias], epsilon),
        ("LayerNormalization", [x, scale, bias], epsilon, 3),
        (draw.pick("Softmax", "LogSoftmax"), [x * 40], {"axis": draw.int(-3, 2)}),
    )


def single_node(op, inputs, attributes, outputs=1):
    """The model and its inputs by name."""
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    arrays = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    node = helper.make_node(op, names, [f"y{i}" for i in range(outputs)], **attributes)
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape)
        for name, a in arrays.items()
    ]
    results = [helper.make_empty_tensor_value_info(name) for name in node.output]
    graph = helper.make_graph([node], op, declared, results)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    return model, arrays


FAMILIES = [conv, conv_transpose, pooling, pad, slices, matmul, einsum, reduction, search]
FAMILIES += [gather, scatter, resize, fourier, integers, normalisation]


@pytest.mark.parametrize("family", FAMILIES)
def test_matches_onnx_runtime_with_any_inputs_constant(engine, family):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for seed in range(DRAWS):
        draw = Draw(seed)
        model, inputs = single_node(*family(draw))
        results = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)
        expected = {f"y{i}": result for i, result in enumerate(results)}
        for name, value in inputs.items():
            if draw.int(0, 3) < (1 if name == "x0" else 3):
                model.graph.initializer.append(numpy_helper.from_array(value, name))
        try:
            assert_close(engine.load(model).run(inputs), expected, 2e-5)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {model.graph.node[0]}") from error
