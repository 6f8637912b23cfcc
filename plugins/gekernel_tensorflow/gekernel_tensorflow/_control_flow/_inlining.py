"""Inlines the branch that an If or a Case takes when its predicate is constant.

This edits the NodeDefs, and the graph is then read again. So a branch's nodes get the same analyses
as all others.
"""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from tensorboard.compat.proto.function_pb2 import FunctionDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.types_pb2 import DT_INT32

from gekernel_core import NotChanged
from gekernel_core.folding import Node, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._links import CONTROL, Links
from gekernel_tensorflow._schema._attributes import colocated, flag, recast
from gekernel_tensorflow._schema._calls import CONDITIONALS, RESULT_ATTRS, needed_arguments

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


class Branch(NamedTuple):
    """How to inline one If or Case."""

    function: str
    is_one_step: bool
    """Whether TensorFlow runs all of it or nothing. It prunes one that it lowers to Switches."""
    awaited: tuple[int, ...]
    """The inputs that the whole branch waits for, for the sake of the effects before them."""


def taken_branch(node: Node, functions: Mapping[str, FunctionDef]) -> Branch | None:
    """The branch that a node of the folded graph takes, if that is known and can be inlined."""
    if node.type not in CONDITIONALS or node.pinned or not node.inputs:
        return None
    predicate, attrs = node.input(0), node.source.attr
    if (
        predicate.constant is None
        or predicate.shape != ()
        or predicate.array.dtype.kind not in "biu"
    ):
        return None
    choice = predicate.array.item()
    with suppress(NotChanged, LookupError, ValueError):
        if node.type.endswith("If"):
            listed = [dict(attrs)[name].func for name in ("else_branch", "then_branch")]
            choice = bool(choice)
        else:
            listed = dict(attrs)["branches"].list.func
        branches = [functions[each.name] for each in listed]
        function = branches[choice if 0 <= choice < len(branches) else -1]
        _require_inlinable(function, node.source, len(node.inputs) - 1)
        is_one_step = not flag(node, "_lower_using_switch_merge")
        if not is_one_step and _loses_effects(node, function, branches, functions):
            return None
        awaited = [at for at, value in enumerate(node.operands) if is_one_step and value.after]
        return Branch(function.signature.name, is_one_step, tuple(awaited))
    return None


def _loses_effects(
    node: Node, taken: FunctionDef, branches: Sequence[FunctionDef], functions: Container[str]
) -> bool:
    """Once it is lowered, a result runs all that any branch needs for it, taken or not."""
    predicate, *arguments = node.operands

    def effects(function: FunctionDef, opaque: Callable[[str], bool]) -> list[set[Value]]:
        return [
            {effect for at in needed for effect in arguments[at].after}
            for needed in needed_arguments(function, opaque)
        ]

    # What a call within the branch needs of its inputs is not known.
    certain = effects(taken, lambda op: op in RESULT_ATTRS or op in functions)
    return any(
        not possible <= {*kept, *predicate.after}
        for other in branches
        if other is not taken
        for possible, kept in zip(effects(other, lambda op: False), certain, strict=True)
    )


def _require_inlinable(function: FunctionDef, call: NodeDef, count: int) -> None:
    signature, body = function.signature, {node.name: node for node in function.node_def}
    results = [each.type for each in signature.output_arg]
    fits = len(signature.input_arg) == count and results == list(dict(call.attr)["Tout"].list.type)
    has_branches = any(node.op in _ops.CONTROL_FLOW for node in body.values())
    if signature.attr or has_branches or not fits or len(body) < len(function.node_def):
        raise NotChanged
    references = [each for node in body.values() for each in node.input]
    references += (dict(function.ret)[each.name] for each in signature.output_arg)
    references += (f"^{name}" for name in function.control_ret.values())
    known = {*body, *(each.name for each in signature.input_arg)}
    if any(_link(each, body)[0] not in known for each in references):
        raise NotChanged


