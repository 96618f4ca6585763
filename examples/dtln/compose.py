"""Joins DTLN's two models and the FFTs between them into one graph: a block of audio in and out.

usage: python compose.py model_1.onnx model_2.onnx dtln.onnx
"""

import sys

import numpy as np
import onnx
import onnx.version_converter

# The first model makes a mask for the spectrum. The second cleans the masked block.
GRAPH = """
<ir_version: 8, opset_import: ["" : 17, "dtln" : 1]>
dtln (float[1, 512] audio, float[1, 2, 128, 2] state_1, float[1, 2, 128, 2] state_2)
  => (float[1, 512] clean, float[1, 2, 128, 2] next_state_1, float[1, 2, 128, 2] next_state_2)
<int64[3] column = {1, -1, 1}, int64[3] row = {1, 1, -1}, int64[1] real = {0}>
{
  block = Reshape(audio, column)
  spectrum = DFT<axis = 1>(block)
  half = Gather<axis = 1>(spectrum, bins)
  magnitudes = ReduceL2<axes = [2]>(half)
  features = Reshape(magnitudes, row)
  half_mask, next_state_1 = dtln.first(features, state_1)

  mask_row = Gather<axis = 2>(half_mask, mirrored_bins)
  mask = Reshape(mask_row, column)
  masked = Mul(spectrum, mask)
  complex_block = DFT<axis = 1, inverse = 1>(masked)
  real_block = Gather<axis = 2>(complex_block, real)
  estimate = Reshape(real_block, row)
  cleaned, next_state_2 = dtln.second(estimate, state_2)
  clean = Flatten(cleaned)
}
"""


def as_function(name: str, path: str) -> onnx.FunctionProto:
    model = onnx.version_converter.convert_version(onnx.load(path), 17)
    graph = model.graph
    weights = [onnx.helper.make_node("Constant", [], [w.name], value=w) for w in graph.initializer]
    inputs, outputs = [x.name for x in graph.input], [y.name for y in graph.output]
    nodes = [*weights, *graph.node]
    return onnx.helper.make_function("dtln", name, inputs, outputs, nodes, model.opset_import)


def main(first: str, second: str, out: str) -> None:
    model = onnx.parser.parse_model(GRAPH)
    model.functions.extend([as_function("first", first), as_function("second", second)])
    indices = {"bins": np.arange(257), "mirrored_bins": np.r_[0:257, 255:0:-1]}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in indices.items())
    onnx.save(model, out)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
