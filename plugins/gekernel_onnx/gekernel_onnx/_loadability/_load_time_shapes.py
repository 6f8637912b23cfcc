"""Follows the shapes that a runtime assumes when it loads a model.

It reads those that we record, and infers more than is proved: a Concat gets the dims of a part that
may be empty, and then does not count.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import zip_longest
from operator import ne

from gekernel_core import NotChanged, ParamInvalid
from gekernel_core.folding import Node, Value
from gekernel_onnx._ops.iterations import Scan
from gekernel_onnx._ops.sequences import common_shape
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._inference import OnnxInference, Sizes, sizes_of
from gekernel_onnx._schema._ports import has_wrong_shape

_BRANCHES_MAY_DIFFER_SINCE = 11
# Where inference and onnxruntime's kernels round a size of these apart, our rules leave it open.
_ROUNDING = ("AveragePool", "ConvTranspose", "LpPool", "MaxPool", "Resize", "Slice", "Upsample")


class LoadTimeShapes:
    """Takes nodes in order, a node after its bodies."""

    def __init__(self, inference: OnnxInference) -> None:
        self._inference = inference
        self._assumed: dict[Value, Sizes] = {}
        self._disputed: set[Value] = set()

    def assumes_inputs(self, node: Node) -> bool:
        """Whether it takes more for granted about the node's inputs than is proved."""
        return bool(self._assumed) and not self._assumed.keys().isdisjoint(node.operands)

    def refused_inputs(self, node: Node) -> list[int]:
        """The positions of the inputs that must pass a barrier for the node to load, if any."""
        if loses_its_size(node) or _divides_by_zero(node):
            return [1]
        present = [position for position, value in enumerate(node.inputs) if value]
        choices = [[], *([position] for position in present), present]
        return next((erased for erased in choices if self._accepts(node, erased)), [])

    def disputed_sizes(self, node: Node) -> Sizes:
        """What an optimiser would fold a Shape or a Size with, if a kernel may give other sizes."""
        is_misled = node.type in ("Shape", "Size") and node.input(0) in self._disputed
        return self._sizes(node.input(0)) if is_misled else None

    def refuses_scan(self, node: Node) -> bool:
        """Whether the inputs of a Scan, whose body has been taken, do not fit it or each other."""
        if node.type != "Scan" or not _opsets.is_well_formed(node) or (node.version or 0) < 9:
            return False
        if (scan := _scan(node)) is None:
            return True
        ends = map(self._sizes, scan.body.outputs)
        return (
            len({length for length in scan.lengths if isinstance(length, int)}) > 1
            or any(map(has_wrong_shape, node.attrs["body"].input, scan.body.inputs))
            or any(map(_conflict, map(self._sizes, scan.states), ends))
        )

    def refused_results(self, node: Node, *, both_may_run: bool) -> list[int]:
        """The positions at which an old If's branches differ. Inference takes each for both."""
        if node.type != "If" or not _opsets.is_well_formed(node) or len(node.bodies) != 2:
            return []
        if (node.version or 0) >= _BRANCHES_MAY_DIFFER_SINCE:
            return []
        pairs = zip(*(map(self._sizes, body.outputs) for body in node.bodies), strict=False)
        differ = ne if both_may_run else _conflict
        return [position for position, pair in enumerate(pairs) if differ(*pair)]

    def _accepts(self, node: Node, erased: Sequence[int]) -> bool:
        outputs = node.outputs
        if erased:
            inputs = [
                Value(dtype=x.dtype) if x and position in erased else x
                for position, x in enumerate(node.inputs)
            ]
            node = replace(node, inputs=inputs, outputs=[y and Value() for y in outputs])
        given = list(map(self._sizes, node.inputs))
        if (shapes := self._inference.on_loading(node, given)) is None:
            return False
        self._assume_each(outputs, shapes)
        if fused := _with_constant_target(node):
            self._assume_each(outputs, self._inference.on_loading(fused, given) or ())
        sizes = self._sizes(outputs[0]) or ()
        is_disputed = any(sizes[axis] is not None for axis in open_axes(node))
        if is_disputed or not self._disputed.isdisjoint(node.operands):
            self._disputed.update(filter(self._assumed.__contains__, node.results))
        return True

    def enter(self, node: Node) -> None:
        """Hand the shapes of a Scan's inputs to its body. A Loop's body gets none."""
        if (scan := _scan(node)) is None:
            return
        given = list(map(self._sizes, scan.states))
        for value, axis in zip(scan.scanned, scan.input_axes, strict=True):
            shape = self._sizes(value)
            given.append(shape and tuple(d for i, d in enumerate(shape) if i != axis % len(shape)))
        self._assume_each(scan.body.inputs, given)

    def leave(self, node: Node) -> None:
        """Give the results of an If what its branches agree on, and a loop's what it stacks."""
        if not _opsets.is_well_formed(node):
            return
        returned = [list(map(self._sizes, body.outputs)) for body in node.bodies]
        if node.type == "If" and len(returned) == 2:
            agreed = map(common_shape, zip(*returned, strict=False))
            self._assume_each(node.outputs, map(sizes_of, agreed))
        elif node.type == "Loop":
            carried = len(node.inputs[2:])
            stacks = [_stacked(step, 0) for step in returned[0][1 + carried :]]
            self._assume_each(node.outputs[carried:], stacks)
        elif scan := _scan(node):
            states, steps = returned[0][: len(scan.states)], returned[0][len(scan.states) :]
            self._assume_each(node.outputs, [*states, *map(_stacked, steps, scan.output_axes)])

    def _sizes(self, value: Value | None) -> Sizes:
        return None if value is None else self._assumed.get(value, sizes_of(value.shape))

    def _assume_each(self, values: Iterable[Value | None], inferred: Iterable[Sizes]) -> None:
        for value, shape in zip(values, inferred, strict=False):
            self._assume(value, shape)

    def _assume(self, value: Value | None, inferred: Sizes) -> None:
        if value is None or inferred is None:
            return
        proved = sizes_of(value.shape)
        if proved is None or len(proved) == len(inferred):
            merged = tuple(b if a is None else a for a, b in zip_longest(proved or (), inferred))
            if merged != proved:
                self._assumed[value] = merged


