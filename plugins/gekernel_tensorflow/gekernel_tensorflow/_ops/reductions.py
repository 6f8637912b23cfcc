"""Reductions, running totals and matrix products."""

from contextlib import suppress
from functools import partial, reduce

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import (
    Family,
    as_it_is,
    from_input,
    one,
    require_normal,
    require_wide_totals,
    same,
)

ops = Family()


@ops.declare("Sum Prod Mean Max Min", "T Tidx", attrs="keep_dims")
@ops.declare("All Any", "=BOOL Tidx", "=BOOL", "keep_dims")
def _reduced(node: Node) -> Shape:
    shape, keep = node.input(0).known_shape, node.get_bool("keep_dims", False)
    try:
        return shapes.reduced(shape, node.input(1).ints, keep)
    except NotConstant:
        if not keep:
            raise
        return tuple(1 if dim == 1 else Dim.size() for dim in shape)


@ops.lower("All", "Any", "Max", "Mean", "Min", "Prod", "Sum")
def _reduction(node: Node, ge: Evaluator) -> Value:
    x, axes = node.operands
    kernel, keep = f"Reduce{node.type}", node.get_bool("keep_dims", False)
    if not axes.ints or (x.shape is not None and x.shape == node.results[0].shape):
        # With one element to each total, TensorFlow passes on even the sign of a zero.
        with suppress(NotConstant):
            if all(x.known_shape[axis] == 1 for axis in guards.axes(axes.ints, len(x.known_shape))):
                return ge.bypass(kernel, x)
    if kernel == "ReduceProd" and x.elements is not None and not keep and x.elements.ndim == 1:
        guards.axes(axes.ints, 1)
        return reduce(partial(ge.run, "Mul"), ge.run_all("Unpack", x))
    if x.constant is None:
        raise NotConstant
    require_normal(node)
    if kernel in ("ReduceSum", "ReduceProd", "ReduceMean"):
        require_wide_totals(node)
    return ge.run(kernel, x, axes.ints, keep_dims=keep)


@ops.declare("ArgMax ArgMin", "T Tidx", "output_type=INT64", allocates=True)
def _without_axis(node: Node) -> Shape:
    return shapes.reduced(node.input(0).known_shape, [one(node.input(1))], keep_dims=False)


@ops.declare("TopKV2", "T Tk", "T index_type=INT32", "sorted")
@ops.declare("DenseBincount", "Tidx Tidx T", attrs="binary_output", allocates=True)
def _with_last_dim(node: Node) -> Shape:
    if len(count := from_input(node, 1)) != 1:
        raise NotChanged("needs one count")
    return (*node.input(0).known_shape[:-1], *count)


@ops.declare("UnsortedSegmentSum", "T Tindices Tnumsegments")
def _segments(node: Node) -> Shape:
    inner = node.input(0).known_shape[len(node.input(1).known_shape) :]
    return (*from_input(node, 2), *inner)


ops.declare("Cumsum Cumprod", "T Tidx", attrs="exclusive reverse")(same)


@ops.lower("Cumsum", "Cumprod")
def _cumulative(node: Node, ge: Evaluator) -> list[Value]:
    require_normal(node)
    require_wide_totals(node)
    return as_it_is(node, ge)


def transposed_operands(node: Node) -> tuple[bool, bool]:
    if node.type == "MatMul":
        return node.get_bool("transpose_a", False), node.get_bool("transpose_b", False)
    return node.get_bool("adj_x", False), node.get_bool("adj_y", False)


_BATCHED = "adj_x adj_y grad_x grad_y"


@ops.declare("MatMul", "T T", attrs="transpose_a transpose_b grad_a grad_b", allocates=True)
@ops.declare("BatchMatMul BatchMatMulV2", "T T", attrs=_BATCHED, allocates=True)
@ops.declare("BatchMatMulV3", "Ta Tb", "Tout", _BATCHED, allocates=True)
def _product(node: Node) -> Shape:
    operands = []
    for position, transposed in enumerate(transposed_operands(node)):
        shape = node.input(position).known_shape
        if len(shape) < 2:
            raise NotChanged("an operand is not a matrix")
        operands.append((*shape[:-2], shape[-1], shape[-2]) if transposed else shape)
    return shapes.matmul(*operands)


@ops.lower("MatMul", "BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def _matmul(node: Node, ge: Evaluator) -> Value:
    if not node.has_only_constants:
        raise NotConstant
    if node.results[0].shape is None or node.results[0].dtype != node.input(0).known_dtype:
        raise NotChanged("needs matrices of the result's dtype")
    require_normal(node)
    require_wide_totals(node)
    first, second = transposed_operands(node)
    return ge.run("MatMul", *node.operands, transpose_x1=first, transpose_x2=second)


@ops.declare("Einsum", "T*N", attrs="equation")
def _einsum(node: Node) -> Shape:
    return shapes.einsum(node.get_str("equation"), [value.known_shape for value in node.operands])
