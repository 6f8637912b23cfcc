"""When two runs agree."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto

from gekernel_core import Tensor, guards
from gekernel_onnx._attributes import subgraphs
from gekernel_onnx._dtypes import Array
from gekernel_onnx._functions import all_nodes

_TOLERANCE = 1e-4
# A runtime skips roundings between narrow ops, which a stored constant cannot.
_NARROW_TOLERANCES: dict[int, float] = {TensorProto.FLOAT16: 1e-2, TensorProto.BFLOAT16: 5e-2}
_LEAST_SCALE = 1e-3


class Mismatch(Exception):
    """Two outputs differ. The message says where and how."""


def tolerance_for(model: ModelProto) -> float:
    """The relative tolerance that suits the narrowest float in which the model computes."""
    found = set(_element_types(model))
    return max([_TOLERANCE, *(value for key, value in _NARROW_TOLERANCES.items() if key in found)])


def _element_types(model: ModelProto) -> Iterator[int]:
    graphs: list[GraphProto] = [model.graph]
    for body in (model.graph.node, *(function.node for function in model.functions)):
        for node in all_nodes(body):
            graphs += subgraphs(node)
            for attribute in node.attribute:
                yield attribute.i if attribute.name == "to" else attribute.t.data_type
    for graph in graphs:
        yield from (tensor.data_type for tensor in graph.initializer)
        yield from (port.type.tensor_type.elem_type for port in (*graph.input, *graph.output))


@dataclass
class Comparison:
    """Compares runs, and counts what it has seen."""

    tolerance: float
    largest: float = 0.0
    values: int = 0
    nans: int = 0

    def add(self, got: Mapping[str, Any], expected: Mapping[str, Any]) -> None:
        for name, value in expected.items():
            self._compare(got[name], value, f"the output {name!r}")

    def _compare(self, got: Any, want: Any, where: str) -> None:
        if _form(got) != _form(want):
            raise Mismatch(f"{where} is {_form(got)} instead of {_form(want)}")
        if isinstance(want, list):
            for position, pair in enumerate(zip(got, want, strict=True)):
                self._compare(pair[0], pair[1], f"item {position} of {where}")
        elif isinstance(want, dict):
            if got.keys() != want.keys():
                raise Mismatch(f"{where} has other keys")
            self._arrays(np.array([got[key] for key in want]), np.array([*want.values()]), where)
        elif want is not None:
            self._arrays(np.asarray(got), np.asarray(want), where)

    def _arrays(self, got: Array, want: Array, where: str) -> None:
        if guards.kind(want.dtype) in ("float", "complex"):
            wrong = self._beyond_tolerance(got, want)
        else:
            wrong = np.asarray(got != want)
            self.values += want.size
        if wrong.any():
            at = np.unravel_index(wrong.argmax(), wrong.shape)
            raise Mismatch(
                f"{where} differs in {np.count_nonzero(wrong):,} of {wrong.size:,} elements; at "
                f"{list(map(int, at))} it is {got.item(at)!r:.60} instead of {want.item(at)!r:.60}"
            )

    @np.errstate(all="ignore")
    def _beyond_tolerance(self, got: Array, want: Array) -> Array:
        wide = np.complex128 if want.dtype.kind == "c" else np.float64
        got, want = got.astype(wide), want.astype(wide)
        finite, nans = np.isfinite(want), np.isnan(want)
        self.nans += int(np.count_nonzero(nans))
        self.values += int(np.count_nonzero(~nans))
        # An element near zero carries the rounding of its larger neighbours. The median, unlike
        # the maximum, is not misled by the huge values of a mask.
        magnitudes = abs(want[finite & (want != 0)])
        scale = max(float(np.median(magnitudes)) if magnitudes.size else 0, _LEAST_SCALE)
        gaps = np.asarray(abs(got - want))
        self.largest = max(self.largest, float(gaps.max(initial=0, where=np.isfinite(gaps))))
        is_near = finite & (gaps <= self.tolerance * (abs(want) + scale))
        return np.asarray(~(is_near | (got == want) | (nans & np.isnan(got))))


def _form(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'map'} of {len(value)}"
    return "absent" if value is None else str(Tensor(value).desc)
