"""The rules of ONNX's standard ops, by family: each op's shape rule, lowering and rewrites.

A lowering absorbs ONNX's differences from the `ge` ops. No rewrite here changes float arithmetic or
needs another op set. Rules see only well-formed nodes, so they read ports without looking first.
"""

from functools import cache

from gekernel_onnx._ops import (
    blocks,
    broadcasts,
    casts,
    control_flow,
    elementwise,
    index_ranges,
    indexing,
    joining,
    layers,
    loops,
    nan_guards,
    padding,
    parts,
    pooling,
    reductions,
    regrouping,
    resizing,
    sequences,
    shape_ops,
    shape_vectors,
    signals,
    transposes,
    views,
)

# The rewrites of one op are tried in this order.
_FAMILIES = (
    views,
    regrouping,
    shape_vectors,
    shape_ops,
    transposes,
    indexing,
    index_ranges,
    joining,
    padding,
    parts,
    casts,
    nan_guards,
    elementwise,
    broadcasts,
    reductions,
    layers,
    pooling,
    resizing,
    blocks,
    signals,
    sequences,
    control_flow,
    loops,
)

OPS = [family.ops for family in _FAMILIES]


@cache
def has_rule(op_type: str, version: int | None) -> bool:
    """Whether one of these rules would be offered a node of this type."""
    rules = (rule for ops in OPS for rule in ops.rules if rule.type == op_type)
    return any(version is None or version in (rule.versions or ()) for rule in rules)
