"""Edits a graph that has just been read, so that static dims of its inputs can change."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from gekernel_core import FoldError, NotChanged, Registry
from gekernel_core.folding import Model, Probe, listing, shapes
from gekernel_onnx._reading._interface import Interface
from gekernel_onnx._reading._resized import Resized, without_sizes
from gekernel_onnx._resizing._batch import BatchWalk
from gekernel_onnx._resizing._sizes import SizeWalk
from gekernel_onnx._resizing._walk import Walk
from gekernel_onnx._schema._opsets import RECURRENT

__all__ = ["Resizing", "resize"]


@dataclass
class Resizing:
    """What `resize` did."""

    batch: Sequence[Resized] = ()
    sizes: Sequence[Resized] = ()
    output_axes: dict[str, int] = field(default_factory=dict)
    """Where the outputs that hold the batch have it."""
    notes: list[str] = field(default_factory=list)
    nbytes: int = 0
    """About what the new nodes and constants take."""


def resize(model: Model, interface: Interface, registry: Registry) -> Resizing:
    """Edit `model.graph`, and the declarations of `interface.outputs`, or raise `FoldError`."""
    recurrent = (node for node in model.graph.nodes if node.type in RECURRENT)
    time_first = {x.name for n in recurrent if not n.attrs.get("layout") for x in n.operands[:1]}
    done = Resizing(*_batch_and_sizes(interface.resized, time_first))
    outputs = list(enumerate(model.graph.outputs[: len(interface.outputs)]))
    walks: list[Walk] = []

    def probe(old: Sequence[Resized]) -> Probe:
        given = {x: x.shape for x in model.graph.inputs if x.shape is not None}
        for x in given:
            for dim in (dim for dim in old if dim.input == x.name):
                given[x] = shapes.replaced(given[x], dim.axis, dim.old)
        return Probe(model, registry, given)

    if done.sizes:
        walks.append(
            sizes := SizeWalk(model, done.sizes, probe(interface.resized), probe(done.batch))
        )
        sizes.run()
        for at, value in outputs:
            port = interface.outputs[at]
            try:
                changed: Sequence[int] = sizes.changed_axes(value)
            except NotChanged:
                changed = range(len(port.type.tensor_type.shape.dim))
            interface.outputs[at] = without_sizes(port, changed)
    if done.batch:
        walks.append(batch := BatchWalk(model, done.batch, probe(done.batch)))
        batch.run()
        for at, value in outputs:
            if (axis := batch.output_axis(value)) is not None:
                interface.outputs[at] = without_sizes(interface.outputs[at], [axis])
                done.output_axes[interface.outputs[at].name] = axis
    done.notes = [*map(_summary, walks), *_shared_inputs(interface, done.batch)]
    done.nbytes = sum(model.size_of(item) for walk in walks for item in walk.added)
    return done


def _batch_and_sizes(
    dims: Sequence[Resized], time_first: set[str]
) -> tuple[list[Resized], list[Resized]]:
    """The first dim is taken for the batch, or the second in the tensors that an RNN reads.

    So is a 1, for which no target has a place to follow.
    """
    for dim in dims:
        if 0 in (dim.old, dim.new):
            raise FoldError(f"--input-shape cannot change {dim}; only sizes from 1 up can change")
    ordered = sorted(dims, key=lambda dim: dim.axis)
    rows = [d for d in ordered if d.axis == int(d.input in time_first) or d.old == 1]
    batch: dict[str, Resized] = {}
    for dim in (*rows, *ordered):
        if rows and (dim.old, dim.new) == (rows[0].old, rows[0].new):
            batch.setdefault(dim.input, dim)
    if other := next((dim for dim in rows if dim not in batch.values()), None):
        raise FoldError(
            f"--input-shape changes {rows[0]} and {other}, and only one can be the batch; give "
            "each input's batch the same size or name, or export the model again"
        )
    return [*batch.values()], [dim for dim in dims if dim not in batch.values()]


def _summary(walk: Walk) -> str:
    what = "the batch: " if isinstance(walk, BatchWalk) else ""
    summary = f"--input-shape changes {what}{listing(walk.dims)}."
    if labels := [*dict.fromkeys(f"{node.type} {node.label!r}" for node in walk.followed)]:
        summary += f" These nodes follow: {listing(labels)}."
    if not what:
        summary += " Numbers that were computed from the old size, such as paddings, stay."
    return summary


def _shared_inputs(interface: Interface, batch: Sequence[Resized]) -> Iterator[str]:
    changed = {dim.input for dim in batch}
    if batch and (names := [repr(p.name) for p in interface.inputs if p.name not in changed]):
        yield f"All rows of the batch share the input(s) {listing(names)}."
