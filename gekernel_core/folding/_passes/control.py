"""Follows control dependencies, so that what is folded or bypassed still waits as it did."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter

from gekernel_core.folding._ir.graph import Node, Value

# A value that waits for more than this stands for them all, so that no list grows along a chain.
_MOST_INHERITED = 4
_AFTER = attrgetter("after")


def inherited(after: Iterable[Value], operands: Iterable[Value]) -> tuple[Value, ...]:
    """What a pure node with these edges waits for. The pure nodes between are left out."""
    found: list[Value] = []
    for value in after:
        value = value.resolved()
        found += (value,) if value.constant is None else _handed_on(value)
    for value in operands:
        found += _handed_on(value)
    return tuple(dict.fromkeys(found))


def not_implied_by(waits: Iterable[Value], values: Sequence[Value]) -> tuple[Value, ...]:
    """Those of `waits` that need not exist once all the `values` do."""
    return tuple(w for w in waits if not any(w is v or w in v.after for v in values))


def _handed_on(value: Value) -> tuple[Value, ...]:
    return value.after if len(value.after) <= _MOST_INHERITED else (value,)


class ControlForwarding:
    """Hands control dependencies on, and lets a reader go round a no-op by waiting in its stead."""

    def __init__(self) -> None:
        self._originals: dict[Value, Value] = {}

    def follow(self, node: Node) -> None:
        """Work out what the node's outputs wait for."""
        if not (node.ordered or node.after or any(map(_AFTER, filter(None, node.inputs)))):
            return
        node.after = inherited(node.after, ())
        if not node.eager:
            self._go_round(node)
        waits = inherited(node.after, node.operands)
        for value in node.results:
            if value.constant is None:
                value.after = (value,) if node.ordered else waits

    def allows_bypass(self, node: Node, originals: Mapping[Value, Value]) -> bool:
        """Whether a no-op's outputs exist just when the inputs that they equal do."""
        extra = {value: not_implied_by(value.after, [x]) for value, x in originals.items()}
        if not any(extra.values()):
            return True
        if not node.ordered and any(x.constant is None for x in originals.values()):
            for value, x in originals.items():
                if len(extra[value]) <= _MOST_INHERITED:
                    self._originals[value] = x
        return False

    def forwarded(self, after: Sequence[Value], read: Sequence[Value] = ()) -> tuple[Value, ...]:
        """What to wait for in place of `after`, beside reading these, so that no no-op runs."""
        passed = [value for value in (*read, *after) if value in self._originals]
        read, after = ([self._originals.get(v, v) for v in each] for each in (read, after))
        waits = [wait for value in passed for wait in value.after]
        return inherited((*after, *not_implied_by(waits, [*read, *after])), ())

    def _go_round(self, node: Node) -> None:
        if any(value in self._originals for value in (*node.operands, *node.after)):
            node.after = self.forwarded(node.after, node.operands)
            node.inputs = [value and self._originals.get(value, value) for value in node.inputs]
