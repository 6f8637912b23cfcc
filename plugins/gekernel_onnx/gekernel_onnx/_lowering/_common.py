"""What the lowerings share."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gekernel_core import NotChanged
from gekernel_core.folding import Evaluator, Node, NotConstant, Value
from gekernel_onnx._dtypes import DType

Lowering: TypeAlias = Callable[[Node, Evaluator], Value | Sequence[Value]]


def is_known(value: Value) -> bool:
    """Whether a value is constant or partly known."""
    return value.constant is not None or value.elements is not None


def dtype_of(value: Value) -> DType:
    if value.dtype is None:
        raise NotConstant
    return value.dtype


def constant_operands(node: Node) -> list[Value]:
    """The inputs of an op that is never a no-op, and so is of interest only if all are constant."""
    values = node.operands
    if any(value.constant is None for value in values):
        raise NotConstant
    return values


def scalar(value: Value, ge: Evaluator) -> Value:
    """A scalar, which exporters also write as a vector of one."""
    if value.shape not in ((), (1,)):
        raise NotChanged(f"needs a scalar, got {value.desc}")
    return ge.run("Reshape", value, []) if value.shape else value


def unchanged(value: Value, ge: Evaluator, op_type: str) -> Value:
    """The result of an op that is a no-op whatever the shape of its input."""
    ge.require(op_type)
    return value
