"""The values that the user gives to inputs, fitted to the inputs' dtypes and shapes."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from math import isinf, prod
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from gekernel_core._errors import FoldError
from gekernel_core._types.dtypes import Array, DType, kind
from gekernel_core._types.tensor import Tensor, TensorDesc

_LARGEST_FILL = 2**31
# The coarsest float rounds by a quarter. Past that, a number has overflowed or vanished.
_ROUNDING = 0.25


def read_value(name: str, path: PathLike[str]) -> Array:
    """The array in a .npy file."""
    try:
        with Path(path).open("rb") as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
    except (OSError, ValueError, EOFError, MemoryError) as error:
        raise FoldError(
            f"--set {name!r}: cannot read {path}: {getattr(error, 'strerror', None) or error}; "
            "write one plain array to it with numpy.save"
        ) from None
    return array


def fitted_value(
    name: str, given: Any, dtype: DType, dims: Sequence[int | str | None] | None
) -> Array:
    """`given` as an array of this dtype and of a shape that these dims admit, or a `FoldError`."""
    shape = None if dims is None else [dim if isinstance(dim, int) else None for dim in dims]
    try:
        array = _texts(given) if dtype.hasobject else _numbers(given, dtype)
        return _shaped(array, shape, is_typed=not hasattr(given, "shape"))
    except ValueError as error:
        raise FoldError(f"--set: {name!r} is {TensorDesc(dtype, shape)}, but {error}") from None


def _texts(given: Any) -> Array:
    if isinstance(given, str) and given.startswith("["):
        with suppress(ValueError, RecursionError):
            given = json.loads(given)
    array = np.array(given, object)
    if not all(isinstance(item, str | bytes) for item in array.flat):
        raise ValueError('the value is not text; write a word, or a list such as ["a", "b"]')
    texts = [item.decode() if isinstance(item, bytes) else str(item) for item in array.flat]
    return np.array(texts, object).reshape(array.shape)


def _numbers(given: Any, dtype: DType) -> Array:
    is_whole = kind(dtype) in ("int", "uint")
    try:
        items = _parsed(given, is_whole) if isinstance(given, str) else given
        array = np.asarray(items)
        if array.dtype.hasobject and all(isinstance(item, int | float) for item in array.flat):
            array = array.astype(np.float64)  # Integers past 64 bits.
    except (TypeError, ValueError, ArithmeticError, RuntimeError):
        array = np.array(None)
    if array.dtype.type is np.void and array.itemsize == dtype.itemsize and dtype.isbuiltin == 2:
        return array.view(dtype)  # A .npy file stores bfloat16 and float8 as bare bytes.
    if kind(array.dtype) in (None, "string"):
        raise ValueError(
            f"{given!r:.40} is not a number or an even list of numbers; write a value such as "
            "false, 0.5, 1,2,3 or @FILE.npy"
        )
    if isinstance(items, list | tuple) and kind(array.dtype) in ("float", "complex"):
        return _each_converted(np.array(items, object), dtype)
    return _converted(Tensor(array).array, dtype)


def _each_converted(items: Array, dtype: DType) -> Array:
    """In one array with a float, an integer would be rounded before it is judged."""
    positions = defaultdict(list)
    for position, item in enumerate(items.flat):
        positions[np.asarray(item).dtype].append(position)
    result = np.empty(items.size, dtype)
    for own, alike in positions.items():
        result[alike] = _numbers(items.flat[alike].astype(own), dtype)
    return result.reshape(items.shape)


def _parsed(text: str, is_whole: bool) -> Any:
    text = text.strip().replace("(", "[").replace(")", "]")
    text = re.sub(r"(?<=[^\s,\[])\s+(?=[^\s,\]])", ",", text)
    listed = re.sub(r"[^\s,\[\]]+", lambda word: json.dumps(_number(word[0], is_whole)), text)
    items = json.loads(re.sub(r",\s*]", "]", f"[{listed}]"))
    return items if len(items) > 1 or text.endswith(",") else next(iter(items), None)


def _number(word: str, is_whole: bool) -> bool | int | float:
    """If a whole number is wanted, one that is written as a float keeps all its digits."""
    if word.lower() in ("true", "false"):
        return word.lower() == "true"
    with suppress(ValueError):
        return int(word)
    number, exact = float(word), Decimal(word)
    if (number == 0 or isinf(number)) and exact != Decimal(number):
        raise OverflowError
    if is_whole and number.is_integer() and exact == int(exact):
        return int(exact)
    return number


def _converted(array: Array, dtype: DType) -> Array:
    """Floats may be rounded. Nothing else may change."""
    if array.dtype == dtype:
        return array
    source, target = kind(array.dtype), kind(dtype)
    if source == "complex" != target:
        raise ValueError("the value is complex; give real numbers")
    array = _plain(array)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
        back = _plain(result)
        if source in ("float", "complex") and target in ("float", "complex"):
            kept = np.isclose(back, array, _ROUNDING, 0, equal_nan=True)
        else:
            kept = (back == array) & (back.real.astype(array.dtype) == array)
    if not kept.all():
        raise ValueError(f"{dtype} cannot hold {array[~kept][0]}; give a value that it can")
    return result


def _plain(array: Array) -> Array:
    """The elements in one of numpy's own dtypes."""
    if array.dtype.isbuiltin != 2:
        return array
    return array.astype(np.int64 if kind(array.dtype) in ("int", "uint") else np.float64)


def _shaped(array: Array, shape: list[int | None] | None, is_typed: bool) -> Array:
    if shape is None:
        return array
    if array.ndim == 0:
        sizes = [size for size in shape if size is not None]
        if len(sizes) < len(shape):
            raise ValueError(
                "one element can fill only a static shape; pin it with --input-shape or --dim, or "
                "give all the elements"
            )
        if prod(sizes) * array.itemsize > _LARGEST_FILL:
            raise ValueError("filling that would take over 2 GiB; leave it an input")
        return np.full(sizes, array)
    # A row such as 1,2,3 can go along only one axis of [1, 3].
    if is_typed and array.ndim == 1 and shape and len(shape) - shape.count(1) <= 1:
        axes = [1 if size == 1 else array.size for size in shape]
        array = array.reshape(axes) if prod(axes) == array.size else array
    if len(shape) != array.ndim or any(
        size not in (None, actual) for size, actual in zip(shape, array.shape, strict=True)
    ):
        raise ValueError(f"the value has the shape {list(array.shape)}; give one that fits")
    return array
