"""What onnxruntime makes of a case, and how close a fold must come to that."""

from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx_ops.cases import element_type
from onnxruntime.capi import onnxruntime_pybind11_state as errors

from gekernel_core import guards
from support.folded import session

REFUSALS = (
    errors.Fail,
    errors.InvalidArgument,
    errors.InvalidGraph,
    errors.NotImplemented,
    errors.RuntimeException,
)

# These are not correctly rounded, or leave the order of their sums open.
_APPROXIMATE = "Cos Erf Exp Log LogSoftmax Pow Range Sigmoid Sin Softmax Tanh"
_ACCUMULATING = "CumProd CumSum MatMul Mean ReduceMean ReduceProd ReduceSum ScatterND Sum"
# Either zero may come of comparing 0.0 with -0.0, and onnxruntime's Where turns -0.0 into 0.0.
_EITHER_ZERO = "Clip Max Min ReduceMax ReduceMin Relu Sign Where"


def run(model, feed=None):
    """The outputs, or `None` if onnxruntime refuses the model."""
    try:
        return session(model).run(None, feed or {})
    except REFUSALS:
        return None


def expected(case):
    """The outputs, or `None`. For a dtype that onnxruntime lacks, it computes in a wider one."""
    if case.op in ("Cast", "CastLike"):
        return _cast(case)
    typed = [x for x in (*case.inputs, *case.attrs.values()) if isinstance(x, np.ndarray)]
    if all(x.dtype.isbuiltin == 1 for x in typed):
        try:
            return session(case.model()).run(None, {})
        except errors.NotImplemented:
            pass
        except REFUSALS:
            return None
    narrow = typed[-1 if case.op in ("Where", "ConstantOfShape") else 0].dtype

    def widened(x):
        is_narrow = isinstance(x, np.ndarray) and (x.dtype == narrow or x.dtype.isbuiltin != 1)
        return x.astype(_wider(x.dtype)) if is_narrow else x

    attrs = {name: widened(value) for name, value in case.attrs.items()}
    outputs = run(replace(case, inputs=[*map(widened, case.inputs)], attrs=attrs).model())
    if outputs is None or case.op in ("Shape", "Size"):
        return outputs
    with np.errstate(all="ignore"):
        return [y.astype(narrow) if y.dtype == _wider(narrow) else y for y in outputs]


def _wider(dtype):
    if guards.kind(dtype) == "float":
        return np.dtype(np.float32) if dtype.itemsize < 4 else dtype
    is_short = guards.kind(dtype) in ("int", "uint") and dtype.itemsize < 4
    return np.dtype(np.int32) if is_short else dtype


def _cast(case):
    """onnxruntime cannot hand over the types that numpy lacks, so a second Cast widens them."""
    to = case.attrs.get("to") or element_type(case.inputs[1].dtype)
    target, model = helper.tensor_dtype_to_np_dtype(to), case.model()
    if target.isbuiltin != 1:
        model.graph.node.append(helper.make_node("Cast", ["y0"], ["wide"], to=TensorProto.FLOAT))
        model.graph.output[0].name = "wide"
    outputs = run(model)
    with np.errstate(all="ignore"):
        return outputs and [outputs[0].astype(target)]


def constant_outputs(model):
    """The outputs of a model that computes nothing, or else `None`."""
    known = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant":
            known[node.output[0]] = node.attribute[0].t
        elif node.op_type == "Identity" and node.input[0] in known:
            known[node.output[0]] = known[node.input[0]]
        else:
            return None
    return [numpy_helper.to_array(known[port.name]) for port in model.graph.output]


def assert_agrees(case, outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        if guards.kind(want.dtype) != "float":
            np.testing.assert_array_equal(got, want, strict=True)
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        limits = ml_dtypes.finfo(want.dtype)
        with np.errstate(invalid="ignore"):
            got, want = got.astype(float), want.astype(float)
        if case.op in f"{_APPROXIMATE} {_ACCUMULATING}".split():
            tolerance = 16 * float(limits.eps)
            np.testing.assert_allclose(got, want, tolerance, tolerance * _scale(case))
        else:
            assert_identical(case, [got], [want])


def assert_identical(case, outputs, wanted):
    for got, want in zip(outputs, wanted, strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
        if want.dtype.kind == "f" and case.op not in _EITHER_ZERO.split():
            signs = [np.signbit(y[~np.isnan(y)]) for y in (got, want)]
            np.testing.assert_array_equal(*signs, err_msg="the sign of a zero")


def _scale(case):
    """The size of the terms, to which the error of a sum is relative."""
    if case.op not in [*_ACCUMULATING.split(), "Range"]:
        return 1
    sizes = [abs(x.astype(float)) for x in case.inputs if x is not None]
    largest = [float(x[np.isfinite(x)].max(initial=1)) for x in sizes]
    return largest[0] * largest[1] if case.op == "MatMul" else max(largest)
