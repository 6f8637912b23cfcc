"""Finds the folds that may show TensorFlow a shape or a value that it could not work out before."""

from gekernel_core.folding import Node, Value, reachable
from gekernel_tensorflow import _ops
from gekernel_tensorflow._ops import common
from gekernel_tensorflow._reading._reader import Reader

_COPIES = ("Identity", "PreventGradient", "Snapshot", "StopGradient")


class InputGraph:
    """The graph as it was read. Make it before the fold, which changes the nodes' inputs."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.inputs = {node: node.operands for node in reader.graph.nodes}
        given = (reader.nodes.get(name) for name in (*reader.inputs.pins, *reader.inputs.values))
        self._given = {value for node in given if node for value in node.results}
        self._constants = set(reader.graph.constants) - self._given

    def follows_a_pin(self, node: Node) -> bool:
        values = reachable(
            (node.origin or node).results,
            lambda v: self.inputs.get(v.producer, ()) if v.producer else (),
        )
        return any(value.name in self._reader.inputs.pins for value in values)

    def revealed(self) -> set[Value]:
        """The values about which their own fold, or an option, may tell TensorFlow more."""
        # A no-op with control dependencies is not replaced: its readers go round it.
        bypassed = {
            old.producer
            for node, inputs in self.inputs.items()
            for old, new in zip(inputs, node.operands, strict=False)
            if old.resolved() is not new.resolved()
        }
        revealed, literals = set(self._given), set(self._constants)
        # TensorFlow knows the shapes of what a loop computes from literals, but not the values.
        entered: set[Value] = set()
        for node, inputs in self.inputs.items():
            is_replaced = any(v.resolved() is not v or v.constant for v in node.results)
            if node.results[0] in revealed:
                continue
            if literals.issuperset(inputs) and self._is_static(node):
                literals.update(node.results)
            elif all(v in literals or v in entered for v in inputs) and self._is_entered(node):
                entered.update(node.results)
            elif (is_replaced or node in bypassed) and self._reveals(node, revealed):
                revealed.update(node.results)
        return revealed

    def _is_static(self, node: Node) -> bool:
        """Whether the shapes of the outputs follow without running the node."""
        signature = self._reader.signatures.get(node)
        if not signature or node.type not in _ops.PURE:
            return node.type == "Const"
        is_float_range = node.type == "Range" and node.input(0).dtype not in ("int32", "int64")
        return signature.rule not in (None, common.vectors) and not is_float_range

    def _is_entered(self, node: Node) -> bool:
        are_floats = all(v.dtype is not None and v.dtype.kind == "f" for v in node.results)
        is_invariant = node.type == "Enter" and bool(node.attrs.get("is_constant"))
        return are_floats and (is_invariant or self._is_static(node))

    def _reveals(self, node: Node, revealed: set[Value]) -> bool:
        result = node.results[0].resolved()
        if node.type in ("Switch", "_SwitchN"):  # TensorFlow may not look through it for values.
            return common.is_known(node.input(0))
        if node.type in _COPIES and node in self._reader.signatures:
            return result.elements is not None and result is not node.input(0).resolved()
        # To be merged with an equal node shows nothing new.
        twin, recorded = result.producer, node.source.attr.get("_output_shapes")
        return not (
            twin in self.inputs
            and twin is not node
            and result not in revealed
            and node.key is not None
            and (twin.key, twin.inputs) == (node.key, node.inputs)
            and twin.source.attr.get("_output_shapes") in (None, recorded)
        )
