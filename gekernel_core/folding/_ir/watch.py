"""Tells whether code looks further than a node's op and what is known of its ports."""

from dataclasses import fields
from typing import Any, Self

from gekernel_core.folding._ir.graph import Node, Value

_OP = "type domain version attrs key inputs outputs bodies open_ended after"
_FACTS = "dtype shape constant elements contents declared device after replacement"


def _with_tripwires(plain: Any, allowed: str, *methods: str) -> type:
    """A subclass whose instances turn `plain` again at these methods, and at any other field."""

    def tripwire(slot: Any) -> property:
        def read(item: object) -> object:
            item.__class__ = plain
            return slot.__get__(item)

        return property(read, getattr(slot, "__set__", None))

    names = {field.name for field in fields(plain)}.difference(allowed.split())
    wires = {name: tripwire(getattr(plain, name)) for name in (*names, *methods)}
    return type(plain.__name__, (plain,), {"__slots__": (), **wires})


_WatchedNode = _with_tripwires(Node, _OP)
# A rule that hashes a value may keep a table of its own.
_WatchedValue = _with_tripwires(Value, _FACTS, "__hash__")


class Watch:
    """Within the block, reading a name, a producer, a record or the like trips it.

    The node and its values change class, and are not wrapped, since rules compare them with `is`.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._values = {*node.operands, *node.results}
        self.is_tripped = False

    def __enter__(self) -> Self:
        self._node.__class__ = _WatchedNode
        for value in self._values:
            value.__class__ = _WatchedValue
        return self

    def __exit__(self, *error: object) -> None:
        self.is_tripped = type(self._node) is Node or Value in map(type, self._values)
        self._node.__class__ = Node
        for value in self._values:
            value.__class__ = Value
