"""Leaves out the folds that would show a runtime the shapes of some nodes' inputs."""

from collections.abc import Iterable

from gekernel_core.folding._ir.graph import Graph, Node, Value

_REASON = "folding it would reveal a shape that the {} node {!r} does not fit"


def hide_shapes(graph: Graph, misfits: Iterable[Node]) -> set[Node]:
    """Pin `misfits` and all that they depend on, so that a runtime infers no more than before.

    Args:
        graph: The main graph, which has not been folded yet.
        misfits: Nodes of it, or of its bodies.

    Returns:
        The pinned nodes.
    """
    owners: dict[Value, Node] = {
        value: node for node in graph.all_nodes() for body in node.bodies for value in body.inputs
    }
    hidden: set[Node] = set()
    for misfit in misfits:
        reason = _REASON.format(misfit.type, misfit.label)
        pending = [misfit]
        while pending:
            node = pending.pop()
            if node in hidden:
                continue
            hidden.add(node)
            node.pinned = node.pinned or reason
            for value in (*node.operands, *(v for body in node.bodies for v in body.outputs)):
                if source := value.producer or owners.get(value):
                    pending.append(source)
    return hidden
