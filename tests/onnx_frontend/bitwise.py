"""Holds a fold to the bits that onnxruntime gives for the original, wherever that runs."""

from collections import Counter

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidArgument, RuntimeException

import gekernel_onnx
from support.folded import parse, session


def port(kind, dims, name):
    return f"{kind}[{', '.join(map(str, dims))}] {name}".replace("[]", "")


def fold_and_compare(registry, ports, nodes, feeds, constants, opset=18, **options):
    """The ops that remain, and on how many feeds the output `y` was compared."""
    arrays = {name: np.asarray(content) for name, content in constants.items()}
    model = parse(f"g ({', '.join(ports)}) => () {{ {' '.join(nodes)} }}", opset, **arrays)
    model.graph.output.append(onnx.ValueInfoProto(name="y"))
    folded = gekernel_onnx.fold(model, registry=registry, strict=True, **options)
    before, after, compared = session(model), session(folded), 0
    for feed in feeds:
        try:
            (want,) = before.run(None, feed)
        except (Fail, InvalidArgument, RuntimeException):
            continue
        (got,) = after.run(None, feed)
        np.testing.assert_array_equal(got, want, strict=True)
        assert (np.signbit(got) == np.signbit(want))[want == want].all()
        compared += 1
    left = _ops(folded)
    assert _ops(gekernel_onnx.fold(folded, registry=registry, **options)) == left
    return left, compared


def _ops(model):
    return Counter(node.op_type for node in model.graph.node)
