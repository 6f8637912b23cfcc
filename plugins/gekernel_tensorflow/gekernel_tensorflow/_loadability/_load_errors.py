"""Finds the nodes at which TensorFlow might refuse to import the output.

The importer checks the shapes of every node, even of one that never runs. A fold can show it a
shape or a constant that it could not work out before, and that such a node does not fit. The writer
passes that input through a shape barrier, which keeps the value and erases all that is known of it.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from gekernel_core.folding import Node, Value, reachable
from gekernel_tensorflow._control_flow._predicates import Predicates, is_back_edge
from gekernel_tensorflow._loadability._constraints import Fit, fit_of
from gekernel_tensorflow._loadability._exposure import InputGraph
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._library import CONDITIONALS
from gekernel_tensorflow._writing._writer import Edge

# The importer does not enter their functions.
_UNCHECKED = {*CONDITIONALS, "While", "StatelessWhile", "StringFormat"}
# It takes the shapes of their outputs from attrs alone.
_SHAPED_BY_ATTRS = {
    *CONDITIONALS,
    "PlaceholderWithDefault",
    *(f"TensorArray{verb}V3" for verb in ("", "Read", "Scatter", "Size", "Write")),
}


class LoadError(NamedTuple):
    """A node that might stop the import, or refuse a feed."""

    node: Node
    fit: Fit
    reason: str
    barriers: list[Edge]
    """The inputs that need a barrier: its own, or earlier ones if those have no dtype."""


def find_load_errors(reader: Reader, before: InputGraph, predicates: Predicates) -> list[LoadError]:
    """The errors of the reader's graph, as it now stands."""
    replacements: defaultdict[Node, list[Node]] = defaultdict(list)
    for node in reader.graph.nodes:
        replacements[node.origin or node].append(node)
    exposed = before.revealed()
    fits, needed = _fits(reader), _always_needed(reader)
    shown: dict[Node | None, list[Value]] = {}  # The inputs of which TensorFlow may learn more.
    errors = []
    for origin, inputs in before.inputs.items():
        is_erased = False
        for node in replacements.get(origin, ()):
            pairs = zip(inputs, node.operands, strict=False)
            shown[node] = node.operands if node.origin else [v for x, v in pairs if x in exposed]
            may_never_run = node not in needed or predicates.may_never_run(node)
            if shown[node] and (reason := _reason(reader, node, fits[node], may_never_run)):
                # A sound target takes a tensor of unknown shape, and is worth keeping constant.
                keeps_target = fits[node] is Fit.UNPROVED and _has_constant_target(reader, node)
                edges = [(node, v) for v in (node.operands[:1] if keeps_target else shown[node])]
                errors.append(LoadError(node, fits[node], reason, _barriers(edges, shown)))
                is_erased = node is origin and not keeps_target
        if not (is_erased or exposed.isdisjoint(_shape_sources(origin, inputs))):
            exposed.update(origin.results)
    return [error for error in errors if error.barriers]


def _reason(reader: Reader, node: Node, fit: Fit, may_never_run: bool) -> str:
    if node.name in reader.fed and node.name in reader.inputs.fed:
        return "may be fed any shape"
    if fit <= Fit.REFUSED:
        return "would not import with the shapes that the fold found"
    if reader.library.result_types(node.source) is not None and fit is Fit.UNPROVED:
        return "calls a function that might not import with the shapes that the fold found"
    if may_never_run and fit is Fit.UNPROVED:
        return "may never run, and might not import with the shapes that the fold found"
    return ""


def _fits(reader: Reader) -> dict[Node, Fit]:
    fits = {}
    # Behind a node that cannot run, TensorFlow and the fold may infer different shapes.
    doubtful: set[Node | None] = set()
    for node in reader.graph.nodes:
        fit = fit_of(node) if node in reader.signatures else Fit.UNPROVED
        behind = [value.producer in doubtful for value in _shape_sources(node, node.operands)]
        is_behind = all(behind) if node.type == "Merge" else any(behind)
        if is_behind and len(behind) > 1 and node.type != "Merge":
            fit = min(fit, Fit.UNPROVED)
        if (is_behind or fit is Fit.FAILS) and node.results[0].shape is not None:
            doubtful.add(node)
        fits[node] = Fit.PROVED if node.type in _UNCHECKED else fit
    return fits


def _always_needed(reader: Reader) -> set[Node | None]:
    """The nodes that an output needs whatever is fed."""

    def needs(value: Value) -> Iterable[Value]:
        if (node := value.producer) is None or reader.is_feedable(node):
            return value.after
        # Without --output, what stays only for colocation is an output of the next fold.
        beside = () if reader.options.outputs else map(Value.resolved, node.beside)
        return (*value.after, *node.operands, *node.after, *beside)

    nodes = (value.producer for value in reachable(reader.graph.outputs, needs))
    return {node for node in nodes if node and not reader.is_feedable(node)}


def _has_constant_target(reader: Reader, node: Node) -> bool:
    is_reshape = node.type == "Reshape" and node in reader.signatures and not node.pinned
    return is_reshape and node.input(0).dtype is not None and node.input(1).constant is not None


def _shape_sources(node: Node, inputs: list[Value]) -> list[Value]:
    """The inputs from which TensorFlow infers the node's outputs. A loop variable has no shape."""
    if node.type in _SHAPED_BY_ATTRS or any(map(is_back_edge, inputs)):
        return []
    return inputs[:1] if node.type in ("Switch", "_SwitchN") else inputs


def _barriers(edges: list[Edge], shown: dict[Node | None, list[Value]]) -> list[Edge]:
    """A barrier needs a dtype, which a handle or the output of an unknown op lacks."""

    def earlier(edge: Edge) -> list[Edge]:
        if (source := edge[1].producer) is None or edge[1].dtype is not None:
            return []
        return [
            (source, v)
            for v in _shape_sources(source, source.operands)
            if v in shown.get(source, ())
        ]

    return [edge for edge in reachable(edges, earlier) if edge[1].dtype is not None]
