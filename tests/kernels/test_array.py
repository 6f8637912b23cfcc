import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kernels.kernel_calls import BFLOAT16, ints, numbered

from gekernel_core import Dim, OpDesc, Status, TensorDesc

X = np.array([[1, 2, 3], [4, 5, 6]])
SHAPES = st.lists(st.integers(0, 3), min_size=1, max_size=3).map(tuple)
FULL_SHAPES = st.lists(st.integers(1, 3), min_size=1, max_size=4).map(tuple)


# Lists are data, which each test gives another dtype; arrays and ints are indices.
x = X.tolist()
MOVES = [
    ("Identity", [x], {}, [x]),
    ("PlaceholderWithDefault", [x], {}, [x]),
    ("BroadcastTo", [[[1], [2]], ints(1, 2, 2)], {}, [[[[1, 1], [2, 2]]]]),
    ("Tile", [[[1], [2]], ints(2, 2)], {}, [[[1, 1], [2, 2], [1, 1], [2, 2]]]),
    ("ConcatV2", [x, [[7], [1]], -1], {}, [[[1, 2, 3, 7], [4, 5, 6, 1]]]),
    ("ConcatV2", [x, 0], {}, [x]),
    ("Pack", [[1, 2], [3, 4]], {"axis": -1}, [[[1, 3], [2, 4]]]),
    ("Unpack", [x], {"axis": 1}, [[1, 4], [2, 5], [3, 6]]),
    ("Unpack", [[1, 2]], {}, [1, 2]),
    ("SplitV", [x, ints(-1, 0, 1), 1], {}, [[[1, 2], [4, 5]], [[], []], [[3], [6]]]),
    ("GatherV2", [[1, 2, 3], 2, 0], {}, [3]),
    ("GatherV2", [x, ints(2, 0), 1], {"batch_dims": 1}, [[3, 4]]),
    ("GatherNd", [x, ints(1, 2)], {}, [6]),
    ("GatherElements", [x, ints([-1, 0])], {"axis": 1}, [[[3, 1]]]),
    ("TensorScatter", [x, ints([1, 0], [0, 2]), [7, 1]], {}, [[[1, 2, 1], [7, 5, 6]]]),
    ("TensorScatter", [[1, 2], ints([0], [0]), [7, 7]], {}, [[7, 2]]),
    ("DynamicStitch", [ints(1, 0, 1), ints(0), [1, 2, 3], [4]], {"N": 2}, [[4, 3]]),
    ("PadV3", [[1, 2, 3], ints([2, 1])], {"mode": "reflect"}, [[3, 2, 1, 2, 3, 2]]),
    ("PadV3", [[1, 2, 3], ints([2, 1])], {"mode": "symmetric"}, [[2, 1, 1, 2, 3, 3]]),
    ("PadV3", [[1, 2], ints([2, 1])], {"mode": "edge"}, [[1, 1, 1, 2, 2]]),
    ("PadV3", [[1, 2], ints([3, 1])], {"mode": "wrap"}, [[2, 1, 2, 1, 2, 1]]),
    ("PadV3", [[1, 2, 3], ints([-1, 2]), [7]], {}, [[2, 3, 7, 7]]),
    ("PadV3", [[1], ints([1, 0]), None], {}, [[0, 1]]),
    ("Trilu", [x], {"upper": True, "diagonal": 1}, [[[0, 2, 3], [0, 0, 6]]]),
    ("Trilu", [x], {"upper": False}, [[[1, 0, 0], [4, 5, 0]]]),
    ("Trilu", [x], {"upper": False, "diagonal": 2**63 - 1}, [x]),
    ("ReverseV2", [x, ints(-1)], {}, [[[3, 2, 1], [6, 5, 4]]]),
    ("SelectV2", [np.array([[True], [False]]), x, [7]], {}, [[[1, 2, 3], [7, 7, 7]]]),
]


def typed(values, dtype):
    values = np.array(values, np.int8)
    if dtype is object:  # A trailing NUL is lost if a string ever leaves its array.
        return np.array(["", *(f"{n}\0" for n in range(1, 8))], object)[values, ...]
    return values.astype(dtype)


