"""Parts of a tensor along one axis: cut with one Split, and not joined only to be cut again."""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from gekernel_core import Dim, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._ops.indexing import slice_bounds
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

# Each Slice of a tensor looks at all the others.
_MOST_READERS = 64


class _Span(NamedTuple):
    """The positions from `start` up to `stop` along an axis."""

    axis: int
    start: int | Dim
    stop: int | Dim


@ops.rewrite("Slice")
def _slices_to_split(node: Node, build: Builder) -> Value | None:
    """Replace the Slices that tile an axis by one Split, except in a rotary embedding."""
    x = node.input(0)
    # Shape vectors have rules of their own, and runtimes match what follows a quantized op.
    if x.elements is not None or (x.producer and x.producer.pinned):
        return None
    if (span := _sliced_span(node)) is None or build.use_count(x) > _MOST_READERS:
        return None
    cuts = [each for each in build.readers(x) if _is_cut_of(x, each, build)]
    for split in (each for each in cuts if each.type == "Split"):
        # The first of the Slices has made it, and the copy is merged with it.
        if span in (spans := _spans(split, split.results)):
            return build.copy(split, *split.inputs)[spans.index(span)]
    slices = [each for each in cuts if each.type == "Slice"]
    parts = {each: _sliced_span(each) for each in slices}
    spans = sorted(each for each in parts.values() if each and each.axis == span.axis)
    if [0, *(each.stop for each in spans)] != [*(s.start for s in spans), x.known_shape[span.axis]]:
        return None
    if len(spans) < 2 or (len(spans) == 2 and any(_is_rotated(each, build) for each in parts)):
        return None
    sizes = np.array([each.stop - each.start for each in spans], INT64)
    return build.node_with_outputs("Split", len(spans), x, sizes, axis=span.axis)[spans.index(span)]


def _is_cut_of(x: Value, node: Node, build: Builder) -> bool:
    """Whether the node is a Slice or a Split of `x`, at constant positions, that may change."""
    if node.type not in ("Slice", "Split") or None in node.outputs or not build.is_local(node):
        return False
    is_fixed = all(value.constant is not None for value in node.operands[1:])
    return is_fixed and node.input(0) is x and bool(build.match(node.results[0], node.type))


def _is_rotated(cut: Node, build: Builder) -> bool:
    """Whether the part, or a Slice of it, is negated: runtimes know a rotary embedding by that."""
    readers = build.readers(cut.results[0])
    further = [each for r in readers if r.type == "Slice" for each in build.readers(r.results[0])]
    return any(each.type == "Neg" for each in readers + further)


@ops.rewrite("Gather", "Slice", "Split")
def _take_joined_parts(node: Node, build: Builder) -> list[Value] | None:
    """Replace what a Gather, Slice or Split cuts from a Concat by the input that it was."""
    x = node.input(0)
    concat = build.match(x, "Concat")
    if concat is None or x.shape is None or x.elements is not None:
        return None
    parts = dict(zip(_spans(concat, concat.operands), concat.operands, strict=True))
    if node.type == "Split":
        spans: list[_Span | None] = [*_spans(node, node.results)]
    else:
        spans = [_sliced_span(node) if node.type == "Slice" else _gathered_span(node)]
    taken = []
    for span in spans:
        if span is None or span not in parts or None in node.outputs:
            return None
        # The other dims of an empty part may be anything.
        if parts[span].shape != shapes.replaced(x.known_shape, span.axis, span.stop - span.start):
            return None
        drops_axis = node.type == "Gather" and node.input(1).shape == ()
        taken.append(build.node("Squeeze", parts[span], [span.axis]) if drops_axis else parts[span])
    return taken


def _spans(node: Node, parts: list[Value]) -> list[_Span]:
    """Where the inputs of a Concat, or the outputs of a Split, lie in the whole."""
    axis = guards.axis(node.attrs.get("axis", 0), len(parts[0].known_shape))
    ends = accumulate((part.known_shape[axis] for part in parts), initial=0)
    return [_Span(axis, start, stop) for start, stop in pairwise(ends)]


def _sliced_span(node: Node) -> _Span | None:
    """What a Slice takes, if that is one run of elements along one static axis."""
    bounds, shape = slice_bounds(node), node.input(0).known_shape
    cut = [axis for axis, size in enumerate(node.results[0].known_shape) if size != shape[axis]]
    if len(cut) != 1 or any(step != 1 for _, _, step in bounds.values()):
        return None
    (axis,) = cut
    size, (start, stop, _) = shape[axis], bounds[axis]
    if not (isinstance(size, int) and isinstance(start, int) and isinstance(stop, int)):
        return None
    run = range(size)[start:stop]
    return _Span(axis, run.start, run.stop) if run else None


def _gathered_span(node: Node) -> _Span | None:
    """What a Gather of one index takes."""
    x, index = node.operands
    if index.shape not in ((), (1,)):
        return None
    axis, (at,) = guards.axis(node.attrs.get("axis", 0), len(x.known_shape)), index.ints
    start = x.known_shape[axis] + at if at < 0 else at
    return _Span(axis, start, start + 1)
