"""Edits a model as an expert would for a peer: fixed shapes, constants folded in, no dead nodes."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from bench.case import Case


def input_shapes(case: Case) -> dict[str, Sequence[int]]:
    shapes: dict[str, Sequence[int]] = {name: x.shape[2:] for name, x in case.inputs.items()}
    return shapes | {state.input: state.shape for state in case.state}


def batch_axes(case: Case) -> dict[str, int]:
    """The first free axis of size 1 in each input and state. Empty unless all have one."""
    shapes = input_shapes(case)
    axes: dict[str, int] = {}
    for value in onnx.load(case.model).graph.input:
        sizes = zip(value.type.tensor_type.shape.dim, shapes.get(value.name, []), strict=False)
        for axis, (declared, size) in enumerate(sizes):
            if declared.dim_value <= 0 and size == 1:
                axes.setdefault(value.name, axis)
    no_scalars = all(output.ndim > 2 for output in case.expected.values())
    return axes if no_scalars and axes.keys() == shapes.keys() else {}


def names_read(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from names_read(inner)


def keep_outputs(graph: onnx.GraphProto, outputs: set[str]) -> None:
    for value in [value for value in graph.output if value.name not in outputs]:
        graph.output.remove(value)
    needed = set(outputs)
    while more := {
        name for node in graph.node if needed.intersection(node.output) for name in names_read(node)
    }.difference(needed, [""]):
        needed |= more
    for node in [node for node in graph.node if needed.isdisjoint(node.output)]:
        graph.node.remove(node)


def put_in_order(values: Any, first: list[str]) -> None:
    values.sort(key=lambda value: first.index(value.name) if value.name in first else len(first))


def folded(model: onnx.ModelProto) -> bytes:
    """With constants and settled branches folded by ONNX Runtime, into standard operators."""
    # Some files crash it.
    with ProcessPoolExecutor(1) as process:
        return process.submit(fold, model.SerializeToString()).result()


def fold(model: bytes) -> bytes:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        options.optimized_model_filepath = file.name
        onnxruntime.InferenceSession(model, options)
        return Path(file.name).read_bytes()


def specialise(case: Case, shapes: Mapping[str, Sequence[int]]) -> onnx.ModelProto:
    """Inputs that `shapes` leaves out keep their declared shapes."""
    model = onnx.load(case.model)
    graph = model.graph
    outputs = {*case.expected, *(state.output for state in case.state)}
    if outputs != {value.name for value in graph.output}:
        keep_outputs(graph, outputs)
    constants = {tensor.name for tensor in graph.initializer}
    for value in list(graph.input):
        tensor = value.type.tensor_type
        if value.name in case.pinned:
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            pinned = np.array(case.pinned[value.name]).astype(dtype)
            graph.initializer.append(onnx.numpy_helper.from_array(pinned, value.name))
            graph.input.remove(value)
        elif value.name in constants and model.ir_version >= 4:
            graph.input.remove(value)
        elif value.name in shapes:
            for dim, size in zip(tensor.shape.dim, shapes[value.name], strict=True):
                dim.dim_value = size
    del graph.value_info[:]
    # tract takes tensors by position.
    put_in_order(graph.input, [*(state.input for state in case.state), *case.inputs])
    put_in_order(graph.output, [*(state.output for state in case.state), *case.expected])
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
    return model
