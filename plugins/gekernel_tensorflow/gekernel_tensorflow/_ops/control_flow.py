"""The ops of branches and loop frames. Taking a branch is left to `_control_flow`."""

from gekernel_core import Dim
from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._ops.common import Family, same, scalar

ops = Family(pure=False)

ops.declare("Switch", "T =BOOL", "T T")(same)
ops.declare("_SwitchN", "T =INT32", "T*num_outs")(same)
ops.declare("Enter Exit NextIteration", "T")(same)
ops.declare("LoopCond", "=BOOL", "=BOOL")(scalar)


@ops.declare("Merge", "T*N", "T =INT32")
def _merged(node: Node) -> list[Shape | None]:
    """What all inputs agree on. In a loop, one of them has no shape yet."""
    known = [value.shape for value in node.operands if value.shape is not None]
    if len(known) < len(node.inputs) or len(set(map(len, known))) != 1:
        return [None, ()]
    columns = zip(*known, strict=True)
    return [tuple(dims[0] if len(set(dims)) == 1 else Dim.size() for dims in columns), ()]