def _link(reference: str, body: Mapping[str, NodeDef]) -> tuple[str, int]:
    """The node and the port in `argument`, `^node` or `node:output:index`."""
    match reference.split(":"):
        case [name] if name.startswith("^"):
            return name[1:], CONTROL
        case [name] if name not in body:
            return name, 0
        case [name, output, index] if index.isdecimal():
            op = body[name].op
            if output in (names := OUTPUT_NAMES.get(op, "").split()):
                return name, names.index(output)
            is_known = op in _ops.KNOWN and len(_ops.KNOWN[op].outputs) == 1
            if is_known or op in _ops.STATELESS or op in RESULT_ATTRS:
                return name, int(index)
    raise NotChanged


def inline(
    links: Links, branches: Mapping[str, Branch], functions: Mapping[str, FunctionDef]
) -> dict[str, str]:
    """Inline these, in order. Gives the nodes that hold their results, each with its If or Case."""
    moved: dict[tuple[str, int], tuple[str, int]] = {}
    results: dict[str, str] = {}
    for name, branch in branches.items():
        outputs, done = _expand(links, links.nodes[name], branch, functions[branch.function])
        moved |= {(name, port): (output, 0) for port, output in enumerate(outputs)}
        moved[name, CONTROL] = done, CONTROL
        results |= dict.fromkeys(outputs, name)
    for inputs in links.inputs.values() if moved else ():
        inputs[:] = [moved.get(link, link) for link in inputs]
    return results


def _expand(
    links: Links, call: NodeDef, branch: Branch, function: FunctionDef
) -> tuple[list[str], str]:
    """Add the branch's nodes. Gives those of its results, and one that runs after its effects."""

    def add(role: str, number: int, inputs: Iterable[str]) -> str:
        """An Identity of this `DT_*` number, or with 0 a NoOp."""
        name, op = links.names.claim(f"{call.name}/{role}"), "Identity" if number else "NoOp"
        proto = NodeDef(name=name, op=op, input=inputs, device=call.device)
        if number:
            proto.attr["T"].type = number
        links.put(proto)
        return name

    def spelled(reference: str) -> str:
        name, port = _link(reference, body)
        return f"^{names[name]}" if port == CONTROL else f"{names[name]}:{port}"

    signature, body = function.signature, {node.name: node for node in function.node_def}
    data = [each for each in call.input if not each.startswith("^")]
    types = [call.attr["Tcond"].type if "Tcond" in call.attr else DT_INT32]
    types += (each.type for each in signature.input_arg)
    waits = [f"^{add('ready', types[at], [data[at]])}" for at in sorted({0, *branch.awaited})]
    start = "^" + add("start", 0, [*waits, *call.input[len(data) :]])
    names = {name: links.names.claim(f"{call.name}/{name}") for name in body}
    for argument, source in zip(signature.input_arg, data[1:], strict=True):
        names[argument.name] = add(argument.name, argument.type, [source, start])
    for name, node in body.items():
        proto = recast(node, node.op)
        proto.name, proto.device = names[name], node.device or call.device
        proto.input.extend(map(spelled, node.input) if node.input else [start])
        proto.attr.pop("_output_shapes", None)
        proto.attr.pop("_class", None)
        for target in filter(names.__contains__, colocated(node)):
            proto.attr["_class"].list.s.append(f"loc:@{names[target]}".encode())
        links.put(proto)
    effects = sorted(function.control_ret.values())
    if branch.is_one_step and signature.is_stateful:
        pure = {"Const", *_ops.PURE, *_ops.STATELESS}
        effects += (name for name, node in body.items() if node.op not in pure)
    done = add("done", 0, [start, *(f"^{names[name]}" for name in effects)])
    last = [f"^{done}"] * branch.is_one_step
    outputs = [
        add("output", each.type, [spelled(function.ret[each.name]), *last])
        for each in signature.output_arg
    ]
    # This only keeps the name, in case it is an output.
    named = recast(call, "IdentityN" if outputs else "NoOp")
    named.input.extend([*outputs, f"^{done}"])
    if outputs:
        named.attr["T"].CopyFrom(call.attr["Tout"])
    links.put(named)
    return outputs, done
