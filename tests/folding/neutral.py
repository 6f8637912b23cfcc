"""A model that is only a neutral graph, with ops of its own. A node is spelled `y = Add a b ^c`."""

from collections import Counter

from gekernel_core import OpSet
from gekernel_core.folding import Graph, Model, Node, Options, Value, fold_model

NODE_BYTES = 16


def rules():
    """`Opaque` is pure and has no kernel, `Copy` is a no-op, and `Effect` must run."""
    ops = OpSet("test")
    ops.shape("Add", "Neg", "Copy", "Opaque", "Effect")(lambda node: node.input(0).shape)
    ops.shape("Sum")(lambda node: ())
    ops.shape("Ones")(lambda node: tuple(node.input(0).dims))
    ops.lower("Add", "Neg")(lambda node, ge: ge.run(node.type, *node.operands))
    ops.lower("Sum")(lambda node, ge: ge.run("ReduceSum", node.input(0), [0]))
    ops.lower("Ones")(lambda node, ge: ge.run("Fill", node.input(0), 1))
    ops.lower("Copy")(lambda node, ge: node.input(0))
    return ops


class Neutral(Model):
    """`given` holds arrays for the constants, and `Value`s for the inputs."""

    def __init__(self, *lines, outputs="y", **given):
        self.values = values = {
            name: each if isinstance(each, Value) else Value.of(each)
            for name, each in given.items()
        }
        for name, value in values.items():
            value.name = name
        self.graph = Graph(
            inputs=[value for value in values.values() if not value.constant],
            constants=[value for value in values.values() if value.constant],
        )
        for line in lines:
            name, _, op, *reads = line.split()
            values[name] = Value(name)
            inputs = [values[each] for each in reads if each[0] != "^"]
            node = Node(op, "test", inputs, [values[name]], name, key=op)
            node.after = tuple(values[each[1:]] for each in reads if each[0] == "^")
            if op == "Effect":
                node.key, node.essential, node.ordered = None, True, True
            self.graph.nodes.append(node)
        self.graph.outputs = [values[name] for name in outputs.split()]
        self.nbytes = self.apply(None)

    def fold(self, registry, **options):
        self.report = fold_model(self, registry, Options(**options))[1]
        return self

    @property
    def lines(self):
        return [
            " ".join(
                [node.results[0].name, "=", node.type]
                + [value.name for value in node.operands]
                + [f"^{value.name}" for value in node.after]
            )
            for node in self.graph.nodes
        ]

    def infer(self, node):
        pass

    def size_of(self, item):
        return NODE_BYTES if isinstance(item, Node) else item.constant.nbytes

    def apply(self, target):
        return sum(map(self.size_of, (*self.graph.nodes, *self.graph.constants)))

    def count_ops(self):
        return Counter(node.type for node in self.graph.nodes)

    def save(self, target):
        raise NotImplementedError
