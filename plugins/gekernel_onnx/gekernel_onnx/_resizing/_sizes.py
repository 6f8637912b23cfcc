"""Changes dims other than the batch, such as the size of an image or the length of a sequence.

No run of the original says what is right here. Each node is inferred at the old sizes and at the
new ones, and is refused if it has a changed size built in, or may have.
"""

from collections import defaultdict
from collections.abc import Sequence
from math import prod

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Model, Node, Probe, Value
from gekernel_onnx._ops.common import is_known
from gekernel_onnx._reading._resized import Resized
from gekernel_onnx._resizing._axes import Label, axes_of, resized_axes, shape_of, target_of
from gekernel_onnx._resizing._walk import Walk, divides, holders, strides
from gekernel_onnx._schema._opsets import is_well_formed

_TAKE_ANY_SHAPE = ("CastLike", "Flatten", "Shape", "Size")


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
            raise NotChanged("reads a shape, and is an op that no dim is followed through")
        if any(map(self.changed_axes, node.reads)):
            if op_type == "Reshape":
                self._reshape(node, old)
            elif op_type not in _TAKE_ANY_SHAPE:
                self._require_free_axes(node, old)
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

    def _reshape(self, node: Node, old: Node) -> None:
        x, shape = node.input(0), old.results[0].known_shape
        was, steps = old.input(0).known_shape, strides(shape)
        target, written = self._after[node.input(1)].dims, old.input(1).dims
        held = defaultdict(list)
        for axis in self.changed_axes(x):
            start, size = prod(was[:axis]), was[axis]
            found = holders(shape, start, size)
            if len(found) == 1 and size != 1:
                held[found[0]].append(axis)
                continue
            # Frames of a fixed length: a -1 takes what is left of an input's own dim.
            is_framed = x in self._graph.inputs and any(
                element == -1 and divides(start, steps[at]) and divides(steps[at + 1], start * size)
                for at, element in enumerate(target)
            )
            if target == written and not is_framed:
                raise NotChanged(f"has the target {target}, which could mean several things")
        elements: dict[int, Value | int] = {}
        for at, axes in held.items():
            size, divisor = shape[at], prod(was[axis] for axis in axes)
            if target[at] != written[at] or target[at] == -1:
                continue
            if not (isinstance(size, int) and isinstance(divisor, int)):
                raise NotChanged("joins that dim with a dynamic one")
            element = self._constant([size // divisor])
            for axis in axes:
                element = self._emit("Mul", element, self._size_of(x, axis))
            elements[at] = element
        self._retarget(node, 1, elements)

    def _follow_sizes(self, node: Node, old: Node, position: int) -> None:
        """Let each fixed size in a target follow the tensors that had it at that axis."""
        x, was = node.input(0), old.input(0).known_shape
        rank, changed = len(old.results[0].known_shape), self.changed_axes(x)
        target = self._after[node.input(position)].dims
        elements: dict[int, Value | int] = {}
        for at, listed in enumerate(resized_axes(old)):
            size, axis = old.input(position).dims[at], listed - rank
            is_changed = axis + len(was) in changed
            if size != target[at] or not (size != 1 if node.type == "Expand" else is_changed):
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
