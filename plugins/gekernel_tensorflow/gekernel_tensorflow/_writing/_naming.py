"""Names the output's nodes. A name of the input's only ever stands for the same tensor."""

from collections import Counter
from functools import cached_property

from gekernel_core.folding import Names, Node, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._links import CONTROL
from gekernel_tensorflow._reading._reader import Reader, fetched_ports
from gekernel_tensorflow._schema._attributes import colocated

_WORTH_A_COPY = 256


class Naming:
    """The outputs keep their names, and so do the nodes that others are colocated with."""

    def __init__(self, reader: Reader) -> None:
        graph, options = reader.graph, reader.options
        self.given: dict[Node | Value, str] = {node: node.name for node in graph.nodes}
        self.aliases: dict[Node, list[Value]] = {}
        """The input's nodes whose names need a node of their own, with what it must give."""
        self._reader = reader
        self._stored = set(graph.constants)
        self.fresh = Names(reader.names)
        targets = [name for node in graph.nodes if node.beside for name in colocated(node.source)]
        self._wanted = dict.fromkeys(n for n in (*reader.outputs, *targets) if n in reader.nodes)
        # Without --output the outputs are what nothing consumes, and the next fold must agree.
        self._sinks = set() if options.outputs else set(reader.outputs)
        for node in graph.nodes:
            if node.name in self._sinks and not node.ordered and self._is_consumed(node.results):
                self.given[node] = self.fresh.claim(f"{node.name}/shared")
        self._name_the_wanted()
        for value in graph.constants:
            if value not in self.given:
                port = value.source.index_ if value.source else None
                is_own = port in (0, CONTROL) and value.name not in self._wanted
                label = f"{value.name}/output_{port}" if value.source else value.name
                self.given[value] = value.name if is_own else self.fresh.claim(label)

    def of_anchor(self, value: Value) -> str:
        """A name for an Identity of `value`: that of one that was bypassed, if there is one."""
        return self._identities.get(value) or self.fresh.claim(f"{value.name}/ready")

    def is_copied(self, value: Value) -> bool:
        """Whether this is a constant that is stored again when it needs a second name."""
        constant = value.constant if value in self._stored else None
        return constant is not None and constant.nbytes <= _WORTH_A_COPY

    def _name_the_wanted(self) -> None:
        taken = set(self.given.values())
        gone = [self._reader.nodes[name] for name in self._wanted if name not in taken]
        # A constant that is wanted under its own name keeps that name.
        for node in sorted(gone, key=lambda node: node.results[0].resolved().name != node.name):
            # For colocation, any node of that name will do.
            ports = fetched_ports(node) if node.name in self._reader.outputs else node.results[:1]
            values = [value.resolved() for value in ports]
            holder = self._holder(node, values[0]) if len(values) == 1 else None
            if holder is None or self.given.get(holder) in self._wanted:
                self.aliases[node] = values
            else:
                self.given[holder] = node.name

    def _holder(self, named: Node, value: Value) -> Node | Value | None:
        """What can take a named node's name, because it now gives just what that node did."""
        if named.source.device not in ("", value.device):
            return None
        if named.name in self._sinks and self._is_consumed([value]):
            return None
        if value in self._stored:
            return value
        node = value.producer
        if node is None or node.type not in _ops.PURE or node.ordered or node.pinned:
            return None
        is_skipped = node.type in self._reader.options.skip_ops
        return node if len(node.results) == 1 and not is_skipped else None

    def _is_consumed(self, outputs: list[Value]) -> bool:
        return any(self._uses[value] > 1 for value in outputs)

    @cached_property
    def _uses(self) -> Counter[Value]:
        """A sink's own use, and those that keep it from being a sink."""
        graph = self._reader.graph
        uses = Counter(graph.outputs)
        for value in filter(self.is_copied, uses):
            uses[value] = 1
        uses.update(wait for value in graph.constants for wait in value.after)
        uses.update(value for node in graph.nodes for value in (*node.operands, *node.after))
        return uses

    @cached_property
    def _identities(self) -> dict[Value, str]:
        taken = {*self.given.values(), *self._wanted}
        return {
            node.results[0].resolved(): name
            for name, node in reversed(self._reader.nodes.items())
            if node.type == "Identity" and name not in taken
        }
