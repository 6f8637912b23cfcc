"""`Options.value_for` and `Options.pinned`, against worked values."""

import ml_dtypes
import numpy as np
import pytest

from gekernel_core import FoldError
from gekernel_core.folding import Options


def fitted(given, dtype, shape):
    return Options(values={"x": given}).value_for("x", np.dtype(dtype), shape)


@pytest.mark.parametrize(
    ("given", "dtype", "shape", "expected"),
    [
        ("true", bool, [], True),
        ("False", bool, [1], [False]),
        ("1", bool, None, True),
        ("1e-3", "f4", [2], [0.001, 0.001]),
        ("-.5", "f2", [], -0.5),
        ("-inf, nan", "f4", [2], [-np.inf, np.nan]),
        ("1,2,3", "i8", ["n"], [1, 2, 3]),
        ("1 -2 +3", "i1", [1, 3], [[1, -2, 3]]),
        ("7,", "i4", [None], [7]),
        ("[1, 2]", "f8", [2], [1, 2]),
        ("((1, 2), (3, 4),)", "u1", [2, "n"], [[1, 2], [3, 4]]),
        ("[[1 2] [3 4]]", "u1", None, [[1, 2], [3, 4]]),
        ("[]", "i8", [None], []),
        ("0", "f4", [1, 0, 2], np.zeros((1, 0, 2))),
        ("2.0", "i4", [], 2),
        (str(2**63 - 1), "i8", [], 2**63 - 1),
        ("-8", ml_dtypes.int4, [], -8),
        ("0.1", ml_dtypes.bfloat16, [], 0.10009765625),
        ("1,2", object, [1], ["1,2"]),
        ("[CLS]", object, [], "[CLS]"),
        ('["a=b", "c"]', object, [2], ["a=b", "c"]),
        (np.array([b"a"]), object, [1], ["a"]),
        (np.array([0.1, 1e-30]), "f4", [2], [0.1, 1e-30]),
        (f"{2**53 + 1},1.0", "i8", [2], [2**53 + 1, 1]),
        (f"{2**53 + 1}.0", "i8", [], 2**53 + 1),
        ([[2**64 - 1], [1.0], [True]], "u8", [3, 1], [[2**64 - 1], [1], [1]]),
        ([np.array([1, 2]), np.array([0.5, 0])], "f4", None, [[1, 2], [0.5, 0]]),
        (np.array([1, 2], ">i4"), "i4", [2], [1, 2]),
        (True, "f4", [], 1),
        (2, "c8", [], 2),
    ],
)
def test_a_value_as_it_is_typed_or_given(given, dtype, shape, expected):
    got, want = fitted(given, dtype, shape), np.array(expected, dtype)
    assert (got.dtype, got.shape, repr(got.tolist())) == (dtype, want.shape, repr(want.tolist()))


