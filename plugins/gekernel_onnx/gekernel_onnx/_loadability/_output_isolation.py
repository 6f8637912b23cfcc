"""Keeps an output's declared shape from reaching nodes that did not depend on it.

onnxruntime folds Shape nodes and plans buffers from declared shapes, which are often stale. An
Identity before the output isolates what is not proved.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

from onnx import ValueInfoProto

from gekernel_core import Dim
from gekernel_core.folding import Graph, Node, Value, reachable
from gekernel_onnx._schema._ports import static_size, symbol_name


class Declarations:
    """The declared outputs of one folded graph. `inputs` are the model's own."""

    def __init__(
        self,
        graph: Graph,
        outputs: Sequence[ValueInfoProto],
        inputs: Iterable[tuple[ValueInfoProto, Value]],
    ) -> None:
        self._graph = graph
        self._input_dims = _dims_by_name(inputs)
        self._outputs = list(zip(outputs, graph.outputs, strict=False))
        self._output_dims = _dims_by_name(self._outputs)

    def needs_isolation(self, port: ValueInfoProto, value: Value) -> bool:
        """Whether giving `value` this port's name would let an unproved claim decide more."""
        tensor = port.type.tensor_type
        if not tensor.HasField("shape") or value.constant is not None:
            return False
        dims = tensor.shape.dim
        sizes_are_proved = value.shape is not None and all(
            static_size(dim) is None or isinstance(size, int)
            for dim, size in zip(dims, value.shape, strict=False)
        )
        if sizes_are_proved and all(self._is_proved(symbol_name(dim)) for dim in dims):
            return False
        if value in self._returned or self._gained_readers(value, port.name):
            return True
        if sizes_are_proved:
            return False
        descendants = reachable(self._successors(value), self._successors).keys()
        # A size that the fold found may complete the claim to a static shape, which is acted on.
        if descendants and any(map(_has_a_size, (value, *descendants))):
            return True
        # Further on, a branch that never runs may no longer fit the claim, and a dim that was read
        # elsewhere may now be read from it.
        always_run = set(self._graph.nodes)
        return any(
            each.producer not in always_run
            or each in self._returned
            or (each.elements is not None and self._stands_in(each))
            for each in descendants
        )

    def drop_unproved(self, port: ValueInfoProto) -> None:
        """Clear the sizes and the doubtful names of a declaration that has turned out wrong."""
        for dim in port.type.tensor_type.shape.dim:
            if not (symbol_name(dim) and self._is_proved(symbol_name(dim))):
                dim.ClearField("value")

    def readers(self, value: Value) -> list[Node]:
        """The nodes that read it, those of the bodies included."""
        return self._readers[value]

    def _stands_in(self, value: Value) -> bool:
        is_renamed = any(v is value and port.name != value.name for port, v in self._outputs)
        return is_renamed or self._gained_readers(value, value.name)

    def _gained_readers(self, value: Value, name: str) -> bool:
        return any(name not in (node.origin or node).source.input for node in self._readers[value])

    def _is_proved(self, name: str) -> bool:
        """Whether the outputs' dims of this name are as equal as the inputs' dims of it are."""
        dims = self._output_dims.get(name, set())
        if name in self._input_dims:
            return dims <= self._input_dims[name]
        return len(dims) < 2

    def _successors(self, value: Value) -> list[Value]:
        return [each for node in self._readers[value] for each in node.results]

    @cached_property
    def _returned(self) -> set[Value]:
        """What the bodies give back. Where it is from outside, an Identity will read it."""
        bodies = (body for node in self._graph.all_nodes() for body in node.bodies)
        return {value for body in bodies for value in body.outputs}

    @cached_property
    def _readers(self) -> defaultdict[Value, list[Node]]:
        readers = defaultdict(list)
        for node in self._graph.all_nodes():
            for value in node.operands:
                readers[value].append(node)
        return readers


def _has_a_size(value: Value) -> bool:
    return value.elements is None and any(isinstance(dim, int) for dim in value.shape or ())


def _dims_by_name(ports: Iterable[tuple[ValueInfoProto, Value]]) -> dict[str, set[int | Dim]]:
    found = defaultdict(set)
    for port, value in ports:
        dims = port.type.tensor_type.shape.dim
        for dim, size in zip(dims, value.shape or [Dim.size() for _ in dims], strict=False):
            if name := symbol_name(dim):
                found[name].add(size)
    return dict(found)
