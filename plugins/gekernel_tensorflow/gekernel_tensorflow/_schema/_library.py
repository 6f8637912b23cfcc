"""Drops the functions that nothing calls."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tensorboard.compat.proto.attr_value_pb2 import AttrValue
from tensorboard.compat.proto.function_pb2 import FunctionDefLibrary
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_tensorflow._schema._walks import reachable


class Library:
    """A GraphDef's functions, and which of them refer to which."""

    def __init__(self, proto: FunctionDefLibrary) -> None:
        self.functions = {function.signature.name: function for function in proto.function}
        self._callees: defaultdict[str, set[str]] = defaultdict(set)
        for name, function in self.functions.items():
            self._callees[name].update(_mentions(function.node_def), _names(function.attr.values()))
            # TensorFlow may swap a function for another that implements the same interface.
            if "api_implements" in function.attr:
                self._callees[_text(function.attr["api_implements"].s)].add(name)
        for gradient in proto.gradient:
            self._callees[gradient.function_name].add(gradient.gradient_func)

    def needed(self, nodes: Iterable[NodeDef], others: Iterable[str] = ()) -> set[str]:
        """The functions that these nodes need, with `others` and what those need."""
        starts = [*_mentions(nodes), *others] if self.functions else []
        return reachable(starts, self._callees.__getitem__).keys() & self.functions.keys()

    def ops_called_by(self, nodes: Iterable[NodeDef]) -> set[str]:
        """The op types in the functions that these nodes need."""
        return {node.op for name in self.needed(nodes) for node in self.functions[name].node_def}

    def pruned(self, graph: GraphDef, needed: set[str]) -> GraphDef:
        """The graph, or a copy of it, with only these functions."""
        unneeded = self.functions.keys() - needed
        if not unneeded:
            return graph
        copy = GraphDef()
        copy.CopyFrom(graph)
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
        yield from map(_text, (attr.s, *attr.list.s))
        for function in (attr.func, *attr.list.func):
            if function.name:
                yield function.name
                yield from _names(function.attr.values())


def _text(content: bytes) -> str:
    return content.decode(errors="replace")
