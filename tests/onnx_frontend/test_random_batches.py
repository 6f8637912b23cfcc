"""Another batch size is refused, or gives each row what onnxruntime gives it in the original."""

from math import prod
from random import Random

import numpy as np
import onnx
from hypothesis import assume, given, note
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from onnx_ops.cases import effort

import gekernel_onnx
from gekernel_core import FoldError
from support.floors import floor
from support.folded import assert_same, noise, session


class Net:
    """A static model whose ops pick their axes blindly, so that many work along the batch."""

    def __init__(self, random, shape):
        self.random, self.nodes, self.weights = random, [], []
        self.arrays = {"x": np.zeros(shape)}

    def constant(self, array):
        self.weights.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def weight(self, shape):
        array = noise(*shape, seed=self.random.randrange(99))
        return self.constant(array if self.random.random() < 0.6 else np.full_like(array, 0.5))

    def node(self, op, inputs, **attrs):
        names = [x if isinstance(x, str) else self.constant(np.int64(x)) for x in inputs]
        self.nodes.append(helper.make_node(op, names, [f"t{len(self.nodes)}"], **attrs))
        return self.nodes[-1].output[0]

    def step(self, x):
        step = self.random.choice([self.reshape] * 3 + [self.move, self.combine, self.index])
        a = self.arrays[x]
        name, array = step(x, a, self.random.randrange(a.ndim))
        self.arrays[name] = array
        return name

    def reshape(self, x, a, axis):
        shape = [1]
        for size in a.shape:
            for factor in (2, size // 2) if size % 2 == 0 else (size,):
                shape.append(factor if self.random.random() < 0.6 else shape.pop() * factor)
        shape = shape[self.random.random() < 0.6 and len(shape) > 1 and shape[0] == 1 :]
        shape = [*shape[:4], prod(shape[4:])] if len(shape) > 4 else shape
        target = [
            0 if a.shape[at : at + 1] == (size,) and self.random.random() < 0.3 else size
            for at, size in enumerate(shape)
        ]
        if self.random.random() < 0.6:
            target[self.random.randrange(len(target))] = -1
        if shape[0] == a.shape[0] and self.random.random() < 0.3:
            first = self.node("Shape", [x], end=1)
            target = self.node("Concat", [first, target[1:]], axis=0)
        return self.node("Reshape", [x, target]), a.reshape(shape)

    def move(self, x, a, axis):
        order = self.random.sample(range(a.ndim), a.ndim)
        wider = [self.random.choice((1, 2)) if size == 1 else size for size in a.shape]
        choices = [
            ("Transpose", [x], {"perm": order}, a.transpose(order)),
            ("Flatten", [x], {"axis": axis}, a.reshape(prod(a.shape[:axis]), -1)),
            ("Unsqueeze", [x, [axis]], {}, np.expand_dims(a, axis)),
            ("Expand", [x, wider], {}, np.zeros(wider)),
        ]
        if a.shape[axis] == 1 and a.ndim > 1:
            choices.append(("Squeeze", [x, [axis]], {}, a.squeeze(axis)))
        op, inputs, attrs, array = self.random.choice(choices)
        return self.node(op, inputs, **attrs), array

    def combine(self, x, a, axis):
        alike = self.random.choice([name for name, b in self.arrays.items() if b.shape == a.shape])
        other = self.random.choice([alike, self.weight(a.shape)])
        lower = self.weight([self.random.choice((1, size)) for size in a.shape[axis:]])
        matrix = self.weight((a.shape[-1], 2))
        op, inputs, attrs, array = self.random.choice(
            [
                ("Add", [x, other], {}, a),
                ("Mul", [lower, x], {}, a),
                ("Concat", [other, x], {"axis": axis}, np.concatenate([a, a], axis)),
                ("MatMul", [x, matrix], {}, a @ np.zeros((a.shape[-1], 2))),
                ("Softmax", [x], {"axis": axis}, a),
                ("ReduceMax", [x, [axis]], {}, a.max(axis, keepdims=True)),
                ("CumSum", [x, axis], {}, a),
            ]
        )
        return self.node(op, inputs, **attrs), array

    def index(self, x, a, axis):
        counts = [1 + (at == axis) for at in range(a.ndim)]
        pads = [count - 1 for count in counts]
        picks = self.random.choice(([0], [-1], [*range(a.shape[axis])], [0] * a.shape[axis]))
        end = self.random.choice((1, a.shape[axis], 2**62))
        op, inputs, attrs, array = self.random.choice(
            [
                ("Gather", [x, picks], {"axis": axis}, a.take(picks, axis)),
                ("Slice", [x, [0], [end], [axis]], {}, a.take([0], axis) if end == 1 else a),
                ("Tile", [x, counts], {}, np.tile(a, counts)),
                ("Pad", [x, pads * 2], {}, np.pad(a, [(pad, pad) for pad in pads])),
            ]
        )
        return self.node(op, inputs, **attrs), array

    def model(self, steps):
        last = "x"
        for _ in range(steps):
            last = self.step(last)
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, self.arrays[name].shape)
            for name in ("x", last)
        )
        graph = helper.make_graph(self.nodes, "g", [x], [y], self.weights)
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        return onnx.shape_inference.infer_shapes(model)


@floor(0.35)
@effort(1.5)
@given(
    seed=st.integers(0, 2**32),
    steps=st.integers(1, 6),
    old=st.sampled_from([1, 1, 2]),
    is_dynamic=st.booleans(),
)
def test_another_batch_is_refused_or_right_row_by_row(registry, seed, steps, old, is_dynamic):
    random = Random(seed)
    rest = [random.choice((1, 2, 3, 4)) for _ in range(random.randint(1, 3))]
    model = Net(random, (old, *rest)).model(steps)
    note(onnx.printer.to_text(model))
    rows, shapes = noise(3 * old, *rest), {"x": ["n" if is_dynamic else 3 * old, *rest]}
    try:
        folded = gekernel_onnx.fold(model, registry=registry, strict=True, input_shapes=shapes)
    except FoldError as refusal:
        assert "cannot change dim 0 of 'x'" in str(refusal) and " node 't" in str(refusal)
        assume(False)
    onnx.checker.check_model(folded, full_check=True)
    original = session(model)
    parts = [original.run(None, {"x": part})[0] for part in np.split(rows, 3)]
    (got,) = session(folded, optimised=True, plans_memory=True).run(None, {"x": rows})
    (axis,) = np.flatnonzero(np.not_equal(got.shape, parts[0].shape))
    assert_same([got], [np.concatenate(parts, axis)])
    declared = [dim.dim_value for dim in folded.graph.output[0].type.tensor_type.shape.dim]
    assert declared == [0 if is_dynamic and at == axis else n for at, n in enumerate(got.shape)]
