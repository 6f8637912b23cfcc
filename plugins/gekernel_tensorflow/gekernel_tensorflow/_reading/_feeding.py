"""Keeps the nodes that may be fed on their readers' path, and true to what they may be fed."""

from gekernel_core.folding import Node
from gekernel_tensorflow._reading._inputs import declare
from gekernel_tensorflow._reading._links import CONTROL
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._attributes import recast
from gekernel_tensorflow._schema._tensors import fresh_shape, proves, to_numpy


class Feeding:
    """Pins the nodes of `Reader.fed`, and forgets what a feed would make untrue."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.undefaulted: list[str] = []
        """The pinned placeholders that have lost their defaults."""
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
                if source.name in self._reader.inputs.fed or value.shape is None:
                    value.shape = value.elements = None
                else:
                    value.shape = fresh_shape(value.shape)

        # Nothing checks a default's shape when the graph runs, so it must be proved.
        is_pinned = node.type == "PlaceholderWithDefault" and node.name in self._reader.inputs.pins
        if is_pinned and not proves(node.input(0).shape, node.results[0].shape):
            self._drop_default(node)

    def _drop_default(self, node: Node) -> None:
        proto = recast(node.source, "Placeholder")
        proto.attr["dtype"].CopyFrom(node.source.attr["dtype"])
        declare(proto, node.results[0].shape, self._reader.version)
        node.type, node.source, node.inputs, node.after = proto.op, proto, [], ()
        node.ordered = False
        for value in node.results:
            value.after = ()
        self.undefaulted.append(node.name)
