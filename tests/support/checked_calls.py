"""Calls kernels on plain arrays, and holds `infer` to what `compute` gives."""

import ml_dtypes
import numpy as np

from gekernel_core import OpDesc, Status, Tensor, TensorDesc

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


class Calls:
    def __init__(self, registry):
        self.registry = registry

    def result(self, op_type, *values, **attrs):
        tensors = [None if value is None else Tensor(value) for value in values]
        result = self.registry.compute(OpDesc(op_type, attrs=attrs), tensors)
        assert result.status is not Status.FAILED, result.traceback or result.reason
        if result.status is Status.SUCCESS:
            self._check_inference(op_type, attrs, tensors, result.outputs)
        return result

    def outputs(self, op_type, *values, **attrs):
        return [tensor.array for tensor in self.result(op_type, *values, **attrs).unwrap()]

    def __call__(self, op_type, *values, **attrs):
        (output,) = self.outputs(op_type, *values, **attrs)
        return output

    def refusal(self, op_type, *values, **attrs):
        result = self.result(op_type, *values, **attrs)
        assert result.status is Status.NOT_CHANGED, result
        return result.reason

    def bypasses(self, op_type, *values, **attrs):
        """A `TensorDesc` among the values stands for an unknown one."""
        result = self.registry.can_bypass(*_partly_known(op_type, values, attrs))
        assert result.status is not Status.FAILED, result.traceback
        return result.status is Status.SUCCESS

    def inferred(self, op_type, *values, **attrs):
        result = self.registry.infer(*_partly_known(op_type, values, attrs))
        assert result.status is Status.SUCCESS, result.reason
        return [desc.shape for desc in result.descs]

    def _check_inference(self, op_type, attrs, tensors, outputs):
        descs = [tensor and tensor.desc for tensor in tensors]
        op = OpDesc(op_type, attrs=attrs, inputs=descs)
        assert self.registry.infer(op, tensors).status is Status.SUCCESS
        # With less to go on it may say less, but nothing false.
        vague = [d and TensorDesc(d.dtype, (None, *d.shape[1:])[: len(d.shape)]) for d in descs]
        for known in (descs, vague):
            op = OpDesc(op_type, attrs=attrs, inputs=known)
            result = self.registry.infer(op, [None] * len(tensors))
            assert result.status in (Status.SUCCESS, Status.NOT_CHANGED), result.reason
            for desc, output in zip(result.descs, outputs, strict=False):
                assert desc.dtype == output.array.dtype
                dims = zip(desc.shape, output.array.shape, strict=True)
                assert all(dim in (None, actual) for dim, actual in dims)


def _partly_known(op_type, values, attrs):
    tensors = [None if isinstance(value, TensorDesc) else Tensor(value) for value in values]
    descs = [t.desc if t else value for t, value in zip(tensors, values, strict=True)]
    return OpDesc(op_type, attrs=attrs, inputs=descs), tensors


def ints(*values):
    return np.array(values, np.int64)


def counting(*shape):
    return np.arange(np.prod(shape, dtype=int)).reshape(shape)
