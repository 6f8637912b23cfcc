"""Carries a kernel's refusal up to the report."""

from gekernel_core._errors import FoldError, GekernelError, ParamInvalid
from gekernel_core._result import Result, Status
from gekernel_core._tensor import Tensor
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._report import Cause, Kept


class Failure(GekernelError):
    """A kernel crashed or broke its contract."""

    def __init__(self, reason: str, traceback: str = "") -> None:
        super().__init__(reason)
        self.traceback = traceback


def outputs_of(result: Result) -> tuple[Tensor, ...]:
    """As `Result.unwrap`, but a crash keeps its traceback."""
    if result.status is Status.FAILED:
        raise Failure(result.reason, result.traceback)
    return result.unwrap()


class Diagnostics:
    """Why nodes stay. If `strict`, a malformed node or a failed kernel stops the fold."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self.by_node: dict[Node, Kept] = {}

    def add(self, node: Node, cause: Cause, reason: str, traceback: str = "") -> None:
        self.by_node[node] = Kept(node.label, node.type, node.domain, cause, reason, traceback)

    def add_fault(self, node: Node, error: Failure | ParamInvalid) -> None:
        traceback = error.traceback if isinstance(error, Failure) else ""
        if self._strict:
            stop = FoldError(
                f"{node.type} node {node.label!r}: {error}. Without --strict the node stays."
            )
            if traceback:
                stop.add_note(traceback)
            raise stop from None
        cause = Cause.FAILED if isinstance(error, Failure) else Cause.INVALID
        self.add(node, cause, str(error), traceback)
