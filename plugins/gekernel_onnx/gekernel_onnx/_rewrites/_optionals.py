"""Sees through optionals that are known to be filled or empty."""

from gekernel_core import NotChanged
from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._rewrites._builder import Builder


def has_element(node: Node, build: Builder) -> Graph:
    return build.giving(build.constant(_content(node, build) is not None))


def element(node: Node, build: Builder) -> Graph | None:
    content = _content(node, build)
    return None if content is None else build.giving(content)


def _content(node: Node, build: Builder) -> Value | None:
    """What the node's input holds. Only a tensor has a shape, and it stands for itself."""
    x = node.optional(0)
    if x is None or x.shape is not None:
        return x
    if wrapper := build.producer(x, "Optional"):
        return wrapper.optional(0)
    raise NotChanged
