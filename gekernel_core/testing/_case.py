"""An example of what a kernel does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from gekernel_core._op import OpDesc
from gekernel_core._result import Status
from gekernel_core._tensor import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, init=False)
class Case:
    """An op, a list of its inputs, and the list of outputs or the refusal that is `expected`.

    Inputs and outputs are arrays or tensors; an omitted input is `None`. Dtypes and shapes must
    match exactly, and so must values, except floats within `atol + rtol * abs(expected)`.
    """

    op: OpDesc
    inputs: tuple[Tensor | None, ...]
    expected: tuple[Tensor, ...] | Status
    rtol: float
    atol: float

    def __init__(
        self,
        op: OpDesc,
        inputs: "Sequence[ArrayLike | None]",
        expected: "Sequence[ArrayLike] | Status",
        *,
        rtol: float = 0.0,
        atol: float = 0.0,
    ) -> None:
        if not isinstance(op, OpDesc):
            raise TypeError(f"a case begins with an OpDesc, not with {op!r:.80}")
        if not isinstance(inputs, list | tuple):
            raise TypeError("inputs is a list with one array for each input")
        refusal = expected is Status.NOT_CHANGED or expected is Status.PARAM_INVALID
        if not (refusal or isinstance(expected, list | tuple)):
            raise TypeError(
                "expected is a list with one array for each output, or Status.NOT_CHANGED or "
                "Status.PARAM_INVALID"
            )
        self.__dict__.update(
            op=op,
            inputs=tuple(None if each is None else _tensor(each) for each in inputs),
            expected=expected if isinstance(expected, Status) else tuple(map(_tensor, expected)),
            rtol=rtol,
            atol=atol,
        )


def _tensor(value: "ArrayLike") -> Tensor:
    return value if isinstance(value, Tensor) else Tensor(value)
