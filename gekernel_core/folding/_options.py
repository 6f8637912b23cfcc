"""The user's choices, as the folder and the front ends see them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from os import PathLike
from typing import Any, TypeAlias

from gekernel_core._errors import FoldError

_Declared: TypeAlias = Sequence[int | str | None] | None


def _unseen(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `fold`. A front end refuses those that its format cannot honour."""

    outputs: Sequence[str] = ()
    """Keep only these outputs and what they need."""
    input_shapes: Mapping[str, Sequence[int]] = field(default_factory=dict)
    """Pin inputs to these shapes."""
    dims: Mapping[str, int] = field(default_factory=dict)
    """Pin named dims to these sizes."""
    trust_shapes: bool = False
    """Take input dims that share a name as equal, and believe the shapes of ops without a rule."""
    write_shapes: bool = True
    """Record the dtype and shape of each tensor in the output, if the format has such records."""
    max_growth: int | None = None
    """The bytes by which the model may grow; by default 1% plus 64 KiB."""
    freeze_defaults: bool = False
    """Treat the inputs that have a default value as constants."""
    keep_functions: bool = False
    """Leave calls of local functions as they are."""
    skip_ops: Collection[str] = ()
    """Leave nodes of these op types as they are."""
    fuse: bool = False
    """Also run the rewrites that may change rounding, which are the group "fuse"."""
    unroll_loops: bool = False
    """Unroll the loops of a known trip count, which is the group "unroll"."""
    groups: Collection[str] = ()
    """Also run the rewrites of these optional groups. It takes in the two above."""
    strict: bool = False
    """Stop at a malformed node or a kernel that fails."""
    external_data: bool = False
    """Write the weights to a file beside the model."""
    check: bool = False
    """Run both models and compare their outputs before the target is replaced."""
    feeds: str | PathLike[str] | Mapping[str, Any] | None = None
    """Inputs for the check, which it implies: an .npz file, or arrays by name."""
    rtol: float | None = None
    """Floats must agree within `atol + rtol * abs(expected)`. It implies the check."""
    atol: float | None = None
    """See `rtol`. By default both follow from the model."""
    check_timeout: float = 60
    """The seconds that the check allows the runtime for each load or run of the original."""
    progress: Callable[[str, int, int], None] = _unseen
    """Called now and then with a stage's name, the work done and the work in all."""

    def __post_init__(self) -> None:
        for name in ("outputs", "skip_ops", "groups"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        groups = (*self.groups, *["fuse"] * bool(self.fuse), *["unroll"] * bool(self.unroll_loops))
        object.__setattr__(self, "groups", tuple(dict.fromkeys(groups)))
        shapes = {
            name: tuple(_size(dim, f"each dim of input {name!r}") for dim in shape)
            for name, shape in (self.input_shapes or {}).items()
        }
        dims = {name: _size(size, f"dim {name!r}") for name, size in (self.dims or {}).items()}
        object.__setattr__(self, "input_shapes", shapes)
        object.__setattr__(self, "dims", dims)
        self._settle_check()
        if self.max_growth is not None:
            _size(self.max_growth, "the growth limit")

    def _settle_check(self) -> None:
        if not isinstance(self.feeds, str | PathLike | Mapping | None):
            raise FoldError(
                "feeds must be the path of an .npz file or a dict of arrays by input name, not a "
                f"{type(self.feeds).__name__}"
            )
        for name in ("rtol", "atol"):
            if (given := getattr(self, name)) is not None:
                if not (_is_number(given) and 0 <= given < inf):
                    raise FoldError(f"--{name} must be a finite number from 0 up, not {given!r}")
                object.__setattr__(self, name, float(given))
        if not (_is_number(seconds := self.check_timeout) and seconds > 0):
            raise FoldError(f"--check-timeout must be a number of seconds above 0, not {seconds!r}")
        object.__setattr__(self, "check_timeout", float(seconds))
        implied = any(each is not None for each in (self.feeds, self.rtol, self.atol))
        object.__setattr__(self, "check", self.check or implied)

    def pinned(self, inputs: Mapping[str, _Declared]) -> dict[str, _Declared]:
        """The inputs' shapes with `input_shapes` and `dims` applied, or a `FoldError`.

        A dim is a size, a name or `None`; a shape of `None` is an unknown rank.
        """
        listing = "the inputs are " + (", ".join(map(_spelled, inputs, inputs.values())) or "none")
        named = {dim for shape in inputs.values() for dim in shape or () if isinstance(dim, str)}
        for name in sorted(self.dims.keys() - named):
            raise FoldError(f"--dim: no input has a dim named {name!r}; {listing}")
        sizes: dict[object, int] = dict(self.dims.items())
        for name, shape in self.input_shapes.items():
            if name not in inputs:
                raise FoldError(f"--input-shape: there is no input {name!r}; {listing}")
            declared = inputs[name]
            pairs = list(zip(declared or (), shape, strict=False))
            if (declared is not None and len(declared) != len(shape)) or any(
                isinstance(dim, int) and dim != size for dim, size in pairs
            ):
                raise FoldError(f"--input-shape: {list(shape)} does not fit {name!r}; {listing}")
            for dim, size in pairs:
                if dim in named and sizes.setdefault(dim, size) != size:
                    choices = sorted([sizes[dim], size])
                    raise FoldError(f"the dim {dim!r} is pinned to {choices}; choose one size")
        shapes = {
            name: shape and [sizes.get(d, d) for d in shape] for name, shape in inputs.items()
        }
        return {**shapes, **self.input_shapes}


def _spelled(name: str, shape: _Declared) -> str:
    dims = ["..."] if shape is None else ["?" if dim is None else str(dim) for dim in shape]
    return f"{name!r} [{', '.join(dims)}]"


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _size(value: object, what: str) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
        raise FoldError(f"{what} must be a whole number from 0 to 2**63 - 1, not {value!r}")
    return int(value)
