"""If, and what two paths through a graph have in common."""

from typing import TypeAlias

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Contents, Evaluator, Graph, Node, Value
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._ops.sequences import common_shape, either_sequence, with_symbols
from gekernel_onnx._schema._dtypes import DType

ops = standard_ops()

Description: TypeAlias = tuple[DType | None, Shape | None] | Contents


def either(first: Value, second: Value) -> Description:
    """What holds of a value that is one of the two."""
    if first.contents or second.contents:
        return either_sequence(first.contents or Contents(), second.contents or Contents())
    dtype = second.dtype if first.dtype is None else first.dtype
    return dtype, with_symbols(common_shape([first.shape, second.shape]))


@ops.infer("If")
def _if(node: Node) -> list[Description]:
    branches = [[value.resolved() for value in body.outputs] for body in node.bodies]
    return [either(first, second) for first, second in zip(*branches, strict=False)]


def _taken_branch(node: Node) -> Graph:
    condition = node.input(0).array
    if condition.size != 1:
        raise NotChanged("its condition is not one value")
    name = "then_branch" if condition.item() else "else_branch"
    return node.bodies[list(node.attrs).index(name)]


@ops.lower("If")
def _run_taken_branch(node: Node, ge: Evaluator) -> list[Value]:
    """For an If in a loop that is evaluated."""
    return ge.call(_taken_branch(node))


@ops.rewrite("If")
def _inline_taken_branch(node: Node, build: Builder) -> list[Value] | None:
    """Replace an If whose condition is known by the branch that runs."""
    branch = _taken_branch(node)
    if len(branch.outputs) != len(node.outputs):
        return None
    # A repeated output needs an Identity, which in op set 13 takes no sequence, though If does.
    if node.version == 13 and len(set(branch.outputs)) < len(branch.outputs):
        return None
    return build.inline(branch)
