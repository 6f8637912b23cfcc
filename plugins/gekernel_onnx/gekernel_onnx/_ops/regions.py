"""Regions of elementwise ops, through which a view can move. A Transpose also passes axis ops."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import inf

from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx._ops.elementwise import ignores_layout

BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""".split()  # noqa: SIM905
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp
    Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round
    Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
ELEMENTWISE = frozenset([*BROADCASTING, *_UNARY.split()])
_AXIS_OPS = ("Concat", "Pad", "Split")

_VARIADICS_BROADCAST = 8
_MOST_VALUES = 32
# A second copy of such a constant takes less room than the nodes that go.
_NEGLIGIBLE_BYTES = 32


def _is_elementwise(node: Node) -> bool:
    """Whether the op gives the same elements once its computed operands have another shape."""
    if node.type in ("Clip", "PRelu") and node.operands:
        # Only the first operand may decide the rank, and a single element would keep its own.
        x, *others = node.operands
        is_fixed = all(value.constant is not None for value in others)
        return is_fixed or any(dim != 1 for dim in x.shape or ())
    if node.type in ("Max", "Mean", "Min", "Sum") and (node.version or 0) < _VARIADICS_BROADCAST:
        return False
    return node.type in ELEMENTWISE and (
        ignores_layout(node, node.operands)
        or all(is_single(x) or is_whole(x, node.results[0]) for x in node.operands)
    )


def passes_transposes(node: Node) -> bool:
    """Whether the op is elementwise, or could do its work along other axes."""
    if node.type == "Pad":
        return all(value.constant is not None for value in node.inputs[1::2] if value)
    return node.type in _AXIS_OPS or _is_elementwise(node)


def data_operands(node: Node) -> list[Value]:
    """The inputs of a region's node, without the lists that tell it where to pad or to cut."""
    return node.operands[:1] if node.type in ("Pad", "Split") else node.operands


@dataclass(frozen=True)
class Region:
    """Nodes, in order. All but the last are read only by each other."""

    nodes: list[Node]

    @property
    def leaves(self) -> list[Value]:
        """The data that the region reads from outside."""
        read = dict.fromkeys(value for node in self.nodes for value in data_operands(node))
        return [value for value in read if value.producer not in self.nodes]

    def frees(self, leaf: Value, build: Builder) -> bool:
        """Whether the node that computes a leaf goes with the region."""
        return leaf.producer is not None and build.goes_with(leaf.producer, self.nodes)

    def may_rearrange(self, leaf: Value, build: Builder) -> bool:
        """Whether a leaf is a constant that would not be stored twice."""
        if leaf.constant is None:
            return False
        own_uses = sum(node.inputs.count(leaf) for node in self.nodes)
        return leaf.constant.nbytes <= _NEGLIGIBLE_BYTES or build.use_count(leaf) == own_uses

    def copy(
        self,
        build: Builder,
        leaves: Mapping[Value, Value],
        copy_node: Callable[..., list[Value | None]] | None = None,
    ) -> Value:
        """The region's result, with some leaves exchanged. `copy_node` replaces `build.copy`."""
        new: dict[Value | None, Value | None] = {}
        new.update(leaves.items())
        for node in self.nodes:
            inputs = [new.get(value, value) for value in node.inputs]
            outputs = (copy_node or build.copy)(node, *inputs)
            new.update(
                (old, value) for old, value in zip(node.outputs, outputs, strict=True) if old
            )
        assert outputs[0] is not None
        return outputs[0]


def region_before(
    node: Node,
    build: Builder,
    is_source: Callable[[Value], bool],
    is_passed: Callable[[Node], bool] = _is_elementwise,
) -> Region | None:
    """The nodes that lead from some sources to `node`, and to nothing else.

    A source is the result of an op that is not passed.
    """
    seen: dict[Value, bool] = {}
    on_the_way: dict[Node, None] = {}

    def leads_from_source(value: Value) -> bool:
        producer = value.producer
        if producer is None or value.constant is not None:
            return False
        if value not in seen and len(seen) < _MOST_VALUES:
            seen[value] = False
            if not is_passed(producer):
                seen[value] = is_source(value)
            else:
                for operand in data_operands(producer):
                    seen[value] |= leads_from_source(operand)
                if seen[value]:
                    on_the_way.setdefault(producer)
        return seen.get(value, False)

    leads_from_source(node.input(0))
    inside = [node]
    for each in reversed(on_the_way):
        if build.match(each.results[0], each.type) and build.goes_with(each, inside):
            inside.append(each)
    return Region(inside[:0:-1]) if len(inside) > 1 else None


def follows_elementwise(node: Node) -> bool:
    """The cheapest test for a region before the node."""
    producer = node.input(0).producer
    return producer is not None and producer.type in ELEMENTWISE


def is_single(value: Value, rank: float = inf) -> bool:
    """Whether a value has one element, and so broadcasts alike to any shape of this rank."""
    return value.shape is not None and value.shape.count(1) == len(value.shape) <= rank


def is_whole(operand: Value, result: Value) -> bool:
    """Whether an operand has a size other than 1 wherever the result has."""
    if operand.shape is None or result.shape is None:
        return False
    return len(operand.shape) - operand.shape.count(1) == len(result.shape) - result.shape.count(1)
