"""A model's local functions: which can be inlined, and what they amount to."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from onnx import AttributeProto, FunctionProto, ModelProto, NodeProto

from gekernel_core import FoldError
from gekernel_core.folding import Graph, reachable
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._storage import raw_size

_Key: TypeAlias = tuple[str, str, str]

_DEEPEST_CALLS = 64
# Protobuf reads 100 levels of messages, and a subgraph takes three.
_DEEPEST_SUBGRAPHS = 30
_MOST_COPIES = 2_000_000
# Copies may fold away, so inlining is tried well past what the size limit could hold.
_FREE_COPIES = 10_000
_FREE_BYTES = 64 * 2**20
_LARGEST_EXPANSION = 16
_BYTES_PER_COPY = 16


@dataclass
class Census:
    """Nodes other than Constant by type, how deep they nest, and the work of inlining them."""

    ops: Counter[str] = field(default_factory=Counter)
    depth: int = 0
    subgraph_depth: int = 0
    copies: int = 0
    """The nodes of functions, calls and Constants too, counted for each time that they are read."""
    copied_bytes: int = 0
    references: int = 0
    """How many attributes of those copies take their value from a call."""

    def add(self, inner: "Census", *, is_subgraph: bool) -> None:
        self.ops.update(inner.ops)
        self.depth = max(self.depth, inner.depth + 1)
        self.subgraph_depth = max(self.subgraph_depth, inner.subgraph_depth + is_subgraph)
        self.copies += inner.copies
        self.copied_bytes += inner.copied_bytes
        self.references += inner.references

    def add_copy(self, node: NodeProto) -> None:
        self.copies += 1
        self.copied_bytes += sum(map(_payload_bytes, node.attribute)) + node.ByteSize()
        self.references += sum(bool(attribute.ref_attr_name) for attribute in node.attribute)


class Functions:
    """The functions of one model."""

    def __init__(self, model: ModelProto) -> None:
        self._graph = model.graph
        self._by_key = {_key(function): function for function in model.functions}
        self._censuses: dict[_Key, Census] = {}

    def callee(self, node: NodeProto) -> FunctionProto | None:
        if not self._by_key:
            return None
        return self._by_key.get((node.domain, node.op_type, node.overload))

    def census(self, nodes: Iterable[NodeProto], depth: int = 0, *, copied: bool = False) -> Census:
        """What these nodes amount to once every call is inlined."""
        found = Census()
        for node in nodes if depth <= _DEEPEST_CALLS else ():
            if copied:
                found.add_copy(node)
            if function := self.callee(node):
                if (key := _key(function)) not in self._censuses:
                    self._censuses[key] = self.census(function.node, depth + 1, copied=True)
                found.add(self._censuses[key], is_subgraph=False)
            elif node.domain not in ("", _opsets.ONNX):
                found.ops[f"{node.domain}::{node.op_type}"] += 1
            elif node.op_type != "Constant":
                found.ops[node.op_type] += 1
            for graph in subgraphs(node):
                found.add(self.census(graph.node, depth + 1, copied=copied), is_subgraph=True)
        if depth + found.depth > _DEEPEST_CALLS:
            raise FoldError(
                f"subgraphs and function calls nest more than {_DEEPEST_CALLS} deep, or a function "
                "calls itself; flatten the model when exporting it"
            )
        return found

    def obstacle(self, inlined: Census, nbytes: int, allowance: int) -> str:
        """Why the functions of a model of `nbytes` are too much work to inline, if they are."""
        if inlined.subgraph_depth > _DEEPEST_SUBGRAPHS:
            return f"inlined, subgraphs would nest more than {_DEEPEST_SUBGRAPHS} deep"
        if inlined.copies > _MOST_COPIES:
            return f"inlining them would copy more than {_MOST_COPIES:,} nodes"
        bodies = [self._graph.node, *(function.node for function in self._by_key.values())]
        nodes = [node for body in bodies for node in all_nodes(body)]
        most = _FREE_COPIES + _LARGEST_EXPANSION * len(nodes) + allowance // _BYTES_PER_COPY
        remedy = "a larger --max-growth allows more"
        if inlined.copies > most:
            return f"inlining them would copy more than {most:,} nodes; {remedy}"
        given = [each for node in nodes if self.callee(node) for each in node.attribute]
        given += [each for function in self._by_key.values() for each in function.attribute_proto]
        largest = max((each.ByteSize() + _payload_bytes(each) for each in given), default=0)
        most = _FREE_BYTES + _LARGEST_EXPANSION * nbytes + allowance
        if inlined.copied_bytes + inlined.references * largest > most:
            return f"inlining them would copy more than {most:,} bytes; {remedy}"
        return ""

    def drop_unused(self, old: ModelProto, new: ModelProto) -> None:
        """Remove from `new` the functions that `old` called and that nothing calls now."""
        if not self._by_key:
            return
        uncalled = self._by_key.keys() - self._reached(old.graph.node)
        roots = [*new.graph.node, *(node for key in uncalled for node in self._by_key[key].node)]
        wanted = uncalled | self._reached(roots)
        for position in reversed(range(len(new.functions))):
            if _key(new.functions[position]) not in wanted and not new.training_info:
                del new.functions[position]

    def called_by(self, nodes: Iterable[NodeProto]) -> list[FunctionProto]:
        """The functions that these nodes call, directly or not."""
        return [self._by_key[key] for key in sorted(self._reached(nodes))]

    def _reached(self, nodes: Iterable[NodeProto]) -> set[_Key]:
        def callees(nodes: Iterable[NodeProto]) -> Iterable[_Key]:
            return map(_key, filter(None, map(self.callee, all_nodes(nodes))))

        return set(reachable(callees(nodes), lambda key: callees(self._by_key[key].node)))


def count_ops(graph: Graph) -> Counter[str]:
    """The `Census.ops` of a graph that has no calls."""
    return Counter(
        node.type if node.domain in ("", _opsets.ONNX) else f"{node.domain}::{node.type}"
        for node in graph.all_nodes()
        if node.type != "Constant" or node.domain not in ("", _opsets.ONNX)
    )


def fits_opsets(function: FunctionProto, opsets: Mapping[str, int]) -> bool:
    """Whether every op in the function means the same under the model's op sets."""
    own = _opsets.versions(function.opset_import)
    if all(opsets.get(domain, version) == version for domain, version in own.items()):
        return True
    for node in all_nodes(function.node):
        domain = node.domain or _opsets.ONNX
        inner, outer = own.get(domain), opsets.get(domain)
        if outer is None or inner == outer:
            continue
        first, second = (_opsets.schema(node.op_type, domain, each) for each in (inner, outer))
        if first is None or second is None or first.since_version != second.since_version:
            return False
    return True


def bound_body(function: FunctionProto, call: NodeProto) -> list[NodeProto]:
    """The function's nodes, with the call's attributes in place of references to them."""
    given = {a.name: a for a in (*function.attribute_proto, *call.attribute)}
    body = FunctionProto(node=function.node)
    for node in list(all_nodes(body.node)):
        for position in reversed(range(len(node.attribute))):
            attribute: AttributeProto = node.attribute[position]
            if attribute.ref_attr_name in given:
                name = attribute.name
                attribute.CopyFrom(given[attribute.ref_attr_name])
                attribute.name = name
            elif attribute.ref_attr_name:
                del node.attribute[position]
    return list(body.node)


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes and those of their subgraphs."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def _payload_bytes(attribute: AttributeProto) -> int:
    """The elements of its tensors, which the message may leave in the file."""
    tensors = [attribute.t] if attribute.HasField("t") else attribute.g.initializer
    return sum(raw_size(tensor.data_type, tuple(tensor.dims)) or 0 for tensor in tensors)


def _key(function: FunctionProto) -> _Key:
    return function.domain, function.name, function.overload