@pytest.mark.parametrize(
    "dtype", [np.int32, BFLOAT16, ml_dtypes.float8_e5m2, ml_dtypes.int4, object]
)
def test_moves_elements_of_any_dtype(kernel, dtype):
    for op, inputs, attrs, expected in MOVES:
        values = [typed(v, dtype).T.copy().T if isinstance(v, list) else v for v in inputs]
        outputs = kernel(op).arrays(*values, **attrs)
        assert [y.tolist() for y in outputs] == [typed(y, dtype).tolist() for y in expected], op
        assert {y.dtype for y in outputs} == {np.dtype(dtype)}, op
    assert kernel("Fill")(ints(2), typed(3, dtype)).tolist() == typed([3, 3], dtype).tolist()
    assert kernel("Empty")(ints(2), dtype=dtype).tolist() == typed([0, 0], dtype).tolist()


def test_index_vectors(kernel):
    assert kernel("InvertPermutation")(ints(3, 4, 0, 2, 1)).tolist() == [2, 4, 3, 0, 1]
    offsets = kernel("ConcatOffset").arrays(-1, ints(2, 2), ints(2, 3), ints(2, 5), N=3)
    assert [y.tolist() for y in offsets] == [[0, 0], [0, 2], [0, 5]]
    kept, positions = kernel("ListDiff").arrays(ints(5, 1, 5, 2), ints(1, 9))
    assert (kept.tolist(), positions.tolist(), positions.dtype) == ([5, 5, 2], [0, 2, 3], np.int32)
    kept, positions = kernel("ListDiff").arrays(["a", "b"], ["a"], out_idx="int64")
    assert (kept.tolist(), positions.tolist(), positions.dtype) == (["b"], [1], np.int64)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "reason"),
    [
        ("GatherV2", [X, -1, 0], {}, "index -1"),
        ("GatherV2", [X, np.arange(100), 1], {}, "index 99"),
        ("GatherV2", [X, ints(0, 0, 0), 1], {"batch_dims": 1}, "batch dims"),
        ("GatherNd", [X, ints(0, 3)], {}, "index 3"),
        ("GatherElements", [X, ints([0], [0], [0])], {"axis": 1}, "exceed"),
        ("ConcatV2", [X, X.T, 0], {}, "other dims"),
        ("ConcatOffset", [0, ints(1, 2), ints(1, 3)], {"N": 2}, "differ"),
        ("ConcatOffset", [0, *[np.int32([2**30])] * 3], {"N": 3}, "overflows"),
        ("SplitV", [X, ints(1, 1), 1], {}, "add up"),
        ("SplitV", [X, ints(4, -1), 1], {}, "add up"),
        ("SplitV", [X, ints(-1, -1), 1], {}, "one -1"),
        ("DynamicStitch", [ints(0, 2, 2), ints(1, 2, 3)], {"N": 1}, "row 1"),
        ("DynamicStitch", [ints(2**40), ints(1)], {"N": 1}, "undefined"),
        ("DynamicStitch", [ints(0), ints(1)], {}, "'N'"),
        ("ConcatOffset", [0, ints(1), ints(1)], {}, "'N'"),
        ("ConcatV2", [X, 0], {"N": 1}, "2 or more"),
        ("Empty", [[2.0]], {"dtype": "int32"}, "integers"),
        ("Fill", [ints([2]), 1], {}, "vector"),
        ("TensorScatter", [[1.0], ints([0], [0]), [0.0, -0.0]], {}, "repeats"),
        ("TensorScatter", [ints(2**62), ints([0]), ints(2**62)], {"reduction": "add"}, "overflows"),
        ("TensorScatter", [[1e300], ints([0]), [1e300]], {"reduction": "mul"}, "not finite"),
        ("PadV3", [ints(1, 2), ints([2, 0])], {"mode": "reflect"}, "too short"),
        ("PadV3", [ints(), ints([1, 0])], {"mode": "edge"}, "too short"),
        ("PadV3", [ints(1, 2), ints([-1, 0])], {"mode": "edge"}, "negative"),
        ("PadV3", [ints(1, 2), ints([-3, 3])], {}, "crop"),
        ("Trilu", [np.ones((2, 2), ml_dtypes.float8_e8m0fnu)], {}, "no zero"),
        ("BroadcastTo", [X, ints(2, 1)], {}, "does not broadcast"),
        ("InvertPermutation", [ints(0, 0)], {}, "no permutation"),
        ("Fill", [ints(2**40, 2**40), 1], {}, "over the limit"),
        ("Fill", [ints(0, 2**40, 2**40), 1], {}, "too large"),
        ("Fill", [np.ones(65, int), 1], {}, "too large"),
        ("Tile", [X, ints(2**40, 1)], {}, "over the limit"),
        ("PadV3", [ints(1), ints([2**40, 0])], {}, "over the limit"),
        ("Unpack", [np.empty((2**40, 0))], {}, "outputs"),
    ],
)
def test_declines(kernel, op, inputs, attrs, reason):
    assert reason in kernel(op).declines(*inputs, **attrs)


