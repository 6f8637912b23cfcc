import copy
import inspect
import pickle
from dataclasses import FrozenInstanceError, replace

import ml_dtypes
import numpy as np
import pytest

import gekernel_core as core
from gekernel_core import (
    DataType,
    Format,
    GekernelError,
    NotChanged,
    OpDesc,
    ParamInvalid,
    Result,
    Status,
    Tensor,
    TensorDesc,
    guards,
    testing,
)

DESC = TensorDesc("float16", (2, None), Format.NCHW)
OP = OpDesc("Op", name="n", attrs={"a": [1]}, inputs=[DESC, None], domain="com.acme", version=3)


@pytest.mark.parametrize(
    ("spelling", "dtype"),
    [
        ("float32", np.float32),
        (np.int8, np.int8),
        (np.dtype(">i4"), np.int32),
        (DataType.DT_FLOAT, np.float32),
        (9, np.int64),
        (np.int64(1), np.float16),
        ("DT_DOUBLE", np.float64),
        (DataType.DT_BF16, ml_dtypes.bfloat16),
        ("int4", ml_dtypes.int4),
        ("string", object),
        (str, object),
        (DataType.DT_STRING, object),
    ],
)
def test_dtype_spellings(spelling, dtype):
    assert TensorDesc(spelling).dtype == np.dtype(dtype)


@pytest.mark.parametrize("spelling", [None, True, 5, "floaty", 1.0, [], DataType.DT_UNDEFINED])
def test_what_is_no_dtype(spelling):
    with pytest.raises((TypeError, ValueError)):
        TensorDesc(spelling)


def test_a_description_knows_what_it_can():
    static = TensorDesc("int16", np.array([2, 3]))
    assert (static.shape, static.static_shape, static.nbytes) == ((2, 3), (2, 3), 12)
    assert type(static.shape[0]) is int
    assert TensorDesc("int64", (2**40, 2**40)).nbytes == 2**83
    assert TensorDesc("int16", ()).nbytes == 2
    for vague in (DESC, TensorDesc("int16")):
        assert (vague.static_shape, vague.nbytes) == (None, None)
    assert len({static, Tensor(np.zeros((2, 3), np.int16)).desc, DESC}) == 2


def test_malformed_descriptions():
    with pytest.raises(ValueError, match="write None"):
        TensorDesc("int8", (-1, 2))
    with pytest.raises(TypeError):
        TensorDesc("int8", (1.5,))
    with pytest.raises(TypeError, match=r"Format\.NCHW"):
        TensorDesc("int8", (), "NCHW")
    with pytest.raises(TypeError, match=r"Format\.NCHW"):
        Tensor(1, "NCHW")
    with pytest.raises(TypeError, match="TensorDesc"):
        OpDesc("Op", inputs=[Tensor(1)])


def test_a_tensor_is_a_read_only_view():
    mine = np.arange(4)
    tensor = Tensor(mine)
    assert np.shares_memory(np.asarray(tensor), mine)
    assert mine.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        tensor.array[0] = 1
    assert not np.shares_memory(np.array(tensor), mine)
    assert np.asarray(tensor, np.float32).dtype == np.float32


def test_kernels_see_native_numbers_and_text_as_objects():
    swapped = Tensor(np.array([1, 256], ">u2")).array
    assert (swapped.dtype.isnative, swapped.tolist()) == (True, [1, 256])
    text = Tensor(["a", "bc"]).array
    assert (text.dtype, type(text[1])) == (object, str)


@pytest.mark.parametrize(
    ("value", "field"),
    [(DESC, "shape"), (OP, "type"), (Tensor(1), "array"), (Result(Status.SUCCESS), "status")],
)
def test_fields_cannot_be_set(value, field):
    with pytest.raises(FrozenInstanceError):
        setattr(value, field, None)


