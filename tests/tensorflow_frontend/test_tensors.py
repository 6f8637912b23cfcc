"""Every way in which a TensorProto can hold its elements."""

import ml_dtypes
import numpy as np
import pytest
from google.protobuf import text_format
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorflow_frontend.graphs import const, node


def written(dtype, fields, dims=(3,)):
    shape = " ".join(f"dim {{ size: {size} }}" for size in dims)
    text = f"dtype: DT_{dtype} tensor_shape {{ {shape} }} {fields}"
    return text_format.Parse(text, TensorProto())


def reversing(tensor):
    """The nodes that reverse a vector, which takes decoding it."""
    dtype = {"type": tensor.dtype}
    return (
        node("c = Const", dtype=dtype, value={"tensor": tensor}),
        const("axis", [0]),
        node("y = ReverseV2 c axis", T=dtype),
    )


LISTED = [
    ("FLOAT", "float_val: [1.5, -0.0, inf]", np.float32, [1.5, -0.0, np.inf]),
    ("DOUBLE", "double_val: [0.1, 2, 1e300]", np.float64, [0.1, 2, 1e300]),
    ("HALF", "half_val: [0x3C00, 0xC000, 0x7BFF]", np.float16, [1, -2, 65504]),
    ("BFLOAT16", "half_val: [0x3F80, 0xC000, 0x3F00]", ml_dtypes.bfloat16, [1, -2, 0.5]),
    ("COMPLEX64", "scomplex_val: [1, 2, 3, 4, 5, 6]", np.complex64, [1 + 2j, 3 + 4j, 5 + 6j]),
    ("COMPLEX128", "dcomplex_val: [1, 2, 3, 4, 5, 6]", np.complex128, [1 + 2j, 3 + 4j, 5 + 6j]),
    ("BOOL", "bool_val: [true, false, false]", bool, [True, False, False]),
    ("INT8", "int_val: [-128, 0, 127]", np.int8, [-128, 0, 127]),
    ("INT16", "int_val: [-300, 0, 300]", np.int16, [-300, 0, 300]),
    ("INT32", "int_val: [-70000, 0, 1]", np.int32, [-70000, 0, 1]),
    ("INT64", "int64_val: [-1, 0, 0x7FFFFFFFFFFFFFFF]", np.int64, [-1, 0, 2**63 - 1]),
    ("UINT8", "int_val: [0, 1, 255]", np.uint8, [0, 1, 255]),
    ("UINT16", "int_val: [0, 1, 65535]", np.uint16, [0, 1, 65535]),
    ("UINT32", "uint32_val: [0, 1, 0xFFFFFFFF]", np.uint32, [0, 1, 2**32 - 1]),
    ("UINT64", "uint64_val: [0, 1, 0xFFFFFFFFFFFFFFFF]", np.uint64, [0, 1, 2**64 - 1]),
    ("INT4", "int_val: [-8, 0, 7]", ml_dtypes.int4, [-8, 0, 7]),
    ("UINT4", "int_val: [0, 1, 15]", ml_dtypes.uint4, [0, 1, 15]),
    ("QINT8", "int_val: [-128, 0, 127]", np.int8, [-128, 0, 127]),
    ("QUINT16", "int_val: [0, 1, 65535]", np.uint16, [0, 1, 65535]),
    ("FLOAT8_E4M3FN", r'float8_val: "\x38\xC0\x00"', ml_dtypes.float8_e4m3fn, [1, -2, 0]),
    ("FLOAT8_E5M2", r'float8_val: "\x3C\xC0\x00"', ml_dtypes.float8_e5m2, [1, -2, 0]),
]
EVERY_TYPE = pytest.mark.parametrize(
    ("name", "fields", "dtype", "values"), LISTED, ids=[row[0] for row in LISTED]
)


@EVERY_TYPE
def test_listed_values(fold, name, fields, dtype, values):
    tensor = written(name, fields)
    result = fold(*reversing(tensor)).tensor("y")
    assert result.dtype == tensor.dtype
    assert result.tensor_content == np.array(values[::-1], dtype).tobytes()


@EVERY_TYPE
def test_packed_content(fold, name, fields, dtype, values):
    tensor = written(name, "")
    tensor.tensor_content = np.array(values, dtype).tobytes()
    result = fold(*reversing(tensor)).tensor("y")
    assert result.tensor_content == np.array(values[::-1], dtype).tobytes()


@pytest.mark.parametrize(
    ("name", "fields", "expected"),
    [
        ("INT32", "int_val: [1, 2]", [2, 2, 1]),
        ("INT32", "int_val: 7", [7, 7, 7]),
        ("HALF", "half_val: [0x3C00, 0x4000]", [2, 2, 1]),
        ("BFLOAT16", "half_val: 0x3F80", [1, 1, 1]),
        ("FLOAT", "", [0, 0, 0]),
        ("BOOL", "", [False, False, False]),
    ],
)
def test_the_last_value_repeats_and_no_value_means_zeros(fold, name, fields, expected):
    tensor = written(name, fields)
    widened = node("z = Cast y", DstT=np.float64)
    assert fold(*reversing(tensor), widened).value("z").tolist() == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (r'string_val: ["a", "\xff\0", ""]', [b"", b"\xff\0", b"a"]),
        ('string_val: ["a", "b"]', [b"b", b"b", b"a"]),
        (r'tensor_content: "\1\2\0abc"', [b"", b"bc", b"a"]),
        (rf'tensor_content: "\x82\1\0\1{"x" * 130}y"', [b"y", b"", b"x" * 130]),
    ],
)
def test_strings_are_bytes(fold, fields, expected):
    assert fold(*reversing(written("STRING", fields))).tensor("y").string_val == expected


def test_an_empty_tensor_keeps_its_shape(fold):
    assert fold(*reversing(written("FLOAT", "", (2, 0)))).value("y").shape == (2, 0)


@pytest.mark.parametrize(
    "tensor",
    [
        written("FLOAT", 'tensor_content: "short"'),
        written("STRING", r'tensor_content: "\5\5\5a"'),
        written("FLOAT", "float_val: 1", (-1,)),
        written("FLOAT", "float_val: [1, 2]", (2**40,)),
        written("VARIANT", 'variant_val { type_name: "list" }', (1,)),
        written("RESOURCE", 'resource_handle_val { name: "table" }', (1,)),
    ],
    ids=["short content", "short strings", "unknown dim", "vast", "variant", "resource"],
)
def test_a_tensor_that_cannot_be_read_passes_through(fold, tensor):
    folded = fold(*reversing(tensor))
    assert "y = ReverseV2 c axis" in folded.lines
    assert folded.tensor("c") == tensor


def test_a_constant_that_stays_keeps_its_encoding(fold):
    tensor = written("FLOAT", "float_val: [1, 2]", (1000,))
    constant = node("c = Const", dtype=np.float32, value={"tensor": tensor})
    assert fold(constant, "y = Custom c")["c"] == constant


def test_a_result_of_one_value_is_written_once(fold):
    folded = fold(const("dims", [100, 100]), const("half", 0.5), "y = Fill dims half")
    assert folded.tensor("y") == written("FLOAT", "float_val: 0.5", (100, 100))
