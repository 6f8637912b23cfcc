"""Folds a graph that is written as text, and compares it with the original in onnxruntime."""

import numpy as np
import onnx
from onnx_frontend.bitwise import compare_bits, op_counts, port

import gekernel_onnx
from support.folded import assert_same, noise, parse, session

SPECIAL = [-0.0, 0.0, np.nan, np.inf, -np.inf]


def ops_left(registry, inputs, nodes, *, sizes=({},), opset=19, constants=None, **options):
    """The ops that remain. `inputs` has the dims of each, and the outputs' names begin with y.

    If it is `exact`, the inputs hold special floats too, and the outputs must have the same bits.
    """
    dtype, is_exact = options.pop("dtype", np.float32), options.pop("exact", False)
    kind = "float16" if dtype == np.float16 else "float"
    ports = ", ".join(port(kind, dims, name) for name, dims in inputs.items())
    arrays = {name: np.asarray(content) for name, content in (constants or {}).items()}
    model = parse(f"g ({ports}) => () {{ {nodes} }}", opset, **arrays)
    names = [name for node in model.graph.node for name in node.output if name.startswith("y")]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    folded = gekernel_onnx.fold(model, registry=registry, strict=True, **options)
    feeds = [
        {
            name: noise(*[given.get(dim, dim) for dim in dims], dtype=dtype, seed=seed)
            for seed, (name, dims) in enumerate(inputs.items())
        }
        for given in sizes
    ]
    if is_exact:
        for array in (array for feed in feeds for array in feed.values()):
            array.flat[: 2 * len(SPECIAL) : 2] = SPECIAL
        assert compare_bits(model, folded, feeds) == len(feeds)
    else:
        before, after = session(model), session(folded)
        for feed in feeds:
            assert_same(after.run(None, feed), before.run(None, feed))
    left = op_counts(folded)
    assert op_counts(gekernel_onnx.fold(folded, registry=registry, **options)) == left
    assert left.total() <= len(model.graph.node)
    return left
