"""Cast and CastLike."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value
from gekernel_onnx._ops.common import declining, flag, is_known, same_shape, standard_ops
from gekernel_onnx._schema._dtypes import Array, to_numpy, to_onnx

ops = standard_ops()

# These round up beyond float8e5m2's largest number, to infinity or in onnxruntime to NaN.
_E5M2_OVERFLOW = (61440, 65536)
# What T5 and its kin do with the logarithm of a distance, to find a position's bucket.
_ON_INTEGERS = ("Add", "Cast", "Max", "Min", "Mul", "Sub")
_LONGEST_CHAIN = 6

ops.shape("Cast", dtype=lambda node: to_numpy(node.attrs["to"]))(same_shape)
ops.shape("CastLike", dtype=lambda node: node.input(1).dtype)(same_shape)


def _float8_corner(node: Node, result: Array) -> bool:
    x = node.input(0).array
    if x.itemsize > 1 and result.itemsize > 1:
        return False
    target = result.dtype.name
    if x.dtype.name.startswith("float8") and target == "bool":
        # onnxruntime takes -0.0 for true.
        return bool((np.signbit(x) & (x == 0)).any())
    if not target.startswith("float8"):
        return False
    if node.attrs.get("saturate", 1):
        # Before op set 24 an infinity does not saturate in the types that have no -0.0.
        return target.endswith("fnuz") and (node.version or 0) < 24 and bool(np.isinf(x).any())
    if target != "float8_e5m2":
        return False
    size, (low, high) = abs(x.astype(np.float32)), _E5M2_OVERFLOW
    return bool(((low <= size) & (size < high)).any())


@ops.lower("Cast", "CastLike")
@declining(_float8_corner, "this corner of float8")
def _cast(node: Node, ge: Evaluator) -> Value:
    x, target = node.input(0), node.results[0].known_dtype
    if target == x.known_dtype:
        return ge.bypass("Cast", x)
    if not is_known(x):
        raise NotConstant
    if target.kind in "iu" and _is_infinite_logarithm(x):
        raise NotChanged("the integer for an infinity or a NaN depends on the platform")
    name = target.name
    if name == "float8_e8m0fnu":
        raise NotChanged("the rounding modes of float8e8m0 are not implemented")
    saturate = name.startswith("float8") and flag(node, "saturate", True)
    return ge.run("Cast", x, dst_type=target, saturate=saturate)


def _is_infinite_logarithm(x: Value) -> bool:
    """The kernel would decline too, but for a large result only after the rewrites have run."""
    if x.constant is None or guards.kind(x.known_dtype) != "float":
        return False
    sources = (node.type for node in _chain_before(x, lambda value: bool(value.shape)))
    return "Log" in sources and not np.isfinite(x.array).all()


def _chain_before(value: Value, is_link: Callable[[Value], bool]) -> Iterator[Node]:
    """The value's producer, then that of its only operand that is a link, and so on."""
    links = [value]
    for _ in range(_LONGEST_CHAIN):
        if len(links) != 1 or (node := links[0].producer) is None:
            return
        yield node
        links = [x for x in node.operands if is_link(x)]


@ops.rewrite("Where")
def _cast_only_chosen(node: Node, build: Builder) -> Value | None:
    """Fold a constant's cast to integers, if a Where discards its infinities and NaNs."""
    condition = node.input(0)
    for side in (1, 2) if condition.constant else ():
        chain = list(_chain_before(node.input(side), lambda value: value.constant is None))
        if not chain or not all(build.match(each.results[0], *_ON_INTEGERS) for each in chain):
            continue
        *steps, cast = chain
        x, result = cast.input(0), node.results[0]
        if cast.type != "Cast" or x.constant is None or result.known_dtype.kind not in "iu":
            continue
        is_finite = np.isfinite(x.array) if guards.kind(x.known_dtype) == "float" else np.True_
        if is_finite.all() or not (is_finite | (condition.array == (side == 2))).all():
            continue
        # If the result cannot be stored, the nodes that compute it should stay as they are.
        other = node.input(3 - side)
        stored = other.constant.nbytes if other.constant and other.producer is None else 0
        build.charge(prod(result.static_shape) * result.known_dtype.itemsize - stored)
        zero = np.zeros((), x.known_dtype)
        new = {x: build.compute("Where", condition, *((zero, x) if side == 2 else (x, zero)))}
        for each in (cast, *steps[::-1]):
            inputs = (new.get(value, value) for value in each.operands)
            new[each.results[0]] = build.compute(each.type, *inputs, **each.attrs)
        return build.node("Where", *(new.get(value, value) for value in node.operands))
    return None


@ops.rewrite("Cast")
def _cancel_casts(node: Node, build: Builder) -> Value | None:
    """Remove a Cast there and back, through a type that holds every value."""
    earlier = build.match(node.input(0), "Cast")
    if earlier is None:
        return None
    narrow, wide, back = earlier.input(0).dtype, node.input(0).dtype, node.results[0].dtype
    if narrow is None or wide is None or back is None or narrow != back:
        return None
    plain = all(
        dtype.name == "bfloat16" or (dtype.isbuiltin == 1 and dtype.kind in "biuf")
        for dtype in (narrow, wide)
    )
    # numpy calls int64 to float64 safe, but it rounds.
    exact = np.can_cast(narrow, wide) and (narrow.kind == "b" or wide.itemsize > narrow.itemsize)
    return earlier.input(0) if plain and exact else None


@ops.rewrite("CastLike")
def _resolve_cast_like(node: Node, build: Builder) -> Value | None:
    """Replace a CastLike by a Cast, which lets go of the input that only lent its type."""
    target = to_onnx(node.input(1).dtype)
    if not target:
        return None
    return build.node("Cast", node.input(0), to=target, **node.attrs)
