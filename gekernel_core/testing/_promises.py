"""The checks of what a kernel tells the folder beyond its outputs. A false word is a wrong fold."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, product

import numpy as np

from gekernel_core._errors import NotChanged, ParamInvalid, describe
from gekernel_core._plugins.result import Status
from gekernel_core._types.dims import Dim, _lone_atom, _substituted
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc, admits
from gekernel_core.testing._runner import Violation
from gekernel_core.testing._trial import (
    Inputs,
    Trial,
    descs_of,
    equal,
    listed,
    require_equal,
    require_no_failure,
    requirement,
)

_ELEMENTS_TRIED = 32


@requirement("what `infer` says is true of the outputs, however little it is told")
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


@requirement("`compute_from_descs` declines or gives the outputs, however little it is told")
def agrees_with_descs(trial: Trial) -> None:
    for op, _, given in _less_known(trial):
        result = trial.registry.compute_from_descs(op)
        require_no_failure(result, given)
        if result.status is Status.SUCCESS and not isinstance(trial.case.expected, Status):
            trial.require_expected(result, given)


@requirement("if `can_bypass` says yes, an output with the description of input 0 is input 0")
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


@requirement("a kernel with `moved_inputs` picks elements by position, never by value")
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


@requirement("what `compute_dim` says of a symbol holds for the number that it stands for")
def honest_dims(trial: Trial) -> None:
    expected, arrays = trial.case.expected, [x.array for x in trial.case.inputs if x]
    if "compute_dim" not in trial.overloads or isinstance(expected, Status):
        return
    y = expected[0]
    if any(array.dtype.kind not in "biu" for array in (*arrays, y.array)):
        return
    op = replace(trial.op, inputs=descs_of(trial.case.inputs), outputs=(y.desc,))
    rows = zip(*(x.flat for x in np.broadcast_arrays(*arrays, y.array)), strict=True)
    for (*row, wanted), position in product(islice(rows, _ELEMENTS_TRIED), range(len(arrays))):
        value = int(row[position])
        symbol = Dim.size() if value >= 0 else Dim.unknown()
        elements: list[int | Dim] = list(map(int, row))
        elements[position] = Dim.minimum(symbol, 1) if arrays[position].dtype == bool else symbol
        given = f"given a symbol for input {position} of {list(map(int, row))}"
        try:
            answer = trial.kernel.compute_dim(op, elements)
        except (NotChanged, ParamInvalid):
            continue
        except Exception as error:
            raise Violation(f"{given}, it raised {describe(error)}") from error
        if not isinstance(answer, int | Dim | None):
            raise Violation(f"{given}, it returned {answer!r}, not an int, a Dim or None")
        if isinstance(answer, Dim) and (atom := _lone_atom(symbol)):
            answer = _substituted(answer, atom, value)
        # The folder itself watches for an answer that would wrap round.
        modulus = 2 ** (8 * y.array.itemsize)
        if isinstance(answer, int) and (answer - int(wanted)) % modulus:
            raise Violation(f"{given}, its answer comes to {answer}, not {int(wanted)}")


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
        yield replace(op, inputs=tuple(vague)), [None] * len(inputs), f"only {listed(vague)}"
        for i, desc in enumerate(vague):
            known = [*inputs[:i], None, *inputs[i + 1 :]]
            partly = replace(op, inputs=(*descs[:i], desc, *descs[i + 1 :]))
            yield partly, known, f"only {desc} of input {i}"
