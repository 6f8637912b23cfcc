"""Finds the Casts through which onnxruntime would infer a wrong size.

When it loads a model, it follows a static Shape's numbers as if no Cast changed them, not even one
to bool.
"""

from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._schema import _opsets

_FOLLOWED_SINCE = 13
_MEASURING = frozenset({"Shape", "Size"})
_FOLLOWED = frozenset(
    {"Add", "Cast", "Concat", "Gather", "Mul", "Slice", "Squeeze", "Sub", "Unsqueeze"}
)


def misread_casts(graph: Graph, skips_ops: bool) -> list[Node]:
    """Those that narrow dims which a runtime may take as static, and which are widened again.

    Where the fold `skips_ops`, a runtime may know any dim better.
    """
    # For each value that a runtime may follow, the narrowing Casts that it came through.
    followed: dict[Value, set[Node]] = {}
    misread: set[Node] = set()
    for node in graph.all_nodes():
        if node.type in _MEASURING and _is_inferred(node):
            if skips_ops or _is_static(node.input(0)):
                followed[node.results[0]] = set()
        elif followed and node.type in _FOLLOWED and _is_inferred(node):
            computed = [value for value in node.operands if value.constant is None]
            if not (computed and all(value in followed for value in computed)):
                continue
            casts = {cast for value in computed for cast in followed[value]}
            result = node.results[0]
            is_cast = node.type == "Cast"
            if is_cast and not _is_wide(result):
                followed[result] = casts or {node}
            elif is_cast and casts:
                misread |= casts
            else:
                followed[result] = casts
    return [node for node in graph.all_nodes() if node in misread] if misread else []


def _is_inferred(node: Node) -> bool:
    return _opsets.is_well_formed(node) and (node.version or 0) >= _FOLLOWED_SINCE


def _is_static(value: Value) -> bool:
    return value.shape is not None and all(isinstance(dim, int) for dim in value.shape)


def _is_wide(value: Value) -> bool:
    return value.dtype is not None and value.dtype.kind in "iuf" and value.dtype.itemsize >= 4
