"""Replaces nodes by simpler ones. No rewrite touches float arithmetic or needs another op set."""

from collections.abc import Callable
from contextlib import suppress

from gekernel_core import NotChanged
from gekernel_core.folding import Graph, Node, Options, Value
from gekernel_onnx import _opsets
from gekernel_onnx._dtypes import to_onnx
from gekernel_onnx._meaning import concatenated
from gekernel_onnx._reader import Reader
from gekernel_onnx._rewrites import _optionals, _pairs, _recurrent, _sequences, _vectors, _views
from gekernel_onnx._rewrites._builder import Builder


def _taken_branch(node: Node, build: Builder) -> Graph | None:
    condition = node.input(0).array
    if condition.size != 1:
        return None
    name = "then_branch" if condition.item() else "else_branch"
    branch = node.bodies[list(node.attrs).index(name)]
    if branch.inputs or branch.source.opaque or len(branch.outputs) != len(node.outputs):
        return None
    # A repeated output needs an Identity, which in op set 13 takes no sequence, though If does.
    if node.version == 13 and len(set(branch.outputs)) < len(branch.outputs):
        return None
    return branch


def _concat(node: Node, build: Builder) -> Graph | None:
    """Drop the empty parts. Their other dims may be wrong, which runs only while it is unknown."""
    shape, axis = node.results[0].known_shape, node.attrs["axis"]
    parts = [part for part in node.operands if part.known_shape[axis] != 0]
    if not 0 < len(parts) < len(node.operands):
        return None
    same = concatenated([part.known_shape for part in parts], axis) == shape
    return build.giving(*build.node("Concat", *parts, axis=axis)) if same else None


def _cast_like(node: Node, build: Builder) -> Graph | None:
    """A Cast lets go of the input that only lent its type."""
    target = to_onnx(node.input(1).dtype)
    if not target:
        return None
    return build.giving(*build.node("Cast", node.input(0), to=target, **node.attrs))


def _dropout(node: Node, build: Builder) -> Graph | None:
    """Outside training it is a no-op, once a mask that nothing reads is out of the way."""
    training = node.optional(2)
    if len(node.results) != 2 or (training is not None and training.array.any()):
        return None
    mask = node.results[1]
    return None if build.is_read(mask) else build.giving(node.input(0), Value(mask.name))


_REWRITES: dict[str, tuple[Callable[[Node, Builder], Graph | None], ...]] = {
    **dict.fromkeys(_views.VIEWS, (_views.view, _vectors.gathered)),
    **dict.fromkeys(_opsets.RECURRENT, (_recurrent.zero_states,)),
    "Cast": (_pairs.casts,),
    "CastLike": (_cast_like,),
    "Concat": (_concat,),
    "ConcatFromSequence": (_sequences.concat,),
    "Dropout": (_dropout,),
    "Expand": (_views.expand,),
    "Gather": (_vectors.respelled,),
    "If": (_taken_branch,),
    "OptionalGetElement": (_optionals.element,),
    "OptionalHasElement": (_optionals.has_element,),
    "Reshape": (_views.view, _vectors.gathered, _vectors.respelled),
    "SequenceAt": (_sequences.at,),
    "SequenceLength": (_sequences.length,),
    "Slice": (_vectors.respelled, _pairs.slices),
    "SplitToSequence": (_sequences.split,),
    "Transpose": (_pairs.transposes,),
    "Where": (_vectors.respelled,),
}


class Rewriter:
    """Applies the first rewrite that suits a node. One that lacks a fact declines."""

    def __init__(self, reader: Reader, options: Options) -> None:
        self._reader = reader
        self._skip_ops = tuple(options.skip_ops)

    def rewrite(self, node: Node) -> Graph | None:
        rewrites = _REWRITES.get(node.type)
        if rewrites is None or not _opsets.is_well_formed(node):
            return None
        for rewrite in rewrites:
            with suppress(NotChanged):
                if simpler := rewrite(node, Builder(node, self._reader, self._skip_ops)):
                    return simpler
        return None
