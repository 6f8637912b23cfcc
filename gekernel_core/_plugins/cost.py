"""Estimates the work of a kernel call before it is made."""

from collections.abc import Sequence
from math import inf, prod
from numbers import Real

from gekernel_core._plugins.contract import BrokenContract
from gekernel_core._plugins.entries import KernelInfo
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc

_STEPS_PER_ELEMENT = 4
# A string is a Python object.
_TEXT_FACTOR = 16


def steps_of(
    entry: KernelInfo, op: OpDesc, inputs: Sequence[Tensor], outputs: Sequence[TensorDesc | None]
) -> int:
    """The steps of reading the inputs and writing the outputs, plus the kernel's own estimate."""
    elements = 0
    for desc in outputs:
        if desc is not None and (shape := desc.static_shape) is not None:
            elements += prod(shape) * (_TEXT_FACTOR if desc.dtype.hasobject else 1)
    # A kernel that only moves elements, such as a slice of a table, reads no more than it writes.
    if not elements or entry.kernel.moved_inputs is None:
        for tensor in inputs:
            if tensor is not None:
                elements += tensor.array.size
    if "estimate_cost" not in entry.overloads:
        return _STEPS_PER_ELEMENT * elements
    own = entry.kernel.estimate_cost(op, inputs)
    if not (isinstance(own, int | Real) and 0 <= float(own) < inf):
        raise BrokenContract(f"returned {own!r:.40} from estimate_cost, not a count")
    return _STEPS_PER_ELEMENT * elements + int(own)
