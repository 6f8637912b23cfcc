"""Folds a graph that is written as text, and compares it with the original in onnxruntime."""

from collections import Counter

import numpy as np
import onnx

import gekernel_onnx
from support.folded import assert_same, noise, parse, session

SPECIAL = [-0.0, 0.0, np.nan, np.inf, -np.inf]


def ops_left(registry, inputs, nodes, *, sizes=({},), opset=19, constants=None, **options):
    """The ops that remain. `inputs` has the dims of each, and the outputs' names begin with y.

    If it is `exact`, the inputs hold special floats too, and the outputs must have the same bits.
    """
    dtype, is_exact = options.pop("dtype", np.float32), options.pop("exact", False)
    kind = "float16" if dtype == np.float16 else "float"
    ports = ", ".join(
        f"{kind}[{', '.join(map(str, dims))}] {name}".replace("[]", "")
        for name, dims in inputs.items()
    )
    arrays = {name: np.asarray(content) for name, content in (constants or {}).items()}
    model = parse(f"g ({ports}) => () {{ {nodes} }}", opset, **arrays)
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    folded = gekernel_onnx.fold(model, registry=registry, strict=True, **options)
    before, after = session(model), session(folded)
    for given in sizes:
        feed = {
            name: noise(*[given.get(dim, dim) for dim in dims], dtype=dtype, seed=seed)
            for seed, (name, dims) in enumerate(inputs.items())
        }
        for array in feed.values() if is_exact else ():
            array.flat[: 2 * len(SPECIAL) : 2] = SPECIAL
        got, want = after.run(None, feed), before.run(None, feed)
        assert_same(got, want)
        assert not is_exact or list(map(_bits, got)) == list(map(_bits, want))
    left = _ops(folded)
    assert _ops(gekernel_onnx.fold(folded, registry=registry, **options)) == left
    assert left.total() <= len(model.graph.node)
    return left


def _bits(array):
    return np.where(np.isnan(array), np.nan, array).tobytes()


def _ops(model):
    return Counter(node.op_type for node in model.graph.node)
