"""Holds the shapes that a model records to those of a run."""

import ast
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gekernel_core.checking._comparison import Mismatch
from gekernel_core.checking._runnable import Feed, Input, Outputs, Shapes

_OPERATORS: dict[type, Callable[..., int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.USub: operator.neg,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {"min": min, "max": max}


def require_shapes(
    written: Shapes, run: Outputs, inputs: Sequence[Input], feed: Feed, *, trusting: bool
) -> None:
    """Raise `Mismatch` at the first tensor whose shape is not as written.

    A name stands for one size throughout. If `trusting`, nothing is claimed of a run with an empty
    tensor, or in which input dims of one name differ.
    """
    shapes = {name: run[name].tolist() for name in written}
    fed = _named_sizes(inputs, feed)
    sizes = {name: min(seen) for name, seen in fed.items() if len(seen) == 1}
    if trusting and (len(sizes) < len(fed) or any(0 in shape for shape in shapes.values())):
        return
    for tensor, dims in written.items():
        shape = shapes[tensor]
        fault = f"{tensor!r} has the shape {_format(shape)}, but is recorded as {_format(dims)}"
        if len(dims) != len(shape):
            raise Mismatch(fault)
        for dim, size in zip(dims, shape, strict=True):
            if isinstance(dim, str):
                if dim not in sizes:
                    sizes[dim] = _evaluated(dim, sizes, size)
                if sizes[dim] != size:
                    raise Mismatch(f"{fault}, where {dim} is {sizes[dim]}")
            elif dim not in (None, size):
                raise Mismatch(fault)


def _named_sizes(inputs: Sequence[Input], feed: Feed) -> dict[str, set[int]]:
    sizes: dict[str, set[int]] = {}
    for port in inputs:
        if isinstance(array := feed.get(port.name), np.ndarray):
            for dim, size in zip(port.dims or (), array.shape, strict=False):
                if isinstance(dim, str) and dim:
                    sizes.setdefault(dim, set()).add(size)
    return sizes


def _evaluated(text: str, sizes: Mapping[str, int], default: int) -> int:
    """The value of a formula over known names, and `default` for any other text."""

    def value(node: Any) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name):
                return sizes[name]
            case ast.UnaryOp(op, x):
                return _OPERATORS[type(op)](value(x))
            case ast.BinOp(x, op, y):
                return _OPERATORS[type(op)](value(x), value(y))
            case ast.Call(ast.Name(name), [_, _, *_] as arguments):
                return _FUNCTIONS[name](map(value, arguments))
        raise ValueError

    try:
        return value(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, KeyError, ZeroDivisionError, RecursionError):
        return default


def _format(dims: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"
