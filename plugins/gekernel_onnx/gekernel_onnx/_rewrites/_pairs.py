"""Makes one node, or none, of two of a kind in a row."""

import numpy as np

from gekernel_core import guards
from gekernel_core.folding import Graph, Node
from gekernel_onnx._opsets import operand
from gekernel_onnx._rewrites._builder import Builder


def transposes(node: Node, build: Builder) -> Graph | None:
    earlier = build.producer(node.input(0), "Transpose")
    if earlier is None or not node.results[0].shape:
        return None
    backwards = range(len(node.results[0].known_shape))[::-1]
    first, second = (each.attrs.get("perm", backwards) for each in (earlier, node))
    order = [first[axis] for axis in second]
    return build.giving(*build.node("Transpose", earlier.input(0), perm=order))


def slices(node: Node, build: Builder) -> Graph | None:
    """Slices along different axes."""
    earlier = build.producer(node.input(0), "Slice")
    if earlier is None or "starts" in node.attrs:
        return None
    first, second = _slice_arguments(earlier), _slice_arguments(node)
    if first is None or second is None or set(first[2]) & set(second[2]):
        return None
    joined = [a + b for a, b in zip(first, second, strict=True)]
    return build.giving(*build.node("Slice", earlier.input(0), *joined))


def _slice_arguments(node: Node) -> list[list[int]] | None:
    starts, ends = node.input(1).ints, node.input(2).ints
    axes = operand(node, 3, "axes") or range(len(starts))
    steps = operand(node, 4, "steps") or [1] * len(starts)
    arguments = [starts, ends, list(guards.axes(axes, len(node.input(0).known_shape))), steps]
    return arguments if len(set(map(len, arguments))) == 1 else None


def casts(node: Node, build: Builder) -> Graph | None:
    """A cast there and back, through a type that holds every value."""
    earlier = build.producer(node.input(0), "Cast")
    if earlier is None:
        return None
    narrow, wide, back = earlier.input(0).dtype, node.input(0).dtype, node.results[0].dtype
    if narrow is None or wide is None or back is None or narrow != back:
        return None
    plain = all(dtype.isbuiltin == 1 and dtype.kind in "biuf" for dtype in (narrow, wide))
    # numpy calls int64 to float64 safe, but it rounds.
    exact = np.can_cast(narrow, wide) and (narrow.kind == "b" or wide.itemsize > narrow.itemsize)
    return build.giving(earlier.input(0)) if plain and exact else None
