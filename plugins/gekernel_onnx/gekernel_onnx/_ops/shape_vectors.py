"""Shorter ways to compute a partly known shape vector."""

from itertools import groupby

from gekernel_core import Dim
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_onnx._ops.common import VIEWS, standard_ops
from gekernel_onnx._ops.regions import follows_elementwise, region_before
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

MOVERS = ("Gather", "Reshape", "Slice", "Where")

_STEPS_BACK = 6
_WIDEST = 16
_TAKERS = ("Gather", "Slice")
_SHAPE_TAKES_A_RANGE = 15


@ops.rewrite(*VIEWS)
def _gather_as_vector(node: Node, build: Builder) -> Value | None:
    """Merge a Gather of a scalar index with the view that puts the axis back."""
    gather = build.match(node.input(0), "Gather")
    if gather is None or gather.input(1).shape != ():
        return None
    (x, index), shape = gather.operands, node.results[0].shape
    if shape != shapes.gather(x.known_shape, (1,), gather.attrs.get("axis", 0)):
        return None
    # One element costs nothing to gather twice.
    is_cheap = shape == (1,) or build.goes_with(gather, [node])
    return build.node("Gather", x, index.ints, **gather.attrs) if is_cheap else None


@ops.rewrite(*VIEWS)
def _compute_as_vector(node: Node, build: Builder) -> Value | None:
    """Do arithmetic on dims as vectors of one, where it was done on scalars and then wrapped."""
    if node.results[0].shape != (1,) or node.input(0).shape != () or not follows_elementwise(node):
        return None

    def existing(scalar: Value) -> Value | None:
        if scalar.elements is None or scalar.dtype != INT64:
            return None
        return build.find(scalar.dims, INT64)

    region = region_before(node, build, lambda x: bool(existing(x) or build.match(x, "Gather")))
    if region is None:
        return None
    vectors, added = {}, 0
    for leaf in region.leaves:
        if (vector := existing(leaf)) and build.use_count(vector):
            vectors[leaf] = vector
        elif leaf.constant is None:
            source, index = build.producer(leaf, "Gather").operands
            vectors[leaf] = build.node("Gather", source, index.ints)
            added += not region.frees(leaf, build)
    return region.copy(build, vectors) if added <= 1 else None


@ops.rewrite(*MOVERS)
def _rebuild_shape_vector(node: Node, build: Builder) -> Value | None:
    """Replace what is picked from a joined shape vector by the pieces that were joined."""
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


@ops.rewrite(*_TAKERS)
def _read_dims_directly(node: Node, build: Builder) -> Value | None:
    """Replace the Gathers and Slices of a Shape by Shapes with a start and an end."""
    whole = node.input(0)
    if (node.version or 0) < _SHAPE_TAKES_A_RANGE or whole.elements is None:
        return None
    shape = build.match(whole, "Shape")
    if shape is None or not _is_run_of(node.results[0], shape.input(0)):
        return None
    x, readers = shape.input(0), build.readers(whole)
    results = [reader.results[0] for reader in readers if reader.type in _TAKERS]
    if len(results) < build.use_count(whole):
        return None
    is_freed = all(build.match(each, *_TAKERS) and _is_run_of(each, x) for each in results)
    return _read_run(x, node.results[0].dims, build) if is_freed else None


def _is_run_of(vector: Value, x: Value) -> bool:
    return _is_vector(vector) and _start_of_run(x, vector.dims) is not None


def _is_vector(value: Value) -> bool:
    return value.elements is not None and value.dtype == INT64 and value.elements.ndim == 1


def _start_of_run(x: Value, dims: list[int | Dim]) -> int | None:
    shape = list(x.shape or ())
    return next((at for at in range(len(shape)) if shape[at : at + len(dims)] == dims), None)


def _read_run(x: Value, dims: list[int | Dim], build: Builder) -> Value | None:
    start = _start_of_run(x, dims)
    return None if start is None else build.node("Shape", x, start=start, end=start + len(dims))


@ops.rewrite("Concat")
def _join_dims_at_once(node: Node, build: Builder) -> Value | None:
    """Replace neighbouring dims in a Concat by one vector, Shape or Gather that has them all."""
    if not _is_vector(node.results[0]):
        return None
    parts: list[Value] = []
    for is_computed, group in groupby(node.operands, _is_vector):
        run = list(group)
        joined = _joined(run, node, build) if is_computed and len(run) > 1 else None
        parts += [joined] if joined else run
    return build.node("Concat", *parts, axis=0) if len(parts) < len(node.inputs) else None


def _joined(run: list[Value], concat: Node, build: Builder) -> Value | None:
    dims = [dim for part in run for dim in part.dims]
    if (vector := build.find(dims, INT64)) and build.use_count(vector):
        return vector
    first = build.match(run[0], "Gather", "Shape")
    if first is None:
        return None
    source = first.input(0)
    if first.type == "Shape":
        has_them = _start_of_run(source, dims) is not None and bool(first.attrs)
    else:
        has_them = _is_vector(source) and set(dims) <= set(source.dims)
    producers = {part.producer for part in run if part.producer}
    if not has_them or sum(build.goes_with(each, [concat]) for each in producers) < 2:
        return None
    if first.type == "Shape":
        return _read_run(source, dims, build)
    return build.node("Gather", source, [source.dims.index(dim) for dim in dims])