def test_malformed_dims(kernel):
    assert kernel("Fill").rejects([2.0], 1)
    assert kernel("Fill").rejects(ints(2, -1), 1)
    assert kernel("Empty").rejects(ints(2, -1), dtype="int32")


def test_views_cost_no_memory(kernel):
    assert kernel("Fill")(ints(1000, 1000), 1.5).strides == (0, 0)
    assert kernel("BroadcastTo")(X, ints(1000, 2, 3)).strides[0] == 0
    assert all(np.shares_memory(y, X) for y in kernel("SplitV").arrays(X, ints(1, 2), 1))
    assert kernel("Tile")(X, ints(2**40, 0)).shape == (2**41, 0)


def test_bypass(kernel):
    data, vector = TensorDesc("float32", (None, 3)), TensorDesc("int64", (2,))
    assert kernel("Identity").bypasses(data)
    assert not kernel("PlaceholderWithDefault").bypasses(data)
    assert kernel("BroadcastTo").bypasses(data, vector)
    assert kernel("Tile").bypasses(data, vector)
    assert kernel("ConcatV2").bypasses(data, np.float32([[]]), 1)
    assert kernel("SplitV").bypasses(data, ints(3), 1)
    assert not kernel("SplitV").bypasses(data, ints(3, 0), 1)
    assert kernel("PadV3").bypasses(data, ints([0, 0], [0, 0]))
    assert not kernel("PadV3").bypasses(data, ints([0, 0], [1, -1]))
    assert not kernel("PadV3").bypasses(data, TensorDesc("int64", (2, 2)))


def test_infers_around_unknown_dims(kernel):
    data = TensorDesc("int64", (None, 3))
    assert kernel("ConcatV2").shapes(data, X, 1) == [(2, 6)]
    assert kernel("ConcatV2").shapes(data, X, 0) == [(None, 3)]
    assert kernel("SplitV").shapes(data, ints(1, -1), 0) == [(1, 3), (None, 3)]
    assert kernel("BroadcastTo").shapes(data, TensorDesc("int32", (3,))) == [(None, None, 3)]
    assert kernel("PadV3").shapes(data, ints([1, 1], [2, -1])) == [(None, 4)]
    assert kernel("Tile").shapes(data, ints(2, 2)) == [(None, 6)]


def test_select_follows_symbols(registry):
    select, n = registry.find("SelectV2").kernel, Dim.size()
    assert select.compute_dim(OpDesc("SelectV2"), [1, n, 5]) == n
    assert select.compute_dim(OpDesc("SelectV2"), [0, n, 5]) == 5


def draw_indices(data, shape, limits):
    """Random indices of this shape; `limits` broadcasts along the last axis."""
    return np.random.default_rng(data.draw(st.integers(0, 99))).integers(0, limits, shape)


