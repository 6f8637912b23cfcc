"""Refuses values and pins that put an index, an axis or a count out of range.

A model with such an argument may well load, and then fails on every run.
"""

from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from functools import partial
from math import inf
from typing import NamedTuple

from gekernel_core import Dim, FoldError, NotChanged
from gekernel_core.folding import Graph, Node
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import Array


class _Range(NamedTuple):
    """The elements of a constant argument, and the least and the most that each may be."""

    what: str
    elements: Array
    least: float
    most: float


def nodes_reached(graph: Graph, names: Container[str]) -> set[Node]:
    """The nodes that depend on the inputs of these names, in a graph that is not folded yet."""
    values = {value for value in (*graph.inputs, *graph.constants) if value.name in names}
    reached = set[Node]()
    for node in graph.nodes if values else ():
        family = [node, *(inner for body in node.bodies for inner in body.all_nodes())]
        read = [value for each in family for value in each.operands]
        read += [value for each in family for body in each.bodies for value in body.outputs]
        if not values.isdisjoint(read):
            reached.update(family)
            values.update(node.results)
    return reached


def require_arguments_in_range(graph: Graph, reached: set[Node]) -> None:
    """Judge those of the `reached` nodes that every run of the folded graph executes."""
    for node in graph.nodes:
        ranges = _RANGES.get(node.type)
        if ranges and (node.origin or node) in reached and _opsets.is_well_formed(node):
            with suppress(NotChanged):  # The argument or the rank is not known.
                for each in ranges(node):
                    _require_within(node, each)


def _require_within(node: Node, argument: _Range) -> None:
    what, elements, least, most = argument
    for number in (elements.min(), elements.max()) if elements.size else ():
        if not least <= number <= most:
            raise FoldError(
                f"with the given shapes and values, the {node.type} node {node.label!r} gets the "
                f"{what} {number}, which is outside [{least}, {most}], so no run can succeed; give "
                "values and sizes on which the model runs"
            )


def _integers(node: Node, position: int = 1) -> Array:
    value = node.optional(position)
    if value is None or value.dtype is None or value.dtype.kind != "i":
        raise NotChanged
    return value.array


def _axis_bounds(node: Node, default_axis: int = 0) -> tuple[float, float]:
    shape, axis = node.input(0).known_shape, node.attrs.get("axis", default_axis)
    return Dim.bounds(shape[axis]) if -len(shape) <= axis < len(shape) else (0, inf)


def _from_either_end(what: str, elements: Array, count: float) -> _Range:
    return _Range(what, elements, -count, count - 1)


def _indices(node: Node) -> Iterator[_Range]:
    yield _from_either_end("index", _integers(node), _axis_bounds(node)[1])


def _index_tuples(node: Node) -> Iterator[_Range]:
    tuples, sizes = _integers(node), node.input(0).known_shape[node.attrs.get("batch_dims", 0) :]
    for indices, size in zip(tuples.T if tuples.ndim else (), sizes, strict=False):
        yield _from_either_end("index", indices, Dim.bounds(size)[1])


def _position(node: Node) -> Iterator[_Range]:
    if (contents := node.input(0).contents) and contents.items is not None:
        yield _from_either_end("index", _integers(node), len(contents.items))


def _axes(node: Node, position: int = 1) -> Iterator[_Range]:
    axes, rank = _integers(node, position), len(node.input(0).known_shape)
    # Some kernels take a scalar for a vector.
    count = rank + axes.size if node.type == "Unsqueeze" else max(rank, 1)
    yield _from_either_end("axis", axes, count)


def _counts(node: Node, position: int = 1) -> Iterator[_Range]:
    yield _Range("count", _integers(node, position), 0, inf)


def _top_count(node: Node) -> Iterator[_Range]:
    yield _Range("count", _integers(node), 0, _axis_bounds(node, -1)[1])


def _split_sizes(node: Node) -> Iterator[_Range]:
    yield from _counts(node)
    if (sizes := _integers(node)).size:
        yield _Range("total", sizes.ravel().sum(keepdims=True), *_axis_bounds(node))


_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
_RANGES: dict[str, Callable[[Node], Iterator[_Range]]] = {
    **dict.fromkeys(("Gather", "GatherElements", "Scatter", "ScatterElements"), _indices),
    **dict.fromkeys(("GatherND", "ScatterND"), _index_tuples),
    **dict.fromkeys(("SequenceAt", "SequenceErase"), _position),
    **dict.fromkeys(("CumSum", "Squeeze", "Unsqueeze"), _axes),
    **{f"Reduce{name}": _axes for name in _REDUCTIONS.split()},
    **dict.fromkeys(("Pad", "Slice"), partial(_axes, position=3)),
    "ConstantOfShape": partial(_counts, position=0),
    "Split": _split_sizes,
    "Tile": _counts,
    "TopK": _top_count,
}
