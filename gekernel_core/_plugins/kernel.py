"""The class that kernel authors extend."""

from collections.abc import Sequence

from gekernel_core._errors import NotChanged
from gekernel_core._types.dims import Dim
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc


class Kernel:
    """A stateless, pure function of one op and read-only tensors.

    Override the methods that apply; the others decline. Raise `NotChanged` to decline and
    `ParamInvalid` for a malformed op, each with a reason. `op.inputs` always has an entry for each
    input. An optional input that is omitted before a later one is `None` in both.
    """

    moved_inputs: slice | None = None
    """Set this if every output element is a copy of an element of `inputs[moved_inputs]`, chosen
    without regard to its value or dtype, as in a gather. The folder then follows partly known
    shapes through the op."""

    overwrites_descs: bool = False
    """Set this if the inputs and attrs alone decide the outputs' dtypes and shapes, so that an
    output description which says otherwise is merely stale. Without it, that is a fault."""

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """The outputs, given every input's value."""
        raise NotChanged(
            "the kernel does not compute from values: it lacks compute(self, op, inputs)"
        )

    def compute_from_descs(self, op: OpDesc) -> Sequence[Tensor]:
        """The outputs, given only the descriptions in `op.inputs`."""
        raise NotChanged("the kernel does not compute from descriptions")

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        """True if the output is input 0 whenever their descriptions are equal.

        An input whose value is unknown is `None`.
        """
        raise NotChanged("the kernel does not bypass")

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> Sequence[TensorDesc]:
        """The outputs' descriptions. An input whose value is unknown is `None`.

        It lets the registry refuse an oversized result before `compute` allocates it, and lets
        shapes flow past a node that stays.
        """
        raise NotChanged("the kernel does not infer descriptions")

    def compute_dim(self, op: OpDesc, elements: Sequence[int | Dim]) -> int | Dim | None:
        """One output element of an elementwise op, given one integer element of each input.

        At least one element is a symbolic `Dim`; a bool is 0 or 1. Answer `None` if the result is
        not known. Overriding this declares the op elementwise, with numpy's broadcasting, and the
        folder then follows partly known shapes through it.
        """
        raise NotChanged("the kernel is not elementwise")

    def estimate_cost(self, op: OpDesc, inputs: Sequence[Tensor]) -> float:
        """The work of `compute` beyond one pass over its inputs and outputs.

        A fold bounds its total work, and leaves the node if this is more than it has left. Work it
        out from shapes and attrs, never from a clock, so that every machine folds alike.

        Args:
            op: As for `compute`.
            inputs: Likewise.

        Returns:
            A number of steps, each about a nanosecond on one core.

        Raises:
            NotChanged: To decline, as `compute` would.
        """
        return 0
