"""Maps a GraphDef to the neutral graph."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple

from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import FoldError, Registry
from gekernel_core.folding import Graph, Node, Options, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._inputs import Inputs, declared
from gekernel_tensorflow._reading._links import CONTROL, Links
from gekernel_tensorflow._reading._mutable import pin_mutable
from gekernel_tensorflow._schema._attributes import Attributes
from gekernel_tensorflow._schema._library import Library
from gekernel_tensorflow._schema._signatures import BY_OUTPUT, DOMAIN, Signature
from gekernel_tensorflow._schema._tensors import Stored, dims_of, fresh_shape, stored, to_numpy

_MOST_CUSTOM_OUTPUTS = 2**10
_MERE_NOTES = ("_output_shapes", "_user_specified_name")
_EAGER = ("Merge", "ControlTrigger", "Send", "Recv")
_DIRECTIVES = ("_kernel", "_grappler_do_not_remove", "_XlaSharding")


class Port(NamedTuple):
    """A value's `source`: the node that gives it, and which of its outputs it is."""

    proto: NodeDef
    index_: int
    anchor_type: int = 0
    """Its `DT_*` number, if it takes an Identity to wait for it: waiting for the node is less."""


def merge_key(proto: NodeDef) -> Hashable:
    attrs = [
        (name, value.SerializeToString(deterministic=True))
        for name, value in proto.attr.items()
        if name not in _MERE_NOTES
    ]
    return proto.op, proto.device, frozenset(attrs)


def _anchor_type(proto: NodeDef, port: int, called: list[int] | None) -> int:
    if called:
        return called[port]
    typed = ("T", "dtype", "tensor_type") if proto.op in BY_OUTPUT else ()
    return next((proto.attr[name].type for name in typed if name in proto.attr), 0)


def fetched_ports(node: Node) -> list[Value]:
    """What it takes to fetch a node: its tensors or, without any, that it has run."""
    return [value for value in node.results if value.source.index_ != CONTROL] or node.results


