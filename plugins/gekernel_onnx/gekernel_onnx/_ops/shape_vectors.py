"""Shorter ways to compute a partly known shape vector."""

from itertools import groupby

from gekernel_core import Dim
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx._dtypes import INT64
from gekernel_onnx._ops.common import VIEWS, standard_ops

ops = standard_ops()

MOVERS = ("Gather", "Reshape", "Slice", "Where")

_STEPS_BACK = 6
_WIDEST = 16


@ops.rewrite(*VIEWS)
def _gather_as_vector(node: Node, build: Builder) -> Value | None:
    """Take a dim as a vector of one, where it was taken as a scalar and then wrapped."""
    gather = build.match(node.input(0), "Gather")
    if gather is None or node.results[0].shape != (1,) or node.input(0).shape != ():
        return None
    return build.node("Gather", gather.input(0), gather.input(1).ints)


@ops.rewrite(*MOVERS)
def _rebuild_shape_vector(node: Node, build: Builder) -> Value | None:
    """Join a vector from the pieces that an input was joined from, so that the input can go."""
    result = node.results[0]
    if result.elements is None or result.dtype != INT64 or len(result.known_shape) != 1:
        return None
    pieces = _pieces(node, build)
    symbols = [dim for dim in result.dims if isinstance(dim, Dim)]
    if not symbols or not all(dim in pieces for dim in symbols):
        return None
    if len(result.dims) == 1:
        return pieces[result.dims[0]]
    parts: list[Value | list[int]] = []
    for is_static, run in groupby(result.dims, lambda dim: isinstance(dim, int)):
        if is_static:
            parts.append([dim for dim in run if isinstance(dim, int)])
        else:
            parts += (pieces[dim] for dim in run)
    return build.node("Concat", *parts, axis=0)


def _pieces(node: Node, build: Builder) -> dict[int | Dim, Value]:
    """The vectors of one dim that went into the node's inputs, a few steps back."""
    pieces = {}
    values = node.operands
    for _ in range(_STEPS_BACK):
        producers = [build.match(v, *MOVERS, "Concat", "Transpose") for v in values[:_WIDEST]]
        values = [v for p in producers if p for v in p.operands if v.elements is not None]
        pieces.update({v.dims[0]: v for v in values if v.shape == (1,) and v.dtype == INT64})
    return pieces
