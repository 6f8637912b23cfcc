"""Applies `--input-shape` and `--dim` to the declared shapes of a model's inputs."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from gekernel_core._errors import FoldError, listing, suggestion
from gekernel_core._types.dim_range import DimRange

_Dim: TypeAlias = int | str | None
Declared: TypeAlias = Sequence[_Dim] | None
"""Sizes, names and `None` for unnamed dims; or `None` for an unknown rank."""


class Pins:
    """An input in `typed` gets what was typed. The others follow by the names of their dims."""

    def __init__(
        self,
        inputs: Mapping[str, Declared],
        typed: Mapping[str, Sequence[_Dim]],
        dims: Mapping[str, int | DimRange],
    ) -> None:
        _require_fit(inputs, typed)
        self._dims = dims
        self._others = {name: shape for name, shape in inputs.items() if name not in typed}
        self._shared = {dim for shape in self._others.values() for dim in shape or ()}
        self._given: dict[_Dim, set[int | None]] = defaultdict(set)
        """For a dim's name, the sizes that the typed shapes give it; `None` for a dynamic one."""
        self.shapes = dict(inputs)
        for name, shape in typed.items():
            pairs = zip(inputs[name] or [None] * len(shape), shape, strict=True)
            self.shapes[name] = [self._typed(own, given) for own, given in pairs]
        for name in sorted(dims.keys() - self._shared):
            self._require_effect(name, inputs)
        for name, declared in self._others.items():
            self.shapes[name] = declared and list(map(self._following, declared))

    def notes(self) -> Iterator[str]:
        """What the typed shapes did, or could not do, to the other inputs."""
        for dim in self._given:
            names = [repr(name) for name, shape in self._others.items() if dim in (shape or ())]
            if not names or dim in self._dims:
                continue
            if isinstance(size := self._following(dim), int):
                yield f"--input-shape also pins the dim {dim!r} to {size} in {listing(names)}."
            elif len(self._given[dim]) > 1:
                yield (
                    f"--input-shape gives the dim {dim!r} different sizes, so it stays dynamic in "
                    f"{listing(names)}. To pin it there, give those shapes too."
                )

    def _typed(self, own: _Dim, given: _Dim) -> _Dim:
        name = given if own is None else own
        if not isinstance(name, str):
            return name
        size = given if isinstance(given, int) else None
        # A dim that was typed as dynamic stays so, unless `dims` can only mean this one.
        if size is None and (given == name or name not in self._shared):
            size = self._pin(name)
        self._given[name].add(size)
        return name if size is None else size

    def _pin(self, name: str) -> int | None:
        size = self._dims.get(name)
        return size if isinstance(size, int) else None

    def _following(self, dim: _Dim) -> _Dim:
        if dim in self._dims:
            return dim if (pin := self._pin(str(dim))) is None else pin
        size, *others = self._given.get(dim, [None])
        return dim if others or size is None else size

    def _require_effect(self, name: str, inputs: Mapping[str, Declared]) -> None:
        if name not in self._given:
            raise FoldError(f"--dim: no input has a dim named {name!r}; {_known_inputs(inputs)}")
        wanted, given = self._dims[name], self._given[name]
        if isinstance(wanted, DimRange):
            if not any(size is None or wanted.admits(size) for size in given):
                raise FoldError(f"--input-shape pins the dim {name!r} outside {wanted}; drop one")
        elif wanted not in given:
            choices = sorted(each for each in (wanted, *given) if each is not None)
            raise FoldError(f"the dim {name!r} is pinned to {choices}; choose one size")


def _require_fit(inputs: Mapping[str, Declared], typed: Mapping[str, Sequence[_Dim]]) -> None:
    for name, shape in typed.items():
        if name not in inputs:
            raise FoldError(
                f"--input-shape: there is no input {name!r}; {_known_inputs(inputs)}."
                + suggestion(name, inputs)
            )
        declared, misfit = inputs[name], f"--input-shape: {_formatted(name, shape)} does not fit"
        if declared is not None and len(declared) != len(shape):
            raise FoldError(f"{misfit}: it takes {len(declared)} dim(s); {_known_inputs(inputs)}")
        for axis, (dim, size) in enumerate(zip(declared or (), shape, strict=False)):
            if isinstance(dim, int) and dim != size:
                raise FoldError(
                    f"{misfit}: a node may have the size {dim} built in for dim {axis}. Keep that "
                    "size, since only an input that an ONNX model is still fed can change; "
                    + _known_inputs(inputs)
                )


def _known_inputs(inputs: Mapping[str, Declared]) -> str:
    return "the inputs are " + (", ".join(map(_formatted, inputs, inputs.values())) or "none")


def _formatted(name: str, shape: Declared) -> str:
    dims = ["..."] if shape is None else ["?" if dim is None else str(dim) for dim in shape]
    return f"{name!r} [{', '.join(dims)}]"
