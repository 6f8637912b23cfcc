"""Takes the branch of a Switch whose predicate is constant, and drops the Merge that ends it."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.types_pb2 import DT_INT32

from gekernel_core import NotChanged
from gekernel_core.folding import Graph, Node, Value, reachable
from gekernel_tensorflow._control_flow._predicates import Predicates, is_back_edge, taken_port
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._writing._emit import Emitter, draft


class Branches:
    """Rewrites Switches and Merges. A value that a run never computes is dead."""

    def __init__(self, reader: Reader, predicates: Predicates) -> None:
        self._reader = reader
        self._predicates = predicates

    def switch(self, node: Node) -> Graph | None:
        data, predicate = node.operands
        if (port := taken_port(node)) is None:
            return None
        taken = self._taken(node, data, (*node.after, predicate))
        # The dead outputs keep a Switch, in case one, or a node on its side, is wanted by name.
        outputs = [replace(value, after=()) for value in node.results]
        rest = replace(node, outputs=[*outputs], key=None, pinned="one of its branches never runs")
        self._reader.signatures[rest] = self._reader.signatures[node]
        outputs[port] = outputs[-1] = taken.results[0]  # The last only says that it has run.
        return Graph([taken, rest], outputs)

    def merge(self, node: Node) -> Graph | None:
        live = [at for at, value in enumerate(node.operands) if not self._predicates.is_dead(value)]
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

    def _effects(self, dead: Iterable[Value]) -> list[Value]:
        """The live values that these wait for, through the dead ones."""

        def waits(value: Value) -> Iterable[Value]:
            node = value.producer
            if not self._predicates.is_dead(value):
                return ()
            if node is None or not node.ordered:
                return map(Value.resolved, value.after)
            if node.type.endswith(("Enter", "Exit")) or (node.eager and node.type != "Merge"):
                raise NotChanged("it is unknown what a dead loop or call needs of its inputs")
            return map(Value.resolved, (*node.after, *(w for x in node.operands for w in x.after)))

        return [value for value in reachable(dead, waits) if not self._predicates.is_dead(value)]
