"""Finds the Ifs whose branches give two ranks, of which a later node takes only one.

PyTorch exports `squeeze` of a dynamic dim so, and TensorRT refuses such an If.
"""

from collections.abc import Iterator

from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._ops.regions import ELEMENTWISE
from gekernel_onnx._schema import _opsets

_STEPS_BACK = 8
_KEEP_THE_RANK = ("BatchNormalization", "InstanceNormalization", "LogSoftmax", "Pad", "Softmax")


def forced_conditions(graph: Graph) -> Iterator[tuple[Node, bool]]:
    """Such Ifs, each with the condition that it has in every run that succeeds."""
    local = set(graph.nodes)
    for node in graph.nodes:
        for body in node.bodies:
            yield from forced_conditions(body)
        x = node.optional(0)
        if x is None or x.shape is not None or (rank := _required_rank(node)) is None:
            continue
        source, least = _source_of_rank(x)
        choice = source.producer
        # A node in a body need not run whenever an If outside does.
        if choice not in local or choice.type != "If" or not _opsets.is_well_formed(choice):
            continue
        at = choice.outputs.index(source)
        refused = [
            name
            for name, body in zip(choice.attrs, choice.bodies, strict=True)
            for output in body.outputs[at : at + 1]
            if (shape := output.resolved().shape) is not None and max(len(shape), least) != rank
        ]
        if len(refused) == 1:
            yield choice, refused != ["then_branch"]


def _required_rank(node: Node) -> int | None:
    """The only rank of input 0 with which the op runs.

    This lists what kernels refuse. Shape inference refuses more, such as a Gemm of a vector.
    """
    if not _opsets.is_well_formed(node):
        return None
    if node.type in ("Conv", "ConvTranspose") and (weights := node.input(1).shape):
        return len(weights)
    if node.type in ("AveragePool", "LpPool", "MaxPool"):
        return len(node.attrs["kernel_shape"]) + 2
    if node.type == "Transpose" and node.attrs.get("perm"):
        return len(node.attrs["perm"])
    return 3 if node.type in _opsets.RECURRENT else None


def _source_of_rank(x: Value) -> tuple[Value, int]:
    """The value from which `x` has its rank, and the rank to which ops broadcast it on the way."""
    least = 0
    for _ in range(_STEPS_BACK):
        node = x.producer
        if node is None or x is not node.outputs[0] or not _opsets.is_well_formed(node):
            break
        operands = node.operands[:1] if node.type in _KEEP_THE_RANK else node.operands
        unknown = {value for value in operands if value.shape is None}
        if len(unknown) != 1 or node.type not in (*ELEMENTWISE, *_KEEP_THE_RANK):
            break
        (x,) = unknown
        least = max(least, *(len(value.shape or ()) for value in operands))
    return x, least
