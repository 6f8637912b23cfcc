import numpy as np
import pytest
from kernels.kernel_calls import numbered

from gekernel_core import Format, Status, TensorDesc

PRIORS = {
    "img_h": 100,
    "img_w": 200,
    "step_h": 0.0,
    "step_w": 0.0,
    "offset": 0.5,
    "min_size": [40.9],
    "max_size": [90.0],
    "aspect_ratio": [4.0, 0.25, 1.0],
    "variance": [0.1, 0.1, 0.2, 0.2],
    "flip": True,
    "clip": False,
}


@pytest.mark.parametrize(("op", "wanted"), [("Shape", [2, 3]), ("Size", 6), ("Rank", 2)])
def test_values_and_descriptions_agree(kernel, op, wanted):
    measure, x = kernel(op), TensorDesc("string", (2, 3))
    assert measure(numbered([2, 3])).tolist() == wanted
    for keywords, dtype in [
        ({}, "int32"),
        ({"dtype": "int64"}, "int64"),
        ({"dtype": "int32", "outputs": [TensorDesc("int64")]}, "int64"),
    ]:
        (y,) = measure.from_descs(x, **keywords).unwrap()
        assert (y.array.dtype, y.array.tolist()) == (dtype, wanted)
    assert measure.from_descs(x, dtype="float32").status is Status.NOT_CHANGED
    assert measure.from_descs(TensorDesc("float32")).status is Status.NOT_CHANGED
    assert measure.from_descs().status is Status.NOT_CHANGED


def test_unknown_dims(kernel):
    known, partly = TensorDesc("float32", (2,)), TensorDesc("float32", (None, 3))
    assert kernel("Rank").from_descs(partly).unwrap()[0].array == 2
    assert kernel("Shape").inferred(partly) == [TensorDesc("int32", (2,))]
    assert kernel("Size").from_descs(partly).status is Status.NOT_CHANGED
    assert kernel("ShapeN").from_descs(known, partly).status is Status.NOT_CHANGED


def test_a_size_beyond_the_dtype_declines(kernel):
    size, x = kernel("Size"), TensorDesc("float32", (2**16, 2**16))
    assert size.from_descs(x).status is Status.NOT_CHANGED
    assert size.from_descs(x, dtype="int64").unwrap()[0].array == 2**32


@pytest.mark.parametrize("clip", [False, True])
def test_prior_boxes_worked_by_hand(kernel, clip):
    attrs = {**PRIORS, "clip": clip, "min_size": [40.9], "step_w": 7.0}
    result = kernel("SSDPriorBox").from_descs(TensorDesc("float32", (1, 8, 2, 4)), **attrs)
    (y,) = result.unwrap()
    wanted = np.array(
        [
            [(cx - w / 2) / 200, (cy - h / 2) / 100, (cx + w / 2) / 200, (cy + h / 2) / 100]
            for cy in (25, 75)
            for cx in (25, 75, 125, 175)
            for w, h in [(40, 40), (60, 60), (80, 20), (20, 80)]
        ]
    ).ravel()
    assert y.desc == TensorDesc("float32", (1, 2, 128), Format.NCHW)
    np.testing.assert_allclose(y.array[0, 0], wanted.clip(0, 1) if clip else wanted, 1e-6)
    np.testing.assert_allclose(y.array[0, 1], PRIORS["variance"] * 32, 1e-6)


@pytest.mark.parametrize(
    "change",
    [
        {"img_h": 0},
        {"variance": None},
        {"variance": [0.1, 0.2]},
        {"max_size": [50.0, 60.0]},
        {"aspect_ratio": [0.0]},
        {"min_size": []},
    ],
)
def test_malformed_prior_boxes(kernel, change):
    assert kernel("SSDPriorBox").rejects(numbered([1, 1, 2, 2]), **PRIORS | change)


def test_prior_boxes_of_a_huge_map_decline(kernel):
    x = TensorDesc("float32", (1, 1, 2**20, 2**20))
    assert "over the limit" in kernel("SSDPriorBox").from_descs(x, **PRIORS).reason
