"""Who reads each value of a graph that holds no dead code."""

from collections import defaultdict
from collections.abc import Collection

from gekernel_core.folding._ir.graph import Graph, Node, Value


class Uses:
    """Use lists, which stay true while values are replaced. A node that loses its last use goes."""

    def __init__(self, main: Graph) -> None:
        self.graph_of: dict[Node, Graph] = {}
        """Every live node, with the graph that holds it."""
        self.owner_of: dict[Graph | None, Node] = {}
        """Every body, with its node."""
        self._users: defaultdict[Value, dict[Node | None, int]] = defaultdict(dict)
        graphs = [main]
        while graphs:
            graph = graphs.pop()
            for value in graph.outputs:
                self._add(value, None)
            for node in graph.nodes:
                self.graph_of[node] = graph
                for body in node.bodies:
                    graphs.append(body)
                    self.owner_of[body] = node
                for value in _reads(node):
                    self._add(value, node)

    def of(self, value: Value) -> Collection[Node | None]:
        """The value's readers, and `None` if it is a graph's output."""
        return self._users.get(value, ())

    def count(self, value: Value) -> int:
        """How often the value is used. A node that reads it twice counts twice."""
        return sum(self._users.get(value, {}).values())

    def is_confined(self, value: Value, graph: Graph) -> bool:
        """Whether only this graph reads the value: no body does, not even as its output."""
        users = self._users.get(value, {})
        own_outputs = sum(y.resolved() is value for y in graph.outputs) if None in users else 0
        graphs = {self.graph_of.get(user) for user in users if user}
        return graphs <= {graph} and users.get(None, 0) == own_outputs

    def replace(self, node: Node, graph: Graph) -> None:
        """Move the uses of those of the node's outputs that now have a replacement."""
        for old in node.results:
            if (new := old.resolved()) is not old and (users := self._users.pop(old, None)):
                for user, times in users.items():
                    self._add(new, user, times)
                self._acquire(new, graph)
        self._release(node)

    def _add(self, value: Value, user: Node | None, times: int = 1) -> None:
        users = self._users[value]
        users[user] = users.get(user, 0) + times

    def _acquire(self, value: Value, graph: Graph) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            node = value.producer
            if value.constant is None and node is not None and node not in self.graph_of:
                self.graph_of[node] = graph
                for operand in _reads(node):
                    self._add(operand, node)
                    pending.append(operand)

    def _release(self, node: Node) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            is_used = any(value.constant is None and self.of(value) for value in node.results)
            if is_used or node.essential or self.graph_of.pop(node, None) is None:
                continue
            for operand in _reads(node):
                self._users[operand].pop(node, None)
                if operand.producer is not None:
                    pending.append(operand.producer)


def _reads(node: Node) -> list[Value]:
    return [value.resolved() for value in (*node.inputs, *node.after, *node.beside) if value]
