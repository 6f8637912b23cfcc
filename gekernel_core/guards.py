"""The checks that most kernels begin with. Each declines with a reason that names the input.

Pass `error=ParamInvalid` where a failed check means that the op is malformed.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import TypeAlias, get_args

from gekernel_core._errors import NotChanged, ParamInvalid
from gekernel_core._types.dtypes import DType, DTypeLike, Kind, as_dtype, kind
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc

__all__ = [
    "arity",
    "axes",
    "axis",
    "broadcast",
    "dtype",
    "ints",
    "kind",
    "rank",
    "same_dtype",
    "shape",
]

_Error: TypeAlias = type[NotChanged] | type[ParamInvalid]
_Shape: TypeAlias = tuple[int | None, ...]
_KINDS = get_args(Kind)


def arity(
    op: OpDesc,
    inputs: Sequence[Tensor | TensorDesc | None],
    count: int,
    *,
    optional: int | None = 0,
    outputs: int | None = 1,
    error: _Error = NotChanged,
) -> None:
    """Require `count` inputs, up to `optional` further ones, and `outputs` outputs.

    `None` stands for any number.
    """
    given = len(inputs)
    if given < count or (optional is not None and given > count + optional):
        most = " or more" if optional is None else f" to {count + optional}" if optional else ""
        raise error(f"takes {count}{most} input(s), got {given}")
    descs = op.inputs
    if descs is not None:
        if len(descs) != given:
            raise error(f"got {given} input(s), but the op describes {len(descs)}")
        for position in range(given if optional is None else count):
            if descs[position] is None and inputs[position] is None:
                raise NotChanged(f"needs input {position}, or at least its description")
    if outputs is not None and op.outputs is not None and len(op.outputs) != outputs:
        raise error(f"has {outputs} output(s), but the op describes {len(op.outputs)}")


def dtype(
    x: Tensor | TensorDesc, *allowed: DTypeLike, name: str = "the input", error: _Error = NotChanged
) -> DType:
    """The dtype of `x`, if `allowed` has its name ("int32") or its kind.

    The kinds are "bool", "int", "uint", "float", "complex" and "string".
    """
    found: DType = x.array.dtype if isinstance(x, Tensor) else x.dtype
    if not _is_among(found, allowed):
        raise error(f"{name} must be {' or '.join(map(_dtype_name, allowed))}, got {found}")
    return found


def same_dtype(xs: Sequence[Tensor | TensorDesc], *, error: _Error = NotChanged) -> DType:
    """The dtype that all of `xs` share."""
    dtypes: list[DType] = [x.array.dtype if isinstance(x, Tensor) else x.dtype for x in xs]
    if dtypes.count(dtypes[0]) != len(dtypes):
        raise error(f"the inputs must share a dtype, got {', '.join(map(str, dtypes))}")
    return dtypes[0]


def rank(
    x: Tensor | TensorDesc, *allowed: int, name: str = "the input", error: _Error = NotChanged
) -> int:
    """The rank of `x`, if it is known and, where any are given, among `allowed`."""
    dims = x.array.shape if isinstance(x, Tensor) else x.shape
    if dims is None:
        raise NotChanged(f"the rank of {name} is unknown")
    if allowed and len(dims) not in allowed:
        raise error(f"{name} must have rank {' or '.join(map(str, allowed))}, got {len(dims)}")
    return len(dims)


def ints(x: Tensor | None, *, name: str = "the input", error: _Error = NotChanged) -> list[int]:
    """The elements of an integer vector. A scalar reads as one element."""
    if x is None:
        raise NotChanged(f"the value of {name} is unknown")
    array = x.array
    if array.ndim > 1 or array.dtype.kind not in "iu":
        raise error(f"{name} must be a vector of integers, got {x.desc}")
    elements: list[int] = array.tolist() if array.ndim else [array.item()]
    return elements


def shape(
    x: Tensor | None, *, name: str = "the shape", error: _Error = NotChanged
) -> tuple[int, ...]:
    """The shape that an integer vector spells. No dim may be negative."""
    dims = ints(x, name=name, error=error)
    if dims and min(dims) < 0:
        raise error(f"{name} has a negative dim: {dims}")
    return tuple(dims)


def axis(
    x: Tensor | int | None, rank: int, *, name: str = "the axis", error: _Error = NotChanged
) -> int:
    """One axis of a tensor of this rank, counted from the front."""
    if x is None or isinstance(x, Tensor):
        found = ints(x, name=name, error=error)
        if len(found) != 1:
            raise error(f"{name} must be one integer, got {len(found)}")
        x = found[0]
    if not -rank <= x < rank:
        raise error(f"{name} is {x}, out of range for rank {rank}")
    return x % rank


def axes(
    x: Tensor | Iterable[int] | None,
    rank: int,
    *,
    name: str = "the axes",
    error: _Error = NotChanged,
) -> tuple[int, ...]:
    """Distinct axes of a tensor of this rank, counted from the front, in the order given."""
    given = ints(x, name=name, error=error) if x is None or isinstance(x, Tensor) else list(x)
    found = tuple([each % rank for each in given if -rank <= each < rank])
    if len(set(found)) != len(given):
        raise error(f"{name} must be distinct and within rank {rank}, got {given}")
    return found


def broadcast(first: _Shape, second: _Shape, *, error: _Error = NotChanged) -> _Shape:
    """The shape that two shapes broadcast to, as in numpy. `None` is an unknown dim."""
    if first == second or not second:
        return first
    longer, shorter = (second, first) if len(first) < len(second) else (first, second)
    dims = list(longer)
    for position, dim in enumerate(shorter, len(longer) - len(shorter)):
        other = dims[position]
        if other == 1 or (other is None and dim != 1):
            dims[position] = dim
        elif dim not in (1, other, None):
            raise error(f"the shapes {list(first)} and {list(second)} do not broadcast")
    return tuple(dims)


@cache  # A dtype's name is slow to ask for, and a kernel asks the same on every call.
def _is_among(found: DType, allowed: tuple[DTypeLike, ...]) -> bool:
    return not {kind(found), found.name}.isdisjoint(map(_dtype_name, allowed))


def _dtype_name(allowed: DTypeLike) -> str:
    """The name of a kind or of a dtype."""
    if not isinstance(allowed, str):
        return as_dtype(allowed).name
    # A name that this numpy does not know matches nothing.
    with suppress(TypeError):
        return allowed if allowed in _KINDS else as_dtype(allowed).name
    return allowed