class Reader:
    """Takes the message apart: it moves the tensors out of the Const nodes."""

    def __init__(self, proto: GraphDef, options: Options, registry: Registry) -> None:
        self.nodes: dict[str, Node] = {}
        self.signatures: dict[Node, Signature] = {}
        """The nodes of known ops that fit their signatures."""
        self.tensors: dict[Node, Stored] = {}
        self.version: int = proto.versions.producer
        self.options = options
        self._registry = registry
        self.library = Library(proto.library)
        self.links = links = Links(list(proto.node), options.outputs)
        self.names = links.names
        self._ports: dict[tuple[str, int], Value] = {}
        self.inputs = inputs = Inputs(links, options, self.version)
        wanted = links.wanted([*inputs.fed, *inputs.pins])
        self.outputs = dict.fromkeys(name for name, _ in links.outputs)
        self.named = set(self.outputs)
        """The nodes whose names must survive."""
        read = {source for name in wanted for source, at in links.inputs[name] if at != CONTROL}
        fed = {*inputs.fed, *read.intersection(self.outputs)} - inputs.values.keys()
        self.fed = {name for name in fed if links.nodes[name].op not in _ops.INPUTS}
        """The nodes that may be fed although they are no placeholders."""
        self.graph = self.read(wanted, (*links.outputs, *inputs.ports))
        self.graph.outputs = [v for name in self.outputs for v in fetched_ports(self.nodes[name])]
        placeholders = (name for name, node in links.nodes.items() if node.op in _ops.INPUTS)
        self.dropped = [n for n in placeholders if n not in self.nodes and not inputs.is_barrier(n)]
        """The placeholders that the outputs did not need even before the fold."""

    def read(self, names: Sequence[str], ports: Iterable[tuple[str, int]] = ()) -> Graph:
        """The graph of these nodes of `links`. Besides what they read, it has these ports."""
        links, graph = self.links, Graph()
        self.named.update(target for name in names for target in links.colocated(name))
        read: defaultdict[str, set[int]] = defaultdict(set)
        for source, port in (*ports, *(link for name in names for link in links.inputs[name])):
            read[source].add(port)
        for name in names:
            self.nodes[name] = self._node(links.nodes[name], read[name])
        for name in names:
            self._connect(self.nodes[name], graph)
        pin_mutable(graph.nodes, self.signatures, self.library.functions)
        graph.sort(lambda a, b: a.type.endswith("NextIteration") and b.type.endswith("Merge"))
        return graph

    def fetched(self) -> list[Value]:
        """The tensors of the outputs, placeholders aside. An unknown op is taken to have one."""
        return [
            value
            for node in map(self.nodes.__getitem__, self.outputs)
            for value in fetched_ports(node)
            if node.type not in _ops.INPUTS
            and (value.source.index_ != CONTROL or node.type not in _ops.KNOWN)
        ]

    def is_feedable(self, node: Node) -> bool:
        """Whether a run may do without the node's inputs, because it is fed."""
        return node.type in _ops.INPUTS or node.name in self.inputs.fed

    def _node(self, proto: NodeDef, read: set[int]) -> Node:
        name = proto.name
        inputs = [Value() for _, port in self.links.inputs[name] if port != CONTROL]
        node = Node(proto.op, DOMAIN, [*inputs], [])
        # A sink must not gain another's readers.
        is_sink = name in self.outputs and not self.options.outputs
        self._describe(node, proto, read - {CONTROL}, may_merge=not is_sink)
        self._ports.update(((name, value.source.index_), value) for value in node.results)
        self._ports.setdefault((name, CONTROL), node.results[0])
        return node

    def adopt(self, node: Node, proto: NodeDef, may_merge: bool) -> None:
        """Describe a node that a rewrite made, as if the file had it."""
        has_outputs = proto.op not in _ops.KNOWN or _ops.KNOWN[proto.op].outputs
        self._describe(node, proto, set(range(len(node.outputs) if has_outputs else 0)), may_merge)

    def add_output(self, node: Node) -> None:
        """Add a port that nothing reads, and that a GraphDef therefore has no trace of."""
        first = node.results[0]
        port = Port(node.source, len(node.outputs))
        value = Value(node.name, source=port, producer=node, device=first.device)
        value.after = (value,) if node.ordered else first.after
        node.outputs.append(value)
        if node.name in self.outputs and self.nodes[node.name] is node:
            self.graph.outputs.append(value)

    def _describe(self, node: Node, proto: NodeDef, read: set[int], may_merge: bool) -> None:
        name, op = proto.name, proto.op
        node.name, node.version, node.source = name, self.version, proto
        node.attrs = Attributes(proto)
        rules = self._registry.find_rules(op, domain=DOMAIN, version=self.version)
        called = self.library.result_types(proto)
        signature, is_pure, types = _ops.KNOWN.get(op), False, []
        if signature is None:
            kernel = self._registry.find(op, domain=DOMAIN, version=self.version)
            count = len(called) if called else max({0, *read}) + 1
            has_rules = any(rules) and called is None and op not in BY_OUTPUT
            is_pure = (rules.pure or bool(kernel)) and count <= _MOST_CUSTOM_OUTPUTS
            node.open_ended = is_pure or (has_rules and count <= _MOST_CUSTOM_OUTPUTS)
            types = [*called] if called else [0] * count if node.open_ended else []
        elif signature.fits(proto, len(node.inputs)):
            self.signatures[node] = signature
            is_frozen = op == "PlaceholderWithDefault" and self.inputs.is_frozen(name)
            is_pure = rules.pure or op == "Const" or is_frozen
            types = signature.output_types(proto)
        is_described = node.open_ended or node in self.signatures
        ports = list(range(len(types))) if is_described or called is not None else sorted(read)
        for port in sorted(read - {*ports}):
            raise FoldError(
                f"the {op} node {name!r} has no output {port}; check --output, or export the "
                "graph again"
            )
        # Most nodes have run just when their first output exists. The others get one that says so.
        if not ports or not (is_pure or (is_described and op not in BY_OUTPUT)):
            ports.append(CONTROL)
        node.outputs += [Value(producer=node) for _ in ports[len(node.outputs) :]]
        types += [0] * (len(ports) - len(types))
        for value, port, number in zip(node.results, ports, types, strict=True):
            anchor_type = 0 if port == CONTROL else _anchor_type(proto, port, called)
            value.name, value.dtype, value.device = name, to_numpy(number), proto.device
            value.source = Port(proto, port, anchor_type)
        node.ordered = not is_pure and (op not in _ops.INPUTS or op in BY_OUTPUT)
        node.eager = op.endswith(_EAGER) or called is not None
        # With control dependencies of its own, a barrier could not be bypassed.
        node.eager |= op == "PlaceholderWithDefault" and self.inputs.is_barrier(name)
        if is_described:
            self._limit(node, is_pure, may_merge)

    def _limit(self, node: Node, is_pure: bool, may_merge: bool) -> None:
        """Say what the folder may do with a node."""
        proto, op = node.source, node.type
        if op == "Const":
            self._take_tensor(node)
        elif op in _ops.INPUTS and not is_pure:
            node.essential = True
            if (dims := declared(proto, self.version)) is not None:
                node.results[0].shape = fresh_shape(dims)
            if op == "PlaceholderWithDefault":
                advice = "; if you never feed it, pass --freeze-defaults"
                node.pinned = "it can be fed" + advice * (node.name not in self.inputs.pins)
        elif op in _ops.STATEFUL and not is_pure:
            node.pinned = "it is random, or has state or an effect"
        elif op == "Enter" and node.attrs.get("is_constant") and node.name not in self.outputs:
            pass
        elif op in ("Enter", "Exit", "NextIteration", "LoopCond"):
            node.pinned = "it is part of a loop's frame"
        elif directive := next((name for name in _DIRECTIVES if name in proto.attr), ""):
            node.pinned = f"it has the attr {directive}"
        elif op in ("Switch", "_SwitchN") or (is_pure and node.open_ended):
            # No node can stand in for one whose outputs may be dead, or are not all known.
            node.key = None if node.name in self.named else merge_key(proto)
        elif is_pure and may_merge:
            node.key = merge_key(proto)

    def _take_tensor(self, node: Node) -> None:
        attrs, value = node.source.attr, node.results[0]
        if "value" not in attrs or attrs["value"].tensor.dtype != attrs["dtype"].type:
            return
        if node.name not in self.fed and (constant := stored(attrs["value"].tensor)):
            self.tensors[node] = constant
            del attrs["value"]  # So that copying the node copies no weights.
            value.shape = constant.shape
        elif (dims := dims_of(attrs["value"].tensor.tensor_shape)) is not None and None not in dims:
            value.shape = tuple(dim or 0 for dim in dims)

    def _connect(self, node: Node, graph: Graph) -> None:
        inputs = self.links.inputs[node.name]
        node.inputs = [self._ports[link] for link in inputs if link[1] != CONTROL]
        node.after = tuple([self._ports[link] for link in inputs if link[1] == CONTROL])
        targets = self.links.colocated(node.name)
        node.beside = tuple([self.nodes[name].results[0] for name in targets])
        if node in self.tensors and not node.after:
            value = node.results[0]
            value.constant, value.producer = self.tensors[node], None
            graph.constants.append(value)
        else:
            graph.nodes.append(node)
