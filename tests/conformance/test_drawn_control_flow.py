"""Random nests of loops and branches that a stream's data steers, against ONNX Runtime.

The values are integers, or whole numbers in float32, so that both take the same paths.
"""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper

WIDTH = 96
NO_BOUND = 2**63 - 1


class Drawer:
    """Draws nodes into a list. Values are int64 [WIDTH], and are known by name."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.names = (f"v{i}" for i in itertools.count())
        self.constants = []

    def constant(self, value):
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value), next(self.names)))
        return self.constants[-1].name

    def node(self, nodes, op, *inputs, outputs=1, **attributes):
        names = [next(self.names) for _ in range(outputs)]
        nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names if outputs > 1 else names[0]

    def graph(self, nodes, inputs, outputs):
        copies = [onnx.ValueInfoProto(name=self.node(nodes, "Identity", name)) for name in outputs]
        return helper.make_graph(nodes, next(self.names), inputs, copies)

    def residue(self, nodes, x, modulus):
        element = self.node(nodes, "Gather", x, self.constant(self.random.integers(WIDTH)))
        return self.node(nodes, "Mod", element, self.constant(modulus))

    def chance(self, nodes, x, odds):
        """Holds for all but one value in `odds`."""
        return self.node(nodes, "Greater", self.residue(nodes, x, odds), self.constant(0))

    def layer(self, nodes, x):
        small = self.node(nodes, "Mod", x, self.constant(13))
        weights = np.float32(self.random.integers(-3, 4, (WIDTH, WIDTH)))
        floats = self.node(nodes, "Cast", small, to=TensorProto.FLOAT)
        product = self.node(nodes, "MatMul", floats, self.constant(weights))
        return self.node(nodes, "Add", x, self.node(nodes, "Cast", product, to=TensorProto.INT64))

    def branch(self, nodes, scope, depth):
        sides = []
        for inner in [], []:
            sides.append(self.graph(inner, [], [self.value(inner, scope, depth)]))
        condition = self.chance(nodes, scope[-1], 2)
        return self.node(nodes, "If", condition, then_branch=sides[0], else_branch=sides[1])

    def appended(self, nodes, sequence, x):
        """Appends always, or only at some trips."""
        if self.random.integers(2):
            return self.node(nodes, "SequenceInsert", sequence, x)
        inner = []
        longer = self.graph(inner, [], [self.node(inner, "SequenceInsert", sequence, x)])
        same = self.graph([], [], [self.node(nodes, "Identity", sequence)])
        return self.node(
            nodes, "If", self.chance(nodes, x, 2), then_branch=longer, else_branch=same
        )

    def loop(self, nodes, scope, depth):
        """Returns its last value, a sequence that it appended to, and a scan output."""
        inner = []
        trip, going, x, sequence = (next(self.names) for _ in range(4))
        y = self.value(inner, [*scope, self.node(inner, "Add", x, trip)], depth)
        is_early = self.node(inner, "Less", trip, self.constant(20))
        again = self.node(inner, "And", self.chance(inner, y, 3), is_early)
        inputs = [
            helper.make_tensor_value_info(trip, TensorProto.INT64, []),
            helper.make_tensor_value_info(going, TensorProto.BOOL, []),
            helper.make_tensor_value_info(x, TensorProto.INT64, [WIDTH]),
            helper.make_tensor_sequence_value_info(sequence, TensorProto.INT64, [WIDTH]),
        ]
        body = self.graph(inner, inputs, [again, y, self.appended(inner, sequence, y), y])
        bounds = [self.constant(3), self.constant(NO_BOUND), self.residue(nodes, scope[-1], 5)]
        starts = [self.constant(True), self.chance(nodes, scope[-1], 4)]
        first = self.node(nodes, "SequenceConstruct", scope[0])
        arguments = [str(self.random.choice(bounds)), str(self.random.choice(starts))]
        return self.node(nodes, "Loop", *arguments, scope[-1], first, outputs=3, body=body)

    def value(self, nodes, scope, depth):
        kind = self.random.integers(5 if depth > 0 else 2)
        if kind == 0:
            return self.layer(nodes, scope[-1])
        if kind == 1:
            scaled = self.node(nodes, "Mul", scope[-1], self.constant(2654435761))
            return self.node(nodes, "Sub", scaled, str(self.random.choice(scope)))
        if kind < 4:
            return self.layer(nodes, self.branch(nodes, scope, depth - 1))
        last, sequence, _ = self.loop(nodes, scope, depth - 1)
        latest = self.node(nodes, "SequenceAt", sequence, self.constant(-1))
        total = self.node(nodes, "Add", latest, self.node(nodes, "SequenceLength", sequence))
        return self.node(nodes, "Add", last, total)

    def model(self):
        nodes = []
        last, sequence, rows = self.loop(nodes, ["x", self.value(nodes, ["x"], 1)], 2)
        new_axis = int(self.random.integers(2))
        joined = self.node(nodes, "ConcatFromSequence", sequence, axis=-1, new_axis=new_axis)
        turned = self.node(nodes, "Transpose", self.node(nodes, "Cast", rows, to=TensorProto.UINT8))
        outputs = [last, joined, turned, self.node(nodes, "Shape", joined)]
        x = helper.make_tensor_value_info("x", TensorProto.INT64, [WIDTH])
        graph = self.graph(nodes, [x], outputs)
        graph.initializer.extend(self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


@pytest.mark.parametrize("seed", range(30))
def test_loops_and_branches_take_the_same_paths(engine, seed):
    drawer = Drawer(seed)
    model = drawer.model()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    engine.load(model)
    for _ in range(8):
        inputs = {"x": drawer.random.integers(-(2**62), 2**62, WIDTH)}
        for found, expected in zip(
            engine.run(inputs).values(), session.run(None, inputs), strict=True
        ):
            # With no trips, ONNX Runtime does not know the shape of a scan output's rows.
            if found.size or expected.size:
                np.testing.assert_array_equal(found, expected, strict=True)
