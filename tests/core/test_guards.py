import re

import numpy as np
import pytest

from gekernel_core import DataType, NotChanged, OpDesc, ParamInvalid, Tensor, TensorDesc, guards

OP = OpDesc("Op")
X = Tensor(np.zeros((2, 3), np.float32))
UNRANKED = TensorDesc("int32")


def vector(*elements):
    return Tensor(np.array(elements, np.int64))


@pytest.mark.parametrize(
    ("guard", "args", "answer"),
    [
        (guards.dtype, (X, "int", "float"), np.float32),
        (guards.dtype, (UNRANKED, "int32"), np.int32),
        (guards.same_dtype, ([X, X.desc],), np.float32),
        (guards.rank, (X,), 2),
        (guards.rank, (X.desc, 1, 2), 2),
        (guards.ints, (vector(),), []),
        (guards.ints, (Tensor(np.uint64(2**63)),), [2**63]),
        (guards.shape, (vector(0, 5),), (0, 5)),
        (guards.axis, (-1, 3), 2),
        (guards.axis, (np.int64(-1), 3), 2),
        (guards.axis, (vector(-3), 3), 0),
        (guards.axes, ([-1, 0], 3), (2, 0)),
        (guards.axes, (vector(), 0), ()),
        (guards.broadcast, ((2, 1), (0,)), (2, 0)),
        (guards.broadcast, ((), (None,)), (None,)),
        (guards.broadcast, ((None, 1, None, 3), (1, None, 5, None)), (None, None, 5, 3)),
    ],
)
def test_what_a_guard_reads(guard, args, answer):
    assert guard(*args) == answer


@pytest.mark.parametrize(
    ("guard", "args", "reason"),
    [
        (guards.arity, (OP, [X], 2), "takes 2 input(s), got 1"),
        (guards.arity, (OP, [X, X], 1), "takes 1 input(s), got 2"),
        (guards.arity, (OpDesc("Op", inputs=[]), [X], 1), "the op describes 0"),
        (guards.arity, (OpDesc("Op", outputs=[None, None]), [X], 1), "the op describes 2"),
        (guards.dtype, (X, "int", "float64"), "must be int or float64, got float32"),
        (guards.same_dtype, ([X, UNRANKED],), "got float32, int32"),
        (guards.rank, (X, 0, 1), "must have rank 0 or 1, got 2"),
        (guards.ints, (Tensor([1.0]),), "vector of integers, got float64[1]"),
        (guards.ints, (Tensor([[1]]),), "vector of integers"),
        (guards.ints, (Tensor([True]),), "vector of integers"),
        (guards.shape, (vector(2, -1),), "negative dim: [2, -1]"),
        (guards.axis, (3, 3), "is 3, out of range for rank 3"),
        (guards.axis, (0, 0), "out of range for rank 0"),
        (guards.axis, (vector(0, 1), 3), "one integer, got 2"),
        (guards.axes, ([0, -3], 3), "distinct"),
        (guards.axes, ([-4], 3), "within rank 3"),
        (guards.broadcast, ((2,), (1, 0)), "[2] and [1, 0] do not broadcast"),
    ],
)
def test_a_guard_declines_or_rejects(guard, args, reason):
    with pytest.raises(NotChanged, match=re.escape(reason)):
        guard(*args)
    with pytest.raises(ParamInvalid, match=re.escape(reason)):
        guard(*args, error=ParamInvalid)


@pytest.mark.parametrize(
    ("guard", "args"),
    [
        (guards.rank, (UNRANKED,)),
        (guards.ints, (None,)),
        (guards.shape, (None,)),
        (guards.axis, (None, 2)),
        (guards.axes, (None, 2)),
    ],
)
def test_what_is_unknown_is_never_malformed(guard, args):
    with pytest.raises(NotChanged, match="of the mask is unknown"):
        guard(*args, name="the mask", error=ParamInvalid)


def test_optional_inputs():
    gap = OpDesc("Op", inputs=[X.desc, None, X.desc])
    guards.arity(gap, [X, None, X], 1, optional=2)
    guards.arity(OP, [X] * 9, 1, optional=None)
    with pytest.raises(NotChanged, match="takes 1 to 2 input"):
        guards.arity(gap, [X, None, X], 1, optional=1)
    with pytest.raises(NotChanged, match="takes 1 or more input"):
        guards.arity(OP, [], 1, optional=None)
    for count, optional in ((2, 1), (1, None)):
        with pytest.raises(NotChanged, match="needs input 1"):
            guards.arity(gap, [X, None, X], count, optional=optional)


def test_kinds():
    wanted = {
        "bool": ["bool"],
        "int": ["int8", "int4"],
        "uint": ["uint64", "uint4"],
        "float": ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"],
        "complex": ["complex64"],
        "string": ["string"],
        None: ["datetime64[s]", "V3"],
    }
    for kind, names in wanted.items():
        assert [guards.kind(TensorDesc(name).dtype) for name in names] == [kind] * len(names)


@pytest.mark.parametrize(
    "spelling", [DataType.DT_FLOAT, "DT_FLOAT", "float32", "f4", np.float32, np.dtype("float32")]
)
def test_dtype_takes_any_spelling(spelling):
    assert guards.dtype(Tensor(np.float32(1)), "int", spelling) == np.float32
    with pytest.raises(NotChanged, match="must be int or float32, got float64"):
        guards.dtype(Tensor(1.0), "int", spelling)
