"""Takes the branch of a Switch whose predicate is constant, and drops the Merge that ends it."""

from collections.abc import Iterable
from dataclasses import replace

from gekernel_core.folding import Graph, Node, Value
from gekernel_tensorflow._builder import Builder

_MOST_FOLLOWED = 16


class Branches:
    """Follows the values that are dead: those that a run never computes."""

    def __init__(self) -> None:
        # With each, the effects that run before its branch begins, and so must not be lost.
        self._dead: dict[Value, set[Value]] = {}

    def follow(self, node: Node) -> None:
        if not self._dead:
            return
        if node.eager:
            is_dead = node.type == "Merge" and all(map(self._is_dead, node.operands))
        else:
            is_dead = any(map(self._is_dead, (*node.operands, *node.after)))
        if is_dead:
            self._mark(node.results, node)

    def switch(self, node: Node, build: Builder) -> Graph | None:
        data, predicate = node.operands
        if predicate.shape != () or predicate.dtype != bool:
            return None
        is_true = bool(predicate.array)
        taken = build.node("Identity", data, after=(*node.after, predicate), role="taken")
        # The dead output keeps a Switch, in case it, or a node on that side, is wanted by name.
        outputs = [replace(value, after=()) for value in node.results]
        build.graph.nodes.append(
            replace(node, outputs=[*outputs], key=None, pinned="one of its branches never runs")
        )
        self._mark([outputs[not is_true]], node)
        return build.giving(*((outputs[0], taken) if is_true else (taken, outputs[1])), taken)

    def merge(self, node: Node, build: Builder) -> Graph | None:
        live = [at for at, value in enumerate(node.operands) if not self._is_dead(value)]
        if len(live) != 1 or node.after or any(map(_is_back_edge, node.operands)):
            return None
        value = node.input(live[0])
        others = [other for other in node.operands if other is not value]
        if not self._effects(others) <= {value, *value.after}:
            return None
        index = build.constant(live[0], "value_index", [value])
        return build.giving(build.node("Identity", value, after=(), role="taken"), index)

    def _is_dead(self, value: Value) -> bool:
        return value in self._dead or any(wait in self._dead for wait in value.after)

    def _effects(self, values: Iterable[Value]) -> set[Value]:
        waits = (w for v in values for w in ((v,) if v in self._dead else v.after))
        return {effect for wait in waits for effect in self._dead.get(wait, (wait,))}

    def _mark(self, values: Iterable[Value], node: Node) -> None:
        effects = self._effects((*node.operands, *node.after))
        if len(effects) <= _MOST_FOLLOWED:
            self._dead.update(dict.fromkeys(values, effects))


def _is_back_edge(value: Value) -> bool:
    return value.producer is not None and value.producer.type.endswith("NextIteration")