def test_an_op_is_detached_from_what_it_was_made_of():
    attrs = {"axes": [0]}
    op = OpDesc("Op", attrs=attrs)
    attrs["axes"].append(1)
    attrs["more"] = 1
    assert op.attrs == {"axes": [0]}
    with pytest.raises(TypeError):
        op.attrs["axes"] = []
    assert replace(OP, version=4).attrs == OP.attrs


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies(clone):
    assert (clone(OP), clone(DESC)) == (OP, DESC)
    (tensor,) = clone(Result(Status.SUCCESS, (Tensor([1, 2], Format.NHWC),))).unwrap()
    assert (tensor.array.tolist(), tensor.format) == ([1, 2], Format.NHWC)
    assert not tensor.array.flags.writeable


def test_reprs():
    tensor = Tensor(np.int32([1, 2]))
    assert str(DESC) == "float16[2, ?] NCHW"
    assert str(TensorDesc("bool")) == "bool[...]"
    assert repr(tensor) == "Tensor(int32[2], [1, 2])"
    assert len(repr(Tensor(np.zeros(10**5)))) < 80
    assert repr(OpDesc("Range")) == "OpDesc('Range')"
    assert eval(repr(OP)) == OP
    assert repr(Result(Status.SUCCESS, (tensor,))) == f"Result(SUCCESS, [{tensor!r}])"
    assert repr(Result(Status.FAILED, reason="why")) == "Result(FAILED, 'why')"
    assert repr(Status.FAILED) == "Status.FAILED"
    assert repr(core.Registry()) == "<Registry: 0 kernels, 0 plugins, 0 problems>"


@pytest.mark.parametrize(
    ("getter", "given", "read", "unfit"),
    [
        ("get_int", np.int8(3), 3, [1.0, "1", [1]]),
        ("get_ints", np.array([1, 2]), [1, 2], [1, "", b"12", [1.5]]),
        ("get_float", 2, 2.0, ["2", [2.0], 10**400]),
        ("get_floats", (1, 2.5), [1.0, 2.5], [1.0, "", ["1"]]),
        ("get_bool", 1, True, [2, "true", np.array([0, 1])]),
        ("get_str", "a", "a", [1, b"a"]),
        ("get_dtype", DataType.DT_INT32, np.dtype("int32"), ["int33", 99, 1.5, "i4,,("]),
    ],
)
def test_attr_getters(getter, given, read, unfit):
    get = getattr(OpDesc("Op", attrs={"given": given}), getter)
    assert (get("given"), type(get("given"))) == (read, type(read))
    assert get("missing", given) == read
    with pytest.raises(NotChanged, match="needs the attr 'missing'"):
        get("missing")
    for value in unfit:
        with pytest.raises(NotChanged, match="the attr 'odd' must be"):
            getattr(OpDesc("Op", attrs={"odd": value}), getter)("odd")


def test_a_tensor_attr_and_the_ports():
    tensor = Tensor(1)
    op = OpDesc("Op", attrs={"t": tensor, "n": 1}, outputs=[DESC])
    assert op.get_tensor("t") is tensor
    with pytest.raises(NotChanged, match="'n' must be a Tensor"):
        op.get_tensor("n")
    assert (op.output_desc(), op.output_desc(1), OP.output_desc()) == (DESC, None, None)
    assert OP.input_desc(0) == DESC
    for lacking, position in ((OP, 1), (OP, 2), (op, 0)):
        with pytest.raises(NotChanged, match=f"input {position}"):
            lacking.input_desc(position)


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (Status.NOT_CHANGED, NotChanged),
        (Status.PARAM_INVALID, ParamInvalid),
        (Status.FAILED, GekernelError),
    ],
)
def test_unwrap_raises_the_reason(status, error):
    with pytest.raises(GekernelError, match="why") as raised:
        Result(status, reason="why").unwrap()
    assert raised.type is error


@pytest.mark.parametrize("module", [core, guards, testing])
def test_every_public_name_has_help(module):
    assert set(module.__all__) <= set(dir(module))
    assert [name for name in module.__all__ if not inspect.getdoc(getattr(module, name))] == []


def test_equal_dtypes_hash_alike():
    for member in set(DataType) - {DataType.DT_UNDEFINED}:
        assert member.dtype == member == int(member)
        assert member.dtype in {member}
        assert member in {member.dtype}
