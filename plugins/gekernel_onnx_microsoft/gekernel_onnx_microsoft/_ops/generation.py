"""The ops that generate text by running a decoder, which they hold as a body.

None is pure, and no rule enters the bodies: the kernels read the shapes that those declare.
"""

from gekernel_core.folding import Node
from gekernel_onnx_microsoft._ops.common import (
    INT32,
    Shapes,
    at_least,
    contrib_ops,
    dtype_at,
    ranked,
    size_in,
)

ops = contrib_ops()


@ops.shape("BeamSearch", "WhisperBeamSearch", dtype=lambda node: [INT32, dtype_at(node, 5)])
def _beam_search(node: Node) -> Shapes:
    beams = (at_least(node, 0, 2)[0], size_in(node, 4))
    return [(*beams, size_in(node, 1)), beams]


@ops.shape("GreedySearch", "Sampling", dtype=lambda node: [INT32])
def _greedy_search(node: Node) -> Shapes:
    return [(ranked(node, 0, 2)[0], size_in(node, 1))]
