"""GraphEngine's packed formats, each as a recipe of pad, reshape and transpose."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gekernel_core import Format, NotChanged

Array: TypeAlias = np.ndarray[Any, Any]

_CUBE = 16


class Packing(NamedTuple):
    """A packed format.

    `dims` spells the packed shape. A letter is a whole plain axis, X1 counts the blocks that axis
    X is cut into, X0 is the place within a block, and `*` joins axes into one dim. The axes in
    `by_c0` have blocks of C0, the others of 16.
    """

    plain: tuple[Format, ...]
    dims: str
    by_c0: str
    unpacks: bool = True


_IMAGES = (Format.NCHW, Format.NHWC)
MATRIX_FORMATS = (Format.FRACTAL_NZ, Format.FRACTAL_ZZ)
PACKINGS = {
    Format.NC1HWC0: Packing(_IMAGES, "N C1 H W C0", "C"),
    Format.FRACTAL_Z: Packing((*_IMAGES, Format.HWCN), "C1*H*W N1 N0 C0", "C"),
    Format.FRACTAL_Z_3D: Packing((Format.DHWCN,), "D*C1*H*W N1 N0 C0", "C", unpacks=False),
    Format.FRACTAL_Z_3D_TRANSPOSE: Packing(
        (Format.DHWNC,), "D*N1*H*W C1 C0 N0", "N", unpacks=False
    ),
    # B stands for all the dims before the last two.
    Format.FRACTAL_NZ: Packing((Format.ND, *_IMAGES), "B W1 H1 H0 W0", "W"),
    Format.FRACTAL_ZZ: Packing((Format.ND, *_IMAGES), "B H1 W1 H0 W0", "HW"),
    # The last dim then becomes the diagonal of a square.
    Format.C1HWNCoC0: Packing((Format.HWCN,), "C1 H W N C0", "C"),
    # K runs over (H, W, C), with C padded to 4.
    Format.FRACTAL_Z_C04: Packing((Format.NCHW,), "K1 N1 N0 K0", "KN", unpacks=False),
}


class Tiling:
    """How a tensor of one plain shape lies in one packed format."""

    def __init__(self, plain: Format, packed: Format, shape: Sequence[int], itemsize: int) -> None:
        packing = PACKINGS[packed]
        c0 = 32 if itemsize == 1 else 16
        letters, self._sizes = _named_axes(plain, packed, shape)
        self._packed = packed
        self._plain_shape = tuple(shape)
        self._padded: list[int] = []
        parts: dict[str, int] = {}
        for letter, size in zip(letters, self._sizes, strict=True):
            if f"{letter}0" in packing.dims:
                block = c0 if letter in packing.by_c0 else _CUBE
                count = -(-size // block)
                parts |= {f"{letter}1": count, f"{letter}0": block}
                self._padded.append(count * block)
            else:
                parts[letter] = size
                self._padded.append(size)
        dims = [dim.split("*") for dim in packing.dims.split()]
        self._parts = list(parts.values())
        self._order = [list(parts).index(name) for dim in dims for name in dim]
        self.packed_shape = [prod(parts[name] for name in dim) for dim in dims]
        if packed in MATRIX_FORMATS:
            self.packed_shape[:1] = shape[:-2]
        elif packed is Format.C1HWNCoC0:
            self.packed_shape.append(c0)

    def pack(self, x: Array) -> Array:
        if self._packed is Format.FRACTAL_Z_C04:
            x = x.transpose(0, 2, 3, 1)
            x = _pad(x, (*x.shape[:3], 4))
        tiles = _pad(x.reshape(self._sizes), self._padded)
        tiles = tiles.reshape(self._parts).transpose(self._order)
        if self._packed is not Format.C1HWNCoC0:
            return tiles.reshape(self.packed_shape)
        squares = _zeros(self.packed_shape, x.dtype)
        diagonal = np.arange(tiles.shape[-1])
        squares[..., diagonal, diagonal] = tiles
        return squares

    def unpack(self, x: Array) -> Array:
        if self._packed is Format.C1HWNCoC0:
            x = x.diagonal(axis1=-2, axis2=-1)
        tiles = x.reshape([self._parts[axis] for axis in self._order])
        padded = tiles.transpose(np.argsort(self._order)).reshape(self._padded)
        return padded[*map(slice, self._sizes)].reshape(self._plain_shape)


def _named_axes(plain: Format, packed: Format, shape: Sequence[int]) -> tuple[str, Sequence[int]]:
    """The letters and sizes of the axes that the packed format's `dims` speak of."""
    if packed in MATRIX_FORMATS:
        if not shape:
            raise NotChanged(f"a scalar has no {packed.name} layout")
        return "BHW", (prod(shape[:-2]), prod(shape[-2:-1]), shape[-1])
    require_rank(plain, shape)
    if packed is Format.FRACTAL_Z_C04:
        n, c, h, w = shape
        if c > 4:
            raise NotChanged(f"{packed.name} holds at most 4 channels, got {c}")
        return "NK", (n, h * w * 4)
    return plain.name, shape


def require_rank(plain: Format, shape: Sequence[int | None]) -> None:
    """Decline a shape that lacks a dim for each letter of the format's name."""
    if len(shape) != len(plain.name):
        raise NotChanged(f"{plain.name} has {len(plain.name)} dims, got {list(shape)}")


def _pad(x: Array, shape: Sequence[int]) -> Array:
    if x.shape == tuple(shape):
        return x
    padded = _zeros(shape, x.dtype)
    padded[*map(slice, x.shape)] = x
    return padded


def _zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    return np.full(shape, "", dtype) if dtype.hasobject else np.zeros(shape, dtype)
