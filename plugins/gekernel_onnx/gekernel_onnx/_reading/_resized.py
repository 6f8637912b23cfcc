"""The static dims of a model's inputs that `--input-shape` changes."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import NamedTuple

from onnx import ValueInfoProto

from gekernel_core.folding import Options
from gekernel_onnx._schema import _ports


class Resized(NamedTuple):
    """One such dim. A dynamic one is `new` by its name, or `None`."""

    input: str
    axis: int
    old: int
    new: int | str | None

    def __str__(self) -> str:
        new = self.new if isinstance(self.new, int) else "any size"
        return f"dim {self.axis} of {self.input!r} from {self.old} to {new}"


def resized_dims(ports: Sequence[ValueInfoProto], options: Options) -> Iterator[Resized]:
    for name, declared in _ports.declared_shapes(ports).items():
        typed = options.input_shapes.get(name, ())
        if declared and len(declared) == len(typed) and name not in options.values:
            for axis, (old, new) in enumerate(zip(declared, typed, strict=True)):
                pin = options.dims.get(new) if isinstance(new, str) else None
                if isinstance(old, int) and old != new:
                    yield Resized(name, axis, old, pin if isinstance(pin, int) else new)


def without_sizes(port: ValueInfoProto, axes: Sequence[int]) -> ValueInfoProto:
    """A copy that declares no static size at these axes."""
    port = deepcopy(port)
    for axis, dim in enumerate(port.type.tensor_type.shape.dim):
        if axis in axes:
            dim.ClearField("dim_value")
    return port


def opened(ports: Sequence[ValueInfoProto], dims: Sequence[Resized]) -> list[ValueInfoProto]:
    """The ports with these dims dynamic, so that they can be pinned like any other."""
    return [without_sizes(p, [dim.axis for dim in dims if dim.input == p.name]) for p in ports]


def at_old_sizes(
    ports: Sequence[ValueInfoProto], options: Options
) -> dict[str, list[int | str | None]]:
    """The typed shapes of these ports, without the changes to static dims."""
    typed = options.input_shapes
    shapes = {port.name: list(typed[port.name]) for port in ports if port.name in typed}
    for dim in resized_dims(ports, options):
        shapes[dim.input][dim.axis] = dim.old
    return shapes
