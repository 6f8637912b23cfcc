"""Checks how a GraphDef's nodes refer to each other, and finds those that are wanted."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import FoldError
from gekernel_tensorflow._attributes import colocated
from gekernel_tensorflow._ops import INPUTS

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
        consumed = set()
        for name, inputs in self.inputs.items():
            for source, _ in inputs:
                if source not in self.nodes:
                    raise FoldError(
                        f"node {name!r} reads {source!r}, which the graph lacks; the file may be "
                        "cut short, so export the graph again"
                    )
                consumed.add(source)
        self._sinks = [name for name in self.nodes if name not in consumed]
        self.outputs = [self._output(name) for name in outputs or ()]
        if not outputs:
            self.outputs = [(name, CONTROL) for name in self._sinks]
        if not self.outputs:
            raise FoldError("every node feeds another; name the graph's outputs with --output")

    def _output(self, reference: str) -> tuple[str, int]:
        name, port = parse(reference)
        if name not in self.nodes:
            near = get_close_matches(name, self.nodes, n=1)
            listed = ", ".join(map(repr, self._sinks[:_MOST_LISTED]))
            raise FoldError(
                f"--output: there is no node {name!r}."
                + (f" Did you mean {near[0]!r}?" if near else "")
                + f" Nothing consumes: {listed}{', ...' * (len(self._sinks) > _MOST_LISTED)}"
            )
        return name, CONTROL if name == reference else port

    def colocated(self, name: str) -> list[str]:
        return [other for other in colocated(self.nodes[name]) if other in self.nodes]

    def wanted(self, pinned: Iterable[str]) -> list[str]:
        """What the outputs need, and the inputs that are pinned or were unused all along."""
        unused = [name for name in self._sinks if self.nodes[name].op in INPUTS]
        pending = [*(name for name, _ in self.outputs), *pinned, *unused]
        found = set()
        while pending:
            name = pending.pop()
            if name not in found:
                found.add(name)
                pending += (*(source for source, _ in self.inputs[name]), *self.colocated(name))
        return [name for name in self.nodes if name in found]
