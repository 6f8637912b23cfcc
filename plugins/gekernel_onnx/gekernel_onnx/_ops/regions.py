"""Regions of elementwise ops, through which a Transpose or a view can move."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from gekernel_core.folding import Builder, Node, Value

BROADCASTING = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""".split()  # noqa: SIM905
_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Cast Ceil Celu Clip Cos Cosh Elu Erf Exp
    Floor Gelu HardSigmoid HardSwish IsInf IsNaN LeakyRelu Log Mish Neg Not Reciprocal Relu Round
    Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu"""
_ELEMENTWISE = frozenset([*BROADCASTING, *_UNARY.split()])

_VARIADICS_BROADCAST = 8
_MOST_VALUES = 32
# A second copy of such a constant takes less room than the nodes that go.
_NEGLIGIBLE_BYTES = 32


@dataclass(frozen=True)
class Region:
    """Elementwise nodes, in order. All but the last are read only by each other."""

    nodes: list[Node]

    @property
    def leaves(self) -> list[Value]:
        """What the region reads from outside."""
        read = dict.fromkeys(value for node in self.nodes for value in node.operands)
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

    def copy(self, build: Builder, leaves: Mapping[Value, Value]) -> Value:
        """The region's result, with some of its leaves exchanged."""
        new: dict[Value | None, Value | None] = {}
        new.update(leaves.items())
        for node in self.nodes:
            (result,) = build.copy(node, *[new.get(value, value) for value in node.inputs])
            new[node.results[0]] = result
        assert result is not None
        return result


def region_before(node: Node, build: Builder, is_source: Callable[[Value], bool]) -> Region | None:
    """The elementwise nodes that lead from some sources to `node`, and to nothing else.

    A source is the result of an op that is not elementwise.
    """
    on_the_way: list[Node] = []
    _leads_from_source(node.input(0), is_source, {}, on_the_way)
    inside = [node]
    for each in reversed(on_the_way):
        if build.match(each.results[0], each.type) and build.goes_with(each, inside):
            inside.append(each)
    return Region(inside[:0:-1]) if len(inside) > 1 else None


def _leads_from_source(
    value: Value, is_source: Callable[[Value], bool], seen: dict[Value, bool], found: list[Node]
) -> bool:
    """Whether a value is a source or elementwise in one. `found` gathers the nodes between."""
    producer = value.producer
    if producer is None or value.constant is not None:
        return False
    if value not in seen and len(seen) < _MOST_VALUES:
        seen[value] = False
        if not _is_elementwise(producer):
            seen[value] = is_source(value)
        else:
            for operand in producer.operands:
                seen[value] |= _leads_from_source(operand, is_source, seen, found)
            if seen[value]:
                found.append(producer)
    return seen.get(value, False)


def _is_elementwise(node: Node) -> bool:
    """Whether the op would also take its operands once the computed ones have another shape."""
    if node.type in ("Clip", "PRelu") and node.operands:
        # Only the first operand may decide the rank, and a single element would keep its own.
        x, *others = node.operands
        is_fixed = all(value.constant is not None for value in others)
        return is_fixed or any(dim != 1 for dim in x.shape or ())
    if node.type in ("Max", "Mean", "Min", "Sum"):
        return (node.version or 0) >= _VARIADICS_BROADCAST
    return node.type in _ELEMENTWISE


def follows_elementwise(node: Node) -> bool:
    """The cheapest test for a region before the node."""
    producer = node.input(0).producer
    return producer is not None and producer.type in _ELEMENTWISE


def is_single(value: Value, rank: int) -> bool:
    """Whether a value has one element, and so broadcasts alike to any shape of this rank."""
    return value.shape is not None and value.shape.count(1) == len(value.shape) <= rank
