"""The poolings, and a form of `ceil_mode` on which inference and runtimes agree."""

from typing import cast

from gekernel_core import Dim, NotChanged
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_core.folding.shapes import Shape, Window
from gekernel_onnx._ops.common import standard_ops
from gekernel_onnx._schema._dtypes import INT64

ops = standard_ops()

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_FIRST_SPATIAL_AXIS = 2
_NEW_AVERAGE = 19


@ops.shape(*_POOLS, dtype=lambda node: [node.input(0).dtype, INT64])
def _pooled(node: Node) -> Shape:
    """The shape of a pooling's values, and of a MaxPool's indices."""
    x = node.input(0).known_shape
    if len(x) < 3:
        raise NotChanged("the input needs a rank of 3 or more")
    return (*x[:2], *shapes.windowed(x[2:], node.attrs["kernel_shape"], node.attrs))


@ops.rewrite("AveragePool", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
def _remove_unit_pool(node: Node, build: Builder) -> Value | None:
    """Remove a pooling whose windows are the single elements of its input."""
    x, attrs = node.input(0), node.attrs
    kernel = attrs.get("kernel_shape") or x.known_shape[_FIRST_SPATIAL_AXIS:]
    is_unit = {*kernel, *attrs.get("strides", ())} == {1} and not any(attrs.get("pads", ()))
    return x if is_unit and len(node.outputs) == 1 else None


@ops.rewrite(*_POOLS)
def _resolve_ceil_mode(node: Node, build: Builder) -> list[Value | None] | None:
    """Restate a pooling in `ceil_mode` whose last window would start beyond the input.

    Runtimes drop that window, but inference before op set 22 counts it, and optimisers fold
    that size.
    """
    if node.attrs.get("ceil_mode") != 1:
        return None
    x, found = node.input(0), shapes.windows(node.attrs["kernel_shape"], node.attrs)
    windows, sizes = [*filter(None, found)], x.known_shape[_FIRST_SPATIAL_AXIS:]
    if not len(found) == len(windows) == len(sizes):
        return None
    if node.attrs.get("auto_pad", "").startswith("SAME"):
        is_dilated = any(window.dilation > 1 for window in windows)
        # Such pads may be negative, which an older kernel counts only in `ceil_mode`.
        skips = any(Dim.less(window.kernel, window.stride) for window in windows)
        counts_pads = node.attrs.get("count_include_pad") and (node.version or 0) < _NEW_AVERAGE
        is_needed = is_dilated or (skips and counts_pads)
        return None if is_needed else build.copy(node, x, ceil_mode=None)
    axes = list(zip(windows, sizes, strict=True))
    if not any(_drops_last_window(*axis) for axis in axes):
        return None
    ends = [_end_pad_without_ceil_mode(*axis) for axis in axes]
    if all(_may_pad(node, *each) for each in zip(windows, ends, strict=True)):
        return _with_end_pads(node, build, x, windows, ends, ceil_mode=None)
    return _trimmed(node, build, axes)


def _overhang(window: Window, size: int) -> int:
    """How far the last window that a runtime keeps under `ceil_mode` reaches beyond the input."""
    room = size + window.before
    steps = Dim.minimum(-(-window.slack(size) // window.stride), (room - 1) // window.stride)
    return cast(int, steps * window.stride + window.extent - room)


def _drops_last_window(window: Window, size: int | Dim) -> bool:
    if not isinstance(size, int) or size == 0 or Dim.less(window.slack(size), 0):
        return False
    last_start = -(-window.slack(size) // window.stride) * window.stride
    return not Dim.less(last_start, size + window.before)


def _end_pad_without_ceil_mode(window: Window, size: int | Dim) -> int:
    if isinstance(size, int):
        return max(window.after, _overhang(window, size))
    return cast(int, Dim.minimum(window.after + window.stride, window.extent) - 1)


def _may_pad(node: Node, window: Window, end: int) -> bool:
    """A wider pad must count in no average, and onnxruntime wants it narrower than the kernel."""
    is_explicit = node.attrs.get("auto_pad", "NOTSET") == "NOTSET"
    is_free = is_explicit and not node.attrs.get("count_include_pad")
    return end == window.after or (is_free and Dim.less(end, window.kernel) == 1)


def _trimmed(
    node: Node, build: Builder, axes: list[tuple[Window, int | Dim]]
) -> list[Value | None] | None:
    """Keep `ceil_mode` for the axes that need it, and end the others with their last window."""
    x, ends = node.input(0), []
    for axis, (window, size) in enumerate(axes, _FIRST_SPATIAL_AXIS):
        end = window.after
        if isinstance(size, int) and _drops_last_window(window, size):
            end = _overhang(window, size)
        if end < 0:
            if len(node.results) > 1:
                raise NotChanged("cropping the input would change the indices")
            x = build.node("Slice", x, [0], [end], [axis])
        ends.append(max(end, 0))
    return _with_end_pads(node, build, x, [window for window, _ in axes], ends)


def _with_end_pads(
    node: Node, build: Builder, x: Value, windows: list[Window], ends: list[int], **attrs: None
) -> list[Value | None]:
    pads = [*(window.before for window in windows), *ends]
    return build.copy(node, x, pads=pads if any(pads) else None, **attrs)
