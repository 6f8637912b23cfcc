"""The checks that stand before and after every call of the library."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import isfinite, prod

import numpy as np

from gekernel_core import NotChanged, OpDesc, Tensor, TensorDesc, guards
from gekernel_onnx_reference import _library
from gekernel_onnx_reference._call import ELEMENT, Array, Call, require
from gekernel_onnx_reference._rules import RULES
from gekernel_onnx_reference._table import ANY, IN_FLOAT64

# Runtimes read a flag of 2 as true or as false, as it happens.
_FLAGS = frozenset(
    """align_corners antialias ceil_mode center_point_box count_include_pad exclude_outside
    interleaved inverse is_causal keepdims largest layout linear_before_reset noop_with_empty_axes
    onesided periodic select_last_index sorted storage_order transA transB""".split()  # noqa: SIM905
)
_EXACT_IN_FLOAT64 = 2**53
_NANOSECONDS_PER_STEP = 1000


def cost(op: OpDesc, inputs: Sequence[Tensor | None], dtypes: str) -> float:
    """The nanoseconds that the op's rule expects the library to take."""
    with _declining():
        return _NANOSECONDS_PER_STEP * _admitted(op, inputs, dtypes).steps


def evaluate(op: OpDesc, inputs: Sequence[Tensor | None], dtypes: str) -> list[Tensor]:
    """The outputs of an op whose first input must be of `dtypes`."""
    with _declining():
        call = _admitted(op, inputs, dtypes)
        if all(y.nbytes == 0 for y in call.outputs):
            return [Tensor(np.empty(y.static_shape or (), y.dtype)) for y in call.outputs]
        _require_usable_inputs(call)
        return [Tensor(result) for result in _results(call)]


@contextmanager
def _declining() -> Iterator[None]:
    try:
        yield
    except NotChanged:
        raise
    except Exception as error:
        # The library has no exception of its own for what it lacks or finds malformed.
        cause = " ".join(str(error).split())
        raise NotChanged(f"onnx cannot compute it: {type(error).__name__}: {cause:.200}") from None


def _admitted(op: OpDesc, inputs: Sequence[Tensor | None], dtypes: str) -> Call:
    require(inputs and inputs[0] is not None, "needs input 0")
    arrays = [None if tensor is None else tensor.array for tensor in inputs]
    call = _library.read(op, arrays, computes=dtypes != ANY)
    if call.computes:
        guards.dtype(Tensor(call[0]), *dtypes.split(", "))
    _admit(call)
    return call


def _admit(call: Call) -> None:
    for name in _FLAGS.intersection(call.attrs):
        call.require_choice(name, 0, 1)
    for name, value in call.attrs.items():
        is_usable = not (call.computes and isinstance(value, float)) or isfinite(value)
        require(is_usable, f"{name} is not finite")
    shapes = [x.shape for x in call.inputs if x is not None]
    shapes += [y.static_shape or () for y in call.outputs]
    # A loop over a vast dim takes its time even if another dim is 0.
    call.spend(ELEMENT * max(prod(filter(None, shape)) for shape in shapes))
    RULES[call.type](call)


def _require_usable_inputs(call: Call) -> None:
    for position, x in enumerate(call.inputs):
        if x is None:
            continue
        require(x.size or call.takes_empty, f"input {position} is empty")
        if call.computes and _is_float(x) and not call.takes_non_finite:
            usable = x < np.inf if position in call.masks else np.isfinite(x)
            require(usable.all(), f"input {position} is not finite, where runtimes differ")


def _results(call: Call) -> list[Array]:
    if not call.computes:
        results = _library.run(call, call.inputs)
    else:
        wide = _library.run(call, [_widened(call, x) for x in call.inputs])
        results = [_narrowed(call, y, desc) for y, desc in zip(wide, call.outputs, strict=True)]
    for y, desc in zip(results, call.outputs, strict=True):
        require(_fits(y, desc), f"onnx.reference gives {Tensor(y).desc}, but ONNX infers {desc}")
    if call.may_overflow and not _is_float(call[0]):
        _require_unwrapped(call, results[0])
    return results


def _is_float(x: Array) -> bool:
    return guards.kind(x.dtype) == "float"


def _widened(call: Call, x: Array | None) -> Array | None:
    """The library would round a narrow float at every step, and runtimes do not."""
    wide = np.dtype(np.float64 if call.type in IN_FLOAT64 else np.float32)
    return x.astype(wide) if x is not None and _is_float(x) and x.itemsize < wide.itemsize else x


def _narrowed(call: Call, y: Array, desc: TensorDesc) -> Array:
    if guards.kind(y.dtype) == guards.kind(desc.dtype):
        y = y.astype(desc.dtype, copy=False)
    require(not _is_float(y) or call.is_exact(y).all(), f"the result is not finite in {y.dtype}")
    return y


def _fits(y: Array, desc: TensorDesc) -> bool:
    dims = y.shape if desc.shape is None else desc.shape
    return (
        y.dtype == desc.dtype
        and y.ndim == len(dims)
        and all(dim in (None, actual) for dim, actual in zip(dims, y.shape, strict=True))
    )


def _require_unwrapped(call: Call, result: Array) -> None:
    """Repeat integer arithmetic in float64, which does not wrap."""
    # The second input of a reduction or a scatter holds positions, not operands.
    operands = [
        x if x is None or (position == 1 and call.type != "Einsum") else x.astype(np.float64)
        for position, x in enumerate(call.inputs)
    ]
    estimate = _library.run(call, operands)[0]
    exact = (estimate == result) & (abs(estimate) < _EXACT_IN_FLOAT64)
    require(exact.all(), f"the result may overflow {result.dtype}")
