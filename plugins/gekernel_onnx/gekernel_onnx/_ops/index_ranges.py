"""Gathers and scatters whose indices only count along axes: they are views, Slices and Concats."""

from math import prod
from typing import NamedTuple

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.affine import Affine, affine, coordinates, without_ones
from gekernel_onnx._ops.common import VIEWS, dims_vector, permutation, standard_ops

ops = standard_ops()

_END = 2**63 - 1
_SLICE_TAKES_INPUTS = 10
# Each assignment to a tensor looks at the parts that the earlier ones left.
_MOST_PARTS = 64


class _Span(NamedTuple):
    """The indices that count from `start` along an axis of this `size`. Some may lie beyond it."""

    axis: int
    size: int | Dim
    start: int
    """Negative only for the last elements of a dynamic axis."""
    length: int | Dim

    @property
    def stop(self) -> int | Dim:
        """The end of their Slice: a number, if one will do at every size."""
        guesses: list[float] = [_END]
        if isinstance(self.length, Dim):
            # As for `x[a:b]` and `x[:-b]`. Neither may lie before the start.
            guesses.append(max(Dim.bounds(self.length)[1], self.start))
            guesses += [-Dim.bounds(self.size - self.length)[1]] if self.start == 0 else []
        numbers = (int(guess) for guess in guesses if abs(guess) <= _END)
        return next(filter(self._is_taken_up_to, numbers), self.start + self.length)

    @property
    def is_whole(self) -> bool:
        return self.start == 0 and self.length == self.size

    @property
    def fits(self) -> bool:
        return self._is_taken_up_to(self.stop)

    def _is_taken_up_to(self, stop: int | Dim) -> bool:
        return shapes.slice_length(self.size, self.start, stop, 1) == self.length


def _span(axis: int, size: int | Dim, first: int | Dim, length: int | Dim) -> _Span | None:
    """The span that begins at the index `first`, if a number can name its start."""
    if Dim.less(0, first + length) == 0:
        first += size
    if isinstance(first, int):
        return _Span(axis, size, first, length) if 0 <= first < _END // 2 else None
    most = Dim.bounds(length)[1]
    if not 0 < most < _END or first + length != size:
        return None
    last = _Span(axis, size, -int(most), length)
    return last if last.stop == _END else None


@ops.rewrite("Gather")
def _gather_range(node: Node, build: Builder) -> Value | None:
    """Replace a Gather of consecutive indices by a Slice, or by a view if it takes them all."""
    x, indices = node.operands
    axis = guards.axis(node.attrs.get("axis", 0), len(x.known_shape))
    size, lengths = x.known_shape[axis], without_ones(indices.known_shape)
    if not lengths or x.elements is not None or (indices.constant and prod(lengths) != size):
        return None
    index = affine(indices, build)
    index = index and index.reshaped(lengths)
    if index is None:
        return None
    if len(lengths) == 1:
        span = _span(axis, size, index.offset, lengths[0]) if index.strides == (1,) else None
        return _read(node, x, [span], build) if span else None
    # An exporter writes `mask[rows, columns]` as `flatten(mask)[rows * width + columns]`.
    if index.offset != 0 or without_ones(x.known_shape) != (size,):
        return None
    view = build.match(x, *VIEWS)
    source = view.input(0) if view else x
    spans = _unravelled(index, source.known_shape)
    return _read(node, source, spans, build) if spans else None


def _unravelled(index: Affine, shape: Shape) -> list[_Span] | None:
    """The spans of a tensor of this shape, given indices into its flattened form."""
    sizes = without_ones(shape)
    if index.strides != tuple(prod(sizes[axis + 1 :]) for axis in range(len(sizes))):
        return None
    axes = [axis for axis, size in enumerate(shape) if size != 1]
    spans = [_Span(k, shape[k], 0, n) for k, n in zip(axes, index.shape, strict=True)]
    # A row that is too long runs into the next. That fails only if the last row is read too.
    return spans if sum(not span.is_whole for span in spans) <= 1 else None


@ops.rewrite("GatherND")
def _gather_nd_range(node: Node, build: Builder) -> Value | None:
    """Replace a GatherND of a block by a Slice, or by a view if it takes the whole tensor."""
    x, indices = node.operands
    spans = None if node.attrs.get("batch_dims") else _block(x, indices, build)
    if not spans or (indices.constant and not all(span.is_whole for span in spans)):
        return None
    return _read(node, x, spans, build)


@ops.rewrite("ScatterND")
def _scatter_range(node: Node, build: Builder) -> Value | None:
    """Replace the ScatterND of `x[..., a:b] = v` by a Concat of `v` and the rest of `x`."""
    x, indices, updates = node.operands
    spans = _block(x, indices, build) if node.attrs.get("reduction", "none") == "none" else None
    if not spans:
        return None
    given = (*indices.known_shape[:-1], *x.known_shape[len(spans) :])
    partial = [span for span in spans if not span.is_whole]
    if len(partial) > 1 or updates.contradicts(Value(shape=given)):
        return None
    _require_indices_to_go(node, build)
    updates = _reshaped(updates, given, _shape_of(spans, x), build)
    if not partial:
        return updates
    (span,) = partial
    if not span.fits or not isinstance(stop := span.stop, int):
        return None
    _require_slice_inputs(node)
    before, after = (_cut(x, span.axis, *ends, build) for ends in ((0, span.start), (stop, _END)))
    return build.node("Concat", *before, updates, *after, axis=span.axis)


