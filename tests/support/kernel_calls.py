"""Short ways to call a kernel with plain arrays."""

import numpy as np

from gekernel_core import OpDesc, Status, Tensor, TensorDesc

MOVED_DTYPES = ["bool", "uint8", "float16", "bfloat16", "float8_e4m3fn", "int4", "string"]


def ints(*values):
    return np.array(values, np.int64)


def numbered(shape, dtype="int32"):
    """An array whose elements count up from 1, as far as the dtype allows."""
    counting = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    if dtype == "string":
        return counting.astype(str).astype(object)
    return counting.astype(TensorDesc(dtype).dtype)


def _operands(type, operands, outputs, attrs):
    """A `TensorDesc` among the operands stands for an input whose value is unknown."""
    values = [x if isinstance(x, Tensor | TensorDesc) else Tensor(x) for x in operands]
    descs = [x.desc if isinstance(x, Tensor) else x for x in values]
    op = OpDesc(type, attrs=attrs, inputs=descs, outputs=outputs)
    return op, [x if isinstance(x, Tensor) else None for x in values]


class Calls:
    """The registry's methods for one op type. Keywords other than `outputs` are attrs."""

    def __init__(self, registry, type):
        self.registry, self.type = registry, type

    def result(self, *operands, outputs=None, **attrs):
        return self.registry.compute(*_operands(self.type, operands, outputs, attrs))

    def __call__(self, *operands, **keywords):
        (output,) = self.result(*operands, **keywords).unwrap()
        return output.array

    def declines(self, *operands, **keywords):
        return self.result(*operands, **keywords).status is Status.NOT_CHANGED

    def rejects(self, *operands, **keywords):
        return self.result(*operands, **keywords).status is Status.PARAM_INVALID

    def from_descs(self, *descs, outputs=None, **attrs):
        return self.registry.compute_from_descs(_operands(self.type, descs, outputs, attrs)[0])

    def inferred(self, *operands, outputs=None, **attrs):
        """The first output's description, or None if the kernel declines."""
        result = self.registry.infer(*_operands(self.type, operands, outputs, attrs))
        assert result.status in (Status.SUCCESS, Status.NOT_CHANGED), result.reason
        return result.descs[0] if result.descs else None

    def bypasses(self, *operands, outputs=None, **attrs):
        result = self.registry.can_bypass(*_operands(self.type, operands, outputs, attrs))
        assert result.status in (Status.SUCCESS, Status.NOT_CHANGED), result.reason
        return result.status is Status.SUCCESS
