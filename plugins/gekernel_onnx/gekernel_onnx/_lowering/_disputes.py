"""Values on which the standard is silent or onnxruntime departs from it. They are not folded."""

from collections.abc import Callable

import numpy as np

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Node, Value
from gekernel_onnx._dtypes import Array

_EXACT_IN_FLOAT64 = 2**53
# These round up beyond float8e5m2's largest number, to infinity or in onnxruntime to NaN.
_E5M2_OVERFLOW = (61440, 65536)


def _nan(node: Node, result: Array) -> bool:
    return guards.kind(result.dtype) == "float" and bool(np.isnan(result).any())


def _compared_nan(node: Node, result: Array) -> bool:
    return node.attrs.get("reduction") in ("max", "min") and _nan(node, result)


def _large_integers(node: Node, result: Array) -> bool:
    """onnxruntime computes these in float64."""
    if result.dtype.kind not in "iu" or result.itemsize < 8:
        return False
    operands = [value.array for value in node.operands]
    largest = max(abs(x.astype(float)).max(initial=0) for x in (*operands, result))
    return bool(max(largest, abs(operands[0].astype(float)).sum()) >= _EXACT_IN_FLOAT64)


def _unbounded_infinity(node: Node, result: Array) -> bool:
    """onnxruntime widens 16-bit floats first, and with them the default of an omitted bound."""
    if guards.kind(result.dtype) != "float" or result.itemsize > 2:
        return False
    is_open = len(node.operands) + len(node.attrs) < 3
    return is_open and any(np.isinf(value.array).any() for value in node.operands)


def _rows_of_strings(node: Node, result: Array) -> bool:
    """onnxruntime copies only the first string of each row."""
    return result.dtype.hasobject and len(node.input(0).known_shape) > 1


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


_DISPUTES: dict[str, tuple[Callable[[Node, Array], bool], str]] = {
    **dict.fromkeys(["LogSoftmax", "ReduceMax", "ReduceMin", "Sign"], (_nan, "a NaN")),
    **dict.fromkeys(
        ["Pow", "ReduceMean", "ReduceProd", "ReduceSum"], (_large_integers, "integers above 2**53")
    ),
    **dict.fromkeys(["Cast", "CastLike"], (_float8_corner, "this corner of float8")),
    "Clip": (_unbounded_infinity, "an infinity where a bound is omitted"),
    "Gather": (_rows_of_strings, "rows of strings"),
    "ScatterND": (_compared_nan, "the larger or smaller of a number and a NaN"),
}


def require_undisputed(node: Node, result: Value) -> None:
    """Decline a result that was computed from constants, unless every runtime would give it."""
    if node.type not in _DISPUTES or result in node.inputs:
        return
    if result.constant is None or node.input(0).constant is None:
        return
    is_disputed, subject = _DISPUTES[node.type]
    with np.errstate(all="ignore"):
        if is_disputed(node, result.array):
            raise NotChanged(f"runtimes disagree on {subject}")
