"""Runs an ordinary kernel on partly known tensors, with stand-ins for the symbols."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import Any, TypeAlias

import numpy as np

from gekernel_core._plugins import contract
from gekernel_core._plugins.entries import KernelInfo
from gekernel_core._plugins.registry import Registry
from gekernel_core._plugins.result import Result, Status
from gekernel_core._types.dims import Dim, formula_of, is_arbitrary, magnitude, unknown_like
from gekernel_core._types.dtypes import Array, DType
from gekernel_core._types.op import OpDesc
from gekernel_core._types.tensor import Tensor, TensorDesc
from gekernel_core.folding._diagnostics import Failure
from gekernel_core.folding._ir.graph import MAX_ELEMENTS, Value

IndexMaps: TypeAlias = dict[Hashable, list[Array]]
"""Where a kernel has moved the numbers, by its arguments. It is pure, so it would do so again."""

_SIZE_TYPES = (np.dtype(np.int32), np.dtype(np.int64))
_EXACT_IN_PYTHON = frozenset(map(np.dtype, "?bhiqBHIQefd"))
_LONGEST_SHAPE = 16


def name_elements(value: Value) -> None:
    """Give a symbol to each element of a run-time value that may well be a shape or a dim."""
    shape = value.shape
    if shape is None or len(shape) > 1 or value.dtype is None or value.dtype not in _SIZE_TYPES:
        return
    count = shape[0] if shape else 1
    if isinstance(count, int) and 0 < count <= _LONGEST_SHAPE:
        symbols = np.array([Dim.unknown() for _ in range(count)], object)
        value.elements = symbols.reshape(value.static_shape)


def applies(entry: KernelInfo, values: Sequence[Value]) -> bool:
    """Whether the kernel can work on these values, of which some are not constant."""
    if entry.kernel.moved_inputs is None and "compute_dim" not in entry.overloads:
        return False
    return all(
        value.elements is not None
        or (
            value.constant is not None
            and value.dtype in _EXACT_IN_PYTHON
            and prod(value.constant.shape) <= MAX_ELEMENTS
        )
        for value in values
    )


def move_elements(
    registry: Registry,
    entry: KernelInfo,
    fields: dict[str, Any],
    values: Sequence[Value],
    index_maps: IndexMaps,
) -> list[Value] | None:
    """Number the elements, let the kernel move the numbers, and look the elements up again.

    It gives `None` if the kernel will not have stand-ins. `fields` are those of the `OpDesc`.
    """
    assert entry.kernel.moved_inputs is not None
    positions = range(len(values))[entry.kernel.moved_inputs]
    dtypes = {values[position].dtype for position in positions}
    if len(dtypes) != 1 or (dtype := dtypes.pop()) is None:
        return None
    # Numbers start at 1, so that a kernel that also pads with zeros is found out.
    pool: list[object] = [None]
    arrays = []
    for position, value in enumerate(values):
        if position in positions:
            elements = _elements(value)
            numbers = np.arange(len(pool), len(pool) + elements.size, dtype=np.int64)
            arrays.append(numbers.reshape(elements.shape))
            pool.extend(elements.flat)
        elif value.constant is not None:
            arrays.append(value.array)
        else:
            return None
    key = id(entry), _frozen(fields), *[(x.dtype, x.shape, x.tobytes()) for x in arrays]
    if (outputs := index_maps.get(key)) is None:
        op = OpDesc(entry.type, domain=entry.domain, **fields)
        outputs = [tensor.array for tensor in _run(registry, op, list(map(Tensor, arrays)))]
        if not all(x.dtype == np.int64 and ((x > 0) & (x < len(pool))).all() for x in outputs):
            outputs = []
        index_maps[key] = outputs
    table = np.array(pool, object)
    return [Value.of_dims(table[numbers], dtype) for numbers in outputs] or None


def _frozen(item: object) -> Hashable:
    """A key for plain attrs. That of anything else equals no other."""
    if isinstance(item, dict | list | tuple):
        return tuple(map(_frozen, item.items() if isinstance(item, dict) else item))
    return (type(item), item) if isinstance(item, int | str) else object()


def map_elements(
    registry: Registry, entry: KernelInfo, op: OpDesc, values: Sequence[Value]
) -> list[Value] | None:
    """Compute with 1 for each symbol, then ask the kernel about the elements that had one."""
    operands = [_elements(value) for value in values]
    stand_ins = [
        Tensor(np.array([1 if isinstance(e, Dim) else e for e in x.flat], v.dtype).reshape(x.shape))
        for x, v in zip(operands, values, strict=True)
    ]
    outputs = _run(registry, op, stand_ins)
    if len(outputs) != 1 or outputs[0].array.dtype not in _EXACT_IN_PYTHON:
        return None
    dtype, shape = outputs[0].array.dtype, outputs[0].array.shape
    integral = all(tensor.array.dtype.kind in "biu" for tensor in (*stand_ins, *outputs))
    op = _redescribed(op, inputs=op.inputs, outputs=[outputs[0].desc])
    results = outputs[0].array.reshape(-1).tolist()
    columns = [np.broadcast_to(x, shape).flat for x in operands]
    for position, row in enumerate(zip(*columns, strict=True)):
        if any(isinstance(element, Dim) for element in row):
            element = _element if integral else _float_element
            results[position] = element(entry, op, row, dtype)
    return [Value.of_dims(np.array(results, object).reshape(shape), dtype)]


def _element(entry: KernelInfo, op: OpDesc, row: Sequence[int | Dim], dtype: DType) -> int | Dim:
    operands = [e if isinstance(e, Dim) else int(e) for e in row]
    answer = _ask(entry, op, operands)
    if answer is not None and _cannot_wrap(answer, operands, op.input_desc(0).dtype, dtype):
        return answer
    return Dim.minimum(Dim.size(), 1) if dtype.kind == "b" else Dim.unknown()


def _float_element(entry: KernelInfo, op: OpDesc, row: Sequence[Any], dtype: DType) -> Dim:
    """Old op sets take the minimum of sizes in floats. That is never folded, but can be spelled."""
    formulas = [
        formula_of(e) if isinstance(e, Dim) else int(e) if float(e).is_integer() else None
        for e in row
    ]
    operands = [formula for formula in formulas if formula is not None]
    is_wide = dtype.kind in "if" and dtype.itemsize >= 4
    if len(operands) < len(row) or not is_wide or Dim not in map(type, operands):
        return Dim.unknown()
    # On whole numbers it is the same op of integers.
    whole = TensorDesc(np.int64)
    attrs = {k: whole.dtype if isinstance(v, np.dtype) else v for k, v in op.attrs.items()}
    op = _redescribed(op, inputs=[whole] * len(row), outputs=[whole], attrs=attrs)
    return unknown_like(_ask(entry, op, operands))


def _ask(entry: KernelInfo, op: OpDesc, operands: Sequence[int | Dim]) -> int | Dim | None:
    try:
        answer = entry.kernel.compute_dim(op, operands)
        if not isinstance(answer, int | Dim | None):
            raise contract.BrokenContract(f"returned {answer!r:.40} from compute_dim")
    except BaseException as error:
        _stop_at_failure(contract.refusal(entry, error))
        return None
    return answer


def _cannot_wrap(
    answer: int | Dim, operands: Sequence[int | Dim], source: DType, dtype: DType
) -> bool:
    """Symbols are unbounded integers. Modest arithmetic on sizes is too, but not that on data."""
    if dtype.kind == "b":
        return True
    low, high = Dim.bounds(answer)
    fits = bool(np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max)
    if fits or isinstance(answer, int):
        return fits
    if answer in operands and np.can_cast(source, dtype):
        return True
    modest = magnitude(answer) < 2 ** (dtype.itemsize * 4)
    return dtype in _SIZE_TYPES and modest and not any(map(is_arbitrary, operands))


def _elements(value: Value) -> Array:
    return value.array.astype(object) if value.elements is None else value.elements


def _run(registry: Registry, op: OpDesc, stand_ins: Sequence[Tensor]) -> tuple[Tensor, ...]:
    op = _redescribed(op, inputs=None, outputs=None)
    if any((desc.nbytes or 0) > MAX_ELEMENTS * 8 for desc in registry.infer(op, stand_ins).descs):
        return ()
    result = registry.compute(op, stand_ins)
    _stop_at_failure(result)
    return result.outputs if all(t.array.size <= MAX_ELEMENTS for t in result.outputs) else ()


def _redescribed(op: OpDesc, **ports: object) -> OpDesc:
    return OpDesc(**{**vars(op), **ports})


def _stop_at_failure(result: Result) -> None:
    """A refusal of stand-ins says nothing about the real values, but a crash is worth a report."""
    if result.status is Status.FAILED:
        raise Failure(result.reason, result.traceback)
