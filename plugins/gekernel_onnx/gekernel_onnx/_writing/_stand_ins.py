"""Nodes that pass a value on under a second name, for a target that may lack Identity."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from gekernel_core.folding import Names, Target, Value
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import Array, to_onnx


def append_copy(
    graph: GraphProto,
    value: Value,
    ports: tuple[str, str],
    target: Target,
    version: int | None,
    names: Names | None,
) -> bool:
    """Add a no-op that the target has, if any, between two `ports`.

    `names` gives a name to a constant that it reads. It is `None` if the graph can have none.
    """
    for op_type, constant, attrs in _no_ops(value):
        schema = _opsets.schema(op_type, _opsets.ONNX, version)
        if target.lacks(op_type) or schema is None or schema.since_version < _SINCE.get(op_type, 0):
            continue
        inputs = [ports[0]]
        if constant is not None:
            if names is None:
                continue
            inputs.append(names.claim(f"{ports[1]}/{op_type}"))
            graph.initializer.append(numpy_helper.from_array(constant, inputs[1]))
        graph.node.append(helper.make_node(op_type, inputs, ports[1:], **attrs))
        return True
    return False


_SINCE = {"Add": 7, "Cast": 6, "Div": 7, "Mul": 7, "Reshape": 5, "Sub": 7}


def _no_ops(value: Value) -> Iterator[tuple[str, Array | None, dict[str, Any]]]:
    """Each is an op type, its second input and its attributes."""
    dtype, rank = value.dtype, len(value.shape or ())
    if dtype is None or dtype.kind not in "biuf":
        return
    if rank:
        yield "Reshape", np.zeros(rank, np.int64), {}
        yield "Transpose", None, {"perm": list(range(rank))}
        yield "Concat", None, {"axis": 0}
    yield "Cast", None, {"to": to_onnx(dtype)}
    if dtype.kind == "f" or (dtype.kind == "i" and dtype.itemsize >= 4):
        # Adding -0.0 keeps the sign of a zero.
        for op_type, neutral in (("Mul", 1), ("Add", -0.0), ("Sub", 0), ("Div", 1)):
            yield op_type, np.array(neutral).astype(dtype), {}
