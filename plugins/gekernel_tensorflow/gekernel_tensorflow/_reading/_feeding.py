"""Keeps the nodes that may be fed on their readers' path, although they are no placeholders."""

from gekernel_core import Dim
from gekernel_core.folding import Node, Value
from gekernel_tensorflow._reading._links import CONTROL
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._tensors import to_numpy


class Feeding:
    """Pins the nodes of `Reader.fed`, and forgets what a feed would make untrue."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._nodes = {reader.nodes[name] for name in reader.fed}
        self._unread = {value: node for node in self._nodes for value in node.results}
        if not self._nodes:
            return
        awaited = {value.producer for node in reader.graph.nodes for value in node.after}
        for value, node in self._unread.items():
            node.key, node.essential = None, True
            node.pinned = "--input or --output names it, so it may be fed"
            port = value.source.index_
            number = 0 if port == CONTROL else reader.links.type_of(node.name, port)
            value.dtype = to_numpy(number)
            # To wait for the node would run it even when it is fed, unlike waiting for an Identity.
            if node not in awaited:
                value.source = value.source._replace(anchor_type=number)
        for node in reader.graph.nodes:
            if any(v in self._unread and not v.source.anchor_type for v in node.operands):
                node.pinned, node.ordered = "it reads a node that may be fed", True

    def follow(self, node: Node) -> None:
        if node in self._nodes and any(value.after for value in node.results):
            # The effects before it do not run when it is fed, so nothing may wait for them.
            node.ordered = True
            for value in node.results:
                value.after = (value,)
        for value in node.operands if self._unread else ():
            if (source := self._unread.pop(value, None)) and source.type != "Const":
                self._forget(value, is_declared=source.name in self._reader.inputs.fed)

    @staticmethod
    def _forget(value: Value, is_declared: bool) -> None:
        if is_declared or value.shape is None:
            value.shape = value.elements = None
        else:
            value.shape = tuple(dim if isinstance(dim, int) else Dim.size() for dim in value.shape)
