"""One ONNX node with its inputs, and the random choices that it is made from."""

from dataclasses import dataclass, field
from functools import cache
from math import prod
from random import Random

import ml_dtypes
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from onnx import TensorProto, TypeProto, defs, helper, numpy_helper

from gekernel_core import guards

OLDEST_OPSET, NEWEST_OPSET = 7, min(28, defs.onnx_opset_version())
"""The op sets that onnxruntime runs."""
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1

SEEDS = st.integers(0, 2**32)

_TINY = [0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 1.5, 2.5, 0.1, 1e-7, 1e-40]
_HUGE = [88.0, -104.0, 448.0, 465.0, 65520.0, 2.0**31, 2.0**53, 1e30, np.inf, -np.inf, np.nan]
_WHOLE = [0, 1, -1, 2, -7, 63, 200, 2**24 + 1, 2**31 - 1, 2**53 + 1, -(2**53) - 3, 2**62 + 1]


@dataclass
class Case:
    op: str
    opset: int
    inputs: list
    """Arrays, and `None` for an omitted input."""
    attrs: dict = field(default_factory=dict)
    outputs: int = 1

    def model(self, declared=None):
        """The node as a model. `declared` gives the dims of the inputs that are not constant."""
        declared = declared or {}
        names = ["" if x is None else f"x{i}" for i, x in enumerate(self.inputs)]
        results = [f"y{i}" for i in range(self.outputs)]
        node = helper.make_node(self.op, names, results)
        kinds = defs.get_schema(self.op, self.opset).attributes
        for name, value in self.attrs.items():
            value = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(helper.make_attribute(name, value, attr_type=kinds[name].type))
        graph = helper.make_graph(
            [node],
            "case",
            [
                helper.make_tensor_value_info(names[i], element_type(self.inputs[i].dtype), dims)
                for i, dims in declared.items()
            ],
            [helper.make_value_info(name, TypeProto()) for name in results],
            [
                numpy_helper.from_array(x, names[i])
                for i, x in enumerate(self.inputs)
                if x is not None and i not in declared
            ],
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def effort(share):
    """Settings for this share of the profile's examples."""
    return settings(max_examples=int(settings().max_examples * share))


def element_type(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def ints(values, dtype=np.int64):
    return np.array(values, dtype)


@cache
def _opsets_by_revision(op):
    found = {}
    for opset in range(OLDEST_OPSET, NEWEST_OPSET + 1):
        if defs.has(op, opset) and not (schema := defs.get_schema(op, opset)).deprecated:
            found.setdefault(schema.since_version, []).append(opset)
    return list(found.values())


@cache
def _dtypes(op, opset, constraint):
    (allowed,) = (
        each.allowed_type_strs
        for each in defs.get_schema(op, opset).type_constraints
        if each.type_param_str == constraint
    )
    names = [name[7:-1].upper() for name in allowed if name.startswith("tensor(")]
    dtypes = [helper.tensor_dtype_to_np_dtype(getattr(TensorProto, name)) for name in sorted(names)]
    return [dtype for dtype in dtypes if dtype.kind != "c"]


class Draw(Random):
    """Chooses an op set and the parts of a node.

    Unless it is `wild`, it keeps to what exporters write, all of which must fold.
    """

    def __new__(cls, *arguments, **keywords):
        return super().__new__(cls)

    def __init__(self, op, seed, wild):
        super().__init__(f"{op} {seed}")
        self.op, self.wild = op, wild
        self.opset = self.choice(self.choice(_opsets_by_revision(op)))
        self.schema = defs.get_schema(op, self.opset)

    def case(self, *inputs, outputs=1, **attrs):
        """Leaves out the attributes that are `None` or that this op set lacks."""
        inputs = list(inputs)
        while inputs[-1] is None and (len(inputs) > self.schema.max_input or not self.rarely()):
            inputs.pop()
        attrs = {k: v for k, v in attrs.items() if v is not None and k in self.schema.attributes}
        return Case(self.op, self.opset, inputs, attrs, outputs)

    def case_with_lists(self, x, lists, dtype=np.int64, **attrs):
        """`lists` are attributes in older op sets, and further inputs in newer ones."""
        if self.schema.max_input == 1:
            return self.case(x, **lists, **attrs)
        return self.case(x, *(v if v is None else ints(v, dtype) for v in lists.values()), **attrs)

    def chance(self, probability=0.5):
        return self.random() < probability

    def rarely(self, probability=0.2):
        return self.wild and self.chance(probability)

    def maybe(self, value):
        return value if self.chance(0.6) else None

    def flag(self):
        return self.choice([2, -1] if self.rarely(0.05) else [None, 0, 1])

    def dtype(self, port=0, among=None):
        """A dtype that the op set allows for an input, or for the first output if `port` is -1."""
        formal = self.schema.outputs[0] if port < 0 else self.schema.inputs[port]
        allowed = _dtypes(self.op, self.opset, formal.type_str)
        common = [dtype for dtype in allowed if dtype.name in ("float32", "int64", "bool")]
        allowed = common if common and self.chance(0.3) else allowed
        return self.choice([dtype for dtype in allowed if among is None or among(dtype)] or common)

    def shape(self, least_rank=0, most_rank=3):
        sizes = (0, 1, 1, 2, 3, 5) if self.wild else (1, 2, 3, 4)
        return [self.choice(sizes) for _ in range(self.randint(least_rank, most_rank))]

    def part_of(self, shape):
        """A shape that broadcasts to this one."""
        tail = shape[self.randint(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.3) else dim for dim in tail]

    def axis(self, rank):
        return self.spelled(self.randrange(max(rank, 1)), rank)

    def axes(self, rank, least=1):
        count = self.randint(min(0 if self.rarely() else least, rank), rank)
        return [self.spelled(axis, rank) for axis in self.sample(range(rank), count)]

    def spelled(self, index, size):
        """An index, counted from either end where the op set allows."""
        return index - size if (self.opset >= 11 or self.wild) and self.chance(0.4) else index

    def tensor(self, shape, dtype=None):
        dtype = self.dtype() if dtype is None else np.dtype(dtype)
        share = self.choice([0, 0.3, 1]) if self.wild else 0
        values = [self._element(dtype, self.chance(share)) for _ in range(prod(shape))]
        with np.errstate(all="ignore"):
            exact = np.array(values, float if guards.kind(dtype) == "float" else dtype)
            return exact.astype(dtype).reshape(shape)

    def _element(self, dtype, extreme):
        kind = guards.kind(dtype)
        if kind == "bool":
            return self.chance()
        if kind == "float":
            if extreme:
                return self.choice(self.choice([_TINY, _HUGE]))
            return self.uniform(-4 if self.wild else 0.5, 2)
        if kind in ("int", "uint"):
            low, high = int(ml_dtypes.iinfo(dtype).min), int(ml_dtypes.iinfo(dtype).max)
            usual = self.randint(-9, 9) if self.wild else self.randint(1, 2)
            return min(max(self.choice([*_WHOLE, low, high]) if extreme else usual, low), high)
        return self.choice(["", "a", "1.5", "é\n"])
