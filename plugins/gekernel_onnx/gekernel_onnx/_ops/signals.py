"""Fourier transforms and their windows."""

from gekernel_core import Dim, NotChanged, guards
from gekernel_core.folding import Builder, Node, Value, shapes
from gekernel_core.folding.shapes import Shape
from gekernel_onnx._ops.common import flag, size_in, standard_ops
from gekernel_onnx._schema._dtypes import to_numpy

ops = standard_ops()


@ops.shape(
    "BlackmanWindow",
    "HammingWindow",
    "HannWindow",
    dtype=lambda node: to_numpy(node.attrs.get("output_datatype", 1)),
)
def _window(node: Node) -> Shape:
    return (size_in(node.input(0)),)


@ops.shape("DFT")
def _transformed(node: Node) -> Shape:
    x, length, named = node.input(0).known_shape, node.optional(1), node.optional(2)
    if named is not None and named.constant is None:
        return shapes.unknown(len(x))
    default = node.attrs.get("axis", 1 if (node.version or 0) < 20 else -2)
    axis = guards.axis(default if named is None else _only(named), len(x))
    if axis == len(x) - 1:
        raise NotChanged("the last axis holds the real and imaginary parts")
    size = x[axis] if length is None else size_in(length)
    if not flag(node, "onesided"):
        return (*shapes.replaced(x, axis, size)[:-1], 2)
    if flag(node, "inverse"):
        # Only newer runtimes have the inverse of a one-sided transform.
        return (*shapes.replaced(x, axis, Dim.size())[:-1], Dim.size())
    return (*shapes.replaced(x, axis, size // 2 + 1)[:-1], 2)


def _only(value: Value) -> int:
    if len(ints := value.ints) != 1:
        raise NotChanged(f"needs one axis, got {len(ints)}")
    return ints[0]


@ops.shape("STFT")
def _spectrogram(node: Node) -> Shape:
    signal, window, length = node.input(0).known_shape, node.optional(2), node.optional(3)
    has_size = length is not None or (window is not None and len(window.known_shape) == 1)
    if len(signal) not in (2, 3) or not has_size:
        raise NotChanged("needs a signal of rank 2 or 3, and a window or a frame length")
    size = node.input(2).known_shape[0] if length is None else size_in(length)
    slack, step = signal[1] - size, size_in(node.input(1))
    frames: int | Dim = Dim.size()
    if isinstance(step, int) and step > 0 and Dim.bounds(slack)[1] >= 0:
        frames = slack // step + 1
        # The corner is a signal that is shorter than one frame.
        frames = frames if Dim.bounds(slack)[0] >= 0 else Dim.usually(frames)
    bins = size // 2 + 1 if flag(node, "onesided", True) else size
    # Before 1.24 the onnx package infers with another default, and would refuse a true record.
    return signal[0], frames, bins if "onesided" in node.attrs else Dim.size(), 2


@ops.rewrite("STFT")
def _add_signal_axis(node: Node, build: Builder) -> Value | None:
    """Give an STFT's real signal the last axis that PyTorch omits and shape inference needs."""
    signal, *others = node.inputs
    if signal is None or len(signal.known_shape) != 2:
        return None
    return build.copy(node, build.node("Unsqueeze", signal, [2]), *others)[0]
