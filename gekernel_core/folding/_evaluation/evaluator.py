"""Runs kernels on values that are known, partly known or unknown."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from gekernel_core._errors import NotChanged
from gekernel_core._plugins.entries import KernelInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Status
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc
from gekernel_core.folding._diagnostics import Failure, outputs_of
from gekernel_core.folding._evaluation import partial
from gekernel_core.folding._evaluation.budget import WorkBudget
from gekernel_core.folding._ir.constants import ArrayConstant
from gekernel_core.folding._ir.graph import Graph, Node, NotConstant, Value

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# What makes an op a no-op is small: a shape, a one, a zero. Weights stay unread.
_BYPASS_OPERAND_BYTES = 4096


class NoKernel(NotChanged):
    """No installed plugin computes an op."""

    def __init__(self, domain: str, op_type: str, *, is_answered: bool = False) -> None:
        super().__init__(f"no installed plugin has a kernel for {domain}::{op_type}")
        self.domain, self.op_type = domain, op_type
        self.is_answered = is_answered
        """Whether the lowering knew the result, whatever its inputs hold."""


@dataclass(eq=False, slots=True, repr=False)
class Bypass(Value):
    """An unknown result that is `original` if their descriptions turn out equal."""

    original: Value | None = None
    keeps_shape: bool = False
    """Whether the shapes are equal whatever they are, as for an elementwise op beside scalars."""


class BodyRunner(Protocol):
    """What runs a node's bodies on constants; see `Evaluator.call` and `Evaluator.reserve`."""

    def call(self, body: Graph, inputs: Sequence[Value]) -> list[Value]: ...

    def reserve(self, body: Graph, times: int) -> None: ...


class Evaluator:
    """What a lowering runs `ge` ops with.

    An op on constants gives constants, and on partly known shapes partly known values. Otherwise
    it raises `NotConstant`, unless its kernel can bypass it: return that result to have the folder
    look for a no-op.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        computes: bool = True,
        frame: BodyRunner | None = None,
        budget: WorkBudget | None = None,
        outputs: Sequence[Value] = (),
        index_maps: partial.IndexMaps | None = None,
    ) -> None:
        self._outputs = outputs
        self._index_maps = {} if index_maps is None else index_maps
        self._registry = registry
        self._compute = (budget or registry).compute
        self._computes = computes
        self._frame = frame
        self._used: list[KernelInfo] = []

    def run(self, op_type: str, /, *inputs: "Value | ArrayLike", **attrs: Any) -> Value:
        """The first output of a `ge` op. Plain numbers, lists and arrays stand for constants."""
        return self.run_all(op_type, *inputs, **attrs)[0]

    def run_all(self, op_type: str, /, *inputs: "Value | ArrayLike", **attrs: Any) -> list[Value]:
        """All outputs of a `ge` op."""
        values = [each if isinstance(each, Value) else Value.of(each) for each in inputs]
        return self._apply(self._kernel(op_type), values, attrs=attrs)

    def require(self, op_type: str) -> None:
        """Decline unless a `ge` op has a kernel; for a lowering that answers without running it."""
        if self._registry.find(op_type) is None:
            raise NoKernel("ge", op_type, is_answered=True)

    def bypass(self, op_type: str, x: Value) -> Value:
        """The result of a `ge` op that is known to give `x`, whatever its shape.

        Raises:
            NoKernel: The op has no kernel, since excluding a plugin turns off all that it does.
        """
        self.require(op_type)
        return x

    def call(self, body: Graph, /, *inputs: "Value | ArrayLike") -> list[Value]:
        """Run one of the node's bodies on constants, or sequences of them, and give its outputs.

        An op with bodies is lowered after they are folded, and only if all that it reads is
        constant, the values of outer graphs included.

        Raises:
            NotChanged: A node of the body cannot be evaluated, or the bound on work is reached.
        """
        if self._frame is None:
            raise NotConstant
        return self._frame.call(body, [v if isinstance(v, Value) else Value.of(v) for v in inputs])

    def reserve(self, body: Graph, times: int) -> None:
        """Decline at once if so many calls of the body would pass the bound on work."""
        if self._frame is None:
            raise NotConstant
        self._frame.reserve(body, times)

    def _kernel(self, op_type: str) -> KernelInfo:
        entry = self._registry.find(op_type)
        if entry is None:
            raise NoKernel("ge", op_type)
        return entry

    def _apply(
        self, entry: KernelInfo, values: Sequence[Value | None], **fields: Any
    ) -> list[Value]:
        self._used.append(entry)
        present, constant = [*filter(None, values)], True
        for each in present:
            if each.dtype is None:
                raise NotConstant("the dtype of an input is unknown")
            constant &= each.constant is not None

        def op(described: bool = True) -> OpDesc:
            descs = descs_of(values) if described else None
            return OpDesc(entry.type, domain=entry.domain, inputs=descs, **fields)

        if self._computes:
            if "compute_from_descs" in entry.overloads:
                result = self._registry.compute_from_descs(op())
                last_resort = constant and "compute" not in entry.overloads
                if result.status is not Status.NOT_CHANGED or last_resort:
                    return _constants(outputs_of(result))
            if constant:
                tensors: list[Any] = [value and Tensor(value.array) for value in values]
                return _constants(outputs_of(self._compute(op(False), tensors)))
            if len(present) == len(values) and partial.applies(entry, present):
                if entry.kernel.moved_inputs is None:
                    known = partial.map_elements(self._registry, entry, op(), present)
                else:
                    maps = self._index_maps
                    known = partial.move_elements(self._registry, entry, fields, present, maps)
                if known is not None:
                    return known
        if "can_bypass" in entry.overloads and values and self._may_be_output(values[0]):
            result = self._registry.can_bypass(op(), small_tensors(values, _BYPASS_OPERAND_BYTES))
            if result.status is Status.SUCCESS:
                is_elementwise = "compute_dim" in entry.overloads
                keeps_shape = is_elementwise and all(value.shape == () for value in present[1:])
                return [Bypass(original=values[0], keeps_shape=keeps_shape)]
            if result.status is Status.FAILED:
                raise Failure(result.reason, result.traceback)
        raise NotConstant("an input is not constant")

    def _may_be_output(self, x: Value | None) -> bool:
        """The kernel of a node that changes the shape need not be asked for a bypass."""
        return x is not None and any(y.shape == x.shape for y in self._outputs)


def op_fields(node: Node) -> dict[str, Any]:
    """What a kernel's `OpDesc` takes from the node that it serves."""
    outputs = None if node.open_ended else descs_of(node.outputs)
    return {"name": node.name, "attrs": node.attrs, "version": node.version, "outputs": outputs}


def descs_of(values: Sequence[Value | None]) -> list[TensorDesc | None]:
    return [None if value is None else value.desc for value in values]


def small_tensors(values: Sequence[Value | None], most_bytes: int) -> list[Tensor | None]:
    """The values that are constant and cheap to read, and `None` for the others."""
    return [
        _tensor(v) if v and v.constant and v.constant.nbytes <= most_bytes else None for v in values
    ]


def _tensor(value: Value) -> Tensor | None:
    try:
        return Tensor(value.array)
    except NotConstant:
        return None


def _constants(tensors: Sequence[Tensor]) -> list[Value]:
    return [Value.of(ArrayConstant(tensor.array)) for tensor in tensors]
