"""Gives a model another batch size, with a proof that each row gets what the original gives it.

This is batching as in `vmap`. Every tensor either holds the batch at a known place or is shared
by all rows, and every node must treat the slices at that place apart. So it does not matter that
a batch of 1 looks like any other 1: a wrong guess ends in a refusal, not in a wrong result.
"""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from gekernel_core import Dim, FoldError, NotChanged
from gekernel_core.folding import Model, Node, Probe, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._reading._resized import Resized
from gekernel_onnx._resizing._axes import Axes, axes_of, resized_axes, shape_of, target_of
from gekernel_onnx._resizing._walk import Walk, holders, strides
from gekernel_onnx._schema._opsets import RECURRENT, is_well_formed

_RANDOM = ("Bernoulli", "Multinomial", "Random")
_MIXES = "works along the batch, or has its size built in"


class _Place(NamedTuple):
    """Where a tensor holds the batch."""

    axis: int
    outer: int | Dim = 1
    """The dim at `axis` is `outer * batch * inner`, as after a Reshape of those three."""


class BatchWalk(Walk):
    """`dims` have one old and one new size, and are of different inputs."""

    def __init__(self, model: Model, dims: Sequence[Resized], before: Probe) -> None:
        super().__init__(model, dims, before)
        self._old = dims[0].old
        self._places = {self._inputs[dim.input]: _Place(dim.axis) for dim in dims}
        self._counted: set[Value] = set()
        """What is computed from the shape of a tensor that holds the batch."""

    def run(self) -> None:
        super().run()
        # An export for one position has lost how positions differ, and looks like a batch of 1.
        recurrent = (node.input(0) for node in self._graph.nodes if node.type in RECURRENT)
        if all(dim.axis for dim in self.dims) and self._places.keys().isdisjoint(recurrent):
            raise FoldError(
                f"--input-shape cannot change {self.dims[0]}: it may be a batch or a sequence of "
                "one position. Keep the old size, or export the model again with the new one"
            )

    def output_axis(self, value: Value) -> int | None:
        """The axis along which an output has its rows, or `None` if all rows share it."""
        place, old = self._places.get(value), self._before[value]
        if place is None and value not in self._counted:
            return None
        is_leading = place is not None and place.outer == 1
        if (
            place
            and is_leading
            and old.shape
            and (not place.axis or old.shape[place.axis] == self._old)
        ):
            return place.axis
        assert value.producer is not None
        reason = f"gives the output {value.name!r}, which has no axis for the batch"
        raise self._refusal(value.producer, reason)

    def _follow(self, node: Node, old: Node) -> None:
        if any(each.type.startswith(_RANDOM) for each in (node, *_inner_nodes(node))):
            raise NotChanged("would not draw other numbers for each row")
        op_type = node.type if is_well_formed(node) else ""
        reads = node.operands[:1] if op_type == "CastLike" else [*node.reads]
        if self._places.keys().isdisjoint(reads):
            if not self._counted.isdisjoint(reads):
                self._counted.update(node.results)
        elif op_type == "Shape":
            self._keep_old_shape(node, old)
            return
        elif op_type in ("Flatten", "Reshape") and self._places.keys().isdisjoint(reads[1:]):
            self._reshape(node, old)
        elif op_type and self._indexes_rows(node):
            self._index_rows(node, old)
        else:
            self._map_rows(node, old, axes_of(old))
        self._append(node)

    def _keep_old_shape(self, node: Node, old: Node) -> None:
        """What is computed from a shape stays as it was, so the proof is about the original."""
        x, shape = node.input(0), old.input(0).known_shape
        axes = range(len(shape))[node.attrs.get("start") : node.attrs.get("end")]
        batch, result = self._places[x].axis, node.results[0]
        if batch not in axes:
            self._append(node)
            return
        size = _static(shape[batch])
        now = self._emit("Shape", x, **node.attrs)
        self._vector(now, len(axes), {axes.index(batch): size}, into=result)
        self._counted.add(result)

    def _reshape(self, node: Node, old: Node) -> None:
        place, shape = self._places[node.input(0)], old.results[0].known_shape
        start = prod(old.input(0).known_shape[: place.axis]) * place.outer
        choices = holders(shape, start, self._old)
        if node.type == "Flatten":
            first = node.attrs.get("axis", 1)
            choices = [int(place.axis not in range(len(old.input(0).known_shape))[:first])]
        if not choices:
            raise NotChanged("splits the batch, or leaves it no axis")
        axis = _likeliest(choices, shape, place.axis)
        self._places[node.results[0]] = _Place(axis, start // strides(shape)[axis])
        if node.type == "Flatten":
            return
        target = old.input(1).dims
        # A 0 or a -1 must not pick up the batch, so each size that is known is written out.
        elements: dict[int, Value | int] = {
            at: size for at, size in enumerate(shape) if isinstance(size, int)
        }
        dynamic = {at: x for at, x in enumerate(target) if at not in elements and at != axis}
        if dynamic.get(place.axis) == 0:
            raise NotChanged("copies a dim that holds the batch to another place")
        has_rest = any(Dim.bounds(element)[0] < 0 for element in dynamic.values())
        elements[axis] = self._scaled(shape[axis]) if has_rest else -1
        self._retarget(node, 1, elements)

    def _map_rows(self, node: Node, old: Node, axes: Axes) -> None:
        found = {
            (axes.label(at, place.axis), place.outer, shape_of(old.input(at))[place.axis])
            for at, x in enumerate(node.inputs[: 1 if node.type == "CastLike" else None])
            if x and (place := self._places.get(x))
        }
        if not all(isinstance(label, int) for label, _, _ in found):
            raise NotChanged(_MIXES)
        if len(found) > 1:
            raise NotChanged("has inputs that hold the batch in different places")
        ((label, outer, size),) = found
        assert isinstance(label, int)
        for at, (result, inferred) in enumerate(zip(node.outputs, old.outputs, strict=True)):
            axis = axes.outputs[at].index(label) if axes.outputs else label
            if result and inferred:
                if shape_of(inferred)[axis] != size:
                    raise NotChanged("broadcasts along the batch")
                self._places[result] = _Place(axis, outer)
        for at, (x, labels) in enumerate(zip(node.inputs, axes.inputs, strict=False)):
            if x and x not in self._places and label in labels:
                self._share(node, at, labels.index(label), outer, repeat=not axes.broadcasts)
        if (position := target_of(old)) and label in (listed := resized_axes(old)):
            element = 1 if node.type == "Expand" else self._scaled(size)
            self._retarget(node, position, {listed.index(label): element})

    def _share(self, node: Node, position: int, axis: int, outer: int | Dim, repeat: bool) -> None:
        """Make an input without the batch serve all rows along one of its axes.

        Where one slice stands for all, it is left to broadcast unless the op needs it to `repeat`.
        """
        x = shared = node.input(position)
        old = self._before[x]
        size = old.known_shape[axis]
        if size == 1 or (old.constant and (old.array == old.array.take([0], axis)).all()):
            shared = x if size == 1 else self._emit("Gather", x, [0], axis=axis)
        elif self._old == 1 and outer == 1:
            size, repeat = 1, True
        else:
            raise NotChanged(f"reads {x.name!r}, which has the old size and does not change")
        if repeat:
            axes = range(len(old.known_shape))
            counts = [self._scaled(size) if at == axis else [1] for at in axes]
            shared = self._emit("Tile", shared, self._emit("Concat", *counts, axis=0))
        if shared is not x:
            node.inputs[position] = shared
            self.followed.append(node)

    def _index_rows(self, node: Node, old: Node) -> None:
        """Constant indices that pick from each row alike are made anew for any number of rows."""
        if old.input(1).constant is None:
            raise NotChanged("takes computed indices along the batch")
        indices, rows = old.input(1).array, self._old
        is_flat = node.type == "Gather"
        step, rest = divmod(_static(old.input(0).known_shape[0]), rows)
        if indices.ndim < 2 - is_flat or len(indices) != rows or indices.dtype != np.int64:
            raise NotChanged(_MIXES)
        offset = np.array([step] + [0] * (0 if is_flat else indices.shape[-1] - 1))
        in_row = indices[0] if is_flat else indices[0, ..., 0]
        is_alike = all((each == indices[0] + n * offset).all() for n, each in enumerate(indices))
        if rest or not (is_alike and np.all((in_row >= 0) & (in_row < step))):
            raise NotChanged(_MIXES)
        for position in (0, 2) if node.type == "ScatterND" else (0,):
            if node.input(position) not in self._places:
                self._share(node, position, 0, 1, repeat=True)
            elif self._places[node.input(position)] != _Place(0):
                raise NotChanged(_MIXES)
        count = self._emit("Gather", self._scaled(rows), 0)
        numbers = self._emit("Range", 0, count, 1)
        column = self._emit("Reshape", numbers, [-1] + [1] * (indices.ndim - 1))
        first = self._emit("Gather", node.input(1), [0])
        node.inputs[1] = self._emit("Add", first, self._emit("Mul", column, offset.tolist()))
        self._places[node.results[0]] = _Place(0)
        self.followed.append(node)

    def _indexes_rows(self, node: Node) -> bool:
        """Whether it is how exporters write `x[arange(batch), ...]`, to read or to assign."""
        if node.type == "Gather":
            return self._places.get(node.input(0)) == _Place(0) and not node.attrs.get("axis")
        return node.type in ("GatherND", "ScatterND") and not node.attrs.get("batch_dims")

    def _scaled(self, size: int | Dim) -> Value:
        """A vector that holds the new size of a dim that holds the batch."""
        first = self.dims[0]
        batch = self._size_of(self._inputs[first.input], first.axis)
        return self._emit("Mul", batch, [_static(size) // self._old])


def _likeliest(choices: Sequence[int], shape: Shape, old_axis: int) -> int:
    """A batch of 1 takes an axis of its own, or else leads a dim other than the last."""
    if own := [axis for axis in choices if shape[axis] == 1]:
        return old_axis if old_axis in own else own[0]
    return choices[0] if choices[-1] == len(shape) - 1 else choices[-1]


def _static(size: int | Dim) -> int:
    if isinstance(size, Dim):
        raise NotChanged("needs the size of a dim that joins the batch with a dynamic one")
    return size


def _inner_nodes(node: Node) -> list[Node]:
    return [inner for body in node.bodies for inner in body.all_nodes()]
