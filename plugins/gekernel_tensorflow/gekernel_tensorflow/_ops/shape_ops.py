"""Ops that read a shape, compute with shapes, or make a tensor of a shape."""

from functools import partial
from math import prod

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import (
    Family,
    as_it_is,
    from_input,
    index_constant,
    is_known,
    one,
    require_normal,
    require_wide_totals,
    same,
    scalar,
    vectors,
)
from gekernel_tensorflow._schema._tensors import LARGE

ops = Family()

ops.declare("Size", "T", "out_type=INT32", allocates=True)(scalar)
ops.declare("Rank", "T", "=INT32", allocates=True)(scalar)


@ops.declare("Shape", "T", "out_type=INT32", allocates=True)
@ops.declare("ShapeN", "T*N", "out_type=INT32*N", allocates=True)
def _ranks(node: Node) -> list[Shape | None]:
    return [(Dim.size() if x.shape is None else len(x.shape),) for x in node.operands]


@ops.lower("Rank", "Shape", "ShapeN", "Size")
def _measured(node: Node, ge: Evaluator) -> list[Value]:
    ge.require(node.type)
    dtype = node.results[0].known_dtype
    results = []
    for shape in (value.known_shape for value in node.operands):
        dims = {"Size": (prod(shape),), "Rank": (len(shape),)}.get(node.type, shape)
        limit = 2 ** (8 * dtype.itemsize - 1)
        if dtype.kind != "i" or any(Dim.bounds(dim)[0] >= limit for dim in dims):
            raise NotChanged(f"the result does not fit {dtype}")
        results.append(Value.of_dims(dims if "Shape" in node.type else dims[0], dtype))
    return results


ops.declare("Fill", "index_type T")(from_input)
ops.declare("BroadcastTo", "T Tidx")(partial(from_input, position=1))
ops.declare("BroadcastArgs", "T T", "T=INT32")(vectors)
ops.lower("Fill", "BroadcastTo", "BroadcastArgs")(as_it_is)

ops.declare("OnesLike ZerosLike", "T", allocates=True)(same)


@ops.lower("OnesLike", "ZerosLike")
def _filled(node: Node, ge: Evaluator) -> Value:
    element, dtype = int(node.type == "OnesLike"), node.input(0).known_dtype
    if guards.kind(dtype) in (None, "string"):
        raise NotChanged(f"{dtype} has no {element}")
    shape = node.input(0).static_shape
    if node.input(0).constant is None and prod(shape) * dtype.itemsize > LARGE:
        raise NotConstant
    return ge.run("Fill", shape, np.array(element, dtype))


@ops.declare("Range", "Tidx Tidx Tidx", "Tidx=INT32")
def _range_length(node: Node) -> Shape:
    start, limit, delta = node.operands
    is_signed = start.dtype is not None and start.dtype.kind == "i"
    if not (is_signed and is_known(start) and is_known(limit) and delta.constant):
        return (Dim.size(),)
    if prod([len(start.dims), len(limit.dims)]) != 1:
        raise NotChanged("start and limit must be scalars")
    return (shapes.range_length(start.dims[0], limit.dims[0], one(delta)),)


@ops.lower("Range")
def _range(node: Node, ge: Evaluator) -> list[Value]:
    require_wide_totals(node)
    require_normal(node)
    return as_it_is(node, ge)


ops.declare("BroadcastGradientArgs", "T T", "T=INT32 T=INT32")(vectors)


@ops.lower("BroadcastGradientArgs")
def _broadcast_gradient_args(node: Node, ge: Evaluator) -> list[Value]:
    first, second = node.operands
    if first is second or first.dims == second.dims:
        # GraphEngine lists the axes of size 1 even here.
        ge.require(node.type)
        return [Value.of(np.empty(0, value.known_dtype)) for value in node.results]
    return as_it_is(node, ge)


@ops.rewrite("Reshape")
def _unbroadcast(node: Node, build: Builder) -> Value | None:
    """Simplify a gradient's `Reshape(Sum(g, axes), shape)`, with axes by BroadcastGradientArgs.

    The axes depend on whether a size such as the batch is 1. The result does not, because to sum
    over a dim of 1 changes nothing.
    """
    total = build.match(node.input(0), "Sum")
    source = total and build.match(total.input(1), "BroadcastGradientArgs")
    if not total or not source or total.input(1).constant or total.get_bool("keep_dims", False):
        return None
    operands = [shapes.sizes(value.dims) for value in source.operands]
    gradient, own = total.input(0), operands[source.outputs.index(total.input(1))]
    shape = gradient.known_shape
    if shape != shapes.broadcast(*operands) or own != tuple(node.input(1).dims):
        return None
    padded = (1,) * (len(shape) - len(own)) + own
    axes = [axis for axis, dim in enumerate(padded) if dim != shape[axis]]
    if any(isinstance(padded[axis], Dim) for axis in axes):
        return None
    dtype = node.results[0].dtype
    if axes:
        gradient = build.node("Sum", gradient, index_constant(build, axes, "axes"), T=dtype)
    return build.node("Reshape", gradient, node.input(1), T=dtype)
