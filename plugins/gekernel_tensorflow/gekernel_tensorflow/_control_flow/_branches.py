"""Takes the branch of a Switch whose predicate is constant, and drops the Merge that ends it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.types_pb2 import DT_INT32

from gekernel_core.folding import Graph, Node, Value
from gekernel_tensorflow._control_flow._predicates import Predicates, is_back_edge
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._writing._emit import Emitter, draft

_MOST_FOLLOWED = 16


class Branches:
    """Follows the values that are dead: those that a run never computes."""

    def __init__(self, reader: Reader, predicates: Predicates) -> None:
        self._reader = reader
        self._predicates = predicates
        # With each, the effects that run before its branch begins, and so must not be lost.
        self._dead: dict[Value, dict[Value, None]] = {}
        self._constants: set[Value] = set()

    def follow(self, node: Node) -> None:
        if not self._dead:
            return
        read = (*node.operands, *node.after)
        for value in (*read, *(wait for each in read for wait in each.after)):
            self._follow_constant(value)
        if node.eager:
            is_dead = node.type == "Merge" and all(map(self._is_dead, node.operands))
        else:
            is_dead = any(map(self._is_dead, read))
        if is_dead:
            self._mark(node.results, read)

    def _follow_constant(self, value: Value) -> None:
        """A constant may have no node to follow, and yet stand for all that it waits for."""
        if value.constant is None or not value.after or value in self._constants:
            return
        self._constants.add(value)
        for wait in value.after:
            self._follow_constant(wait)
        if value not in self._dead and self._is_dead(value):
            self._mark([value], [value])

    def switch(self, node: Node) -> Graph | None:
        data, predicate = node.operands
        dtype = bool if node.type == "Switch" else np.int32
        if predicate.constant is None or predicate.shape != () or predicate.dtype != dtype:
            return None
        # The last of a Switch's results only says that it has run.
        sides = range(len(node.outputs) - 1)
        side = int(predicate.array) if int(predicate.array) in sides else sides[-1]
        taken = self._taken(node, data, (*node.after, predicate))
        # The dead outputs keep a Switch, in case one, or a node on its side, is wanted by name.
        outputs = [replace(value, after=()) for value in node.results]
        rest = replace(node, outputs=[*outputs], key=None, pinned="one of its branches never runs")
        self._reader.signatures[rest] = self._reader.signatures[node]
        self._mark((outputs[at] for at in sides if at != side), (*node.operands, *node.after))
        outputs[side] = outputs[-1] = taken.results[0]
        return Graph([taken, rest], outputs)

    def merge(self, node: Node) -> Graph | None:
        live = [at for at, value in enumerate(node.operands) if not self._is_dead(value)]
        if len(live) != 1 or node.after or any(map(is_back_edge, node.operands)):
            return None
        value = node.input(live[0])
        others = [other for other in node.operands if other is not value]
        # What the dead branch reads must still run. Waiting for it must not make the result dead.
        effects = [e for e in self._effects(others) if e is not value and e not in value.after]
        if not all(self._predicates.implies(value, effect) for effect in effects):
            return None
        emitter = Emitter(node, self._reader)
        index = emitter.constant(Value.of(np.int32(live[0]), "value_index"), [value, *effects])
        if node.name not in self._reader.outputs:
            taken = self._taken(node, value, effects)
            return Graph([taken], [*taken.results, index], [index])
        types = AttrValue(list={"type": [node.source.attr["T"].type, DT_INT32]})
        both = emitter.node(draft("IdentityN", value, index, count=2, T=types), effects)
        return Graph([both], both.results, [index])

    def _taken(self, node: Node, value: Value, waits: Sequence[Value]) -> Node:
        identity = draft("Identity", value, T=node.source.attr["T"])
        return Emitter(node, self._reader).node(identity, waits, "taken")

    def _is_dead(self, value: Value) -> bool:
        return value in self._dead or any(wait in self._dead for wait in value.after)

    def _effects(self, values: Iterable[Value]) -> dict[Value, None]:
        waits = (w for v in values for w in ((v,) if v in self._dead else v.after))
        return {effect: None for wait in waits for effect in self._dead.get(wait, (wait,))}

    def _mark(self, values: Iterable[Value], read: Iterable[Value]) -> None:
        effects = self._effects(read)
        if len(effects) <= _MOST_FOLLOWED:
            self._dead.update(dict.fromkeys(values, effects))
