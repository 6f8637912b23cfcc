from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kernels.kernel_calls import MOVED_DTYPES, ints, numbered

from gekernel_core import Format, TensorDesc

SHAPES = st.lists(st.integers(0, 4), max_size=3)
MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


@pytest.fixture(scope="module")
def strided(kernel):
    return kernel("StridedSlice")


def picked(x, positions):
    return [x[index] for index in product(*positions)]


@given(SHAPES, st.sampled_from(["int32", *MOVED_DTYPES]), st.data())
def test_boxes_match_a_loop(kernel, shape, dtype, data):
    x = numbered(shape[::-1], dtype).T
    offsets = [data.draw(st.integers(0, dim)) for dim in shape]
    sizes = [data.draw(st.integers(-1, d - o)) for d, o in zip(shape, offsets, strict=True)]
    spans = [range(o, d if s < 0 else o + s) for d, o, s in zip(shape, offsets, sizes, strict=True)]
    for y in (
        kernel("SliceD")(x, offsets=offsets, size=sizes),
        kernel("Slice")(x, ints(*offsets), ints(*sizes)),
    ):
        assert (y.dtype, y.shape) == (x.dtype, tuple(map(len, spans)))
        assert list(y.flat) == picked(x, spans)
        assert np.shares_memory(x, y) or not y.size


@pytest.mark.parametrize(
    ("offsets", "size"),
    [([-1], [1]), ([4], [0]), ([4], [-1]), ([0], [-2]), ([2], [2]), ([0, 0], [1, 1]), ([0], [])],
)
def test_a_box_out_of_bounds_declines(kernel, offsets, size):
    assert kernel("SliceD").declines(numbered([3]), offsets=offsets, size=size)
    assert kernel("Slice").declines(numbered([3]), ints(*offsets), ints(*size))


def test_boxes_of_unknown_tensors(kernel):
    x, vector = TensorDesc("float32", (None, 5, None)), TensorDesc("int64", (3,))
    box = kernel("Slice")
    assert box.shapes(x, ints(1, 1, 0), ints(2, -1, -1)) == [(2, 4, None)]
    assert box.inferred(x, vector, vector) == []
    assert box.bypasses(x, vector, vector)
    assert not box.bypasses(x, ints(0, 1, 0), vector)
    assert kernel("SliceD").bypasses(x, offsets=[0, 0, 0], size=[-1, 5, -1])


def walk(dim, begin, end, stride):
    """The positions that TensorFlow visits; None is a masked bound."""
    low, high = (0, dim) if stride > 0 else (-1, dim - 1)
    bounds = [low, high] if stride > 0 else [high, low]
    for side, bound in enumerate((begin, end)):
        if bound is not None:
            bounds[side] = min(max(bound + dim if bound < 0 else bound, low), high)
    return range(*bounds, stride)


def strided_by_loop(x, entries):
    """The shape and the elements, or None if the entries are malformed."""
    roles = ["..." if e[5] else "new" if e[6] else "pick" if e[7] else "span" for e in entries]
    spare = x.ndim - roles.count("pick") - roles.count("span")
    if roles.count("...") > 1 or spare < 0:
        return None
    if "..." not in roles:
        roles, entries = [*roles, "..."], [*entries, (0,) * 8]
    shape, positions = [], []
    for role, (begin, end, stride, no_begin, no_end, *_) in zip(roles, entries, strict=True):
        dims = x.shape[len(positions) :]
        if role == "new":
            shape.append(1)
        elif role == "...":
            shape += dims[:spare]
            positions += map(range, dims[:spare])
        elif role == "pick":
            if stride < 0 or not -dims[0] <= begin < dims[0]:
                return None
            positions.append([begin % dims[0]])
        else:
            span = walk(dims[0], None if no_begin else begin, None if no_end else end, stride)
            positions.append(span)
            shape.append(len(span))
    return tuple(shape), picked(x, positions)


BOUNDS = st.sampled_from([*range(-5, 6), -(2**63), 2**63 - 1])
RARELY = st.sampled_from([False, False, False, True])
ENTRIES = st.tuples(BOUNDS, BOUNDS, st.sampled_from([1, 2, -1, -3]), *[RARELY] * 5)


@settings(max_examples=4 * settings().max_examples)
@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), st.lists(ENTRIES, max_size=3))
def test_strided_slice_matches_a_loop(strided, shape, entries):
    x = numbered(shape)
    vectors = [ints(*(entry[column] for entry in entries)) for column in range(3)]
    masks = {
        name: sum(entry[column] << bit for bit, entry in enumerate(entries))
        for column, name in enumerate(MASKS, 3)
    }
    if (wanted := strided_by_loop(x, entries)) is None:
        assert strided.declines(x, *vectors, **masks)
        return
    y = strided(x, *vectors, **masks)
    assert (y.shape, list(y.flat)) == wanted
    if y.shape == x.shape and strided.bypasses(x, *vectors, **masks):
        assert np.array_equal(x, y)


def test_strided_slice_down_to_one_string(strided):
    y = strided(numbered([3], "string"), ints(-1), ints(0), ints(1), shrink_axis_mask=1)
    assert (y.shape, y.item()) == ((), "3")


def test_strided_slice_of_unknowns(strided):
    x, vector = TensorDesc("float32", (None, 5)), TensorDesc("int64", (2,))
    assert strided.shapes(x, ints(0, 1), ints(2, 9), ints(1, 2)) == [(None, 2)]
    assert strided.bypasses(x, vector, vector, ints(1, 1))
    assert not strided.bypasses(x, vector, vector, ints(1, -1))
    assert not strided.bypasses(x, vector, vector, vector)


def test_malformed_strided_slices_decline(strided):
    assert strided.declines(numbered([3]), ints(0), ints(3), ints(0))
    assert strided.declines(numbered([3]), ints(0), ints(3, 3), ints(1))
    assert strided.declines(numbered([3]), *[ints(*[1] * 70)] * 3, new_axis_mask=-1)


def test_a_stale_output_description_gives_only_its_format(kernel):
    stale = [TensorDesc("float32", (4,), Format.NCHW)]
    result = kernel("SliceD").result(np.int32([1, 2, 3, 4]), offsets=[1], size=[2], outputs=stale)
    (y,) = result.unwrap()
    assert (y.array.tolist(), y.desc) == ([2, 3], TensorDesc("int32", (2,), Format.NCHW))
