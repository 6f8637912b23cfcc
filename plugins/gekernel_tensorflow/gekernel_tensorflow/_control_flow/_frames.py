"""Lets constants pass into the frame of a loop, so that what the loop computes from them folds."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from gekernel_core.folding import Graph, Node, Value
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._writing._emit import Emitter, draft

_FRAME = ("frame_name", "is_constant", "parallel_iterations")
_REASON = "it is part of a loop's frame"


class Frames:
    """A Const lies in a frame only if it waits for something there.

    So each frame keeps one Enter, of a scalar, for its constants to wait for.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._entrances: dict[Hashable, Value] = {}

    def enter(self, node: Node) -> Graph | None:
        """The replacement of an Enter whose value is the same in every iteration."""
        outer = node.input(0)
        if outer.constant is None:
            return None
        replacement = Graph()
        attrs = {name: node.attrs[name] for name in _FRAME if name in node.attrs}
        key = repr(attrs), node.source.device, frozenset((*node.after, *outer.after))
        if key not in self._entrances:
            emitter = Emitter(node, self._reader)
            scalar = emitter.constant(Value.of(np.False_, "entrance"), [*node.after, outer])
            entrance = emitter.node(draft("Enter", scalar, **attrs), (), "frame")
            entrance.pinned = _REASON
            replacement = Graph([entrance], constants=[scalar])
            self._entrances[key] = entrance.results[0]
        inner = replace(node.results[0], constant=outer.constant, after=(self._entrances[key],))
        # The size planner falls back on this Enter if the constant would be stored twice.
        replacement.nodes.append(replace(node, outputs=[inner], pinned=_REASON))
        self._reader.signatures[replacement.nodes[-1]] = self._reader.signatures[node]
        replacement.constants.append(inner)
        replacement.outputs.append(inner)
        return replacement
