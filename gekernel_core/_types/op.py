"""The description of one op, as a kernel sees it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from operator import index
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from gekernel_core._errors import NotChanged
from gekernel_core._types.dtypes import DType, DTypeLike, as_dtype
from gekernel_core._types.tensor import Tensor, TensorDesc

_T = TypeVar("_T")
_TEXT = (str, bytes)
_NO_ATTRS: Mapping[str, Any] = MappingProxyType({})


class AttrReader:
    """Typed access to `attrs`.

    If an attr has another type, or is missing and has no default, a method declines with a reason
    that names it.
    """

    __slots__ = ()
    attrs: Mapping[str, Any]

    def get_int(self, name: str, default: int | None = None) -> int:
        """An integer attr."""
        return self._get(name, default, index, "an integer")

    def get_ints(self, name: str, default: Iterable[int] | None = None) -> list[int]:
        """An attr that is a list of integers."""
        return self._get(name, default, _ints, "a list of integers")

    def get_float(self, name: str, default: float | None = None) -> float:
        """A real attr; an integer counts."""
        return self._get(name, default, _float, "a number")

    def get_floats(self, name: str, default: Iterable[float] | None = None) -> list[float]:
        """An attr that is a list of reals."""
        return self._get(name, default, _floats, "a list of numbers")

    def get_bool(self, name: str, default: bool | None = None) -> bool:
        """A flag; 0 and 1 count."""
        return self._get(name, default, _bool, "true or false")

    def get_str(self, name: str, default: str | None = None) -> str:
        """A text attr."""
        return self._get(name, default, str.__str__, "a string")

    def get_dtype(self, name: str, default: DTypeLike | None = None) -> DType:
        """A dtype attr, given as a numpy dtype, a name, a `DataType` or its number."""
        return self._get(name, default, as_dtype, "a dtype")

    def get_tensor(self, name: str) -> Tensor:
        """A tensor attr."""
        return self._get(name, None, _tensor, "a Tensor")

    def _get(self, name: str, default: object, convert: Callable[[Any], _T], wanted: str) -> _T:
        value = self.attrs.get(name, default)
        if value is None:
            raise NotChanged(f"needs the attr {name!r} ({wanted})")
        try:
            return convert(value)
        except (TypeError, ValueError, OverflowError):
            raise NotChanged(f"the attr {name!r} must be {wanted}, not {value!r:.80}") from None


@dataclass(frozen=True, init=False, repr=False)
class OpDesc(AttrReader):
    """An op's type, attrs and port descriptions. Immutable.

    `inputs` and `outputs` hold a `TensorDesc` for each port, or `None` for a port that is omitted
    or not described. Left out, they follow from the tensors and attrs. `version` is the version of
    the domain's op set.
    """

    type: str
    name: str
    attrs: Mapping[str, Any]
    inputs: tuple[TensorDesc | None, ...] | None
    outputs: tuple[TensorDesc | None, ...] | None
    domain: str
    version: int | None

    def __init__(
        self,
        type: str,
        *,
        name: str = "",
        attrs: Mapping[str, Any] = _NO_ATTRS,
        inputs: Iterable[TensorDesc | None] | None = None,
        outputs: Iterable[TensorDesc | None] | None = None,
        domain: str = "ge",
        version: int | None = None,
    ) -> None:
        self.__dict__.update(
            type=type,
            name=name,
            attrs=MappingProxyType(_detached(attrs)) if attrs else _NO_ATTRS,
            inputs=None if inputs is None else _ports(inputs),
            outputs=None if outputs is None else _ports(outputs),
            domain=domain,
            version=version,
        )

    def input_desc(self, position: int) -> TensorDesc:
        """The description of an input. Declines if there is none."""
        inputs = self.inputs
        if inputs is None or position >= len(inputs) or (desc := inputs[position]) is None:
            raise NotChanged(f"needs a description of input {position}")
        return desc

    def output_desc(self, position: int = 0) -> TensorDesc | None:
        """The description of an output, or `None` if the kernel has to work it out."""
        outputs = self.outputs
        return outputs[position] if outputs and position < len(outputs) else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, ({**self.__dict__, "attrs": dict(self.attrs)},)

    def __repr__(self) -> str:
        plain = OpDesc(self.type).__dict__
        fields = {**self.__dict__, "attrs": dict(self.attrs)}
        given = "".join(
            f", {key}={value!r}" for key, value in fields.items() if value != plain[key]
        )
        return f"OpDesc({self.type!r}{given})"


def with_inputs(op: OpDesc, inputs: tuple[TensorDesc | None, ...]) -> OpDesc:
    """A copy of `op` with these input descriptions."""
    copy = object.__new__(OpDesc)
    fields = copy.__dict__
    fields.update(op.__dict__)
    fields["inputs"] = inputs
    return copy


def _restore(fields: dict[str, Any]) -> OpDesc:
    return OpDesc(**fields)


def _detached(attrs: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value[:] if type(value) is list else value for name, value in attrs.items()}


def _ports(descs: Iterable[TensorDesc | None]) -> tuple[TensorDesc | None, ...]:
    ports = tuple(descs)
    for desc in ports:
        if desc is not None and not isinstance(desc, TensorDesc):
            raise TypeError(f"a port is described by a TensorDesc, not by {desc!r:.80}")
    return ports


def _ints(values: Iterable[int]) -> list[int]:
    if isinstance(values, _TEXT):
        raise TypeError
    return list(map(index, values))


def _float(value: object) -> float:
    if not isinstance(value, int | float | np.integer | np.floating):
        raise TypeError
    return float(value)


def _floats(values: Iterable[object]) -> list[float]:
    if isinstance(values, _TEXT):
        raise TypeError
    return list(map(_float, values))


def _bool(value: object) -> bool:
    if value not in (0, 1):
        raise ValueError
    return bool(value)


def _tensor(value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError
    return value
