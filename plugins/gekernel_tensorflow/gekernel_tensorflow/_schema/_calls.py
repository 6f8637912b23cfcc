"""Nodes that run functions of the library.

TensorFlow inlines them and then prunes, so a call is not one step: an output needs only some of the
inputs and of the body, and a control dependency on the call waits for none of its outputs.
"""

from collections.abc import Callable, Iterable, Mapping

from tensorboard.compat.proto.function_pb2 import FunctionDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_tensorflow._schema._signatures import MOST_OUTPUTS
from gekernel_tensorflow._schema._walks import reachable

CONDITIONALS = ("If", "StatelessIf", "Case", "StatelessCase")
RESULT_ATTRS = {
    **dict.fromkeys(("While", "StatelessWhile"), "T"),
    **dict.fromkeys(CONDITIONALS, "Tout"),
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall", "SymbolicGradient"), "Tout"),
}


def result_types(proto: NodeDef, functions: Mapping[str, FunctionDef]) -> list[int] | None:
    """The `DT_*` number of each output of a call, or `None` if the node is not one."""
    attrs = proto.attr

    def listed(name: str) -> list[int]:
        return [*filter(None, (*attrs[name].list.type, attrs[name].type))] if name in attrs else []

    if proto.op in RESULT_ATTRS:
        return listed(RESULT_ATTRS[proto.op])
    if proto.op not in functions:
        return None
    types: list[int] = []
    for result in functions[proto.op].signature.output_arg:
        count = attrs[result.number_attr].i if result.number_attr in attrs else 1
        each = [result.type] if result.type else listed(result.type_attr or result.type_list_attr)
        types += each * min(count, MOST_OUTPUTS)
    return types


def needed_arguments(function: FunctionDef, opaque: Callable[[str], bool]) -> list[set[int]]:
    """The positions of the arguments that each result needs, and then those that its effects do.

    The inputs of a node whose op is `opaque` do not count.
    """
    inputs = {node.name: _names(node.input) for node in function.node_def if not opaque(node.op)}
    positions = {each.name: at for at, each in enumerate(function.signature.input_arg)}

    def needed(references: Iterable[str]) -> set[int]:
        names = reachable(_names(references), lambda name: inputs.get(name, ()))
        return {positions[name] for name in names if name in positions}

    results = [[function.ret.get(each.name, "")] for each in function.signature.output_arg]
    return list(map(needed, (*results, function.control_ret.values())))


def _names(references: Iterable[str]) -> list[str]:
    return [each.removeprefix("^").partition(":")[0] for each in references]
