"""Zero times an infinite weight is NaN: alone, in a batch, and in every precision."""

import numpy as np
import pytest

from tests.conformance.test_drawn_nodes import Draw, single_node
from tests.conformance.test_index_arithmetic import oracle, with_constants
from tests.support.command import runnel, save, write_model

SAME = {"pads": [2, 2]}
# The operator, the shapes of its inputs, and its attributes.
LAYERS = [
    ("MatMul", [(1, 256), (256, 256)], {}),
    ("MatMul", [(3, 256), (256, 256)], {}),
    ("MatMul", [(1, 6), (6, 5)], {}),
    ("Gemm", [(1, 300), (200, 300)], {"transB": 1}),
    ("Conv", [(1, 128, 3), (128, 128, 3)], {}),
    ("Conv", [(1, 64, 1), (64, 64, 5)], SAME),
    ("Conv", [(1, 8, 40), (8, 8, 5)], SAME),
    ("Conv", [(1, 32, 2), (32, 1, 5)], SAME | {"group": 32}),
    ("Conv", [(1, 32, 40), (32, 1, 5)], SAME | {"group": 32}),
    ("ConvTranspose", [(1, 128, 1), (128, 64, 4)], {"strides": [2]}),
]


def flawed(draw, shape, flaw):
    weights = draw.floats(*shape)
    weights.flat[draw.random.choice(weights.size, 6, replace=False)] = flaw
    return weights


@pytest.mark.parametrize("flaw", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize(("op", "shapes", "attributes"), LAYERS)
def test_a_layer_gives_the_same_alone_and_in_a_batch(engine, op, shapes, attributes, flaw):
    draw = Draw(0)
    x = np.maximum(draw.floats(*shapes[0]), 0)
    model, inputs = single_node(op, [x, flawed(draw, shapes[1], flaw)], attributes)
    expected = oracle(model, inputs)["y0"]
    # This fails if a batch gives other bits.
    found = engine.load(with_constants(model, inputs)).run(inputs)["y0"]
    # Runtimes differ on whether padding, and the gaps of a stride, are multiplied.
    if not attributes.keys() & {"pads", "strides"}:
        np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
def test_no_precision_hides_one(precision, tmp_path):
    weights = np.ones((256, 256), np.float32)
    weights[0, 0], weights[1, 1] = np.inf, np.uint32(0x7FFFFFFF).view(np.float32)
    graph = "m (float[1,256] x) => (float[1,256] y) { y = MatMul(x, w) }"
    model = write_model(tmp_path / "m.onnx", graph, w=weights)
    for streams in 1, 20:
        file = save(tmp_path / "x.npy", np.zeros((streams, 1, 1, 256), np.float32))
        runnel("run", model, f"--input=x={file}", f"--precision={precision}", "--out", tmp_path)
        found = np.load(tmp_path / "y.npy")
        assert np.isnan(found[..., :2]).all() and not found[..., 2:].any()


def test_a_cell_fails_alone_as_in_a_batch(tmp_path):
    weights = np.ones((1, 3 * 128, 128), np.float32)
    graph = """m (float[steps,1,128] x) => (float[steps,1,1,128] y) {
        y = GRU<hidden_size = 128>(x, w, r)
    }"""
    model = write_model(
        tmp_path / "m.onnx", graph, w=flawed(Draw(0), weights.shape, np.inf), r=weights
    )
    for streams in 1, 20:
        file = save(tmp_path / "x.npy", np.zeros((streams, 1, 1, 1, 128), np.float32))
        assert "NaN" in runnel("run", model, f"--input=x={file}", status=1).stderr
