"""What the families share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from gekernel_core import NotChanged, OpSet, guards
from gekernel_core.folding import Builder, Evaluator, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_tensorflow._schema._signatures import DOMAIN, ShapeRule, Signature

_Rule = TypeVar("_Rule", bound=ShapeRule)


class Family(OpSet):
    """Rules, with the signatures that a GraphDef does not hold."""

    def __init__(self, *, pure: bool = True) -> None:
        super().__init__(DOMAIN)
        self.signatures: dict[str, Signature] = {}
        self._is_pure = pure

    def declare(
        self, names: str, inputs: str, outputs: str = "T", attrs: str = "", allocates: bool = False
    ) -> Callable[[_Rule], _Rule]:
        """Declare ops with a `Signature`, and give a decorator for their shape rule, if any."""
        types = names.split()
        signature = Signature(inputs, outputs, attrs if self._is_pure else None, allocates)
        self.signatures.update(dict.fromkeys(types, signature))
        if self._is_pure:
            self.pure(*types)

        def add(rule: _Rule) -> _Rule:
            signature.rule = rule
            # The attrs give the dtypes.
            return self.shape(*types, dtype=lambda node: None)(rule)

        return add


def same(node: Node) -> Shape | None:
    return node.input(0).shape


def scalar(node: Node) -> Shape:
    return ()


def vectors(node: Node) -> list[Shape | None]:
    return [shapes.unknown(1) for _ in node.outputs]


def from_input(node: Node, position: int = 0) -> Shape:
    """The shape that an input holds as its elements."""
    return shapes.sizes(node.input(position).dims)


def broadcast(node: Node) -> Shape:
    return shapes.broadcast(*(value.known_shape for value in node.operands))


def one(value: Value) -> int:
    """An integer that may be written as a scalar or as a vector of one."""
    ints = value.ints
    if len(ints) != 1:
        raise NotChanged(f"needs one integer, got {len(ints)}")
    return ints[0]


def is_float(value: Value) -> bool:
    return guards.kind(value.known_dtype) == "float"


def is_known(value: Value) -> bool:
    return value.constant is not None or value.elements is not None


def require_normal(node: Node) -> None:
    """TensorFlow reads a subnormal number as 0 on most CPUs, but not on all devices."""
    for value in node.operands if node.has_only_constants else ():
        dtype = value.known_dtype
        if is_float(value) and dtype.itemsize > 1 and dtype != np.float16:
            smallest = np.finfo(np.float64 if dtype.itemsize == 8 else np.float32).smallest_normal
            bits = np.dtype(f"u{dtype.itemsize}")
            # Without the sign and less one, which makes 0 the largest.
            sizes = (value.array.reshape(-1).view(bits) << 1) - 1
            limit = (np.array([smallest], dtype).view(bits) << 1) - 1
            if sizes.size and sizes.min() < limit[0]:
                raise NotChanged("an input holds subnormal numbers, which some devices read as 0")


def require_wide_totals(node: Node) -> None:
    if is_float(node.input(0)) and node.input(0).known_dtype.itemsize < 4:
        raise NotChanged("the precision of a 16-bit total depends on the device")


def as_it_is(node: Node, ge: Evaluator, **attrs: object) -> list[Value]:
    """The lowering of an op that means what the `ge` op of its name does, integer attrs too."""
    own = {name: node.attrs[name] for name in node.attrs if not name.startswith("_")}
    attrs |= {name: value for name, value in own.items() if isinstance(value, int)}
    return ge.run_all(node.type, *node.operands, **attrs)


def index_constant(build: Builder, ints: list[int], name: str) -> Value:
    """A constant that is 32 bits wide if it can be, as TensorFlow writes shapes and axes."""
    fits = all(abs(each) < 2**31 for each in ints)
    return build.constant(np.array(ints, np.int32 if fits else np.int64), name)
