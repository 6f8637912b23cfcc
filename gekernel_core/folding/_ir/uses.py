"""Who reads each value of a graph that holds no dead code."""

from collections import defaultdict

from gekernel_core.folding._ir.graph import Graph, Node, Value


class Uses:
    """Use lists, which stay true while values are replaced. A node that loses its last use goes."""

    def __init__(self, main: Graph) -> None:
        self.graph_of: dict[Node, Graph] = {}
        """Every live node, with the graph that holds it."""
        self._users: defaultdict[Value, list[Node | None]] = defaultdict(list)
        graphs = [main]
        while graphs:
            graph = graphs.pop()
            for value in graph.outputs:
                self._users[value].append(None)
            for node in graph.nodes:
                self.graph_of[node] = graph
                graphs += node.bodies
                for value in _reads(node):
                    self._users[value].append(node)

    def of(self, value: Value) -> list[Node | None]:
        """An entry for each use: the reader, or `None` where the value is a graph's output."""
        return self._users.get(value, [])

    def replace(self, node: Node, graph: Graph) -> None:
        """Move the uses of those of the node's outputs that now have a replacement."""
        for old in node.results:
            if (new := old.resolved()) is not old and (users := self._users.pop(old, None)):
                self._users[new] += users
                self._acquire(new, graph)
        self._release(node)

    def _acquire(self, value: Value, graph: Graph) -> None:
        pending = [value]
        while pending:
            value = pending.pop()
            node = value.producer
            if value.constant is None and node is not None and node not in self.graph_of:
                self.graph_of[node] = graph
                for operand in _reads(node):
                    self._users[operand].append(node)
                    pending.append(operand)

    def _release(self, node: Node) -> None:
        pending = [node]
        while pending:
            node = pending.pop()
            is_used = any(value.constant is None and self.of(value) for value in node.results)
            if is_used or node.essential or self.graph_of.pop(node, None) is None:
                continue
            for operand in _reads(node):
                self._users[operand] = [user for user in self.of(operand) if user is not node]
                if operand.producer is not None:
                    pending.append(operand.producer)


def _reads(node: Node) -> list[Value]:
    return [value.resolved() for value in (*node.operands, *node.after, *node.beside)]
