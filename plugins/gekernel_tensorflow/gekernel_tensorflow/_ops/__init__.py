"""The rules of TensorFlow's ops, by family: each op's signature, shape rule, lowering and rewrites.

A lowering absorbs TensorFlow's differences from the `ge` ops. No rewrite touches float arithmetic.
Rules see only nodes that fit their signature, so they read ports without looking first.
"""

from gekernel_tensorflow._ops import (
    control_flow,
    elementwise,
    indexing,
    joining,
    layers,
    reductions,
    shape_ops,
    sources,
    stateful,
    views,
)

# The rewrites of one op are tried in this order.
_PURE = [m.ops for m in (shape_ops, views, indexing, joining, elementwise, reductions, layers)]
OPS = [*_PURE, sources.ops, control_flow.ops, stateful.ops]

KNOWN = {name: signature for ops in OPS for name, signature in ops.signatures.items()}
PURE = {name for ops in _PURE for name in ops.signatures}
INPUTS = sources.ops.signatures.keys() - {"Const"}
CONTROL_FLOW = control_flow.ops.signatures.keys()
STATEFUL = stateful.ops.signatures.keys()
