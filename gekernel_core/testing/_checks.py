"""The requirements on computing, each with a function that tries to catch a kernel out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gekernel_core._plugins.result import Status
from gekernel_core._types.dtypes import Array
from gekernel_core._types.tensor import Tensor
from gekernel_core.testing._runner import Violation
from gekernel_core.testing._trial import (
    Trial,
    descs_of,
    equal,
    listed,
    require_equal,
    requirement,
)


@requirement("a kernel gives the outputs or the refusal that the case expects")
def expected_values(trial: Trial) -> None:
    trial.require_expected(trial.compute(trial.inputs()))


@requirement("a kernel changes neither its inputs nor the op's attrs")
def inputs_unchanged(trial: Trial) -> None:
    op, inputs = trial.op, trial.inputs()
    attrs = repr(op.attrs)
    trial.compute(inputs, op)
    if len(inputs) != len(trial.case.inputs):
        raise Violation("it changed the list of inputs")
    for position, (after, before) in enumerate(zip(inputs, trial.case.inputs, strict=True)):
        if before and not (after and equal(after.array, before.array)):
            raise Violation(f"input {position} was {before!r} and is now {after!r}")
    if repr(op.attrs) != attrs:
        raise Violation(f"the attrs were {dict(trial.op.attrs)} and are now {dict(op.attrs)}")


@requirement("a kernel keeps no state: the same inputs give the same result, in memory of its own")
def repeatable(trial: Trial) -> None:
    first = trial.compute(trial.inputs())
    kept = [Tensor(output.array.copy()) for output in first.outputs]
    trial.compute(trial.inputs(lambda x: np.flip(x).copy() if x.ndim else x.copy()))
    require_equal(first.outputs, kept, "other inputs in a later call")
    second = trial.compute(trial.inputs())
    if second.status is not first.status:
        raise Violation(f"it answered {first!r} and then {second!r}")
    require_equal(second.outputs, kept, "the same inputs again")


@requirement("a kernel works on read-only or unaligned memory, as a mapped file's")
def read_only_inputs(trial: Trial) -> None:
    trial.require_expected(trial.compute(trial.inputs(_mapped)), "read-only inputs")


@requirement("a kernel's result does not depend on how its inputs are laid out in memory")
def non_contiguous_inputs(trial: Trial) -> None:
    for name, lay_out in (("strided", _strided), ("column-major", lambda x: x.copy("F"))):
        trial.require_expected(trial.compute(trial.inputs(lay_out)), f"{name} inputs")


@requirement("a kernel computes or declines when an input has no elements")
def empty_inputs(trial: Trial) -> None:
    _survive_each(trial, lambda x: x[:0] if x.ndim else np.empty(0, x.dtype))
    _survive_each(trial, lambda x: x[..., :0] if x.ndim else np.empty((0, 0), x.dtype))


@requirement("a kernel computes or declines when an input is a scalar")
def scalar_inputs(trial: Trial) -> None:
    _survive_each(trial, lambda x: np.resize(x, ()))


@requirement("a kernel computes or declines whatever the dtypes of its inputs")
def other_dtypes(trial: Trial) -> None:
    for one in (np.True_, np.uint8(1), np.int64(1), np.float16(1), np.complex64(1), "1"):
        _survive_each(trial, lambda x, one=one: np.full(x.shape, one))  # type: ignore[misc]


@requirement("a kernel declines a wrong number of inputs, and does not crash on an omitted one")
def wrong_arity(trial: Trial) -> None:
    inputs = trial.inputs()
    extra = inputs[-1] if inputs else Tensor(np.float32(1))
    for varied in (*(inputs[:count] for count in range(len(inputs))), [*inputs, extra]):
        result = trial.survive(varied, f"{len(varied)} input(s)")
        valid = trial.arities is None or len(varied) in trial.arities
        if result.status is Status.SUCCESS and not valid:
            raise Violation(
                f"it computed with {len(varied)} input(s). Call guards.arity or, if that number "
                "is valid, add a case for it or pass variadic=True"
            )
    for position in range(len(inputs) - 1):
        varied = [None if index == position else x for index, x in enumerate(inputs)]
        trial.survive(varied, f"input {position} omitted")


def _mapped(array: Array) -> Array:
    if array.dtype.hasobject:
        frozen = array.copy()
        frozen.setflags(write=False)
        return frozen
    return np.ndarray(array.shape, array.dtype, b"\0" + array.tobytes(), offset=1)


def _strided(array: Array) -> Array:
    """The same elements, stored backwards and with gaps."""
    room = np.zeros([2 * dim for dim in array.shape], array.dtype)
    backwards: Any = (*[slice(None, None, -2)] * array.ndim, ...)
    view: Array = room[backwards]
    view[...] = array
    return view


def _survive_each(trial: Trial, vary: Callable[[Array], Array]) -> None:
    """Vary each input alone, and then all together."""
    plain, varied = trial.inputs(), trial.inputs(lambda x: vary(x.copy()))
    alone = [[*plain[:i], varied[i], *plain[i + 1 :]] for i in range(len(plain))]
    for inputs in (*alone, varied):
        trial.survive(inputs, listed(descs_of(inputs)))
