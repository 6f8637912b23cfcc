"""Writes and reads small GraphDefs without TensorFlow. A node is written `y = AddV2 a b:1 ^c`."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from tensorboard.compat.proto import types_pb2
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import Report

NUMBERS = {
    np.dtype(bool): types_pb2.DT_BOOL,
    np.dtype(ml_dtypes.bfloat16): types_pb2.DT_BFLOAT16,
    np.dtype(np.float16): types_pb2.DT_HALF,
    np.dtype(np.float32): types_pb2.DT_FLOAT,
    np.dtype(np.float64): types_pb2.DT_DOUBLE,
    np.dtype(np.int32): types_pb2.DT_INT32,
    np.dtype(np.int64): types_pb2.DT_INT64,
}


def array(value):
    """Python's numbers become 32 bits wide, as in TensorFlow."""
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    value = np.array(value)
    return value.astype({"i": np.int32, "f": np.float32, "b": bool}[value.dtype.kind])


def shape_of(dims):
    if dims is None:
        return {"unknown_rank": True}
    return {"dim": [{"size": -1 if dim is None else dim} for dim in dims]}


def attribute(value):
    match value:
        case dict():
            return AttrValue(**value)
        case bool():
            return AttrValue(b=value)
        case int():
            return AttrValue(i=value)
        case float():
            return AttrValue(f=value)
        case str():
            return AttrValue(s=value.encode())
        case list():
            values = [attribute(each) for each in value]
            field = values[0].WhichOneof("value")
            return AttrValue(list={field: [getattr(each, field) for each in values]})
    return AttrValue(type=NUMBERS[np.dtype(value)])


def node(line, device="", **attrs):
    """`T` is float32 unless another type is given."""
    name, _, op, *inputs = line.split()
    if op not in ("Const", "NoOp", "Placeholder", "PlaceholderWithDefault"):
        attrs.setdefault("T", np.float32)
    attrs = {key: attribute(value) for key, value in attrs.items()}
    return NodeDef(name=name, op=op, input=inputs, device=device, attr=attrs)


def const(name, value, after="", **fields):
    value = array(value)
    tensor = {
        "dtype": NUMBERS[value.dtype],
        "tensor_shape": shape_of(value.shape),
        "tensor_content": value.tobytes(),
    }
    return node(f"{name} = Const {after}", dtype=value.dtype, value={"tensor": tensor}, **fields)


def placeholder(name, dims, dtype=np.float32, **fields):
    return node(f"{name} = Placeholder", dtype=dtype, shape={"shape": shape_of(dims)}, **fields)


def graph(*nodes):
    """Each node is a NodeDef, or the line of one that has no attr but `T`."""
    nodes = [node(each) if isinstance(each, str) else each for each in nodes]
    return GraphDef(node=nodes, versions={"producer": 1882})


@dataclass
class Folded:
    graph: GraphDef
    report: Report

    def __getitem__(self, name):
        return {each.name: each for each in self.graph.node}[name]

    @property
    def lines(self):
        """The line of every node."""
        return {" ".join([each.name, "=", each.op, *each.input]) for each in self.graph.node}

    @property
    def behind_barriers(self):
        """The nodes that read a shape barrier: a PlaceholderWithDefault of unknown shape."""
        nodes = self.graph.node
        defaults = [each for each in nodes if each.op == "PlaceholderWithDefault"]
        barriers = {each.name for each in defaults if each.attr["shape"].shape.unknown_rank}
        return {each.name for each in nodes if barriers.intersection(each.input)}

    @property
    def causes(self):
        return {kept.node: kept.cause for kept in self.report.kept}

    def tensor(self, name):
        assert self[name].op == "Const"
        return self[name].attr["value"].tensor

    def value(self, name):
        """A constant's elements, read without the code under test."""
        tensor = self.tensor(name)
        dtype = next(dtype for dtype, number in NUMBERS.items() if number == tensor.dtype)
        shape = [dim.size for dim in tensor.tensor_shape.dim]
        if tensor.tensor_content or 0 in shape:
            return np.frombuffer(tensor.tensor_content, dtype).reshape(shape)
        if tensor.half_val:
            return np.full(shape, *tensor.half_val, np.uint16).view(dtype)
        (listed,) = [v for field, v in tensor.ListFields() if field.name.endswith("_val")]
        return np.full(shape, *listed, dtype)
