"""Cast and CastLike."""

import numpy as np

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Evaluator, Node, NotConstant, Value
from gekernel_onnx._ops.common import declining, flag, is_known, same_shape, standard_ops
from gekernel_onnx._schema._dtypes import Array, to_numpy, to_onnx

ops = standard_ops()

# These round up beyond float8e5m2's largest number, to infinity or in onnxruntime to NaN.
_E5M2_OVERFLOW = (61440, 65536)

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
    name = target.name
    if name == "float8_e8m0fnu":
        raise NotChanged("the rounding modes of float8e8m0 are not implemented")
    saturate = name.startswith("float8") and flag(node, "saturate", True)
    return ge.run("Cast", x, dst_type=target, saturate=saturate)


@ops.rewrite("Cast")
def _cancel_casts(node: Node, build: Builder) -> Value | None:
    """A cast there and back, through a type that holds every value."""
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
    """A Cast lets go of the input that only lent its type."""
    target = to_onnx(node.input(1).dtype)
    if not target:
        return None
    return build.node("Cast", node.input(0), to=target, **node.attrs)
