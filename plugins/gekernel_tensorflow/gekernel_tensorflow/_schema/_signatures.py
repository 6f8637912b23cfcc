"""An op's ports and attrs, which TensorFlow keeps in an OpDef and a GraphDef does not hold."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias, TypeVar

from tensorboard.compat.proto.node_def_pb2 import NodeDef
from tensorboard.compat.proto.types_pb2 import DataType

from gekernel_core.folding import Node
from gekernel_core.folding.shapes import Shape

DOMAIN = "tensorflow"
_MOST_OUTPUTS = 2**16

BY_OUTPUT = ("Switch", "RefSwitch", "_SwitchN", "_Recv", "_HostRecv", "PlaceholderWithDefault")
"""Waiting for one of these is not waiting for an output, which may be dead or be fed."""

_T = TypeVar("_T")
ShapeRule: TypeAlias = Callable[[Node], Shape | list[Shape | None] | None]


class Argument(NamedTuple):
    """One input or output of an op, or a list of them."""

    type_attr: str
    default: int
    """The `DT_*` number that holds without that attr, or 0."""
    is_list: bool
    count_attr: str
    """For a list of one type. Without it, `type_attr` lists the type of each."""

    @classmethod
    def parse(cls, text: str) -> "Argument":
        """From `attr`, `attr=DEFAULT` or `=TYPE`. A list adds `*` and its `count_attr`."""
        typed, star, count = text.partition("*")
        name, _, default = typed.partition("=")
        return cls(name, DataType.Value(f"DT_{default or 'INVALID'}"), bool(star), count)

    def types(self, proto: NodeDef) -> list[int]:
        """The `DT_*` number of each of its tensors at a node, or nothing if an attr is missing."""
        typed, counted = proto.attr.get(self.type_attr), proto.attr.get(self.count_attr)
        listed = [self.default] if typed is None else typed.list.type or [typed.type]
        count = int(not self.count_attr) if counted is None else counted.i
        return [*listed] * count if all(listed) and count <= _MOST_OUTPUTS else []


class Signature:
    """What a node must be for the op's rules to apply.

    Args:
        inputs: Each as `Argument.parse` reads it.
        outputs: Likewise.
        attrs: The other attrs that the rules allow for, since one that a later TensorFlow adds may
            change what the op means. `None` allows any.
        allocates: Whether the outputs never share memory with the inputs.
    """

    def __init__(self, inputs: str, outputs: str, attrs: str | None, allocates: bool) -> None:
        self.inputs = list(map(Argument.parse, inputs.split()))
        self.outputs = list(map(Argument.parse, outputs.split()))
        named = {n for a in (*self.inputs, *self.outputs) for n in (a.type_attr, a.count_attr)}
        self.attrs = None if attrs is None else {"T", *named, *attrs.split()}
        self.allocates = allocates
        self.rule: ShapeRule | None = None
        self._fixed = sum(not each.is_list for each in self.inputs)

    def fits(self, proto: NodeDef, input_count: int) -> bool:
        is_variadic = self._fixed < len(self.inputs)
        if input_count < max(self._fixed, 1) if is_variadic else input_count != self._fixed:
            return False
        if self.attrs and any(name not in self.attrs and name[:1] != "_" for name in proto.attr):
            return False
        return not self.outputs or bool(self.output_types(proto))

    def arguments(self, inputs: list[_T]) -> Iterator[tuple[Argument, list[_T]]]:
        """Each argument, with the inputs that belong to it."""
        length = (len(inputs) - self._fixed) // max(len(self.inputs) - self._fixed, 1)
        for argument in self.inputs:
            count = length if argument.is_list else 1
            yield argument, inputs[:count]
            inputs = inputs[count:]

    def output_types(self, proto: NodeDef) -> list[int]:
        """The `DT_*` number of each output, or nothing if an attr is missing."""
        found = [(each, each.types(proto)) for each in self.outputs]
        fit = all(len(types) == 1 or (types and each.is_list) for each, types in found)
        return [number for _, types in found for number in types] if fit else []
