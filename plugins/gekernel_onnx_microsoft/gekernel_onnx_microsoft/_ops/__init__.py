"""The rules of the domain com.microsoft, by family.

No schema has been checked when a rule sees a node, so it reads ranks and attributes through
`common`, which declines what is malformed.
"""

from gekernel_onnx_microsoft._ops import (
    attention,
    convolutions,
    elementwise,
    generation,
    indexing,
    norms,
    products,
    recurrent,
)

_FAMILIES = (attention, convolutions, elementwise, generation, indexing, norms, products, recurrent)

OPS = [family.ops for family in _FAMILIES]
