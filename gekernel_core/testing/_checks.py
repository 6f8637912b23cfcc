"""The rules of the kernel contract, each with a function that tries to catch a kernel out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from gekernel_core._dtypes import Array
from gekernel_core._op import OpDesc
from gekernel_core._result import Status
from gekernel_core._tensor import Tensor, TensorDesc, admits
from gekernel_core.testing._trial import (
    Inputs,
    Trial,
    Violation,
    descs_of,
    equal,
    require_equal,
    require_no_failure,
)

Check: TypeAlias = Callable[[Trial], None]
CHECKS: dict[Check, str] = {}


def _rule(text: str) -> Callable[[Check], Check]:
    def add(check: Check) -> Check:
        CHECKS[check] = text
        return check

    return add


@_rule("a kernel gives the outputs or the refusal that the case expects")
def expected_values(trial: Trial) -> None:
    trial.require_expected(trial.compute(trial.inputs()))


@_rule("a kernel changes neither its inputs nor the op's attrs")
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


@_rule("a kernel keeps no state: the same inputs give the same result, in memory of its own")
def repeatable(trial: Trial) -> None:
    first = trial.compute(trial.inputs())
    kept = [Tensor(output.array.copy()) for output in first.outputs]
    trial.compute(trial.inputs(lambda x: np.flip(x).copy() if x.ndim else x.copy()))
    require_equal(first.outputs, kept, "other inputs in a later call")
    second = trial.compute(trial.inputs())
    if second.status is not first.status:
        raise Violation(f"it answered {first!r} and then {second!r}")
    require_equal(second.outputs, kept, "the same inputs again")


@_rule("a kernel works on memory that cannot be written or is not aligned, as a mapped file's")
def read_only_inputs(trial: Trial) -> None:
    trial.require_expected(trial.compute(trial.inputs(_mapped)), "read-only inputs")


@_rule("a kernel's result does not depend on how its inputs are laid out in memory")
def non_contiguous_inputs(trial: Trial) -> None:
    for name, lay_out in (("strided", _strided), ("column-major", lambda x: x.copy("F"))):
        trial.require_expected(trial.compute(trial.inputs(lay_out)), f"{name} inputs")


@_rule("a kernel computes or declines when an input has no elements")
def empty_inputs(trial: Trial) -> None:
    _survive_each(trial, lambda x: x[:0] if x.ndim else np.empty(0, x.dtype))
    _survive_each(trial, lambda x: x[..., :0] if x.ndim else np.empty((0, 0), x.dtype))


@_rule("a kernel computes or declines when an input is a scalar")
def scalar_inputs(trial: Trial) -> None:
    _survive_each(trial, lambda x: np.resize(x, ()))


@_rule("a kernel computes or declines whatever the dtypes of its inputs")
def other_dtypes(trial: Trial) -> None:
    for one in (np.True_, np.uint8(1), np.int64(1), np.float16(1), np.complex64(1), "1"):
        _survive_each(trial, lambda x, one=one: np.full(x.shape, one))  # type: ignore[misc]


@_rule("a kernel declines a wrong number of inputs, and does not crash on an omitted one")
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


@_rule("what `infer` says is true of the outputs, however little it is told")
def agrees_with_infer(trial: Trial) -> None:
    expected = trial.case.expected
    for op, known, given in _less_known(trial):
        result = trial.registry.infer(op, known)
        require_no_failure(result, given)
        if result.status is not Status.SUCCESS or isinstance(expected, Status):
            continue
        if len(result.descs) != len(expected):
            raise Violation(f"given {given}, it inferred {len(result.descs)} outputs")
        for desc, output in zip(result.descs, expected, strict=True):
            if not admits(desc, output.array):
                raise Violation(f"given {given}, it inferred {desc} for {output.desc}")


@_rule("`compute_from_descs` declines or gives the outputs, however little it is told")
def agrees_with_descs(trial: Trial) -> None:
    for op, _, given in _less_known(trial):
        result = trial.registry.compute_from_descs(op)
        require_no_failure(result, given)
        if result.status is Status.SUCCESS and not isinstance(trial.case.expected, Status):
            trial.require_expected(result, given)


@_rule("if `can_bypass` says yes, an output with the description of input 0 is input 0")
def honest_bypass(trial: Trial) -> None:
    case = trial.case
    for op, known, given in _less_known(trial):
        result = trial.registry.can_bypass(op, known)
        require_no_failure(result, given)
        if result.status is not Status.SUCCESS or isinstance(case.expected, Status):
            continue
        x, y = case.inputs[0] if case.inputs else None, case.expected[0]
        if x and x.desc == y.desc and not equal(x.array, y.array):
            raise Violation(f"given {given}, it would bypass an op that turns {x!r} into {y!r}")


@_rule("a kernel with `moved_inputs` picks elements by position, never by value")
def honest_moves(trial: Trial) -> None:
    moved, inputs, expected = trial.kernel.moved_inputs, trial.inputs(), trial.case.expected
    if moved is None or isinstance(expected, Status):
        return
    # As the folder does: number the elements from 1, let the kernel move the numbers, look them up.
    pool: list[object] = [None]
    for position in range(len(inputs))[moved]:
        if x := inputs[position]:
            numbers = np.arange(len(pool), len(pool) + x.array.size, dtype=np.int64)
            inputs[position] = Tensor(numbers.reshape(x.array.shape), x.format)
            pool.extend(x.array.flat)
    result = trial.compute(inputs, replace(trial.op, inputs=None, outputs=None))
    given = "numbered elements"
    require_no_failure(result, given)
    picks = [output.array for output in result.outputs]
    if picks and all(p.dtype == np.int64 and ((p > 0) & (p < len(pool))).all() for p in picks):
        picked = [
            Tensor(np.array([pool[n] for n in pick.flat], wanted.array.dtype).reshape(pick.shape))
            for pick, wanted in zip(picks, expected, strict=False)
        ]
        require_equal(picked, expected, given)


def _mapped(array: Array) -> Array:
    if array.dtype.hasobject:
        frozen = array.copy()
        frozen.setflags(write=False)
        return frozen
    return np.ndarray(array.shape, array.dtype, b"\0" + array.tobytes(), offset=1)


def _strided(array: Array) -> Array:
    """The same elements, stored backwards and with gaps."""
    room = np.zeros([2 * dim for dim in array.shape], array.dtype)
    view: Array = room[(*[slice(None, None, -2)] * array.ndim, ...)]
    view[...] = array
    return view


def _survive_each(trial: Trial, vary: Callable[[Array], Array]) -> None:
    """Vary each input alone, and then all together."""
    plain, varied = trial.inputs(), trial.inputs(lambda x: vary(x.copy()))
    alone = [[*plain[:i], varied[i], *plain[i + 1 :]] for i in range(len(plain))]
    for inputs in (*alone, varied):
        trial.survive(inputs, _listed(descs_of(inputs)))


def _less_known(trial: Trial) -> Iterator[tuple[OpDesc, Inputs, str]]:
    """The case as the folder may see it: with values, dims or ranks unknown."""
    op, inputs = trial.op, trial.inputs()
    descs = descs_of(inputs)
    yield replace(op, inputs=descs), inputs, "every input"
    for vague in (
        descs,
        [d and TensorDesc(d.dtype, d.shape and (None, *d.shape[1:]), d.format) for d in descs],
        [d and TensorDesc(d.dtype, d.shape and [None] * len(d.shape), d.format) for d in descs],
        [d and TensorDesc(d.dtype, None, d.format) for d in descs],
    ):
        yield replace(op, inputs=tuple(vague)), [None] * len(inputs), f"only {_listed(vague)}"
        for i, desc in enumerate(vague):
            known = [*inputs[:i], None, *inputs[i + 1 :]]
            partly = replace(op, inputs=(*descs[:i], desc, *descs[i + 1 :]))
            yield partly, known, f"only {desc} of input {i}"


def _listed(descs: Iterable[TensorDesc | None]) -> str:
    return f"({', '.join(map(str, descs))})"