def _block(x: Value, indices: Value, build: Builder) -> list[_Span] | None:
    """A span for each of the first axes, if the index tuples list a block in row-major order."""
    found = coordinates(indices, build)
    if not found or len(found) > len(x.known_shape):
        return None
    shape = found[0].shape
    counting = [axis for axis, size in enumerate(shape) if size != 1]
    spans = []
    for axis, (index, size) in enumerate(zip(found, x.known_shape, strict=False)):
        length: int | Dim = 1
        if not index.is_uniform:
            if not counting or index.strides != shapes.replaced((0,) * len(shape), counting[0], 1):
                return None
            length = shape[counting.pop(0)]
        if (span := _span(axis, size, index.offset, length)) is None:
            return None
        spans.append(span)
    return None if counting else spans


def _shape_of(spans: list[_Span], x: Value) -> Shape:
    lengths = {span.axis: span.length for span in spans}
    return tuple(lengths.get(axis, size) for axis, size in enumerate(x.known_shape))


def _read(node: Node, x: Value, spans: list[_Span], build: Builder) -> Value | None:
    """The node's result, which holds these spans of `x`."""
    block, partial = _shape_of(spans, x), [span for span in spans if not span.is_whole]
    fits = all(span.fits for span in partial)
    # Unless it counts along several axes, the indices take fewer nodes than a Slice and a Reshape.
    is_grid = node.input(1).constant is None and sum(span.length != 1 for span in spans) > 1
    if not fits and (len(partial) > 1 or not is_grid):
        return None
    _require_indices_to_go(node, build)
    if partial:
        _require_slice_inputs(node)
        starts, axes = [span.start for span in partial], [span.axis for span in partial]
        x = build.node("Slice", x, starts, dims_vector([s.stop for s in partial], build), axes)
    if not fits:
        # A Slice stops at the end of an axis, where the Gather fails or, if empty, goes on.
        # Of a Concat of the length and 0s onnxruntime would make a -1, which fails when empty.
        (span,) = partial
        place = [int(axis == span.axis) for axis in range(len(block))]
        x = build.node("Reshape", x, build.node("Mul", dims_vector([span.length], build), place))
    return _reshaped(x, block, node.results[0].known_shape, build)


def _reshaped(x: Value, old: Shape, new: Shape, build: Builder) -> Value:
    """`x` in a shape that differs in axes of size 1 alone."""
    for op_type, shape in (("Squeeze", old), ("Unsqueeze", new)) if old != new else ():
        if axes := [axis for axis, size in enumerate(shape) if size == 1]:
            x = build.node(op_type, x, axes)
    return x


def _cut(x: Value, axis: int, start: int, stop: int, build: Builder) -> list[Value]:
    """The parts of `x[start:stop]` along an axis."""
    # PyTorch transposes the axis to the front and back. Cut before that, and the two can meet.
    if x.constant is None and (transpose := build.match(x, "Transpose")):
        order = permutation(transpose, len(x.known_shape))
        parts = _cut(transpose.input(0), order[axis], start, stop, build)
        return [build.node("Transpose", part, perm=order) for part in parts]
    kept = []
    for part in _parts(x, axis, build):
        size = part.known_shape[axis]
        if shapes.slice_length(size, start, stop, 1) != 0:
            kept.append(build.node("Slice", part, [start], [stop], [axis]))
        if isinstance(size, int):
            start, stop = max(start - size, 0), stop if stop == _END else max(stop - size, 0)
    return kept


def _parts(x: Value, axis: int, build: Builder) -> list[Value]:
    """What an earlier assignment has joined along the axis, if their sizes are static, or `x`."""
    shape, concat = x.known_shape, build.match(x, "Concat")
    parts = concat.operands if concat and concat.attrs["axis"] % len(shape) == axis else []
    is_aligned = 0 < len(parts) <= _MOST_PARTS and all(
        isinstance(size := part.known_shape[axis], int)
        and part.shape == shapes.replaced(shape, axis, size)
        for part in parts
    )
    return parts if is_aligned else [x]


def _require_indices_to_go(node: Node, build: Builder) -> None:
    """To ask this also waits until the Shapes of the indices and of the result are folded."""
    indices = node.input(1)
    readers = [] if indices.constant else build.readers(indices)
    if any(reader.type not in ("Gather", "GatherND", "ScatterND") for reader in readers):
        raise NotChanged("its indices have other readers")


def _require_slice_inputs(node: Node) -> None:
    if (node.version or 0) < _SLICE_TAKES_INPUTS:
        raise NotChanged("this op set's Slice takes no inputs")
