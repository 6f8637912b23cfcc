"""Identities, and ops that only reshape or transpose."""

import numpy as np

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, as_it_is, index_constant, is_known, one, same
from gekernel_tensorflow._schema._tensors import TOKEN

ops = Family()

_VIEWS = ("ExpandDims", "Reshape", "Squeeze")
_LONGEST_CHAIN = 6

ops.declare("NoOp", "", "")
ops.lower("NoOp")(lambda node, ge: Value.of(np.empty(0, TOKEN)))

ops.declare("Identity StopGradient Snapshot", "T")(same)
ops.declare("PreventGradient", "T", attrs="message")(same)
ops.declare("IdentityN", "T*", "T*")(lambda node: [value.shape for value in node.operands])


@ops.lower("Identity", "IdentityN")
def _identity(node: Node, ge: Evaluator) -> list[Value]:
    return [ge.bypass("Identity", value) for value in node.operands]


@ops.lower("PreventGradient", "Snapshot", "StopGradient")
def _marker(node: Node, ge: Evaluator) -> Value:
    """An identity that means something to gradients or to memory, unless its input is constant."""
    if node.input(0).constant is None:
        raise NotConstant
    return ge.run("Identity", node.input(0))


@ops.declare("Reshape", "T Tshape")
def _reshaped(node: Node) -> Shape:
    old, target = node.input(0).shape, node.input(1).dims
    if target.count(-1) > 1 or any(Dim.bounds(dim)[1] < -1 for dim in target):
        raise NotChanged("the shape may have one -1 and no other negative dim")
    given = tuple(dim for dim in target if Dim.bounds(dim)[0] >= 0)
    if old is not None and -1 in target and len(given) == len(target) - 1:
        # Beside a 0, TensorFlow resolves the -1 from the dims that are not 0.
        unshared = [dim for part in shapes.cancel(old, given) for dim in part]
        if all(map(_is_filled, given)) or (all(map(_is_filled, unshared)) and 0 not in given):
            rest = shapes.remaining(old, given)
            return shapes.sizes(rest if dim == -1 else dim for dim in target)
    if old is not None and -1 in target and all(isinstance(d, int) for d in (*old, *target)):
        rest = shapes.remaining(*(tuple(d for d in dims if d != 0) for dims in (old, given)))
        return tuple(rest if dim == -1 else dim for dim in target)
    return tuple(dim if Dim.bounds(dim)[0] >= 0 else Dim.size() for dim in target)


def _is_filled(dim: int | Dim) -> bool:
    """Whether a dim cannot be 0."""
    return Dim.bounds(dim)[0] > 0


@ops.lower("Reshape")
def _reshape(node: Node, ge: Evaluator) -> Value:
    x, target = node.operands
    # Whether an unknown input is bypassed is decided by the shapes, and not by the target.
    return ge.run("Reshape", x, target if is_known(x) else [-1])


@ops.declare("Squeeze", "T", attrs="squeeze_dims")
def _squeezed(node: Node) -> Shape:
    return shapes.squeezed(node.input(0).known_shape, node.get_ints("squeeze_dims", ()) or None)


ops.lower("Squeeze")(lambda node, ge: as_it_is(node, ge, axis=node.get_ints("squeeze_dims", ())))


@ops.declare("ExpandDims", "T Tdim")
def _expanded(node: Node) -> Shape:
    return shapes.unsqueezed(node.input(0).known_shape, [one(node.input(1))])


ops.lower("ExpandDims")(as_it_is)


@ops.rewrite(*_VIEWS)
def _merge_views(node: Node, build: Builder) -> Value | None:
    """Skip the views before this one, and replace a computed target by a constant."""
    chain, dtype = [node.input(0)], node.results[0].dtype
    while len(chain) < _LONGEST_CHAIN and (earlier := build.match(chain[-1], *_VIEWS)):
        if chain[-1].constant:
            break
        chain.append(earlier.input(0))
    shape = node.results[0].known_shape
    if equal := next((x for x in reversed(chain) if x.shape == shape), None):
        return build.node("Identity", equal, T=dtype)
    is_computed = node.type == "Reshape" and node.input(1).constant is None
    dims = [dim if isinstance(dim, int) else -1 for dim in shape]
    # A -1 cannot be resolved beside an empty dim.
    can_write = -1 not in dims or (dims.count(-1) == 1 and 0 not in dims)
    if can_write and max(dims, default=0) < 2**63 and (is_computed or len(chain) > 1):
        return build.node("Reshape", chain[-1], index_constant(build, dims, "shape"), T=dtype)
    return None


@ops.declare("Transpose", "T Tperm")
def _transposed(node: Node) -> Shape:
    return shapes.transposed(node.input(0).known_shape, node.input(1).ints)


@ops.lower("Transpose")
def _transpose(node: Node, ge: Evaluator) -> Value:
    x, order = node.operands
    if x.shape is None and order.ints == list(range(len(order.ints))):
        return ge.bypass("Transpose", x)
    return ge.run("Transpose", x, order)


@ops.rewrite("Transpose")
def _merge_transposes(node: Node, build: Builder) -> Value | None:
    """Merge two Transposes in a row."""
    earlier = build.match(node.input(0), "Transpose")
    if earlier is None or node.input(0).constant:
        return None
    first, second = earlier.input(1).ints, node.input(1).ints
    if not sorted(first) == sorted(second) == list(range(len(first))):
        return None
    order = index_constant(build, [first[axis] for axis in second], "perm")
    return build.node("Transpose", earlier.input(0), order, T=node.results[0].dtype)
