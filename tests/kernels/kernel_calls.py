"""Calls kernels on plain arrays, and holds `infer` to what `compute` gives."""

import ml_dtypes
import numpy as np

from gekernel_core import OpDesc, Status, Tensor, TensorDesc

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
MOVED_DTYPES = ["bool", "uint8", "float16", "bfloat16", "float8_e4m3fn", "int4", "string"]


def ints(*values):
    return np.array(values, np.int64)


def numbered(shape, dtype="int32"):
    """An array whose elements count up from 1, as far as the dtype allows."""
    counting = np.arange(1, np.prod(shape, dtype=int) + 1).reshape(shape)
    if dtype == "string":
        return counting.astype(str).astype(object)
    return counting.astype(TensorDesc(dtype).dtype)


class Calls:
    """The registry's methods for one op type. Keywords other than `outputs` are attrs.

    Among the operands, `None` is an omitted input and a `TensorDesc` one whose value is unknown.
    """

    def __init__(self, registry, type):
        self.registry, self.type = registry, type

    def result(self, *operands, **keywords):
        op, tensors = self._op(*operands, **keywords)
        result = self.registry.compute(op, tensors)
        assert result.status is not Status.FAILED, result.traceback or result.reason
        if result.status is Status.SUCCESS:
            self._check_inference(op, tensors, result.outputs)
        return result

    def arrays(self, *operands, **keywords):
        return [tensor.array for tensor in self.result(*operands, **keywords).unwrap()]

    def __call__(self, *operands, **keywords):
        (output,) = self.arrays(*operands, **keywords)
        return output

    def declines(self, *operands, **keywords):
        """The reason if the status is NOT_CHANGED, else no text."""
        result = self.result(*operands, **keywords)
        return result.reason if result.status is Status.NOT_CHANGED else ""

    def rejects(self, *operands, **keywords):
        return self.result(*operands, **keywords).status is Status.PARAM_INVALID

    def from_descs(self, *descs, **keywords):
        return self.registry.compute_from_descs(self._op(*descs, **keywords)[0])

    def inferred(self, *operands, **keywords):
        """The outputs' descriptions; none if the kernel declines."""
        return list(_answered(self.registry.infer(*self._op(*operands, **keywords))).descs)

    def shapes(self, *operands, **keywords):
        return [desc.shape for desc in self.inferred(*operands, **keywords)]

    def bypasses(self, *operands, **keywords):
        result = _answered(self.registry.can_bypass(*self._op(*operands, **keywords)))
        return result.status is Status.SUCCESS

    def _op(self, *operands, outputs=None, **attrs):
        ports = [x if isinstance(x, Tensor | TensorDesc | None) else Tensor(x) for x in operands]
        descs = [x.desc if isinstance(x, Tensor) else x for x in ports]
        op = OpDesc(self.type, attrs=attrs, inputs=descs, outputs=outputs)
        return op, [x if isinstance(x, Tensor) else None for x in ports]

    def _check_inference(self, op, tensors, outputs):
        # `compute` has held the outputs to what `infer` says given every value.
        assert self.registry.infer(op, tensors).status is Status.SUCCESS
        # With less to go on it may say less, but nothing false.
        for known in (op.inputs, [desc and _first_dim_unknown(desc) for desc in op.inputs]):
            descs = self.inferred(*known, outputs=op.outputs, **op.attrs)
            for desc, output in zip(descs, outputs, strict=bool(descs)):
                assert desc.dtype == output.array.dtype
                dims = zip(desc.shape, output.array.shape, strict=True)
                assert all(dim in (None, actual) for dim, actual in dims)


def _first_dim_unknown(desc):
    return TensorDesc(desc.dtype, (None, *desc.shape[1:])[: len(desc.shape)], desc.format)


def _answered(result):
    assert result.status in (Status.SUCCESS, Status.NOT_CHANGED), result.traceback or result.reason
    return result