def _conflict(first: Sizes, second: Sizes) -> bool:
    if first is None or second is None:
        return False
    pairs = zip(first, second, strict=False)
    return len(first) != len(second) or any(None not in (a, b) and a != b for a, b in pairs)


def open_axes(node: Node) -> list[int]:
    """The static axes to which a node that rounds sizes gives an unknown one."""
    if node.type not in _ROUNDING or not _opsets.is_well_formed(node):
        return []
    pairs = zip(node.input(0).shape or (), node.results[0].shape or (), strict=False)
    return [i for i, (a, b) in enumerate(pairs) if isinstance(a, int) and not isinstance(b, int)]


def _divides_by_zero(node: Node) -> bool:
    """onnxruntime checks a constant integer divisor as it loads the node."""
    divisor = node.input(1).constant if node.type in ("Div", "Mod") else None
    return divisor is not None and divisor.dtype.kind in "iu" and not divisor.array().all()


def loses_its_size(node: Node) -> bool:
    """Whether the -1 that onnxruntime puts into a Reshape's target would stand beside a size 0."""
    fused = _with_constant_target(node)
    if fused is None or node.attrs.get("allowzero"):
        return False
    target = fused.input(1).ints
    return target.count(-1) == 1 and (0, 0) in zip(target, node.input(0).shape or (), strict=False)


def _with_constant_target(node: Node) -> Node | None:
    """A Reshape as onnxruntime's optimiser leaves it, with -1 for its one computed dim."""
    if node.type != "Reshape" or not _opsets.is_well_formed(node):
        return None
    try:
        target = node.input(1).dims
    except NotChanged:
        return None
    if sum(not isinstance(dim, int) for dim in target) != 1:
        return None
    constant = Value.of([dim if isinstance(dim, int) else -1 for dim in target])
    return replace(node, inputs=[node.input(0), constant], outputs=[Value()])


def _scan(node: Node) -> Scan | None:
    try:
        return Scan(node) if node.type == "Scan" and _opsets.is_well_formed(node) else None
    except (NotChanged, ParamInvalid):
        return None


def _stacked(step: Sizes, axis: int) -> Sizes:
    if step is None:
        return None
    axis %= len(step) + 1
    return (*step[:axis], None, *step[axis:])
