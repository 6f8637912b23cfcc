"""An example of what an op does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gekernel_core._plugins.result import Status
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor

if TYPE_CHECKING:
    from numpy.typing import ArrayLike


@dataclass(frozen=True, init=False)
class Case:
    """An op with inputs, and the outputs or the refusal that is expected.

    Dtypes and shapes must match exactly, and so must values, except floats within
    `atol + rtol * abs(expected)`.

    Args:
        op: The op, with its domain and attrs.
        inputs: An array or a tensor for each input, or `None` for an omitted one. Another case
            stands for its first output, and a rewrite sees its op as the input's producer. An
            array that is given twice is one value.
        expected: An array for each output, or `Status.NOT_CHANGED` or `Status.PARAM_INVALID`.
            Left out, for an op with a definition, it is what that gives.
        rtol: The relative tolerance.
        atol: The absolute tolerance.

    Raises:
        TypeError: An argument has another form.
    """

    op: OpDesc
    inputs: tuple[Tensor | None, ...]
    expected: tuple[Tensor, ...] | Status
    rtol: float
    atol: float
    producers: "tuple[Case | None, ...]"
    """For each input, the case that computes it, if it was given as one."""

    def __init__(
        self,
        op: OpDesc,
        inputs: "Sequence[ArrayLike | Case | None]",
        expected: "Sequence[ArrayLike] | Status" = (),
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
            inputs=tuple(None if each is None else _input(each) for each in inputs),
            expected=expected if isinstance(expected, Status) else tuple(map(_tensor, expected)),
            rtol=rtol,
            atol=atol,
            producers=tuple(each if isinstance(each, Case) else None for each in inputs),
        )

    def alone(self) -> "Case":
        """The case without those that feed it."""
        return Case(self.op, self.inputs, self.expected, rtol=self.rtol, atol=self.atol)


class _Given(Tensor):
    """An input. It equals another that was made of the same array."""

    source: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Given) and other.source is self.source

    def __hash__(self) -> int:
        return id(self.source)


def _input(value: "ArrayLike | Case") -> Tensor:
    if not isinstance(value, np.ndarray):
        return _tensor(value)
    tensor = _Given(value)
    tensor.__dict__["source"] = value
    return tensor


def _tensor(value: "ArrayLike | Case") -> Tensor:
    if isinstance(value, Case):
        if isinstance(value.expected, Status) or not value.expected:
            raise TypeError("a case that feeds another needs expected outputs")
        return value.expected[0]
    return value if isinstance(value, Tensor) else Tensor(value)
