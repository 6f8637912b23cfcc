"""Finds the branches that cannot run, and what does not fit the user's pins."""

from math import prod

from gekernel_core import Dim, FoldError
from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._loadability._required_ranks import forced_conditions
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._inference import OnnxInference, sizes_of

# Kernels, and our rules, take arguments of these in forms that shape inference refuses.
_LENIENT = frozenset(
    {"Einsum", "OneHot", "Pad", "Range", "Resize", "Split", "STFT", "Tile", "TopK"}
)


class DecidedBranches:
    """The Ifs of which only one branch can run, in a graph that has just been read.

    `conditions` has those that an earlier fold found, by their positions among all nodes.
    """

    def __init__(self, graph: Graph, conditions: dict[int, bool]) -> None:
        self.conditions = conditions
        self._graph = graph
        nodes = list(graph.all_nodes())
        for position, is_true in conditions.items():
            condition = nodes[position].inputs[0] = Value.of(is_true, "condition")
            graph.constants.append(condition)
        loops = (node for node in nodes if node.bodies and node.type != "If")
        self._in_loops = {each for loop in loops for b in loop.bodies for each in b.all_nodes()}
        self._positions = {node: at for at, node in enumerate(nodes) if node.type == "If"}

    def forced_by_ranks(self) -> dict[int, bool]:
        """The conditions that the readers of the folded graph's Ifs insist on."""
        forced = forced_conditions(self._graph) if self._positions else ()
        return {at: is_true for node, is_true in forced if (at := self._position(node)) is not None}

    def forced_by_pins(self, inference: OnnxInference, *, pins_ranks: bool) -> dict[int, bool]:
        """The conditions that avoid the folded graph's branches that do not fit the pins.

        Raises:
            FoldError: A node that every run executes cannot run.
        """
        for node in self._graph.nodes:
            if _cannot_run(node, inference, pins_ranks):
                raise _pins_do_not_fit(node)
        found = {}
        for node in self._graph.all_nodes():
            if (position := self._position(node)) is None:
                continue
            for name, body in zip(node.attrs, node.bodies, strict=True):
                if any(_cannot_run(each, inference) for each in body.nodes):
                    found[position] = name != "then_branch"
        return found

    def _position(self, node: Node) -> int | None:
        """That of an If which may be decided."""
        position = self._positions.get(node.origin or node)
        # Another copy in an unrolled loop may fit.
        is_copy = node.origin in self._in_loops
        if position is None or is_copy or node.pinned or not _opsets.is_well_formed(node):
            return None
        return position


def kernel_may_be_lenient(node: Node) -> bool:
    """Whether onnxruntime may run such a node on inputs with which it would not load it."""
    if node.type == "Reshape":
        return bool(node.attrs.get("allowzero")) and 0 in (node.results[0].shape or (0,))
    if node.type != "Concat":
        return node.type in _LENIENT
    # It passes over an empty part.
    parts = [value.shape for value in node.operands if value.shape is not None]
    is_plain = all(len(shape) == 1 for shape in parts)
    return not is_plain and any(Dim.bounds(dim)[0] < 1 for shape in parts for dim in shape)


def _cannot_run(node: Node, inference: OnnxInference, blames_ranks: bool = False) -> bool:
    if node.bodies or not _opsets.is_well_formed(node) or kernel_may_be_lenient(node):
        return False
    if _fails_when_run(node):
        return True
    # Kernels insist on sizes that fit, but not always on the rank of an argument.
    ranks = [
        None
        if v is None or v.shape is None
        else sizes_of(v.shape)
        if v.constant
        else (None,) * len(v.shape)
        for v in node.inputs
    ]
    return inference.rejects(node) and (
        blames_ranks or inference.on_loading(node, ranks) is not None
    )


def _fails_when_run(node: Node) -> bool:
    """What a runtime finds out only when it gets to the node."""
    x = node.input(0).shape if node.operands else None
    if x is None or node.type not in ("Conv", "Reshape"):
        return False
    if node.type == "Reshape":
        result = node.results[0].shape
        return result is not None and Dim.equal(prod(x), prod(result)) == 0
    weights = node.input(1).shape or ()
    if min(len(x), len(weights)) < 2:
        return False
    return Dim.equal(x[1], weights[1] * node.attrs.get("group", 1)) == 0


def _pins_do_not_fit(node: Node) -> FoldError:
    inputs = ", ".join(str(value.desc) for value in node.operands)
    return FoldError(
        f"with the given shapes and values, the {node.type} node {node.label!r} gets inputs that "
        f"do not fit it ({inputs}); pin sizes on which the model runs, or leave those dims dynamic"
    )
