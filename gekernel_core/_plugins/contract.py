"""Holds a kernel's answers to its contract."""

from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np

from gekernel_core._errors import NotChanged, ParamInvalid, describe
from gekernel_core._plugins.entries import KernelInfo
from gekernel_core._plugins.kernel import Kernel
from gekernel_core._plugins.result import Result, Status
from gekernel_core._types.op import OpDesc, with_inputs
from gekernel_core._types.tensor import Tensor, TensorDesc, admits, checked_tensor, holds_objects

_SEQUENCES = (list, tuple)


class BrokenContract(Exception):
    """A kernel answered something that it may not. The message continues its name."""


def refusal(entry: KernelInfo, error: BaseException) -> Result:
    """The result that stands for an exception out of a kernel. Ctrl-C goes on its way."""
    if isinstance(error, KeyboardInterrupt):
        raise error
    if isinstance(error, NotChanged | ParamInvalid):
        status = Status.NOT_CHANGED if isinstance(error, NotChanged) else Status.PARAM_INVALID
        return Result(status, reason=str(error) or f"{entry} declined without a reason")
    if isinstance(error, BrokenContract):
        return Result(Status.FAILED, reason=f"{entry} {error}")
    from traceback import format_exception

    trace = "".join(format_exception(error))
    return Result(Status.FAILED, reason=f"{entry} raised {describe(error)}", traceback=trace)


def as_op(op: OpDesc | str) -> OpDesc:
    if isinstance(op, OpDesc):
        return op
    if not isinstance(op, str):
        raise TypeError(f"an op is an OpDesc or the name of a type, not {op!r:.80}")
    return OpDesc(op)


def as_tensors(inputs: Sequence[Any]) -> Sequence[Any]:
    """Wrap plain arrays, and catch the caller's mistake before it can look like the kernel's."""
    if type(inputs) is not list and (isinstance(inputs, str) or not isinstance(inputs, Sequence)):
        raise TypeError(f"give a list with one array for each input, not {inputs!r:.80}")
    for each in inputs:
        if each is not None and not isinstance(each, Tensor):
            return [x if x is None or isinstance(x, Tensor) else checked_tensor(x) for x in inputs]
    return inputs


def require_bool(answer: object) -> None:
    _refuse_status(answer, "can_bypass", "True or False")
    if not isinstance(answer, bool | np.bool_):
        raise BrokenContract(f"returned {answer!r:.40} from can_bypass, not a bool")


def described(op: OpDesc, inputs: Sequence[Tensor | None], *, all_known: bool = False) -> OpDesc:
    """`op` with as full a description of each input as the tensors allow.

    A `None` that has a description is an unknown input; one that has none is an omitted input.
    """
    if op.inputs is None:
        return with_inputs(op, tuple([None if t is None else t.desc for t in inputs]))
    descs = list(op.inputs)
    # If the counts differ, the kernel's own arity check chooses the status.
    for position, tensor in enumerate(inputs[: len(descs)]):
        desc = descs[position]
        if tensor is None:
            if all_known and desc is not None:
                raise NotChanged(f"the value of input {position} is unknown")
        elif desc is None:
            descs[position] = tensor.desc
        elif not admits(desc, tensor.array):
            raise NotChanged(f"input {position} is {tensor.desc}, but the op describes {desc}")
        elif desc.shape != tensor.array.shape:
            descs[position] = TensorDesc(desc.dtype, tensor.array.shape, desc.format)
    return with_inputs(op, tuple(descs))


def checked_descs(op: OpDesc, descs: Sequence[TensorDesc]) -> tuple[TensorDesc, ...]:
    """The answer of `infer`, if it is one description for each output."""
    _require_list(op, descs, TensorDesc, "infer")
    return tuple(descs)


def checked_outputs(
    kernel: Kernel, op: OpDesc, outputs: Sequence[Tensor], inferred: Sequence[TensorDesc]
) -> tuple[Tensor, ...]:
    """The outputs, if they are as `infer` and the op describe them, in the op's formats."""
    _require_list(op, outputs, Tensor, "computing")
    if inferred and len(inferred) != len(outputs):
        raise BrokenContract(f"returned {len(outputs)} outputs, but inferred {len(inferred)}")
    for position, tensor in enumerate(outputs):
        array = tensor.array
        if inferred and not admits(inferred[position], array):
            raise BrokenContract(f"returned {tensor.desc}, but inferred {inferred[position]}")
        if holds_objects(array):
            raise BrokenContract("returned an object array that holds something other than text")
    if op.outputs is None:
        return tuple(outputs)
    return tuple(map(_as_described, outputs, op.outputs, repeat(kernel.overwrites_descs)))


def _as_described(tensor: Tensor, desc: TensorDesc | None, may_be_stale: bool) -> Tensor:
    if desc is None:
        return tensor
    if not (may_be_stale or admits(desc, tensor.array)):
        raise BrokenContract(f"returned {tensor.desc}, but the op describes {desc}")
    return tensor if desc.format is tensor.format else Tensor(tensor, desc.format)


def _require_list(op: OpDesc, answer: object, cls: type, source: str) -> None:
    if not isinstance(answer, _SEQUENCES):
        _refuse_status(answer, source, f"a list of {cls.__name__}")
        raise BrokenContract(
            f"returned {type(answer).__name__} from {source}, not a list of {cls.__name__}"
        )
    for item in answer:
        if not isinstance(item, cls):
            _refuse_status(item, source, f"only a list of {cls.__name__}")
            raise BrokenContract(
                f"returned {type(item).__name__} from {source}, where a {cls.__name__} belongs"
            )
    if not answer or (op.outputs is not None and len(answer) != len(op.outputs)):
        wanted = "at least one" if op.outputs is None else len(op.outputs)
        raise BrokenContract(f"returned {len(answer)} outputs from {source}; the op has {wanted}")


def _refuse_status(answer: object, source: str, wanted: str) -> None:
    if isinstance(answer, Status | Result):
        raise BrokenContract(
            f"returned a {type(answer).__name__} from {source}; return {wanted} for SUCCESS, and "
            "raise NotChanged(reason) or ParamInvalid(reason) for the other statuses"
        )
