"""Inlines the branch that an If or a Case takes when its predicate is constant.

The branch is copied as NodeDefs and then read, so its nodes get the same analyses as all others.
"""

import re
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial

from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.function_pb2 import FunctionDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.types_pb2 import DT_INT32

from gekernel_core import NotChanged
from gekernel_core.folding import Graph, Node, Value, reachable
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._mutable import IN_PLACE
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._attributes import colocate, colocated, recast
from gekernel_tensorflow._schema._library import RESULT_ATTRS

_NORM = "y batch_mean batch_variance reserve_space_1 reserve_space_2"
OUTPUT_NAMES = {
    "BroadcastGradientArgs": "r0 r1",
    "FusedBatchNorm": _NORM,
    "FusedBatchNormV2": _NORM,
    "FusedBatchNormV3": f"{_NORM} reserve_space_3",
    "ListDiff": "out idx",
    "TopKV2": "values indices",
}
"""A function's body names the outputs that it reads, and a graph numbers them."""

# Functions that each call the next twice must not fill the memory.
_FREE_BYTES = 2**18
_FREE_COPIES = 4
_DEEPEST = 16


class Inliner:
    """Replaces Ifs and Cases. One inside a branch is replaced when that branch is visited."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._functions = reader.library.functions
        library_bytes = sum(function.ByteSize() for function in self._functions.values())
        self._room = _FREE_BYTES + _FREE_COPIES * library_bytes
        # The nodes that it has made, each with the number of branches around it.
        self._depths: dict[Node, int] = {}

    def rewrite(self, node: Node) -> Graph | None:
        """The branch that a node takes. Raises `NotChanged` if that cannot be inlined."""
        reader, depth = self._reader, self._depths.get(node, 0) + 1
        function, branches = _taken(node, self._functions)
        if depth > _DEEPEST or function.ByteSize() > self._room:
            return None
        if reader.nodes.get(node.name) is not node or not _is_inlinable(function, node):
            return None
        # TensorFlow runs all of a branch or nothing, unless it lowers it to Switches and prunes it.
        is_one_step = not node.get_bool("_lower_using_switch_merge", False)
        if not is_one_step and _loses_effects(node, function, branches, self._functions):
            return None
        self._room -= function.ByteSize()
        names, results = _expand(reader, node, function, is_one_step)
        graph = reader.read(names)
        graph.outputs = [reader.nodes[name].results[0] for name in results]
        self._depths |= dict.fromkeys(graph.nodes, depth)
        return graph


def _taken(
    node: Node, functions: Mapping[str, FunctionDef]
) -> tuple[FunctionDef, list[FunctionDef]]:
    """The branch that a constant predicate takes, and all branches."""
    predicate, names = node.input(0), node.attrs.get("branches")
    if predicate.shape != () or predicate.array.dtype.kind not in "biu":
        raise NotChanged
    choice = predicate.array.item()
    if node.type.endswith("If"):
        choice, names = bool(choice), [node.attrs.get(f"{n}_branch") for n in ("else", "then")]
    if not (names and isinstance(names, list) and all(str(name) in functions for name in names)):
        raise NotChanged
    branches = [functions[str(name)] for name in names]
    return branches[choice if 0 <= choice < len(branches) else -1], branches


def _loses_effects(
    node: Node, taken: FunctionDef, branches: Sequence[FunctionDef], functions: Iterable[str]
) -> bool:
    """Once it is lowered, a result runs all that any branch needs for it, taken or not."""
    predicate, *arguments = node.operands

    def effects(function: FunctionDef, opaque: Container[str]) -> Iterator[set[Value]]:
        """Those behind each result, and last those behind the function's own effects."""
        signature = function.signature
        given = dict(zip((each.name for each in signature.input_arg), arguments, strict=False))
        inputs = {n.name: _names(n.input) for n in function.node_def if n.op not in opaque}
        results = [[function.ret.get(each.name, "")] for each in signature.output_arg]
        for references in (*results, function.control_ret.values()):
            needed = reachable(_names(references), lambda name: inputs.get(name, ()))
            yield {effect for name in needed if name in given for effect in given[name].after}

    # What a call within the branch needs of its inputs is not known.
    certain = list(effects(taken, {*RESULT_ATTRS, *functions}))
    return any(
        not possible <= {*kept, *predicate.after}
        for other in branches
        if other is not taken
        for possible, kept in zip(effects(other, ()), certain, strict=False)
    )