@given(FULL_SHAPES, SHAPES, st.data())
def test_gather_against_a_loop(kernel, shape, extra, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    batch = data.draw(st.integers(0, axis))
    source, extra = numbered(shape, "int64"), extra[1:]
    indices = draw_indices(data, shape[:batch] + extra, shape[axis])
    y = kernel("GatherV2")(source, indices, axis, batch_dims=batch)
    assert y.shape == shape[:axis] + extra + shape[axis + 1 :]
    end = axis + len(extra)
    for at in np.ndindex(y.shape):
        assert y[at] == source[(*at[:axis], indices[at[:batch] + at[axis:end]], *at[end:])]


@given(FULL_SHAPES, SHAPES, st.data())
def test_gather_nd_against_a_loop(kernel, shape, extra, data):
    batch = data.draw(st.integers(0, len(shape)))
    depth = data.draw(st.integers(0, len(shape) - batch))
    source, lead = numbered(shape, "int64"), shape[:batch] + extra[1:]
    indices = draw_indices(data, (*lead, depth), ints(*shape[batch : batch + depth]))
    y = kernel("GatherNd")(source, indices, batch_dims=batch)
    assert y.shape == lead + shape[batch + depth :]
    for at in np.ndindex(lead):
        assert y[at].tolist() == source[(*at[:batch], *indices[at])].tolist()


@given(FULL_SHAPES, st.data())
def test_gather_elements_against_a_loop(kernel, shape, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    wanted = [data.draw(st.integers(1, 4 if i == axis else dim)) for i, dim in enumerate(shape)]
    source, indices = numbered(shape, "int64"), draw_indices(data, wanted, shape[axis])
    y = kernel("GatherElements")(source, indices, axis=axis)
    for at in np.ndindex(indices.shape):
        assert y[at] == source[(*at[:axis], indices[at], *at[axis + 1 :])]


COMBINE = {"add": lambda a, b: a + b, "mul": lambda a, b: a * b, "max": max, "min": min}


@given(FULL_SHAPES, SHAPES, st.sampled_from(["none", *COMBINE]), st.data())
def test_scatter_against_a_loop(kernel, shape, lead, reduction, data):
    depth, lead = data.draw(st.integers(0, len(shape))), lead[1:]
    source = numbered(shape, "int64")
    indices = draw_indices(data, (*lead, depth), ints(*shape[:depth]))
    updates = draw_indices(data, lead + shape[depth:], 5) - 2
    expected, written = source.copy(), {}
    for at in np.ndindex(updates.shape):
        target = (*indices[at[: len(lead)]], *at[len(lead) :])
        expected[target] = COMBINE.get(reduction, lambda _, b: b)(expected[target], updates[at])
        written.setdefault(target, set()).add(updates[at])
    if reduction == "none" and any(len(values) > 1 for values in written.values()):
        assert "repeats" in kernel("TensorScatter").declines(source, indices, updates)
    else:
        y = kernel("TensorScatter")(source, indices, updates, reduction=reduction)
        assert y.tolist() == expected.tolist()


@given(SHAPES, st.data())
def test_constant_pad_against_a_loop(kernel, shape, data):
    pads = [[data.draw(st.integers(-(dim // 2), 2)) for _ in "ab"] for dim in shape]
    source = numbered(shape, "int64")
    y = kernel("PadV3")(source, pads, -1)
    assert y.shape == tuple(dim + sum(pair) for dim, pair in zip(shape, pads, strict=True))
    elements = dict(np.ndenumerate(source))
    for at in np.ndindex(y.shape):
        assert y[at] == elements.get(tuple(i - p[0] for i, p in zip(at, pads, strict=True)), -1)


def test_no_input_crashes_a_kernel(kernel, registry):
    pool = [0, 1, -1, ints(), ints(0), ints(1, 0), ints([0, 1]), X, X.T, np.uint64([1]), 1.5, True]
    pool += [np.empty((0, 2), int), np.empty((2, 0), int), "text", ["a"], typed(x, BFLOAT16), None]
    rng = np.random.default_rng(0)
    for entry in registry.kernels:
        if entry.plugin.name == "array":
            for count in rng.choice([0, 1, 2, 2, 2, 3, 3, 3, 4], 300):
                values = [pool[i] for i in rng.integers(len(pool), size=count)]
                attrs = {"N": rng.integers(1, 3)} if rng.random() < 0.7 else {}
                assert kernel(entry.type).result(*values, **attrs).status is not Status.FAILED
