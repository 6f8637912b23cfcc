"""Turns some inputs of a case into inputs of the model, and runs that at several sizes."""

import numpy as np
from onnx import TypeProto, helper
from onnx_ops.claims import Claims
from onnx_ops.oracle import REFUSALS

from support.folded import session

_ROUNDS = 6
_CRASH_ON_EMPTY = ("Conv", "ConvInteger", "ConvTranspose", "DFT", "Einsum", "QLinearConv", "STFT")


def declare(d, shapes):
    """Dims for these shapes: sizes, names that equal sizes may share, and unknowns."""
    share = d.choice([0, 0.4, 0.4, 1])

    def dim(size):
        return d.choice([f"a{size}", f"a{size}", f"b{size}", None]) if d.chance(share) else size

    return {key: None if d.chance(0.05) else [*map(dim, shape)] for key, shape in shapes.items()}


def feeds(d, case, declared):
    """The inputs of the case, then others with some of the dynamic dims at 0, 1 and more."""
    yield {f"x{i}": case.inputs[i] for i in declared}
    is_dynamic = any(not isinstance(dim, int) for dims in declared.values() for dim in dims or ())
    for _ in range(_ROUNDS * is_dynamic):
        sizes, feed = {}, {}
        for i, dims in declared.items():
            x = case.inputs[i]
            shape = list(x.shape)
            for axis, dim in enumerate(dims or ()):
                if not isinstance(dim, int):
                    size = d.choice([0, 1, shape[axis], shape[axis], d.randint(2, 9)])
                    shape[axis] = sizes.setdefault(dim or (i, axis), size)
            feed[f"x{i}"] = np.resize(x, shape) if x.size else np.ones(shape, x.dtype)
        yield feed


def with_shapes(model):
    """The model with the Shape of each output as a further output."""
    for name in [port.name for port in model.graph.output]:
        model.graph.node.append(helper.make_node("Shape", [name], [f"{name}_shape"]))
        model.graph.output.append(helper.make_value_info(f"{name}_shape", TypeProto()))
    return model


def runs(d, case, registry):
    """The outputs of the folded and of the original model, wherever the original runs.

    Asserts on the way that all that was inferred is true.
    """
    if any(x.dtype.isbuiltin != 1 or x.dtype.hasobject for x in case.inputs if x is not None):
        return
    given = [i for i, x in enumerate(case.inputs) if x is not None]
    chosen = [i for i in given if d.chance(0.8 if i == 0 else 0.3)] or given[:1]
    declared = declare(d, {i: case.inputs[i].shape for i in chosen})
    model = with_shapes(case.model(declared))
    claims = Claims.about(model, registry)
    if any(value.dtype is not None and value.dtype.isbuiltin != 1 for value in claims.outputs):
        return
    try:
        before = session(model)
    except REFUSALS:
        return
    after = session(claims.folded)
    for feed in feeds(d, case, declared):
        inputs = [feed.get(f"x{i}", case.inputs[i]) for i in given]
        if case.op in _CRASH_ON_EMPTY and not all(x.size for x in inputs):
            continue
        try:
            wanted = before.run(None, feed)
        except REFUSALS:
            continue
        claims.check(feed, wanted)
        # Beside an empty part with other dims, onnxruntime leaves some of a Concat unwritten.
        if case.op != "Concat" or wanted[0].size == sum(x.size for x in inputs):
            yield after.run(None, feed), wanted