def _names(references: Iterable[str]) -> list[str]:
    return [each.removeprefix("^").partition(":")[0] for each in references]


def _is_inlinable(function: FunctionDef, call: Node) -> bool:
    signature, body = function.signature, {node.name: node for node in function.node_def}
    results = {each.name: each.type for each in signature.output_arg}
    return (
        not signature.attr
        and len(signature.input_arg) == len(call.inputs) - 1
        and [*results.values()] == [value.source.anchor_type for value in call.results[:-1]]
        and len(body) == len(function.node_def)
        and all(node.op not in (*_ops.CONTROL_FLOW, *IN_PLACE) for node in body.values())
    )


def _renamed(reference: str, body: Mapping[str, NodeDef], names: Mapping[str, str]) -> str:
    """A graph's form of `argument`, `^node` or `node:output:index`."""
    match reference.split(":"):
        case [name] if name.startswith("^") and name[1:] in names:
            return f"^{names[name[1:]]}"
        case [name] if name in names and name not in body:
            return names[name]
        case [name, output, index] if name in body and re.fullmatch("[0-9]{1,9}", index):
            op = body[name].op
            if output in (outputs := OUTPUT_NAMES.get(op, "").split()):
                return f"{names[name]}:{outputs.index(output)}"
            is_known = op in _ops.KNOWN and len(_ops.KNOWN[op].outputs) == 1
            if is_known or op in _ops.STATELESS or op in RESULT_ATTRS:
                return f"{names[name]}:{index}"
    raise NotChanged


def _expand(
    reader: Reader, node: Node, function: FunctionDef, is_one_step: bool
) -> tuple[list[str], list[str]]:
    """Add the branch to the links. Gives the new nodes, and those that replace the results."""
    links, call, added = reader.links, node.source, []

    def add(role: str, number: int, inputs: Iterable[str]) -> str:
        """An Identity of this `DT_*` number, or with 0 a NoOp."""
        name, op = links.names.claim(f"{call.name}/{role}"), "Identity" if number else "NoOp"
        attrs = {"T": AttrValue(type=number)} if number else {}
        links.put(NodeDef(name=name, op=op, input=inputs, device=call.device, attr=attrs))
        added.append(name)
        return name

    signature, body = function.signature, {node.name: node for node in function.node_def}
    data = [each for each in call.input if not each.startswith("^")]
    types = [call.attr["Tcond"].type if "Tcond" in call.attr else DT_INT32]
    types += (each.type for each in signature.input_arg)
    # The whole branch waits for the predicate, and for the effects before the other inputs.
    awaited = [at for at, x in enumerate(node.operands) if at == 0 or (is_one_step and x.after)]
    waits = [f"^{add('ready', types[at], [data[at]])}" for at in awaited]
    start = "^" + add("start", 0, [*waits, *call.input[len(data) :]])
    names = {name: links.names.claim(f"{call.name}/{name}") for name in body}
    renamed = partial(_renamed, body=body, names=names)
    for argument, source in zip(signature.input_arg, data[1:], strict=True):
        names[argument.name] = add(argument.name, argument.type, [source, start])
    for name, inner in body.items():
        proto = recast(inner, inner.op)
        proto.name, proto.device = names[name], inner.device or call.device
        proto.input.extend(map(renamed, inner.input) if inner.input else [start])
        proto.attr.pop("_output_shapes", None)
        colocate(proto, (names[target] for target in colocated(inner) if target in names))
        links.put(proto)
        added.append(proto.name)
    effects = sorted(function.control_ret.values())
    if is_one_step and signature.is_stateful:
        pure = {"Const", *_ops.PURE, *_ops.STATELESS}
        effects += (name for name, inner in body.items() if inner.op not in pure)
    done = add("done", 0, [start, *(renamed(f"^{name}") for name in effects)])
    last = [f"^{done}"] * (is_one_step or call.name in reader.outputs)
    outputs = [
        add("output", each.type, [renamed(function.ret.get(each.name, "")), *last])
        for each in signature.output_arg
    ]
    return added, [*outputs, done]
