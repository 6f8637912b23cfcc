"""Finds the nodes at which shape inference stops, and counts what waits behind each."""

from collections import Counter
from collections.abc import Iterator

from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._diagnostics import Diagnostics, unless_loaded
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._model import Model
from gekernel_core.folding._report import ShapeStop


def shape_stops(
    model: Model, registry: Registry, diagnostics: Diagnostics
) -> tuple[ShapeStop, ...]:
    """The live nodes whose inputs have shapes and whose outputs lack them, the costliest first."""
    blamed: dict[Value, Node] = {}
    waiting: Counter[Node] = Counter()
    for node in _bodies_first(model.graph):
        if not blamed and not any(map(_is_shapeless, node.outputs)):
            continue
        read = [*node.operands, *(value for body in node.bodies for value in body.outputs)]
        if stop := next((blamed[value] for value in read if value in blamed), None):
            waiting[stop] += 1
            lost = [v for v in node.results if _is_shapeless(v) or _may_hold_any_rank(v)]
            blamed.update(dict.fromkeys(lost, stop))
        elif not any(map(_is_shapeless, read)):
            blamed.update(dict.fromkeys(filter(_is_shapeless, node.results), node))
    return tuple(
        _described(node, count, diagnostics.declined_shapes.get(node), model, registry)
        for node, count in waiting.most_common()
    )


def _bodies_first(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes:
        for body in node.bodies:
            yield from _bodies_first(body)
        yield node


def _is_shapeless(value: Value | None) -> bool:
    return value is not None and value.shape is None and value.contents is None


def _may_hold_any_rank(value: Value) -> bool:
    """Whether it is a vector of unknown length, as is the shape of a tensor of unknown rank."""
    shape = value.shape or ()
    return len(shape) == 1 and not isinstance(shape[0], int)


def _described(
    node: Node, waiting: int, reason: str | None, model: Model, registry: Registry
) -> ShapeStop:
    where = (node.label, node.type, node.domain, waiting)
    rule = registry.find_rules(node.type, domain=node.domain, version=node.version).infer
    if reason or rule:
        silence = "gives no shape" if model.accepts(node) else "does not apply to such a node"
        return ShapeStop(*where, reason or f"{rule} {silence}", has_rule=True)
    reason = f"no installed plugin has a shape rule for {node.domain}::{node.type}"
    known = model.plugin_for("shape", node.domain, node.type)
    return ShapeStop(*where, reason, install=unless_loaded(known, registry))
