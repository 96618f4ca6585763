"""What the export scripts write beside each model: the framework's own inputs and results."""

from pathlib import Path

import numpy as np
import onnx

FOLDER = Path(__file__).parent


def save(name: str, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]) -> None:
    """Writes NAME.npz, and strips NAME.onnx of its source lines, which hold local paths."""
    path = FOLDER / f"{name}.onnx"
    model = onnx.load(path)
    strip(model.graph)
    for function in model.functions:
        strip(function)
    onnx.save(model, path)
    arrays = {f"input:{key}": value for key, value in inputs.items()}
    arrays |= {f"output:{key}": value for key, value in outputs.items()}
    np.savez_compressed(FOLDER / f"{name}.npz", **arrays)


def strip(graph: onnx.GraphProto | onnx.FunctionProto) -> None:
    parts = [graph, *graph.node, *graph.value_info]
    if isinstance(graph, onnx.GraphProto):
        parts += [*graph.input, *graph.output, *graph.initializer]
    for part in parts:
        for field in {"doc_string", "metadata_props"} & set(part.DESCRIPTOR.fields_by_name):
            part.ClearField(field)
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                strip(attribute.g)
