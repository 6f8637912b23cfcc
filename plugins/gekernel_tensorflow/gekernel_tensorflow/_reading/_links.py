"""Checks how a GraphDef's nodes refer to each other, and finds those that are wanted."""

import re
from collections.abc import Iterable, Sequence

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import FoldError
from gekernel_core.folding import Names, listing, reachable, suggestion
from gekernel_tensorflow._ops import KNOWN
from gekernel_tensorflow._schema._attributes import colocated

CONTROL = -1
"""The port that a control dependency reads."""

_PORT = re.compile(r"(.+):([0-9]{1,9})")
_MOST_LISTED = 8


def parse(reference: str) -> tuple[str, int]:
    """The node and the port in `name`, `name:1` or `^name`."""
    if reference.startswith("^"):
        return reference[1:], CONTROL
    match = _PORT.fullmatch(reference) if ":" in reference else None
    return (match[1], int(match[2])) if match else (reference, 0)


def format_names(names: Sequence[str]) -> str:
    return listing(map(repr, names), _MOST_LISTED)


class Links:
    """`outputs` are the user's or, without any, the nodes that nothing consumes."""

    def __init__(self, nodes: Sequence[NodeDef], outputs: Sequence[str]) -> None:
        self.nodes: dict[str, NodeDef] = {}
        for node in nodes:
            if not (node.name and node.op):
                raise FoldError("a node lacks a name or an op; export the graph again")
            if self.nodes.setdefault(node.name, node) is not node:
                raise FoldError(f"two nodes are named {node.name!r}; export the graph again")
        self.inputs = {name: list(map(parse, node.input)) for name, node in self.nodes.items()}
        consumed = {source: name for name, links in self.inputs.items() for source, _ in links}
        for source in (source for source in consumed if source not in self.nodes):
            raise FoldError(
                f"node {consumed[source]!r} reads {source!r}, which the graph lacks; the file may "
                "be cut short, so export the graph again"
            )
        self.sinks = [name for name in self.nodes if name not in consumed]
        self.names = Names()
        for name in self.nodes:
            self.names.claim(name)
        named = [self.port(name, "--output") for name in outputs]
        self.outputs = named or [(name, CONTROL) for name in self.sinks]
        if not self.outputs:
            raise FoldError("every node feeds another; name the graph's outputs with --output")

    def put(self, node: NodeDef) -> None:
        """Add a node, or replace the one of its name."""
        self.nodes[node.name], self.inputs[node.name] = node, list(map(parse, node.input))

    def port(self, reference: str, flag: str) -> tuple[str, int]:
        """What the user gave to an option. A bare name stands for the whole node."""
        name, port = parse(reference)
        if name not in self.nodes:
            raise FoldError(
                f"{flag}: there is no node {name!r}.{suggestion(name, self.nodes)} "
                f"Nothing consumes: {format_names(self.sinks)}"
            )
        return name, CONTROL if name == reference else port

    def colocated(self, name: str) -> list[str]:
        return [other for other in colocated(self.nodes[name]) if other in self.nodes]

    def type_of(self, name: str, port: int) -> int:
        """The `DT_*` number of an output, as its node or a reader tells it, or 0."""
        proto = self.nodes[name]
        if proto.op in KNOWN:
            types = KNOWN[proto.op].output_types(proto)
            return types[port] if port < len(types) else 0
        for reader, inputs in self.inputs.items():
            if (name, port) in inputs and (signature := KNOWN.get(self.nodes[reader].op)):
                for argument, links in signature.arguments([i for i in inputs if i[1] != CONTROL]):
                    if (name, port) in links and (types := argument.types(self.nodes[reader])):
                        return dict(zip(links, types, strict=False)).get((name, port), 0)
        return 0

    def wanted(self, others: Iterable[str]) -> list[str]:
        """The outputs and the `others`, with all that they need."""
        found = reachable(
            [*(name for name, _ in self.outputs), *others],
            lambda name: (*(source for source, _ in self.inputs[name]), *self.colocated(name)),
        )
        return [name for name in self.nodes if name in found]
