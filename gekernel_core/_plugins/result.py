"""What a registry answers."""

from dataclasses import dataclass
from enum import Enum

from gekernel_core._errors import GekernelError, NotChanged, ParamInvalid
from gekernel_core._types.tensor import Tensor, TensorDesc


class Status(Enum):
    """How a call of a kernel ended."""

    SUCCESS = "success"
    NOT_CHANGED = "not changed"
    """The kernel declined, or there is none."""
    PARAM_INVALID = "param invalid"
    """The op is malformed."""
    FAILED = "failed"
    """The kernel crashed or broke its contract."""

    def __repr__(self) -> str:
        return f"Status.{self.name}"


@dataclass(frozen=True, init=False, repr=False)
class Result:
    """A status, with the `outputs` on success and the `reason` otherwise.

    `Registry.infer` answers in `descs`. `traceback` is set when a kernel crashed.
    """

    status: Status
    outputs: tuple[Tensor, ...] = ()
    reason: str = ""
    descs: tuple[TensorDesc, ...] = ()
    traceback: str = ""

    def __init__(
        self,
        status: Status,
        outputs: tuple[Tensor, ...] = (),
        reason: str = "",
        *,
        descs: tuple[TensorDesc, ...] = (),
        traceback: str = "",
    ) -> None:
        fields = self.__dict__
        fields["status"] = status
        fields["outputs"] = outputs
        fields["reason"] = reason
        fields["descs"] = descs
        fields["traceback"] = traceback

    def unwrap(self) -> tuple[Tensor, ...]:
        """The outputs. Raises `NotChanged`, `ParamInvalid` or `GekernelError` with the reason."""
        if self.status is Status.SUCCESS:
            return self.outputs
        errors = {Status.NOT_CHANGED: NotChanged, Status.PARAM_INVALID: ParamInvalid}
        raise errors.get(self.status, GekernelError)(self.reason)

    def __repr__(self) -> str:
        detail = self.reason or list(self.outputs or self.descs)
        return (
            f"Result({self.status.name}, {detail!r})" if detail else f"Result({self.status.name})"
        )
