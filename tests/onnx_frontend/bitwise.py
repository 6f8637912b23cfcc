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
    compared = compare_bits(model, folded, feeds)
    left = op_counts(folded)
    assert op_counts(gekernel_onnx.fold(folded, registry=registry, **options)) == left
    return left, compared


def compare_bits(model, folded, feeds):
    """On how many feeds the original runs. Optimised, the fold must stray only where that does."""
    before, after = ([session(x), session(x, optimised=True)] for x in (model, folded))
    compared = 0
    for feed in feeds:
        if (want := _bits(before[0], feed)) is not None:
            assert _bits(after[0], feed) == want
            assert _bits(after[1], feed) == want or _bits(before[1], feed) != want
            compared += 1
    return compared


def _bits(runtime, feed):
    try:
        arrays = runtime.run(None, feed)
    except (Fail, InvalidArgument, RuntimeException):
        return None
    return [(x.dtype, x.shape, np.where(x == x, x, np.nan).tobytes()) for x in arrays]


def op_counts(model):
    return Counter(node.op_type for node in model.graph.node)
