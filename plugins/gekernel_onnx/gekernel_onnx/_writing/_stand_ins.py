"""Nodes that pass a value on under a second name, for a target that may lack Identity."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, helper, numpy_helper

from gekernel_core.folding import Names, Target, Value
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
    # Before op set 7, these ops have other forms.
    for op_type, constant, attrs in _no_ops(value) if (version or 0) >= 7 else ():
        if target.lacks(op_type):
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


def _no_ops(value: Value) -> Iterator[tuple[str, Array | None, dict[str, Any]]]:
    """Each is an op type, its second input and its attributes."""
    dtype, rank = value.dtype, len(value.shape or ())
    if dtype is None or dtype.kind not in "biuf":
        return
    if rank:
        yield "Reshape", np.zeros(rank, np.int64), {}
    yield "Cast", None, {"to": to_onnx(dtype)}
    if dtype.kind == "f" or (dtype.kind == "i" and dtype.itemsize >= 4):
        yield "Mul", np.ones((), dtype), {}
        yield "Add", -np.zeros((), dtype), {}  # Adding -0.0 keeps the sign of a zero.