@pytest.mark.parametrize(
    ("given", "dtype", "shape", "cause"),
    [
        ("2", bool, [], "bool cannot hold 2"),
        ("1.5", "i8", [], "cannot hold 1.5"),
        ("nan", "i8", [], "cannot hold nan"),
        ("1,256", "u1", [2], "cannot hold 256"),
        ("-1", "u8", [], "cannot hold -1"),
        (str(2**63), "i8", [], "cannot hold"),
        (str(2**70), "i8", [], "cannot hold"),
        (str(2**53 + 1), "f8", [], "cannot hold"),
        ("8", ml_dtypes.int4, [], "cannot hold 8"),
        ("1e5", "f2", [], "cannot hold 100000"),
        ("1e-12", "f2", [], "cannot hold 1e-12"),
        ("1,1e-12", "f2", [2], "cannot hold 1e-12"),
        (np.array([0.1, 1e-60]), "f4", [2], "cannot hold 1e-60"),
        (f"0.5,{2**24 + 1}", "f4", [2], f"cannot hold {2**24 + 1}"),
        (f"-1,{2**63}", "i8", [2], f"cannot hold {2**63}"),
        (f"0.5,{2**70}", "i8", [2], "cannot hold"),
        ("1,1e-999", "f8", [2], "not a number"),
        ("1e3", ml_dtypes.float8_e4m3fn, [], "cannot hold 1000"),
        ("1e999", "f8", [], "not a number"),
        (1j, "f4", [], "complex"),
        ("maybe", bool, [], "'maybe' is not a number"),
        ("", "f4", [], "not a number"),
        ("1,,2", "f4", [2], "not a number"),
        ("[[1], [2, 3]]", "f4", None, "not a number"),
        ("[" * 5000, "f4", None, "not a number"),
        (None, "f4", [], "not a number"),
        (3, object, [], "not text"),
        ("1", "f4", ["n"], "can fill only a static shape"),
        ("1", "f4", [2**20, 2**20], "over 2 GiB"),
        ("1,2,3", "f4", [4], r"is float32\[4\], but the value has the shape \[3\]"),
        ("1,2,3,4", "f4", [2, 2], "has the shape"),
        ("1,2", "f4", [], "has the shape"),
        (np.ones(3), "f4", [1, 3], "has the shape"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_value_that_does_not_fit(given, dtype, shape, cause):
    with pytest.raises(FoldError, match=f"--set: 'x' .*{cause}"):
        fitted(given, dtype, shape)


@pytest.mark.parametrize("dtype", [np.float64, ml_dtypes.bfloat16])
def test_a_path_is_a_npy_file(tmp_path, dtype):
    np.save(tmp_path / "x.npy", np.array([0.5, 3], dtype))
    assert fitted(tmp_path / "x.npy", ml_dtypes.bfloat16, [2]).tolist() == [0.5, 3]


def test_a_file_that_holds_no_plain_array(tmp_path):
    np.savez(tmp_path / "several.npz", x=1)
    np.save(tmp_path / "pickled.npy", np.array([None]))
    np.save(tmp_path / "whole.npy", np.ones(9))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:-8])
    (tmp_path / "empty.npy").touch()
    for name in ("several.npz", "pickled.npy", "cut.npy", "empty.npy", "gone.npy", ""):
        with pytest.raises(FoldError, match=r"cannot read .*numpy\.save"):
            Options(values={"x": tmp_path / name})


INPUTS = {"x": ["batch", None, "w"], "z": ["w", 3], "any": None}


@pytest.mark.parametrize(
    ("options", "changed"),
    [
        ({"input_shapes": {"x": [-1, "?", 4]}}, {"x": ["batch", None, 4], "z": [4, 3]}),
        ({"input_shapes": {"x": ["n", "h", None]}}, {"x": ["batch", "h", "w"]}),
        ({"input_shapes": {"any": ["n", -1, 2]}, "dims": {"n": 5}}, {"any": [5, None, 2]}),
    ],
)
def test_a_shape_may_stay_partly_dynamic(options, changed):
    assert Options(**options).pinned(INPUTS) == INPUTS | changed


SHARING = {"ids": ["n"], "past": ["n"], "mask": ["n"]}
APART = "gives the dim 'n' different sizes, so it stays dynamic in 'mask'"


@pytest.mark.parametrize(
    ("typed", "dims", "sizes", "note"),
    [
        ({"ids": 1}, {}, [1, 1, 1], "also pins the dim 'n' to 1 in 'past', 'mask'."),
        ({"ids": 0, "past": 0}, {}, [0, 0, 0], "also pins the dim 'n' to 0 in 'mask'."),
        ({"ids": 1, "past": 5}, {}, [1, 5, "n"], APART),
        ({"ids": 1, "past": -1}, {}, [1, "n", "n"], APART),
        ({"ids": 1, "past": 5, "mask": 6}, {}, [1, 5, 6], ""),
        ({"ids": -1}, {}, ["n", "n", "n"], ""),
        ({"past": 5}, {"n": 1}, [1, 5, 1], ""),
        ({"past": -1}, {"n": 1}, [1, "n", 1], ""),
        ({"past": "n"}, {"n": 1}, [1, 1, 1], ""),
        ({"ids": 1, "past": -1, "mask": -1}, {"n": 5}, [1, 5, 5], ""),
    ],
)
def test_an_input_gets_what_was_typed_and_the_others_follow(typed, dims, sizes, note):
    options = Options(input_shapes={name: [size] for name, size in typed.items()}, dims=dims)
    assert list(options.pinned(SHARING).values()) == [[size] for size in sizes]
    assert [note in each for each in options.pin_notes(SHARING)] == [True] * bool(note)


@pytest.mark.parametrize("size", [4, -1, "n"])
def test_a_static_dim_cannot_change(size):
    with pytest.raises(FoldError, match="a node may have the size 3 built in for dim 1"):
        Options(input_shapes={"z": [1, size]}).pinned(INPUTS)


@pytest.mark.parametrize("shape", ["1,3", 3, [-2], [1.5], ["3"]])
def test_what_is_no_shape(shape):
    with pytest.raises(FoldError, match="input 'x' must be"):
        Options(input_shapes={"x": shape})
