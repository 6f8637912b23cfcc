"""Replaces nodes by simpler ones. No rewrite touches float arithmetic or needs another op set."""

from collections.abc import Callable

from gekernel_core import NotChanged
from gekernel_core.folding import Graph, Node, Options
from gekernel_onnx import _opsets
from gekernel_onnx._dtypes import to_onnx
from gekernel_onnx._reader import Reader
from gekernel_onnx._rewrites import _sequences, _views
from gekernel_onnx._rewrites._builder import Builder


def _taken_branch(node: Node, build: Builder) -> Graph | None:
    condition = node.input(0).array
    if condition.size != 1:
        return None
    name = "then_branch" if condition.item() else "else_branch"
    branch = node.bodies[list(node.attrs).index(name)]
    if branch.inputs or branch.source.opaque or len(branch.outputs) != len(node.outputs):
        return None
    return branch


def _cast_like(node: Node, build: Builder) -> Graph | None:
    """A Cast lets go of the input that only lent its type."""
    target = to_onnx(node.input(1).dtype)
    if not target:
        return None
    return build.giving(*build.node("Cast", node.input(0), to=target, **node.attrs))


_REWRITES: dict[str, Callable[[Node, Builder], Graph | None]] = {
    **dict.fromkeys(_views.VIEWS, _views.view),
    "CastLike": _cast_like,
    "ConcatFromSequence": _sequences.concat,
    "Expand": _views.expand,
    "If": _taken_branch,
    "SequenceAt": _sequences.at,
    "SequenceLength": _sequences.length,
    "SplitToSequence": _sequences.split,
    "Transpose": _views.transpose,
}


class Rewriter:
    """Applies the rewrite for a node's op type. One that lacks a fact declines."""

    def __init__(self, reader: Reader, options: Options) -> None:
        self._reader = reader
        self._skip_ops = tuple(options.skip_ops)

    def rewrite(self, node: Node) -> Graph | None:
        rewrite = _REWRITES.get(node.type)
        if rewrite is None or not _opsets.is_well_formed(node):
            return None
        try:
            return rewrite(node, Builder(node, self._reader, self._skip_ops))
        except NotChanged:
            return None
