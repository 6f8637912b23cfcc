"""Changes dims other than the batch, such as the size of an image or the length of a sequence.

No run of the original says what is right here. Each node is inferred at the old sizes and at the
new ones, and is refused if it has a changed size built in, or may have.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

import numpy as np

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Model, Node, Probe, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import is_known
from gekernel_onnx._reading._resized import Resized
from gekernel_onnx._resizing._axes import Label, axes_of, resized_axes, shape_of, target_of
from gekernel_onnx._resizing._walk import Walk, divides, holders, strides
from gekernel_onnx._schema._opsets import is_well_formed

_TAKE_ANY_SHAPE = ("CastLike", "Flatten", "Shape", "Size")
_COUNTING = ("ArgMax", "ArgMin", "ReduceL1", "ReduceSum", "ReduceSumSquare", "TopK")
_KEEP_ELEMENTS = ("Cast", "Flatten", "Identity", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class SizeWalk(Walk):
    """`after` knows the tensors as they are at the new sizes."""

    def __init__(self, model: Model, dims: Sequence[Resized], before: Probe, after: Probe) -> None:
        super().__init__(model, dims, before)
        self._after = after
        self._reached = {self._inputs[dim.input] for dim in dims}
        self._sources: dict[tuple[int, int | Dim], dict[int | Dim, Value]] = defaultdict(dict)
        """By an axis from the end and its old size: each new size, and a tensor that has it."""
        self._old_sizes: set[int | Dim] = set()
        """Those of the dims that have changed so far."""
        self._merged: dict[Shape, dict[Shape, list[tuple[Value, int]]]] = defaultdict(dict)
        """By the old and the new sizes of dims that a Reshape has merged: where they were."""
        for dim in dims:
            self._remember(self._inputs[dim.input])

    def changed_axes(self, value: Value) -> list[int]:
        """Raises `NotConstant` if the change reaches a value of unknown shape."""
        if value not in self._reached:
            return []
        old, new = shape_of(self._before[value]), shape_of(self._after[value])
        if len(old) != len(new):
            raise NotChanged("reads a tensor whose rank changes with that size")
        return [axis for axis, size in enumerate(old) if size != new[axis]]

    def _append(self, node: Node) -> None:
        super()._append(node)
        self._after.visit(node)

    def _follow(self, node: Node, old: Node) -> None:
        op_type = node.type if is_well_formed(node) else ""
        is_opaque = bool(node.bodies) or not op_type
        if is_opaque and any(is_known(self._before[x]) for x in self._reached & {*node.reads}):
            raise NotChanged("reads a shape, and is not known to work at another size")
        if any(map(self.changed_axes, node.reads)):
            if op_type == "Reshape":
                self._reshape(node, old)
            elif op_type not in _TAKE_ANY_SHAPE:
                self._require_free_axes(node, old)
        if op_type in ("Div", "Mod", "Mul"):
            self._require_no_count(node, old)
        if op_type in ("Expand", "Resize") and (position := target_of(old)):
            self._follow_sizes(node, old, position)
        self._append(node)
        if node in self.followed[-1:] or not self._reached.isdisjoint(node.reads):
            self._reached.update(node.results)
            for value in node.results:
                self._require_fit(node, value)
                self._remember(value)

    def _remember(self, value: Value) -> None:
        if (old := self._before[value].shape) and (new := self._after[value].shape):
            self._old_sizes.update(old[axis] for axis in self.changed_axes(value))
            for axis in range(-len(old), 0):
                self._sources[axis, old[axis]].setdefault(new[axis], value)

    def _require_fit(self, node: Node, result: Value) -> None:
        old, new = self._before[result].shape, self._after[result].shape
        if old is None:
            return
        if new is None or new.count(0) > old.count(0):
            raise NotChanged("does not fit the new size")
        is_reshape = node.type == "Reshape" and (x := self._after[node.input(0)].shape) is not None
        if is_reshape and Dim.equal(prod(x or ()), prod(new)) == 0:
            raise NotChanged("has the old size built in")

    def _require_free_axes(self, node: Node, old: Node) -> None:
        axes = axes_of(old)
        sizes: dict[Label, list[tuple[int | Dim, int | Dim]]] = defaultdict(list)
        for at, x in enumerate(node.inputs):
            if x is None or (x not in self._reached and at >= len(axes.inputs)):
                continue
            pairs = zip(shape_of(self._before[x]), shape_of(self._after[x]), strict=True)
            for axis, pair in enumerate(pairs):
                if not (axes.broadcasts and pair == (1, 1)):
                    sizes[axes.label(at, axis)].append(pair)
        for label, agreeing in sizes.items():
            changed = [new for was, new in agreeing if was != new]
            if changed and (label is None or len(changed) < len(agreeing)):
                raise NotChanged("has the old size built in")
            if len({size for size in changed if isinstance(size, int)}) > 1:
                raise NotChanged(f"gets inputs whose sizes no longer agree: {changed}")

    def _require_no_count(self, node: Node, old: Node) -> None:
        """Refuse a mean that is written as `sum / 196`, and a column as `argmax % 14`."""
        for x, number in zip(node.operands, old.operands[::-1], strict=True):
            while x.producer and x.producer.type in _KEEP_ELEMENTS:
                x = x.producer.input(0)
            if not (x.producer and x.producer.type in _COUNTING and number.constant):
                continue
            counted = x.producer.input(0)
            axes = self.changed_axes(counted)
            if len(axes) > len(self.changed_axes(x)) and number.array.size == 1:
                count = prod(self._before[counted].known_shape[axis] for axis in axes)
                sizes = [n for n in (*self._old_sizes, count, count - 1) if isinstance(n, int)]
                factors = [each for n in sizes if n > 1 for each in (n, 1 / n)]
                if np.isclose(float(number.array.item()), factors, 1e-3, 0).any():
                    raise NotChanged("has the old size built in, as a number")

    def _reshape(self, node: Node, old: Node) -> None:
        x, was, shape = node.input(0), old.input(0).known_shape, old.results[0].known_shape
        target, written = self._after[node.input(1)].dims, old.input(1).dims
        changed = self.changed_axes(x)
        ambiguous = NotChanged(f"has the target {target}, which could mean several things")
        held: dict[int, list[tuple[Value, int]]] = defaultdict(list)
        """For an axis of the result: the changed dims that it holds, as a tensor and its axis."""
        for axis in changed:
            start, size = prod(was[:axis]), was[axis]
            found = holders(shape, start, size)
            if len(found) == 1 and size != 1:
                held[found[0]].append((x, axis))
            elif parts := self._unmerged(shape, start, size, self._after[x].known_shape[axis]):
                for at, dim in parts.items():
                    held[at].append(dim)
            elif target == written and not (
                x in self._graph.inputs and _is_framed(shape, target, start, size)
            ):
                raise ambiguous
        fixed = [at for at in held if target[at] == written[at] != -1]
        if _may_be_one_window(shape, target, fixed):
            raise ambiguous
        kept = [size for axis, size in enumerate(was) if axis not in changed]
        others = [size for at, size in enumerate(shape) if at not in held]
        elements: dict[int, Value | int] = {}
        for at in fixed:
            size, divisor = shape[at], prod(_sizes_in(self._before, held[at]))
            if not (isinstance(size, int) and isinstance(divisor, int)):
                raise NotChanged("joins that dim with a dynamic one")
            # In `[4, 8] -> [8, 4]`, the 4 may well be the old 4.
            if size != divisor and others.count(divisor) > kept.count(divisor):
                raise ambiguous
            element = self._constant([size // divisor])
            for dim in held[at]:
                element = self._emit("Mul", element, self._size_of(*dim))
            elements[at] = element
        self._retarget(node, 1, elements)
        self._remember_merges(x, shape)

    def _remember_merges(self, x: Value, shape: Shape) -> None:
        was, held = self._before[x].known_shape, defaultdict(list)
        for axis, size in enumerate(was):
            for at in holders(shape, prod(was[:axis]), size) if size != 1 else ():
                held[at].append((x, axis))
        for dims in (dims for dims in held.values() if dims[1:]):
            old, new = _sizes_in(self._before, dims), _sizes_in(self._after, dims)
            self._merged[old].setdefault(new, dims)

    def _unmerged(
        self, shape: Shape, start: int | Dim, size: int | Dim, new_size: int | Dim
    ) -> dict[int, tuple[Value, int]]:
        """The axes at which a dim falls apart into dims that were merged, if that is clear."""
        steps = strides(shape)
        found = [
            dict(enumerate(dims, at))
            for sizes, merges in self._merged.items()
            for at in range(len(shape))
            if shape[at : at + len(sizes)] == sizes
            and _lies_within(steps[at], steps[at + len(sizes)], start, size)
            for now, dims in merges.items()
            if size * prod(now) == new_size * prod(sizes)
        ]
        return found[0] if len(found) == 1 else {}

    def _follow_sizes(self, node: Node, old: Node, position: int) -> None:
        """Let each fixed size in a target follow the tensors that had it at that axis."""
        x, was = node.input(0), old.input(0).known_shape
        rank, changed = len(old.results[0].known_shape), self.changed_axes(x)
        target = self._after[node.input(position)].dims
        elements: dict[int, Value | int] = {}
        for at, listed in enumerate(resized_axes(old)):
            size, axis = old.input(position).dims[at], listed - rank
            is_changed = axis + len(was) in changed
            if size != target[at] or (size == 1 and node.type == "Expand"):
                continue
            is_own = len(was) >= -axis and was[axis] == size
            sources = {self._after[x].known_shape[axis]: x} if is_own else self._sources[axis, size]
            if len(sources) == 1 and not (is_changed and not is_own and size in sources):
                ((new, source),) = sources.items()
                if new != size:
                    elements[at] = self._size_of(
                        source, len(self._after[source].known_shape) + axis
                    )
            elif is_changed or size in self._old_sizes:
                raise NotChanged(f"has the size {size} in its target, which may or may not follow")
        self._retarget(node, position, elements)


def _sizes_in(probe: Probe, dims: Sequence[tuple[Value, int]]) -> Shape:
    return tuple(probe[x].known_shape[axis] for x, axis in dims)


def _lies_within(first: int | Dim, last: int | Dim, start: int | Dim, size: int | Dim) -> bool:
    """Whether the axes between two strides are part of a dim that had this stride and size."""
    return 0 not in (start, last) and divides(start, first) and divides(last, start * size)


def _is_framed(
    shape: Shape, target: Sequence[int | Dim], start: int | Dim, size: int | Dim
) -> bool:
    """Whether a -1 takes what is left of a dim, which is thus cut into frames of a fixed length."""
    steps = strides(shape)
    rests = (at for at, element in enumerate(target) if element == -1)
    return any(_lies_within(steps[at], steps[at + 1], start, size) for at in rests)


def _may_be_one_window(shape: Shape, target: Sequence[int | Dim], axes: Sequence[int]) -> bool:
    """In `[1, -1, 7, c]` and `[1, 1, 7, 1, 7, c]`, a larger input may have more windows of 7."""
    counts = [target[at - 1] for at in axes if at > 1 and shape[at - 1] == 1]
    return -1 in counts or len(counts) > 1
