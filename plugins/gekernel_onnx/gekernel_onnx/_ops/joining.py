"""Ops that join, cut or repeat a tensor along its axes: Concat, Split and Tile."""

from collections.abc import Sequence

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import (
    is_known,
    shared_dtype,
    spelled,
    standard_ops,
)
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()


@ops.shape("Concat", dtype=shared_dtype)
def _concat_shape(node: Node) -> Shape:
    parts = [value.known_shape for value in node.operands]
    return shapes.lenient_concat(parts, node.attrs["axis"])


@ops.lower("Concat")
def _concat(node: Node, ge: Evaluator) -> Value:
    parts, axis, shape = node.operands, node.attrs["axis"], node.results[0].shape
    if shape is not None:
        parts = [part for part in parts if part.known_shape[axis] != 0] or parts[:1]
    if len(parts) == 1 and (len(node.inputs) == 1 or parts[0].shape == shape):
        return ge.bypass("ConcatV2", parts[0])
    if not all(map(is_known, parts)):
        raise NotConstant
    # The kernel might pass over an empty part that onnxruntime takes the other dims from.
    if shape is None or shapes.concat([part.known_shape for part in parts], axis) != shape:
        raise NotChanged("the shapes of its inputs do not fit together")
    return ge.run("ConcatV2", *parts, axis, N=len(parts))


@ops.rewrite("Concat")
def _drop_empty_parts(node: Node, build: Builder) -> Value | None:
    """Remove the empty inputs of a Concat.

    Their other dims may be wrong, which runs only while it is unknown.
    """
    shape, axis = node.results[0].known_shape, node.attrs["axis"]
    parts = [part for part in node.operands if part.known_shape[axis] != 0]
    if not 0 < len(parts) < len(node.operands):
        return None
    same = shapes.lenient_concat([part.known_shape for part in parts], axis) == shape
    return build.node("Concat", *parts, axis=axis) if same else None


@ops.rewrite("Concat")
def _flatten_concats(node: Node, build: Builder) -> Value | None:
    """Merge nested Concats along one axis."""
    if not any(_inner_concat(part, node, build) for part in node.operands):
        return None
    # The outermost takes all at once, or a chain would cost the square of its length.
    result = node.results[0]
    if build.use_count(result) == 1 and any(
        build.match(outer.results[0], "Concat") and _inner_concat(result, outer, build)
        for outer in build.readers(result)
        if outer.type == "Concat"
    ):
        return None
    parts, pending = [], node.operands[::-1]
    while pending:
        part = pending.pop()
        inner = _inner_concat(part, node, build)
        if inner and build.match(part, "Concat", single_use=True):
            pending += inner.operands[::-1]
        else:
            parts.append(part)
    return None if parts == node.operands else build.node("Concat", *parts, **node.attrs)


def _inner_concat(part: Value, outer: Node, build: Builder) -> Node | None:
    inner = build.match(part, "Concat") if part.constant is None else None
    if inner is None:
        return None
    distance = abs(inner.attrs["axis"] - outer.attrs["axis"])
    return inner if distance in (0, len(part.shape or ())) else None


def split_sizes(node: Node, length: int | Dim) -> shapes.Shape:
    """The sizes of the parts into which a Split cuts an axis of this length."""
    count, given = len(node.outputs), node.optional(1)
    sizes = node.attrs.get("split", []) if given is None else given.dims
    if node.attrs.get("num_outputs", count) != count or len(sizes) not in (0, count):
        raise NotChanged("the number of parts is not the number of outputs")
    if not sizes and "num_outputs" in node.attrs:
        part = (length + count - 1) // count
        sizes = [*[part] * (count - 1), length - part * (count - 1)]
    sizes = sizes or [length // count] * count
    if Dim.equal(sum(sizes), length) == 0:
        raise NotChanged("the parts do not fit the axis")
    return shapes.sizes(sizes)


@ops.shape("Split")
def _split_shapes(node: Node) -> list[Shape]:
    shape = node.input(0).known_shape
    axis = guards.axis(node.attrs.get("axis", 0), len(shape))
    try:
        sizes = split_sizes(node, shape[axis])
    except NotConstant:
        sizes = shapes.unknown(len(node.outputs))
    return [shapes.replaced(shape, axis, size) for size in sizes]


@ops.lower("Split")
def _split(node: Node, ge: Evaluator) -> Sequence[Value]:
    x = node.input(0)
    if len(node.outputs) == 1 == node.attrs.get("num_outputs", 1):
        if x.shape is not None and (sizes := node.optional(1)) and sizes.constant:
            _split_shapes(node)  # It declines a size that does not fit.
        return [ge.bypass("SplitV", x)]
    if not is_known(x):
        raise NotConstant
    axis = guards.axis(node.attrs.get("axis", 0), len(x.static_shape))
    sizes = Value.of_dims(split_sizes(node, x.static_shape[axis]), INT64)
    return ge.run_all("SplitV", x, sizes, axis)


@ops.shape("Tile")
def _tiled(node: Node) -> Shape:
    return shapes.tiled(node.input(0).known_shape, spelled(node, 1))


@ops.lower("Tile")
def _tile(node: Node, ge: Evaluator) -> Value:
    return ge.run("Tile", *node.operands)
