"""The rules of TensorFlow's ops, by family: each op's signature, shape rule, lowering and rewrites.

A lowering absorbs TensorFlow's differences from the `ge` ops. No rewrite touches float arithmetic.
Rules see only nodes that fit their signature, so they read ports without looking first.
"""

from gekernel_tensorflow._ops import (
    blocks,
    control_flow,
    elementwise,
    indexing,
    joining,
    layers,
    reductions,
    shape_ops,
    sources,
    stateful,
    stateless,
    views,
)

# The rewrites of one op are tried in this order.
_FAMILIES = shape_ops, views, indexing, joining, elementwise, reductions, layers, blocks
_PURE = [family.ops for family in _FAMILIES]
_SIGNED = [*_PURE, sources.ops, control_flow.ops, stateful.ops]
OPS = [*_SIGNED, stateless.ops]

KNOWN = {name: signature for ops in _SIGNED for name, signature in ops.signatures.items()}
PURE = {name for ops in _PURE for name in ops.signatures}
INPUTS = sources.ops.signatures.keys() - {"Const"}
CONTROL_FLOW = control_flow.ops.signatures.keys()
STATEFUL = stateful.ops.signatures.keys()
STATELESS = stateless.NAMES
