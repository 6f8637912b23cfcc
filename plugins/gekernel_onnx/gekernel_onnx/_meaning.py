"""Reads the arguments of the ops whose meaning inference, lowering and rewriting all need."""

from math import ceil

import numpy as np

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Node, shapes
from gekernel_onnx._opsets import operand

_UNBOUNDED = (2**31 - 1, 2**63 - 1)


def flag(node: Node, name: str, default: bool = False) -> bool:
    """An attribute that is 0 or 1. Runtimes disagree on whether any other number is true."""
    value = node.attrs.get(name, default)
    if value not in (0, 1):
        raise NotChanged(f"the attribute {name!r} must be 0 or 1")
    return bool(value)


def slices(node: Node) -> dict[int, tuple[int | Dim, int | Dim, int]]:
    """A Slice's start, stop and step for each axis that it names, with Python's meaning."""
    shape = node.input(0).known_shape
    starts, stops = (
        node.attrs[name] if name in node.attrs else node.input(position).dims
        for position, name in ((1, "starts"), (2, "ends"))
    )
    axes = operand(node, 3, "axes")
    steps = operand(node, 4, "steps")
    axes = list(range(len(starts))) if axes is None else axes
    steps = [1] * len(starts) if steps is None else steps
    if 0 in steps or not len(starts) == len(stops) == len(axes) == len(steps):
        raise NotChanged("needs one start, end and nonzero step for each axis")
    found = {}
    for axis, start, stop, step in zip(
        guards.axes(axes, len(shape)), starts, stops, steps, strict=True
    ):
        if step < 0 and stop in _UNBOUNDED:
            raise NotChanged(
                "runtimes disagree on a backward slice that ends at the largest integer"
            )
        if step < 0 and Dim.bounds(start)[0] < -1:
            # Backwards, a start before the first element is the first element, not nothing.
            start = Dim.maximum(start, -shape[axis])
        found[axis] = start, stop, step
    return found


def reshaped(node: Node) -> shapes.Shape:
    """The shape that a Reshape gives."""
    old, target = node.input(0).shape, node.input(1).dims
    literal_zero = flag(node, "allowzero")
    if target.count(-1) > 1 or any(Dim.bounds(dim)[1] < -1 for dim in target):
        raise NotChanged("the shape may have one -1 and no other negative dim")
    dims: list[int | Dim | None] = []
    for position, dim in enumerate(target):
        if Dim.bounds(dim)[0] < 0:
            dims.append(None)
        elif literal_zero or Dim.bounds(dim)[0] > 0:
            dims.append(dim)
        elif old is None:
            dims.append(Dim.size())
        elif position < len(old):
            dims.append(Dim.nonzero_or(dim, old[position]))
        elif dim == 0:
            raise NotChanged("a 0 in the shape has no dim to copy")
        else:
            dims.append(dim)
    others = tuple(dim for dim in dims if dim is not None)
    rest: int | Dim = Dim.size()
    if old is not None and -1 in target and len(others) == len(dims) - 1:
        # With allowzero, onnxruntime resolves a -1 beside a 0 by leaving out the zero dims.
        may_vanish = [
            d for part in shapes.cancel(old, others) for d in part if Dim.bounds(d)[0] < 1
        ]
        if not (literal_zero and may_vanish and any(Dim.bounds(d)[0] < 1 for d in others)):
            rest = shapes.remaining(old, others)
        return shapes.sizes(rest if dim is None else dim for dim in dims)
    return shapes.sizes(Dim.size() if dim is None else dim for dim in dims)


def concatenated(parts: list[shapes.Shape], axis: int) -> shapes.Shape:
    """The shape that a Concat gives."""
    if len(set(map(len, parts))) != 1:
        raise NotChanged
    axis = guards.axis(axis, len(parts[0]))
    return tuple(
        sum(column) if position == axis else _joined_dim(parts, column)
        for position, column in enumerate(zip(*parts, strict=True))
    )


def _joined_dim(parts: list[shapes.Shape], column: shapes.Shape) -> int | Dim:
    """A dim of a Concat beside its axis.

    onnxruntime lets the dims of an empty part be anything, and exporters rely on that. It takes
    them from the first part that is not empty or, failing that, from the first.
    """
    if len(set(column)) == 1:
        return column[0]
    may_be_zero = [{dim for dim in part if Dim.bounds(dim)[0] < 1} for part in parts]
    filled = [dim for dim, zeros in zip(column, may_be_zero, strict=True) if not zeros]
    if filled:
        return next((dim for dim in filled if isinstance(dim, int)), filled[0])
    is_empty_only_with_the_rest = all(may_be_zero[0] <= zeros for zeros in may_be_zero)
    return column[0] if is_empty_only_with_the_rest else Dim.size()


def squeezed_axes(node: Node) -> list[int] | None:
    """A Squeeze's axes, or `None` for every dim of 1."""
    axes = operand(node, 1, "axes")
    if axes == []:
        raise NotChanged("runtimes disagree on an empty list of axes")
    return axes


def reduced_axes(node: Node) -> list[int]:
    """The axes that a reduction runs over."""
    axes = operand(node, 1, "axes")
    if axes or flag(node, "noop_with_empty_axes"):
        return axes or []
    return list(range(len(node.input(0).known_shape)))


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


def paddings(node: Node) -> list[tuple[int | Dim, int | Dim]]:
    """What a Pad adds before and after each axis."""
    rank = len(node.input(0).known_shape)
    pads = node.attrs["pads"] if "pads" in node.attrs else node.input(1).dims
    named = operand(node, 3, "axes")
    axes = range(rank) if named is None else guards.axes(named, rank)
    if len(pads) != 2 * len(axes):
        raise NotChanged("needs two pads for each axis")
    by_axis = dict(zip(axes, zip(pads, pads[len(axes) :], strict=False), strict=True))
    return [by_axis.get(axis, (0, 0)) for axis in range(rank)]


def require_flat_range(node: Node) -> None:
    """onnxruntime runs a Range of 16-bit floats as a Loop, which keeps the dims of its start."""
    start = node.input(0)
    if start.shape != () and start.dtype and start.dtype.name in ("float16", "bfloat16"):
        raise NotChanged("runtimes disagree on a start that is not a scalar")


def float_range_length(node: Node) -> int:
    """The length of a Range of constant floats, unless it depends on how a runtime rounds."""
    arrays = [value.array.reshape(-1) for value in node.operands]
    if any(array.size != 1 for array in arrays):
        raise NotChanged("start, limit and delta must be scalars")
    start, limit, delta = (array[0] for array in arrays)
    with np.errstate(all="ignore"):
        ways = [
            float((limit - start) / delta),
            float(limit - start) / np.float64(delta),
            (float(limit) - float(start)) / np.float64(delta),
        ]
    if not np.isfinite(ways).all():
        raise NotChanged("the range has no finite length")
    lengths = {max(ceil(way), 0) for way in ways}
    if len(lengths) > 1:
        raise NotChanged("the length depends on how a runtime rounds")
    return lengths.pop()
