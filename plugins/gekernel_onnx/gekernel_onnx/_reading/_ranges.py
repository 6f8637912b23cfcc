"""The ranges of named dims. ONNX's types cannot hold them, so a model's metadata states them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from onnx import ModelProto, StringStringEntryProto

from gekernel_core import FoldError
from gekernel_core.folding import DimRange, Options

_KEY = "gekernel.dim."
_ANY = DimRange()
_Shape = Sequence[int | str | None] | None


class Ranges:
    """Those that the user gives, within those that an earlier fold has relied on.

    Args:
        model: What is folded.
        options: The user's.
        shapes: For each input, its declared shape and the shape that it has now.
    """

    def __init__(
        self, model: ModelProto, options: Options, shapes: Iterable[tuple[_Shape, _Shape]]
    ) -> None:
        stated = _stated(model)
        pairs = [pair for old, new in shapes for pair in zip(old or (), new or (), strict=False)]
        for name, size in pairs:
            sizes = stated.get(name, _ANY) if isinstance(name, str) else _ANY
            if isinstance(size, int) and not sizes.admits(size):
                raise _beyond(name, size, sizes)
        self._pinned = {old for old, _ in pairs} - {new for _, new in pairs}
        given = {n: _within(n, r, stated.get(n, _ANY)) for n, r in options.ranges.items()}
        self.by_name = {n: r for n, r in (stated | given).items() if n not in self._pinned}

    def require_defaults_fit(self, model: ModelProto, inputs: Mapping[str, _Shape]) -> None:
        """A run that does not feed an input has the sizes of its default value."""
        for tensor in model.graph.initializer if self.by_name else ():
            for dim, size in zip(inputs.get(tensor.name) or (), tensor.dims, strict=False):
                if isinstance(dim, str) and not (sizes := self.by_name.get(dim, _ANY)).admits(size):
                    raise FoldError(
                        f"the default value of {tensor.name!r} has {dim}={size}, which is outside "
                        f"{sizes}; widen the range, or drop the default with --input"
                    )

    def state_in(self, model: ModelProto) -> None:
        """Write the ranges into the model's metadata, in place of any older ones."""
        replaced = {f"{_KEY}{name}" for name in (*self.by_name, *self._pinned)}
        entries = [entry for entry in model.metadata_props if entry.key not in replaced]
        for name, sizes in sorted(self.by_name.items()):
            entries.append(StringStringEntryProto(key=_KEY + name, value=str(sizes)))
        model.ClearField("metadata_props")
        model.metadata_props.extend(entries)

    def notes(self) -> Iterator[str]:
        if listed := " ".join(f"{name}={sizes}" for name, sizes in self.by_name.items()):
            yield f"The output holds only for {listed}, as its metadata says. No runtime checks it."


def _stated(model: ModelProto) -> dict[str, DimRange]:
    stated = {}
    for entry in model.metadata_props:
        if isinstance(entry.key, str) and entry.key.startswith(_KEY):
            sizes = DimRange.parse(str(entry.value))
            if sizes is None or not sizes.admits(sizes.least):
                raise FoldError(
                    f"the model's metadata {entry.key!r} is not a range such as 1..512; correct "
                    "it, or fold the original model"
                )
            stated[entry.key.removeprefix(_KEY)] = sizes
    return stated


def _within(name: str, given: DimRange, stated: DimRange) -> DimRange:
    """An end that the user leaves open stays as it is stated."""
    sizes = DimRange(given.least or stated.least, stated.most if given.most is None else given.most)
    if not all(end is None or stated.admits(end) for end in sizes):
        raise _beyond(name, given, stated)
    return sizes


def _beyond(name: object, wanted: int | DimRange, stated: DimRange) -> FoldError:
    return FoldError(
        f"the model was folded for {name}={stated}, so it may be wrong for {name}={wanted}; stay "
        "within that range, or fold the original model"
    )
