"""Follows the shapes that a runtime assumes when it loads a model.

It reads those that we record, and infers more than is proved: a Concat gets the dims of a part that
may be empty, and then does not count.
"""

from itertools import zip_longest

from gekernel_core.folding import Node, Value
from gekernel_onnx._library import Library, Sizes, sizes_of


class Loader:
    """Takes nodes in order, a node after its bodies."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._assumed: dict[Value, Sizes] = {}

    def assumes_inputs(self, node: Node) -> bool:
        """Whether it takes more for granted about the node's inputs than is proved."""
        return bool(self._assumed) and not self._assumed.keys().isdisjoint(node.operands)

    def accepts(self, node: Node) -> bool:
        shapes = self._library.on_loading(node, list(map(self._sizes, node.inputs)))
        for value, shape in zip(node.outputs, shapes or (), strict=False):
            self._assume(value, shape)
        return shapes is not None

    def enter(self, node: Node) -> None:
        """Hand the shapes of a Scan's inputs to its body. A Loop's body gets none."""
        if not _is_scan(node):
            return
        states = len(node.inputs) - node.attrs["num_scan_inputs"]
        axes = dict(enumerate(node.attrs.get("scan_input_axes", ()), states))
        for position, inner in enumerate(node.bodies[0].inputs):
            shape = self._sizes(node.inputs[position])
            if shape and position >= states:
                axis = axes.get(position, 0) % len(shape)
                shape = shape[:axis] + shape[axis + 1 :]
            self._assume(inner, shape)

    def leave(self, node: Node) -> None:
        """Give the results of an If what its branches agree on, and a loop's what it stacks."""
        returned = [list(map(self._sizes, body.outputs)) for body in node.bodies]
        if node.type == "If" and len(returned) == 2:
            for value, a, b in zip(node.outputs, *returned, strict=False):
                if a is not None and b is not None and len(a) == len(b):
                    pairs = zip(a, b, strict=True)
                    self._assume(value, tuple(x if x == y else None for x, y in pairs))
        elif node.type == "Loop" or _is_scan(node):
            is_loop = node.type == "Loop"
            states = len(node.inputs) - (2 if is_loop else node.attrs["num_scan_inputs"])
            axes = dict(enumerate(node.attrs.get("scan_output_axes", ()), states))
            results = zip(node.outputs, returned[0][is_loop:], strict=False)
            for position, (value, shape) in enumerate(results):
                if shape is not None and position >= states:
                    axis = axes.get(position, 0) % (len(shape) + 1)
                    self._assume(value, (*shape[:axis], None, *shape[axis:]))
                elif not is_loop:
                    self._assume(value, shape)

    def _sizes(self, value: Value | None) -> Sizes:
        return None if value is None else self._assumed.get(value, sizes_of(value.shape))

    def _assume(self, value: Value | None, inferred: Sizes) -> None:
        if value is None or inferred is None:
            return
        proved = sizes_of(value.shape)
        if proved is None or len(proved) == len(inferred):
            merged = tuple(b if a is None else a for a, b in zip_longest(proved or (), inferred))
            if merged != proved:
                self._assumed[value] = merged


def _is_scan(node: Node) -> bool:
    """The Scan of opset 8 has one more input than its body, and a batch axis."""
    return node.type == "Scan" and len(node.inputs) == len(node.bodies[0].inputs)
