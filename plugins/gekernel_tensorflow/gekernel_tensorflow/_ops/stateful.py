"""Ops that have state or an effect, or are there in order to fail."""

from gekernel_core import NotChanged
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, from_input, same
from gekernel_tensorflow._schema._tensors import fresh_shape

ops = Family(pure=False)

ops.declare("Assert", "=BOOL T*", "")
ops.declare("PrintV2", "=STRING", "")
ops.declare("Print", "T U*")(same)
ops.declare("CheckNumerics RandomShuffle", "T")(same)
ops.declare("RandomUniform RandomStandardNormal TruncatedNormal", "T", "dtype")(from_input)
ops.declare("RandomUniformInt", "T Tout Tout", "Tout")(from_input)
ops.declare("ReadVariableOp", "=RESOURCE", "dtype", allocates=True)
ops.declare("ResourceGather", "=RESOURCE Tindices", "dtype", allocates=True)
ops.declare("VarHandleOp HashTableV2 MutableHashTableV2", "", "=RESOURCE")
ops.declare("FIFOQueueV2 Iterator IteratorV2 OneShotIterator", "", "=RESOURCE")


@ops.declare("EnsureShape", "T")
def _ensured(node: Node) -> Shape | None:
    """It fails on any other shape, and whatever is folded from this one waits for it."""
    shape, dims = node.input(0).shape, node.attrs.get("shape")
    if not isinstance(dims, list):
        return shape
    if shape is None:
        return fresh_shape(dims)
    if len(shape) != len(dims):
        raise NotChanged("the input has another rank")
    return tuple(old if dim is None else dim for old, dim in zip(shape, dims, strict=True))
