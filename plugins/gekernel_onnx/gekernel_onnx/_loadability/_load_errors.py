"""Finds the nodes that do not fit the shapes which a fold made known, and plans around them.

A runtime checks every node when it loads a model, those in a branch that is never taken too.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import prod
from typing import NamedTuple

from gekernel_core import Dim, FoldError
from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._loadability._hiding import hide
from gekernel_onnx._loadability._load_time_shapes import Loader
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._inference import Library, sizes_of
from gekernel_onnx._schema._ports import has_wrong_shape

_MOST_REVISIONS = 8
# Kernels, and our rules, take arguments of these in forms that shape inference refuses.
_LENIENT = frozenset(
    {"Einsum", "OneHot", "Pad", "Range", "Resize", "Split", "STFT", "Tile", "TopK"}
)


@dataclass(frozen=True)
class Revision:
    """How to open a model again. A node is known by its position among all that were read."""

    hidden: frozenset[int] = frozenset()
    """The nodes whose input shapes must stay as unknown as they were."""
    conditions: dict[int, bool] = field(default_factory=dict)
    """For each If of which only one branch can run, which."""
    count: int = 0


class _Misfit(NamedTuple):
    node: Node
    around: tuple[tuple[Node, Graph], ...]
    """The nodes and the bodies that it lies in."""
    may_run: bool
    """Whether a run could pass it, if only the model loaded."""


class Misfits:
    """Applies a revision to a graph that was just read, and after the fold proposes the next."""

    def __init__(self, graph: Graph, revision: Revision, dims_are_pinned: bool) -> None:
        self._graph = graph
        self._revision = revision
        self._dims_are_pinned = dims_are_pinned
        self._library = Library()
        self._nodes = nodes = list(graph.all_nodes())
        for position, is_true in revision.conditions.items():
            condition = nodes[position].inputs[0] = Value.of(is_true, "condition")
            graph.constants.append(condition)
        hidden = [nodes[position] for position in sorted(revision.hidden)]
        self.hidden = hide(graph, hidden) if hidden else set()

    def notes(self) -> list[str]:
        if not self.hidden:
            return []
        first = self._nodes[min(self._revision.hidden)]
        return [
            f"{len(self.hidden)} node(s) are left as they are: {first.pinned}, and the model "
            "might no longer load."
        ]

    def revision(self) -> Revision | None:
        """What to change so that the output loads, or `None` if it does as it is."""
        found = list(self._find(self._graph, (), Loader(self._library)))
        if not found:
            return None
        positions = {node: position for position, node in enumerate(self._nodes)}
        old = self._revision
        hidden, conditions = set(old.hidden), dict(old.conditions)
        for node, around, may_run in found:
            is_hidden = positions[node.origin or node] in old.hidden
            is_copy = bool(around) and self._is_unrolled(around[-1][0])
            is_unsure = may_run or is_copy or self._kernel_may_be_lenient(node)
            # No fold that is left out hides a pinned dim, or one that only a false record hid.
            if self._dims_are_pinned:
                must_go = is_hidden or not is_unsure
            else:
                must_go = not is_unsure and _follows_a_false_record(node)
            owner, body = around[-1] if around else (node, None)
            if must_go and body and owner.type == "If" and not (owner.pinned or may_run):
                is_then = list(owner.attrs)[owner.bodies.index(body)] == "then_branch"
                conditions.setdefault(positions[owner.origin or owner], not is_then)
            elif must_go and self._dims_are_pinned and (is_hidden or not body):
                raise _pins_do_not_fit(node)
            else:
                hidden.add(positions[node.origin or node])
        if hidden == old.hidden and conditions == old.conditions:
            return None
        if old.count >= _MOST_REVISIONS:
            hidden = set(positions.values())
        return replace(old, hidden=frozenset(hidden), conditions=conditions, count=old.count + 1)

    def _kernel_may_be_lenient(self, node: Node) -> bool:
        """Kernels insist on sizes that fit, but not always on the form of an argument."""
        shapes = [sizes_of(value.shape) if value else None for value in node.inputs]
        forms = [
            shape if value and value.constant else shape and (None,) * len(shape)
            for value, shape in zip(node.inputs, shapes, strict=True)
        ]
        return node.type in _LENIENT or self._library.on_loading(node, forms) is None

    def _is_unrolled(self, node: Node) -> bool:
        """Whether it may be one of several copies, of which the others may fit."""
        loops = (each for each in self._nodes if each.type != "If")
        return node.origin in {n for each in loops for b in each.bodies for n in b.all_nodes()}

    def _find(
        self, graph: Graph, around: tuple[tuple[Node, Graph], ...], loader: Loader
    ) -> Iterator[_Misfit]:
        # What a runtime assumes anywhere may reach a body.
        check_all = self._dims_are_pinned or bool(around) or any(n.bodies for n in graph.nodes)
        for node in graph.nodes:
            if node.bodies:
                is_standard = _opsets.is_well_formed(node)
                if is_standard:
                    loader.enter(node)
                for body in node.bodies:
                    yield from self._find(body, (*around, (node, body)), loader)
                if is_standard:
                    loader.leave(node)
                continue
            is_checked = check_all or _is_suspect(node) or loader.assumes_inputs(node)
            if not (is_checked and _opsets.is_well_formed(node)):
                continue
            if self._dims_are_pinned and _cannot_run(node):
                yield _Misfit(node, around, _may_run_anyway(node))
            elif not loader.accepts(node):
                may_run = _may_run_anyway(node) or not self._library.rejects(node)
                yield _Misfit(node, around, may_run)


def _is_suspect(node: Node) -> bool:
    """A node that every run executes fits, unless the runtime is lenient or no run succeeds."""
    first = node.outputs[0] if node.outputs else None
    return first is None or first.shape is None or node.type in _LENIENT or _may_run_anyway(node)


def _follows_a_false_record(node: Node) -> bool:
    """Where a record contradicts what onnxruntime infers, it forgets the size."""
    seen, pending = set(node.operands), node.operands
    while pending:
        value = pending.pop()
        if value.record is not None and has_wrong_shape(value.record, value):
            return True
        sources = set(value.producer.operands if value.producer else ()) - seen
        seen |= sources
        pending += sources
    return False


def _may_run_anyway(node: Node) -> bool:
    """onnxruntime runs two things that it refuses to load: both involve an empty tensor."""
    if node.type == "Reshape":
        return bool(node.attrs.get("allowzero")) and 0 in (node.results[0].shape or (0,))
    if node.type != "Concat":
        return False
    parts = [value.shape for value in node.operands if value.shape is not None]
    is_plain = all(len(shape) == 1 for shape in parts)
    return not is_plain and any(Dim.bounds(dim)[0] < 1 for shape in parts for dim in shape)


def _cannot_run(node: Node) -> bool:
    """What a runtime finds out only when it gets to the node."""
    x = node.input(0).shape if node.operands else None
    if x is None or node.type not in ("Conv", "Reshape"):
        return False
    if node.type == "Reshape":
        result = node.results[0].shape
        return result is not None and Dim.equal(prod(x), prod(result)) == 0
    weights = node.input(1).shape or ()
    if min(len(x), len(weights)) < 2:
        return False
    return Dim.equal(x[1], weights[1] * node.attrs.get("group", 1)) == 0


def _pins_do_not_fit(node: Node) -> FoldError:
    inputs = ", ".join(str(value.desc) for value in node.operands)
    return FoldError(
        f"with the given shapes and values, the {node.type} node {node.label!r} gets inputs that "
        f"do not fit it ({inputs}); pin sizes on which the model runs, or leave those dims dynamic"
    )
