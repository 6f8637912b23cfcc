"""Finds the predicates on which it depends whether a node runs."""

from collections.abc import Iterable
from typing import NamedTuple, TypeAlias

from gekernel_core.folding import Node, Value


class _Side(NamedTuple):
    """One output of the Switches on a predicate, which have `total` outputs."""

    predicate: Value
    port: int
    total: int


_Sides: TypeAlias = frozenset[_Side]
_ALWAYS: _Sides = frozenset()


class Predicates:
    """Follows, node by node, the sides that a run takes just when a value exists."""

    def __init__(self) -> None:
        self._of_node: dict[Node | None, _Sides] = {}
        self._of_value: dict[Value, _Sides] = {}
        self._untaken: set[_Side] = set()

    def may_never_run(self, node: Node) -> bool:
        """Whether a visited node lies in a branch, or in the body of a loop."""
        return bool(self._of_node.get(node))

    def may_be_dead(self, value: Value) -> bool:
        return bool(self._sides(value))

    def is_dead(self, value: Value) -> bool:
        """Whether it lies on a side that a constant predicate never takes."""
        return not self._untaken.isdisjoint(self._sides(value))

    def implies(self, value: Value, other: Value) -> bool:
        """Whether `other` exists whenever `value` does."""
        return self._sides(other) <= self._sides(value)

    def follow(self, node: Node) -> None:
        if self._of_value:
            # These two run although what they wait for is dead.
            waits = () if node.type.endswith(("Merge", "ControlTrigger")) else node.after
            self._of_node[node] = self._of_inputs(node) | self._all_sides(waits)
        if node.type.endswith(("Switch", "SwitchN")) and len(node.inputs) == 2:
            predicate, total, taken = node.input(1), _port_count(node), taken_port(node)
            # Every loop ends, but its body may never run.
            is_loop = predicate.producer is not None and predicate.producer.type == "LoopCond"
            for value in (value for value in node.results if value.source.index_ >= is_loop):
                side = _Side(predicate, value.source.index_, total)
                self._of_value[value] = frozenset([side])
                if taken not in (None, side.port):
                    self._untaken.add(side)
        elif node.type.endswith("Recv"):  # Its Send may be dead.
            self._of_value |= {value: _unknown(value) for value in node.results}

    def _of_inputs(self, node: Node) -> _Sides:
        inputs = [self._sides(value) for value in node.operands if not is_back_edge(value)]
        every = _ALWAYS.union(*inputs)
        common = every.intersection(*inputs)
        if not node.eager or common == every:
            return every
        is_merged = node.type.endswith("Merge") and _are_exhaustive({s - common for s in inputs})
        return common if is_merged else common | _unknown(node.results[0])

    def _sides(self, value: Value) -> _Sides:
        value = value.resolved()
        if value.constant is not None and value.after and value not in self._of_value:
            self._of_value[value] = self._all_sides(value.after)
        return self._of_node.get(value.producer, _ALWAYS) | self._of_value.get(value, _ALWAYS)

    def _all_sides(self, values: Iterable[Value]) -> _Sides:
        return _ALWAYS.union(*map(self._sides, values))


def taken_port(switch: Node) -> int | None:
    """The output that a constant predicate chooses. An index out of range chooses the last."""
    predicate, total = switch.input(1), _port_count(switch)
    dtype = "int32" if switch.type == "_SwitchN" else "bool"
    if predicate.constant is None or predicate.shape != () or predicate.dtype != dtype:
        return None
    return int(predicate.array if 0 <= predicate.array < total else total - 1)


def is_back_edge(value: Value) -> bool:
    """Whether a value returns to the start of its loop."""
    return value.producer is not None and value.producer.type.endswith("NextIteration")


def _port_count(switch: Node) -> int:
    return int(switch.source.attr["num_outs"].i) if "num_outs" in switch.source.attr else 2


def _unknown(value: Value) -> _Sides:
    """For a value of which nothing else tells whether it exists."""
    return frozenset([_Side(value, 0, 2)])


def _are_exhaustive(alternatives: set[_Sides]) -> bool:
    """Whether every run takes one of these."""
    return _ALWAYS in alternatives or any(
        all(frozenset([side._replace(port=port)]) in alternatives for port in range(side.total))
        for sides in alternatives
        for side in sides
    )
