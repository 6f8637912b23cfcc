"""Ops that change a tensor's format."""

from collections.abc import Callable, Sequence

from gekernel_core import (
    Format,
    Kernel,
    NotChanged,
    OpDesc,
    ParamInvalid,
    Tensor,
    TensorDesc,
    guards,
)
from gekernel_layout._checks import agreed, source
from gekernel_layout._packing import PACKINGS, Array, Tiling, require_rank

_PLAIN = (Format.NCHW, Format.NHWC, Format.HWCN, Format.CHWN)


class ReFormat(Kernel):
    """The same array, labelled with the output description's format."""

    dtypes = "any"
    moved_inputs = slice(0, 1)

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        guards.arity(op, inputs, 1, outputs=None, error=ParamInvalid)
        x = source(op, inputs)
        if (y := op.output_desc()) is None:
            raise NotChanged("needs an output description, which names the format")
        return [agreed(op, TensorDesc(x.dtype, x.shape, y.format))]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        (y,) = self.infer(op, inputs)
        return [Tensor(inputs[0].array, y.format)]

    def can_bypass(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> bool:
        source(op, inputs)
        return True


class TransData(Kernel):
    """The same tensor, laid out in another format.

    It has no `moved_inputs`: padding is no element of the input, and the dtype sets the block size.
    """

    dtypes = "any"

    def infer(self, op: OpDesc, inputs: Sequence[Tensor | None]) -> list[TensorDesc]:
        return [agreed(op, _plan(op, source(op, inputs))[0])]

    def compute(self, op: OpDesc, inputs: Sequence[Tensor]) -> list[Tensor]:
        y, convert = _plan(op, source(op, inputs))
        agreed(op, y)
        x = inputs[0].array
        try:
            return [Tensor(convert(x), y.format)]
        except ValueError as error:
            raise NotChanged(f"numpy cannot hold {y}: {error}") from None


def _plan(op: OpDesc, x: TensorDesc) -> tuple[TensorDesc, Callable[[Array], Array]]:
    """The result's description, and the function that makes it."""
    src, dst = _formats(op, x)
    if (shape := x.static_shape) is None:
        raise NotChanged(f"the shape of {x} is not fully known")
    if src in _PLAIN and dst in _PLAIN and src is not dst:
        require_rank(src, shape)
        order = [src.name.index(letter) for letter in dst.name]
        return TensorDesc(x.dtype, [shape[i] for i in order], dst), lambda a: a.transpose(order)
    if op.get_int("groups", 1) > 1:
        raise NotChanged("grouped layouts are not supported")
    if Format.C1HWNCoC0 in (src, dst):
        guards.dtype(x, "float32", "float16", "int8", name="a tensor in C1HWNCoC0")
    if dst in PACKINGS and src in PACKINGS[dst].plain:
        tiling = Tiling(src, dst, shape, x.dtype.itemsize)
        return TensorDesc(x.dtype, tiling.packed_shape, dst), tiling.pack
    if src in PACKINGS and dst in PACKINGS[src].plain and PACKINGS[src].unpacks:
        y = op.output_desc()
        if y is None or (plain_shape := y.static_shape) is None:
            raise NotChanged(f"needs the output's shape to crop the padding of {src.name}")
        tiling = Tiling(dst, src, plain_shape, x.dtype.itemsize)
        if tiling.packed_shape != list(shape):
            raise NotChanged(f"{y} packs into {tiling.packed_shape}, but the input is {x}")
        return TensorDesc(x.dtype, plain_shape, dst), tiling.unpack
    raise NotChanged(f"there is no conversion from {src.name} to {dst.name}")


def _formats(op: OpDesc, x: TensorDesc) -> tuple[Format, Format]:
    """The descriptions' formats. The attrs stand in only where the output is not described."""
    if (y := op.output_desc()) is not None:
        return x.format, y.format
    unlabelled = x.format is Format.ND and "src_format" in op.attrs
    src = _format_attr(op, "src_format") if unlabelled else x.format
    return src, _format_attr(op, "dst_format")


def _format_attr(op: OpDesc, name: str) -> Format:
    if isinstance(given := op.attrs.get(name), Format):
        return given
    text = op.get_str(name)
    if text not in Format.__members__:
        raise NotChanged(f"the attr {name!r} must name a format, such as 'NCHW', not {text!r:.80}")
    return Format[text]
