"""The ops that onnxruntime puts in ONNX's own domain. Every ONNX fold imports this module."""

from gekernel_core import OpSet
from gekernel_core.folding import Node

ops = OpSet("ai.onnx")

_STASH_TYPES = ((1, "float32"), (11, "float64"))

ops.shape("MemcpyFromHost", "MemcpyToHost", pure=True)(lambda node: node.input(0).shape)


@ops.infer("LayerNormalization", versions=range(1, 17), pure=True)
@ops.infer("SimplifiedLayerNormalization", pure=True)
def _layer_norm(node: Node) -> list[tuple[object, object]]:
    """The result, which has the scale's dtype, and the statistics of each normalized block."""
    x, axis = node.input(0).shape, node.attrs.get("axis", -1)
    stash_type = node.attrs.get("stash_type", 1)
    stashed = next((dtype for number, dtype in _STASH_TYPES if number == stash_type), None)
    reduced = None
    if x and isinstance(axis, int) and -len(x) <= axis < len(x):
        axis %= len(x)
        # The kernel reduces the later axes too, which SimplifiedLayerNormalization's loader misses.
        later = [1 if node.type == "LayerNormalization" else None] * (len(x) - axis - 1)
        reduced = [*x[:axis], 1, *later]
    return [(node.input(1).dtype, x), (stashed, reduced), (stashed, reduced)]
