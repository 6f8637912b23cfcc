"""Our own rules pass the checks that we offer to the authors of plugins."""

from itertools import islice

import numpy as np
import pytest
from onnx import TensorProto, defs
from onnx_ops import cases, generators, oracle, shape_generators
from onnx_ops.cases import Draw, ints

import gekernel_core as core
from gekernel_core import OpDesc, Tensor
from gekernel_core.testing import Case, check_rules
from support.folded import noise

INSTALLED = core.discover()
GENERATORS = generators.GENERATORS | shape_generators.GENERATORS
X, M, V, IMAGE = noise(2, 3, 4), noise(4, 4, seed=1), noise(4, seed=2), noise(1, 2, 4, 4)
FILTERS, PAIR, MASK = noise(2, 2, 3, 3, seed=3), np.float32([2, 3]), Tensor(V > 0)


def rules_where(is_chosen):
    ops = core.OpSet("ai.onnx")
    ops.rules = [rule for rule in INSTALLED.rules if rule.domain == ops.domain and is_chosen(rule)]
    return ops


def as_case(node, inputs):
    """The node with onnxruntime's outputs, or `None` if that refuses it."""
    attrs = {k: Tensor(v) if isinstance(v, np.ndarray) else v for k, v in node.attrs.items()}
    op = OpDesc(node.op, domain="ai.onnx", version=node.opset, attrs=attrs)
    outputs = oracle.run(node.model())
    return outputs and Case(op, inputs, outputs, rtol=1e-2, atol=1e-3)


def random_cases(op):
    for seed in range(100):
        node = GENERATORS[op](Draw(op, seed, wild=False))
        # onnxruntime cannot hand over the types that numpy lacks.
        is_plain = all(x is None or x.dtype.isbuiltin == 1 for x in node.inputs)
        if is_plain and oracle.expected(node) and (case := as_case(node, node.inputs)):
            yield case


SHAPES_AND_LOWERINGS = rules_where(lambda rule: rule.kind in ("infer", "lower"))
SERVED = GENERATORS.keys() & {rule.type for rule in SHAPES_AND_LOWERINGS.rules}


@pytest.mark.parametrize("op", sorted(filter(defs.has, SERVED)))
def test_shape_rules_and_lowerings(op, registry):
    check_rules(SHAPES_AND_LOWERINGS, islice(random_cases(op), 2), registry=registry)


def op(op_type, *inputs, **attrs):
    inputs = [ints(x) if isinstance(x, int | list) else x for x in inputs]
    tensors = [x.expected[0] if isinstance(x, Case) else x for x in inputs]
    arrays = [x.array if isinstance(x, Tensor) else x for x in tensors]
    return as_case(cases.Case(op_type, 19, arrays, attrs), inputs)


def swap(x):
    return op("Transpose", x, perm=[0, 2, 1])


REWRITES = {
    "absorb_pad": op("Conv", op("Pad", IMAGE, [0, 0, 1, 1] * 2), FILTERS),
    "cancel_casts": op("Cast", op("Cast", X, to=TensorProto.DOUBLE), to=TensorProto.FLOAT),
    "cancel_nots": op("Not", op("Not", X > 0)),
    "cancel_reshapes": op("Reshape", op("Relu", op("Reshape", X, [-1, 4])), [2, 3, 4]),
    "drop_empty_parts": op("Concat", X, X[:0], -X, axis=0),
    "flatten_concats": op("Concat", op("Concat", X, -X, axis=1), X * 2, axis=1),
    "hoist_transpose": swap(op("Relu", swap(X))),
    "gather_as_vector": op("Unsqueeze", op("Gather", X, 1, axis=1), [1]),
    "merge_unit_transpose": swap(op("Unsqueeze", M, [1])),
    "remove_unit_pool": op("MaxPool", IMAGE, kernel_shape=[1, 1]),
    "take_joined_parts": op("Slice", op("Concat", X, -X, axis=1), [3], [6], [1]),
    "merge_slices": op("Slice", op("Slice", X, [1], [3], [1]), [0], [2], [2]),
    "merge_transposes": op("Transpose", swap(X), perm=[1, 0, 2]),
    "resolve_cast_like": op("CastLike", X, np.ones(1, np.float64)),
    "simplify_views": op("Reshape", op("Unsqueeze", X, [0]), [6, 4]),
    "sink_transposes": op("Add", swap(X), swap(-X)),
    "skip_cast": op("Shape", op("Cast", X, to=TensorProto.DOUBLE)),
    "skip_decided_where": op("Where", MASK, op("Where", MASK, X, -X), X * 2),
    "swap_where_branches": op("Where", op("Not", X > 0), X, -X),
    "fuse_batch_normalization": op(
        "BatchNormalization", op("Conv", IMAGE, FILTERS), PAIR, -PAIR, PAIR / 4, PAIR * 2
    ),
    "fuse_matmul_and_add": op("Add", op("MatMul", X[0], M), V),
    "fuse_reciprocal_into_div": op("Mul", X, op("Reciprocal", V)),
    "fuse_scale_into_weights": op("Mul", op("MatMul", X, M), V),
    "fuse_shift_into_bias": op("Add", op("Gemm", X[0], M, V), -2 * V),
    "fuse_transpose_into_gemm": op("Gemm", op("Transpose", M), -M),
    "merge_clips": op("Min", op("Relu", X), np.ones((), np.float32)),
    "reduce_before_transpose": op("ReduceSum", swap(X), [1], keepdims=0),
    "softmax_between_transposes": swap(op("Softmax", swap(X))),
    "merge_constant_factors": op("Mul", op("Mul", X, V), 2 * V),
    "merge_constant_terms": op("Add", op("Add", X, V), 2 * V),
    "remove_add_of_zeros": op("Add", X, np.zeros(4, np.float32)),
}


@pytest.mark.parametrize("name", REWRITES)
def test_rewrites(name):
    if name in ("absorb_pad", "fuse_batch_normalization") and defs.onnx_opset_version() < 28:
        pytest.skip("the installed onnx computes no reliable Conv")
    check_rules(rules_where(lambda rule: rule.name == name), [REWRITES[name]], registry=INSTALLED)
