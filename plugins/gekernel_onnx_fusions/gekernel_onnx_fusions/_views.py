"""The Reshapes and Transposes that lie between a layer and what is fused into it."""

from math import prod

from gekernel_core import NotChanged
from gekernel_core.folding import Builder, Node, Value
from gekernel_onnx_fusions._values import VIEWS


def permutation(transpose: Node) -> list[int]:
    """The order of a Transpose's axes. By default it reverses them."""
    return list(transpose.attrs.get("perm", range(len(transpose.input(0).known_shape))[::-1]))


def behind_views(y: Value, build: Builder) -> tuple[Value, list[Node]]:
    """The value that views turn into `y`, and those views, last first."""
    views = []
    while view := build.match(y, *VIEWS):
        views.append(view)
        y = view.input(0)
    return y, views


def axis_before(axis: int, view: Node) -> int:
    """Which axis of a view's input this axis of its result is. Declines if none is."""
    old, new = view.input(0).known_shape, view.results[0].known_shape
    if axis < len(new):
        if view.type == "Transpose":
            return permutation(view)[axis]
        for at in reversed(range(len(old))):
            if old[at] == new[axis] and prod(old[at + 1 :]) == prod(new[axis + 1 :]):
                return at
    raise NotChanged("a view splits the channels, or merges them with another axis")


def with_views(y: Value, views: list[Node], build: Builder) -> Value:
    """Copies of the views, on a new value. Declines unless the old ones go."""
    for view in reversed(views):
        build.producer(view.results[0], view.type, single_use=True)
        y.name = view.input(0).name
        (result,) = build.copy(view, y, *view.inputs[1:])
        assert result is not None
        y = result
    return y
