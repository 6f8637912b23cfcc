"""Refuses pinned shapes with which an output fails whichever branches are taken."""

from collections.abc import Iterable

from gekernel_core import FoldError
from gekernel_core.folding import Node
from gekernel_tensorflow._control_flow._predicates import Predicates
from gekernel_tensorflow._loadability._constraints import Fit
from gekernel_tensorflow._loadability._exposure import InputGraph
from gekernel_tensorflow._loadability._load_errors import LoadError
from gekernel_tensorflow._reading._reader import Reader


def require_a_run(
    reader: Reader, before: InputGraph, predicates: Predicates, errors: Iterable[LoadError]
) -> None:
    """Raise `FoldError` if the errors show that the pins fit no run."""
    failing: dict[Node | None, Node] = {e.node: e.node for e in errors if e.fit is Fit.FAILS}
    for node in reader.graph.nodes if failing else ():
        causes = [failing[v.producer] for v in node.operands if v.producer in failing]
        if reader.is_feedable(node):
            failing.pop(node, None)
        elif causes and (len(causes) == len(node.inputs) or not node.eager):
            failing.setdefault(node, causes[0])
    for name in reader.outputs if failing else ():
        value = reader.nodes[name].results[0].resolved()
        cause = failing.get(value.producer)
        if cause and not predicates.may_be_dead(value) and before.follows_a_pin(cause):
            given = " and ".join(str(each.desc or "?") for each in cause.operands)
            raise FoldError(
                f"--input-shape: with these shapes {name!r} can never be computed, because the "
                f"{cause.type} node {cause.name!r} does not take {given}; "
                "give shapes that the graph runs on"
            )
