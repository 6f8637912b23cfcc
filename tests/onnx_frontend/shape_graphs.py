"""Builds random graphs of shape arithmetic over inputs with dynamic dims."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_ops.oracle import REFUSALS

from support.folded import ramp, session

INPUTS = {"x": ("a", "b", 4), "y": ("a", 1, "c"), "z": ("b", None), "w": (2, 3)}
# A node joins the graph if it runs at these sizes, so that it also runs at most others.
ORDINARY = [{"a": 2, "b": 3, "c": 4, None: 6}, {"a": 5, "b": 2, "c": 4, None: 2}]
FAR = 2**63 - 1
# The op set from which the inputs after the first are inputs, and the attributes that they were.
_WERE_ATTRIBUTES = {
    "Squeeze": (13, ["axes"]),
    "Unsqueeze": (13, ["axes"]),
    "Pad": (11, ["pads"]),
    "Slice": (10, ["starts", "ends", "axes"]),
}


def feeds(sizes):
    return {name: ramp(*(sizes.get(d, d) for d in dims)) for name, dims in INPUTS.items()}


def is_valid(node, inputs):
    """onnxruntime runs two things that ONNX forbids.

    It lets Concat take an empty part of the wrong shape, and then reads stray memory. It takes a
    literal 0 beside a -1 in a Reshape's target too, unless it sees that when it loads the model.
    """
    if node.op_type == "Concat":
        return len({tuple(np.delete(x.shape, node.attribute[0].i)) for x in inputs}) == 1
    return not (node.op_type == "Reshape" and node.attribute and {0, -1} <= set(inputs[1]))


def add_constant(model, name, array):
    """IR 3 wants each initializer among the inputs."""
    model.graph.initializer.append(numpy_helper.from_array(array, name))
    if model.ir_version < 4:
        model.graph.input.append(_port(name, array, array.shape))


def _port(name, array, dims=None):
    elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, elem_type, dims)


class Invalid(Exception):
    pass


class GraphBuilder:
    def __init__(self, random):
        self.random = random
        self.opset = random.choice([9, 9, 11, 13, 14, 15, 18, 21])
        self.ir_version = random.choice([3, 4]) if self.opset == 9 else 10
        self.values = {name: [feeds(sizes)[name] for sizes in ORDINARY] for name in INPUTS}
        self.constants = {}
        self.nodes = []

    def build(self, steps):
        makers = [getattr(self, name) for name in sorted(dir(self)) if name.startswith("make_")]
        for _ in range(steps):
            try:
                self.random.choice(makers)()
            except Invalid:
                continue
        computed = [name for node in self.nodes for name in node.output] or [self.op("Abs", "x")]
        read = {name for node in self.nodes for name in node.input}
        outputs = [n for n in computed if self.random.random() < (0.05 if n in read else 0.8)]
        model = self.model(
            self.nodes,
            [_port(name, self.values[name][0], dims) for name, dims in INPUTS.items()],
            [_port(name, self.values[name][0]) for name in outputs or computed[-1:]],
        )
        for name, array in self.constants.items():
            add_constant(model, name, array)
        return model

    def model(self, nodes, inputs, outputs):
        graph = helper.make_graph(nodes, "shapes", inputs, outputs)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=self.ir_version, opset_imports=opsets)

    def constant(self, content):
        name = f"k{len(self.constants)}"
        array = np.array(content, np.int64) if isinstance(content, int | list) else content
        self.constants[name] = array
        self.values[name] = [array] * len(ORDINARY)
        return name

    def op(self, op_type, *inputs, **attrs):
        since, names = _WERE_ATTRIBUTES.get(op_type, (0, []))
        if self.opset < since:
            if any(isinstance(each, str) for each in inputs[1:]):
                raise Invalid
            inputs, attrs = inputs[:1], dict(zip(names, inputs[1:], strict=False))
        inputs = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"v{len(self.values)}"
        node = helper.make_node(op_type, inputs, [name], **attrs)
        ports = [_port(each, self.values[each][0]) for each in dict.fromkeys(inputs)]
        try:
            runner = session(self.model([node], ports, [helper.make_empty_tensor_value_info(name)]))
            results = [
                runner.run(None, {each: self.values[each][i] for each in inputs})[0]
                for i in range(len(ORDINARY))
            ]
        except REFUSALS:
            raise Invalid from None
        too_large = any(
            r.size > 2000 or r.ndim > 5 or np.abs(r * 1).max(initial=0) > 9999 for r in results
        )
        valid = is_valid(node, [self.values[each][0] for each in inputs])
        if too_large or not valid or results[0].ndim != results[1].ndim:
            raise Invalid
        self.nodes.append(node)
        self.values[name] = results
        return name

    def pick(self, suits):
        names = [n for n, arrays in self.values.items() if n[0] != "k" and suits(arrays[0])]
        if not names:
            return None
        return self.random.choice(names[-4:] if self.random.random() < 0.6 else names)

    def rank(self, name):
        return self.values[name][0].ndim

    def axis(self, name):
        if not self.rank(name):
            raise Invalid
        return self.random.randrange(-self.rank(name) if self.opset >= 11 else 0, self.rank(name))

    def tensor(self):
        return self.pick(lambda array: array.dtype == np.float32)

    def any_value(self):
        return self.tensor() if self.random.random() < 0.7 else self.vector()

    def vector(self):
        found = self.pick(lambda a: a.dtype == np.int64 and a.ndim == 1 and 0 < a.size < 7)
        return found or self.op("Shape", self.tensor())

    def dim(self, tensor=None, axis=None):
        tensor = tensor or self.tensor()
        return self.op(
            "Gather", self.op("Shape", tensor), self.axis(tensor) if axis is None else axis
        )

    def scalar(self):
        found = self.pick(lambda array: array.dtype == np.int64 and array.ndim == 0)
        return found if found and self.random.random() < 0.6 else self.dim()

    def number(self, *choices):
        return self.scalar() if self.random.random() < 0.5 else self.random.choice(choices)

    def joined(self, dims):
        parts = [[d] if isinstance(d, int) else self.op("Unsqueeze", d, [0]) for d in dims]
        return self.op("Concat", *parts or [[]], axis=0)

    def listed(self, dims):
        """An argument that is an attribute in op set 9, and so cannot be computed there."""
        if self.opset > 9:
            return self.joined(dims)
        return [dim if isinstance(dim, int) else 1 for dim in dims]

    def make_arithmetic(self):
        op_type = self.random.choice(["Add", "Sub", "Mul", "Min", "Max", "Div", "Mod"])
        first = self.random.choice([self.scalar, self.vector])()
        if op_type in ("Div", "Mod"):
            second = self.random.choice([1, 2, 4, -2, self.op("Max", self.scalar(), 1)])
        else:
            second = self.number(-1, 0, 1, 2)
        self.op(op_type, first, second)

    def make_choice(self):
        value = self.random.choice([self.scalar, self.vector])()
        comparison = self.random.choice(["Equal", "Less", "Greater", "LessOrEqual"])
        condition = self.op(comparison, value, self.number(-1, 0, 1, 4))
        if self.random.random() < 0.3:
            condition = self.op("Not", condition)
        self.op("Where", condition, self.number(0, 1), value)

    def make_cast(self):
        through = self.random.choice(["INT32", "FLOAT", "BOOL", "INT64", "UINT8"])
        value = self.op("Cast", self.vector(), to=getattr(TensorProto, through))
        self.op("Cast", value, to=TensorProto.INT64)

    def make_measure(self):
        tensor = self.tensor()
        if self.random.random() < 0.3:
            self.op("Size", tensor)
        elif self.random.random() < 0.4:
            self.op("ReduceProd", self.op("Shape", tensor), keepdims=self.random.randrange(2))
        else:
            self.op("Shape", tensor, **{self.random.choice(["start", "end"]): self.axis(tensor)})

    def make_regroup(self):
        """A Reshape that keeps, merges, splits or permutes dims, as exporters write it."""
        tensor = self.tensor()
        like = self.pick(lambda array: array.size == self.values[tensor][0].size)
        source = like if self.random.random() < 0.4 else tensor
        dims = [self.dim(source, axis) for axis in range(self.rank(source))]
        for _ in range(self.random.randrange(3) if dims else 0):
            at = self.random.randrange(len(dims))
            change = self.random.randrange(6)
            if change == 0 and at:
                dims[at - 1 : at + 1] = [self.op("Mul", dims[at - 1], dims[at])]
            elif change == 1:
                dims[at : at + 1] = [self.op("Div", dims[at], 2), 2]
            elif change == 2:
                self.random.shuffle(dims)
            elif change == 3:
                dims.insert(at, 1)
            else:
                dims[at] = self.random.choice([-1, -1, 0])
        attrs = {"allowzero": 1} if self.random.random() < 0.3 else {}
        self.op("Reshape", tensor, self.joined(dims), **attrs)

    make_regroup_again = make_regroup

    def make_view(self):
        value = self.any_value()
        op_type = self.random.choice(["Unsqueeze", "Squeeze", "Flatten", "Reshape", "Transpose"])
        if op_type == "Flatten":
            self.op(op_type, value, axis=self.axis(value))
        elif op_type == "Reshape":
            self.op(
                op_type, value, self.random.choice([[-1], [0, -1], [-1, 2], [0, 0, -1], [1, -1]])
            )
        elif op_type == "Transpose":
            self.axis(value)
            self.op(
                op_type, value, perm=self.random.sample(range(self.rank(value)), self.rank(value))
            )
        elif op_type == "Squeeze" and self.random.random() < 0.3:
            self.op(op_type, value)
        else:
            self.op(op_type, value, [self.axis(value)])

    make_view_again = make_view

    def make_expand(self):
        tensor = self.tensor()
        target = self.random.choice(
            [self.vector, lambda: self.joined([self.number(1, 2) for _ in range(2)])]
        )()
        self.op(self.random.choice(["Expand", "Expand", "Tile"]), tensor, target)

    def make_filled(self):
        if self.random.random() < 0.5:
            self.op("ConstantOfShape", self.vector())
        else:
            bounds = self.number(0, 0, 1), self.scalar(), self.random.choice([1, 1, 2, -1])
            self.op("Cast", self.op("Range", *bounds), to=TensorProto.FLOAT)

    def make_slice(self):
        value = self.any_value()
        start, stop = self.number(0, 0, 1, -1, -2, -9), self.number(FAR, 1, 2, -1, -FAR, 9)
        step = self.random.choice([1, 1, 1, 2, -1])
        self.op(
            "Slice", value, self.listed([start]), self.listed([stop]), [self.axis(value)], [step]
        )

    def make_join(self):
        choose = self.random.choice([self.tensor, self.vector])
        first = choose()
        self.op("Concat", first, self.random.choice([first, choose()]), axis=self.axis(first))

    def make_pad(self):
        tensor = self.tensor()
        self.op(
            "Pad", tensor, self.listed([self.number(0, 0, 1) for _ in range(2 * self.rank(tensor))])
        )

    def make_broadcast(self):
        self.op(self.random.choice(["Add", "Sub", "Max"]), self.tensor(), self.tensor())

    def elementwise(self, value):
        """A few ops on the value, with constants, earlier results and other tensors."""
        results = [value]
        first, second = (array.shape for array in self.values[value])
        for _ in range(self.random.randint(1, 3)):
            dims = [
                self.random.choice([1, a]) if a == b else 1
                for a, b in zip(first, second, strict=True)
            ]
            constant = ramp(*dims[self.random.randint(0, len(dims)) :])
            alike = self.pick(lambda array: array.dtype == np.float32 and array.shape == first)
            other = self.random.choice([constant, constant, alike or constant, *results])
            op_type = self.random.choice(["Relu", "Add", "Sub", "Max"])
            results.append(self.op(op_type, results[-1], *[other][: op_type != "Relu"]))
        return results[-1]

    def permutation(self, value):
        self.axis(value)
        return self.random.sample(range(self.rank(value)), self.rank(value))

    def make_there_and_back(self):
        tensor = self.tensor()
        order = self.permutation(tensor)
        inner = self.op("Transpose", tensor, perm=order)
        if self.random.random() < 0.4:
            inner = self.op("Sub", inner, self.op("Transpose", self.op("Abs", tensor), perm=order))
        back = self.random.choice([np.argsort(order).tolist()] * 3 + [self.permutation(tensor)])
        self.op("Transpose", self.elementwise(inner), perm=back)

    def make_reshaped_and_back(self):
        tensor = self.tensor()
        inner = self.op("Reshape", tensor, self.random.choice([[-1], [0, -1], [-1, 2], [-1, 4]]))
        back = self.random.choice([self.op("Shape", tensor), [-1, 4], [-1, 3]])
        self.op("Reshape", self.elementwise(inner), back)

    def make_batched_transpose(self):
        tensor = self.tensor()
        if self.rank(tensor) < 3:
            raise Invalid
        *batch, rows, columns = (self.dim(tensor, axis) for axis in range(self.rank(tensor)))
        attrs = {"allowzero": 1} if self.random.random() < 0.3 else {}
        flat = self.op("Reshape", tensor, self.joined([-1, rows, columns]), **attrs)
        swapped = self.op("Transpose", flat, perm=self.random.choice([[0, 2, 1]] * 3 + [[1, 0, 2]]))
        self.op("Reshape", swapped, self.joined([*batch, columns, rows]), **attrs)

    def make_nested_join(self):
        value = self.any_value()
        axis = self.axis(value)
        inner = self.op("Concat", value, self.op("Neg", value), axis=axis)
        self.op("Concat", *self.random.sample([value, inner], 2), axis=axis)
