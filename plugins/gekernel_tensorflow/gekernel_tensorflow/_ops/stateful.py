"""Ops that have state or an effect, or are there in order to fail."""

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, same, spelled

ops = Family(pure=False)

ops.define("Assert", "=BOOL T*", "")
ops.define("PrintV2", "=STRING", "")
ops.define("Print", "T U*")(same)
ops.define("CheckNumerics RandomShuffle", "T")(same)
ops.define("RandomUniform RandomStandardNormal TruncatedNormal", "T", "dtype")(spelled)
ops.define("RandomUniformInt", "T Tout Tout", "Tout")(spelled)
ops.define("ReadVariableOp", "=RESOURCE", "dtype", allocates=True)
ops.define("ResourceGather", "=RESOURCE Tindices", "dtype", allocates=True)
ops.define("VarHandleOp HashTableV2 MutableHashTableV2", "", "=RESOURCE")
ops.define("FIFOQueueV2 Iterator IteratorV2 OneShotIterator", "", "=RESOURCE")


@ops.define("EnsureShape", "T")
def _ensured(node: Node) -> Shape | None:
    """It fails on any other shape, and whatever is folded from this one waits for it."""
    shape, dims = node.input(0).shape, node.attrs.get("shape")
    if not isinstance(dims, list):
        return shape
    if shape is None:
        return tuple(Dim.size() if dim is None else dim for dim in dims)
    if len(shape) != len(dims):
        raise NotChanged("the input has another rank")
    return tuple(old if dim is None else dim for old, dim in zip(shape, dims, strict=True))
