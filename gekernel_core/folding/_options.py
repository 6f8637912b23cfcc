"""The user's choices, as the folder and the front ends see them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from math import inf
from numbers import Integral, Real
from os import PathLike
from pathlib import Path
from typing import Any

from gekernel_core._errors import FoldError
from gekernel_core._types.dim_range import DimRange
from gekernel_core._types.dtypes import Array, DType
from gekernel_core.folding._pins import Declared, Pins


def _unseen(stage: str, done: int, total: int) -> None:
    pass


@dataclass(frozen=True, kw_only=True)
class Options:
    """The keywords of `fold`. A front end refuses those that its format cannot honour."""

    outputs: Sequence[str] = ()
    """Keep only these tensors, as the outputs, and what they need."""
    inputs: Sequence[str] = ()
    """Make these tensors inputs, and cut off what computed them."""
    values: Mapping[str, Any] = field(default_factory=dict)
    """Make these inputs constants. `value_for` gives each as an array."""
    input_shapes: Mapping[str, Sequence[int | str | None]] = field(default_factory=dict)
    """Pin inputs to these shapes. `None` or a name keeps a dim dynamic; -1 becomes `None`."""
    dims: Mapping[str, int | DimRange] = field(default_factory=dict)
    """Pin named dims to these sizes, or bound them by pairs such as `(1, 512)` or `(1, None)`."""
    trust_shapes: bool = False
    """Take input dims that share a name as equal, and believe the shapes of ops without a rule."""
    write_shapes: bool = True
    """Record the dtype and shape of each tensor in the output, if the format has such records."""
    formulas: bool = False
    """Record a dim as a formula, such as `past + seq`, which some runtimes refuse."""
    max_growth: int | None = None
    """The bytes by which the model may grow; by default 1% plus 64 KiB."""
    freeze_defaults: bool = False
    """Treat the inputs that have a default value as constants."""
    keep_functions: bool = False
    """Leave calls of local functions as they are."""
    skip_ops: Collection[str] = ()
    """Leave nodes of these op types as they are."""
    avoid_ops: Collection[str] = ()
    """The output has none of these ops, each `Type` or `domain::Type`. They are expanded."""
    supported_ops: Collection[str] | None = None
    """The output has only these ops, and constants."""
    skip_rules: Collection[str] = ()
    """Do without the rewrites, shape rules and lowerings of these names."""
    trace: Collection[str] = ()
    """Report what the rules of these names made of each node that they tried."""
    fuse: bool = False
    """Also run the rewrites that may change rounding, which are the group "fuse"."""
    unroll_loops: bool = False
    """Unroll the loops of a known trip count, which is the group "unroll"."""
    assume_finite: bool = False
    """Remove the guards against an activation that is NaN, which is the group "finite"."""
    groups: Collection[str] = ()
    """Also run the rewrites of these optional groups. It takes in the three above."""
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
    check_libraries: Collection[str | PathLike[str]] = ()
    """Custom op libraries for the runtime that checks. They imply the check."""
    check_timeout: float = 60
    """The seconds that the check allows the runtime for each load or run of the original."""
    find_blockers: bool = True
    """Fill in the report's `blockers`, which takes an analysis of the whole graph."""
    progress: Callable[[str, int, int], None] = _unseen
    """Called now and then with a stage's name, the work done and the work in all."""

    def __post_init__(self) -> None:
        for name in ("outputs", "inputs", "skip_ops", "skip_rules", "trace", "groups"):
            given = getattr(self, name) or ()
            object.__setattr__(self, name, (given,) if isinstance(given, str) else tuple(given))
        flags = {"fuse": self.fuse, "unroll": self.unroll_loops, "finite": self.assume_finite}
        groups = (*self.groups, *(group for group, is_set in flags.items() if is_set))
        object.__setattr__(self, "groups", tuple(dict.fromkeys(groups)))
        shapes = {name: _shape(name, shape) for name, shape in (self.input_shapes or {}).items()}
        dims = {name: _size_or_range(name, given) for name, given in (self.dims or {}).items()}
        object.__setattr__(self, "input_shapes", shapes)
        object.__setattr__(self, "dims", dims)
        self._settle_target()
        self._settle_values()
        self._settle_check()
        if self.max_growth is not None:
            _size(self.max_growth, "the growth limit")

    def _settle_target(self) -> None:
        object.__setattr__(self, "avoid_ops", _op_names("avoid_ops", self.avoid_ops or ()))
        if self.supported_ops is not None:
            if not (supported := _op_names("supported_ops", self.supported_ops)):
                raise FoldError("the list of supported ops is empty; name the target's ops in it")
            object.__setattr__(self, "supported_ops", supported)

    def _settle_values(self) -> None:
        if not isinstance(self.values, Mapping | None):
            raise FoldError(
                f"values must be a dict by input name, not a {type(self.values).__name__}"
            )
        values = dict(self.values or {})
        for name, value in values.items():
            if isinstance(value, PathLike):
                from gekernel_core.folding._values import read_value

                values[name] = read_value(name, value)
        object.__setattr__(self, "values", values)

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
        self._settle_libraries()
        implied = bool(self.check_libraries) or any(
            each is not None for each in (self.feeds, self.rtol, self.atol)
        )
        object.__setattr__(self, "check", self.check or implied)

    @property
    def ranges(self) -> dict[str, DimRange]:
        """Those of `dims` that stay dynamic."""
        return {name: each for name, each in self.dims.items() if isinstance(each, DimRange)}

    def _settle_libraries(self) -> None:
        given = self.check_libraries or ()
        libraries = (given,) if isinstance(given, str | PathLike) else tuple(given)
        for library in libraries:
            if not (isinstance(library, str | PathLike) and Path(library).is_file()):
                raise FoldError(f"--check-library: there is no file {library}; check the path")
        # A loader would look for a bare name on its own search path.
        object.__setattr__(self, "check_libraries", tuple(Path(p).absolute() for p in libraries))

    def pinned(self, inputs: Mapping[str, Declared]) -> dict[str, Declared]:
        """The inputs' shapes with `input_shapes` and `dims` applied, or a `FoldError`.

        A dim is a size, a name or `None`; a shape of `None` is an unknown rank. A dim that stays
        dynamic keeps its name, and takes the user's only if it has none.
        """
        return Pins(inputs, self.input_shapes, self.dims).shapes

    def pin_notes(self, inputs: Mapping[str, Declared]) -> list[str]:
        """Notes on what `pinned` does to the inputs that `input_shapes` does not name."""
        return list(Pins(inputs, self.input_shapes, self.dims).notes())

    def allowance(self, nbytes: int) -> int:
        """The bytes that a model of `nbytes` may grow by: `max_growth`, or 1% plus 64 KiB."""
        return nbytes // 100 + 2**16 if self.max_growth is None else self.max_growth

    def value_for(self, name: str, dtype: DType, shape: Declared) -> Array:
        """The entry of `values` for an input, as an array that the input could be fed.

        Text is read as the command line's is, one element fills a static shape, and floats are
        rounded to the dtype.

        Args:
            name: A key of `values`.
            dtype: The input's.
            shape: The input's, as `pinned` gives it.

        Raises:
            FoldError: The value has another shape, or the dtype cannot hold it.
        """
        from gekernel_core.folding._values import fitted_value

        return fitted_value(name, self.values[name], dtype, shape)


def _op_names(keyword: str, given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str)
    names = tuple(given) if is_list else (given,)
    if not all(isinstance(name, str) for name in names):
        raise FoldError(f"{keyword} must be a list of op types, not {given!r:.80}")
    return names


def _shape(name: str, shape: Any) -> tuple[int | str | None, ...]:
    if isinstance(shape, str | bytes) or not isinstance(shape, Iterable):
        raise FoldError(f"the shape of input {name!r} must be a list of dims, not {shape!r}")
    return tuple(_dim(dim, f"each static dim of input {name!r}") for dim in shape)


def _dim(dim: object, what: str) -> int | str | None:
    if dim is None or (isinstance(dim, Integral | str) and dim in (-1, "-1", "?", "")):
        return None
    return dim if isinstance(dim, str) and not dim.isdecimal() else _size(dim, what)


def _size_or_range(name: str, given: object) -> int | DimRange:
    if isinstance(given, Integral):
        return _size(given, f"dim {name!r}")
    sizes = DimRange.of(name, given)
    return sizes.least if sizes.least == sizes.most else sizes


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _size(value: object, what: str) -> int:
    if not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
        raise FoldError(f"{what} must be a whole number from 0 to 2**63 - 1, not {value!r}")
    return int(value)
