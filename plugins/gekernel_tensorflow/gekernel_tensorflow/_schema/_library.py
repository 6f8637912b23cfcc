"""A GraphDef's functions, and the nodes that call them.

TensorFlow inlines a call and then prunes, so it is not one step: an output needs only some of the
inputs and of the body, and a control dependency on the call waits for none of its outputs.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import deepcopy

from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.function_pb2 import FunctionDefLibrary
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core.folding import reachable
from gekernel_tensorflow._schema._signatures import Argument

CONDITIONALS = ("If", "StatelessIf", "Case", "StatelessCase")
RESULT_ATTRS = {
    **dict.fromkeys(("While", "StatelessWhile"), "T"),
    **dict.fromkeys(CONDITIONALS, "Tout"),
    **dict.fromkeys(("PartitionedCall", "StatefulPartitionedCall", "SymbolicGradient"), "Tout"),
}


class Library:
    """A GraphDef's functions, and which of them refer to which."""

    def __init__(self, proto: FunctionDefLibrary) -> None:
        self.functions = {function.signature.name: function for function in proto.function}
        self._callees: defaultdict[str, set[str]] = defaultdict(set)
        for name, function in self.functions.items():
            self._callees[name].update(_mentions(function.node_def), _names(function.attr.values()))
            # TensorFlow may swap a function for another that implements the same interface.
            if "api_implements" in function.attr:
                self._callees[function.attr["api_implements"].s.decode(errors="replace")].add(name)
        for gradient in proto.gradient:
            self._callees[gradient.function_name].add(gradient.gradient_func)

    def result_types(self, proto: NodeDef) -> list[int] | None:
        """The `DT_*` number of each output of a call, or `None` if the node is not one."""
        if proto.op in RESULT_ATTRS:
            return Argument(RESULT_ATTRS[proto.op], 0, True, "").types(proto)
        if proto.op not in self.functions:
            return None
        results = (
            Argument(each.type_attr or each.type_list_attr, each.type, True, each.number_attr)
            for each in self.functions[proto.op].signature.output_arg
        )
        return [number for each in results for number in each.types(proto)]

    def needed(self, nodes: Iterable[NodeDef], others: Iterable[str] = ()) -> set[str]:
        """The functions that these nodes need, with `others` and what those need."""
        starts = [*_mentions(nodes), *others] if self.functions else []
        return reachable(starts, self._callees.__getitem__).keys() & self.functions.keys()

    def ops_called_by(self, nodes: Iterable[NodeDef]) -> set[str]:
        """The op types in the functions that these nodes need."""
        return {node.op for name in self.needed(nodes) for node in self.functions[name].node_def}

    def pruned(self, graph: GraphDef, needed: set[str]) -> GraphDef:
        """The graph, or a copy of it, with only these functions."""
        if not (unneeded := self.functions.keys() - needed):
            return graph
        copy = deepcopy(graph)
        old, new = graph.library, copy.library
        del new.function[:], new.gradient[:]
        new.function.extend(each for each in old.function if each.signature.name in needed)
        new.gradient.extend(each for each in old.gradient if each.function_name not in unneeded)
        return copy


def _mentions(nodes: Iterable[NodeDef]) -> set[str]:
    return {name for node in nodes for name in (node.op, *_names(node.attr.values()))}


def _names(attrs: Iterable[AttrValue]) -> Iterator[str]:
    """What may be a function's name. Some attrs give one as text."""
    for attr in attrs:
        yield from (text.decode(errors="replace") for text in (attr.s, *attr.list.s))
        for function in (attr.func, *attr.list.func):
            if function.name:
                yield function.name
                yield from _names(function.attr.values())
