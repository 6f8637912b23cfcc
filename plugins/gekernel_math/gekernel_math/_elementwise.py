"""The one kernel class behind every elementwise op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import copysign, prod
from typing import Any

import numpy as np

from gekernel_core import Dim, Kernel, NotChanged, OpDesc, Tensor, TensorDesc, guards
from gekernel_math._common import (
    Array,
    DType,
    Families,
    Known,
    Shape,
    descs,
    empty,
    family,
    remembered,
    require_family,
    require_finite,
    require_unwrapped,
    working,
)

# Larger results are computed in pieces, so temporaries stay in the cache and never add up.
_BLOCK = 2**15
_WIDENING_STEPS = 4
_BOOL = np.dtype(bool)


@dataclass(eq=False)
class Elementwise(Kernel):
    arity: int
    families: Families
    function: Callable[..., Any]
    """Maps arrays to an array. Floats arrive as float32 or float64."""
    predicate: bool = False
    """The result is bool."""
    wraps: bool = False
    """An integer result may overflow; `function` then runs again on float64 to find out."""
    pole: Callable[..., Any] | None = None
    """Marks the elements for which IEEE 754 defines an exact infinity, as for the log of 0."""
    widens: bool = True
    """If not, float16 and bfloat16 arrive as they are, and each step rounds to them."""
    second: Families = ()
    """What input 1 may be, if it need not have the dtype of input 0."""
    neutral: Mapping[str, float] = field(default_factory=dict)
    """For each family, the value of input 1 that leaves every bit of input 0 as it is."""
    symbolic: Callable[..., int | Dim | None] | None = None
    steps: int = 0
    """What an element costs beyond its reading and writing; see `Kernel.estimate_cost`."""
    is_remainder: bool = False
    """For floats it takes a step for each power of two between the operands."""

    @property
    def dtypes(self) -> str:
        return ", ".join(self.families)

    def infer(self, op: OpDesc, inputs: Known) -> list[TensorDesc]:
        return [self._output(op, inputs)]

    def estimate_cost(self, op: OpDesc, inputs: Sequence[Tensor]) -> float:
        dtype = op.input_desc(0).dtype
        steps = self.steps + _WIDENING_STEPS * (dtype.itemsize == 2)
        if self.is_remainder and dtype.kind not in "iu":
            steps += 2 * np.finfo(np.float64 if dtype.itemsize == 8 else np.float32).maxexp
        return steps and steps * prod(self._output(op, inputs).static_shape or ())

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        output = self._output(op, inputs)
        shape: Any = output.shape
        dtype = output.dtype
        arrays = [tensor.array for tensor in inputs]
        size = prod(shape)
        if 0 < size <= _BLOCK:
            return [Tensor(self._evaluate(arrays, dtype))]
        result = empty(shape, dtype)
        if size:
            access: Any = [["readonly"]] * len(arrays) + [["writeonly"]]
            with np.nditer(
                [*arrays, result],
                ["buffered", "external_loop", "refs_ok"],
                access,
                order="C",
                buffersize=_BLOCK,
            ) as blocks:
                for *pieces, destination in blocks:
                    destination[...] = self._evaluate(pieces, dtype)
        return [Tensor(result)]

    def _output(self, op: OpDesc, inputs: Known) -> TensorDesc:
        guards.arity(op, inputs, self.arity)
        given = descs(op)
        a, b = given[0], given[-1]
        return _described(self, a.dtype, a.shape, b.dtype, b.shape)

    def _evaluate(self, arrays: list[Array], dtype: DType) -> Array:
        source = arrays[0].dtype
        result: Array
        if (wide := working(source)) == source or not self.widens:
            result = self.function(*arrays)
        else:
            widened = [x.astype(wide) if x.dtype == source else x for x in arrays]
            result = self.function(*widened)
        result = np.asarray(result, dtype)
        if dtype.kind in "iu":
            if self.wraps:
                require_unwrapped(result, self.function(*[x.astype(np.float64) for x in arrays]))
        elif dtype.kind != "b":
            require_finite(result, lambda: self._should_be_finite(arrays))
        return result

    def _should_be_finite(self, arrays: list[Array]) -> Array:
        finite: Array = np.isfinite(arrays[0]) & np.isfinite(arrays[-1])
        return finite if self.pole is None else finite & ~self.pole(*arrays)


@remembered
def _described(
    kernel: Elementwise, dtype: DType, shape: Shape | None, dtype_b: DType, shape_b: Shape | None
) -> TensorDesc:
    require_family(dtype, kernel.families)
    if kernel.second:
        require_family(dtype_b, kernel.second)
    elif dtype_b != dtype:
        raise NotChanged(f"the inputs must share a dtype, got {dtype} and {dtype_b}")
    shape = None if shape is None or shape_b is None else guards.broadcast(shape, shape_b)
    return TensorDesc(_BOOL if kernel.predicate else dtype, shape)


class _Bypassing(Elementwise):
    def can_bypass(self, op: OpDesc, inputs: Known) -> bool:
        dtype = self._output(op, inputs).dtype
        neutral, operand = self.neutral.get(family(dtype) or ""), inputs[1]
        if neutral is None:
            return False
        if operand is None:
            raise NotChanged("the value of input 1 is unknown")
        values = operand.array
        # The first element spares reading a large weight, which is hardly ever neutral.
        if values.size and values.flat[0] != neutral:
            return False
        if family(dtype) == "float" and (np.signbit(values) != (copysign(1, neutral) < 0)).any():
            return False
        return bool((values == neutral).all())


class _Symbolic(Elementwise):
    def compute_dim(self, op: OpDesc, elements: Sequence[int | Dim]) -> int | Dim | None:
        families = {family(desc.dtype) for desc in op.inputs or () if desc is not None}
        if self.symbolic is None or len(elements) != self.arity or len(families) > 1:
            return None
        if not families <= {"int", "uint", "bool"}.intersection(self.families):
            return None
        result = self.symbolic(*elements)
        if result is not None and "uint" in families and Dim.bounds(result)[0] < 0:
            return None
        return result


class _BypassingSymbolic(_Bypassing, _Symbolic):
    pass


def row(arity: int, families: Families, function: Callable[..., Any], **traits: Any) -> Elementwise:
    """A kernel with these traits. The registry reads what it can do from its class."""
    classes = (_BypassingSymbolic, _Symbolic) if "symbolic" in traits else (_Bypassing, Elementwise)
    return classes["neutral" not in traits](arity, families, function, **traits)
