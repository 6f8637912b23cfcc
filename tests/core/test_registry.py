import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gekernel_core import (
    Format,
    GekernelError,
    Kernel,
    NotChanged,
    OpDesc,
    ParamInvalid,
    Registry,
    Status,
    Tensor,
    TensorDesc,
)

OP = OpDesc("Op")
X = Tensor(np.float32([1, 2]))


def kernel(**methods):
    return type("Mine", (Kernel,), {name: staticmethod(f) for name, f in methods.items()})()


def holding(*, max_result_bytes=2**31, **methods):
    registry = Registry(max_result_bytes=max_result_bytes)
    registry.register("Op", kernel(**methods))
    return registry


def raising(error):
    def method(*args):
        raise error

    return method


def every_answer(registry, op=OP):
    return [
        registry.compute(op, [X]),
        registry.compute_from_descs(op),
        registry.can_bypass(op, [X]),
        registry.infer(op, [X]),
    ]


def always_raising(error):
    names = ("compute", "compute_from_descs", "can_bypass", "infer")
    return holding(**dict.fromkeys(names, raising(error)))


def test_no_kernel_and_no_method_both_decline():
    for result in every_answer(Registry(), OpDesc("Op", domain="com.acme", version=2)):
        assert result.status is Status.NOT_CHANGED
        assert "com.acme::Op version 2" in result.reason
    for result in every_answer(holding()):
        assert result.status is Status.NOT_CHANGED
        assert result.reason


@pytest.mark.parametrize(
    ("error", "status", "reason"),
    [
        (NotChanged("not today"), Status.NOT_CHANGED, "not today"),
        (NotChanged(), Status.NOT_CHANGED, "declined without a reason"),
        (ParamInvalid("nonsense"), Status.PARAM_INVALID, "nonsense"),
        (KeyError("k"), Status.FAILED, "ge::Op kernel of Mine raised KeyError: 'k'"),
        (SystemExit(0), Status.FAILED, "SystemExit"),
        (MemoryError(), Status.FAILED, "MemoryError"),
    ],
)
def test_exceptions_become_results(error, status, reason):
    for result in every_answer(always_raising(error)):
        assert (result.status, result.outputs) == (status, ())
        assert reason in result.reason
        assert ("Traceback" in result.traceback) == (status is Status.FAILED)


@pytest.mark.parametrize("method", ["compute", "can_bypass", "infer"])
def test_ctrl_c_gets_through(method):
    with pytest.raises(KeyboardInterrupt):
        getattr(always_raising(KeyboardInterrupt()), method)(OP, [X])


@pytest.mark.parametrize(
    ("outputs", "inferred", "described", "reason"),
    [
        (None, None, None, "returned NoneType"),
        (X, None, None, "returned Tensor from computing, not a list"),
        ([X.array], None, None, "returned ndarray"),
        ([], None, None, "returned 0 outputs"),
        ([X, X], None, [None], "returned 2 outputs"),
        ([X, X], [X.desc], None, "inferred 1"),
        ([X], [TensorDesc("float32", (3,))], None, "inferred float32[3]"),
        ([X], ["float32"], None, "returned str from infer"),
        ([X], None, [TensorDesc("int32")], "the op describes int32[...]"),
        ([X], None, [TensorDesc("float32", (None, 2))], "the op describes float32[?, 2]"),
        ([Tensor(np.array([None]))], None, None, "other than text"),
    ],
)
def test_a_broken_contract_fails(outputs, inferred, described, reason):
    infer = {} if inferred is None else {"infer": lambda op, inputs: inferred}
    registry = holding(compute=lambda op, inputs: outputs, **infer)
    result = registry.compute(OpDesc("Op", outputs=described), [X])
    assert result.status is Status.FAILED
    assert reason in result.reason


@pytest.mark.parametrize(
    ("answer", "status"),
    [(np.True_, Status.SUCCESS), (False, Status.NOT_CHANGED), (None, Status.FAILED)],
)
def test_a_bypass_is_a_bool(answer, status):
    assert holding(can_bypass=lambda op, inputs: answer).can_bypass(OP, [None]).status is status


def test_an_oversized_result_is_never_computed():
    registry = holding(
        infer=lambda op, inputs: [TensorDesc("int8", (60,))] * 2,
        compute=raising(AssertionError),
        compute_from_descs=raising(AssertionError),
        max_result_bytes=119,
    )
    for result in (registry.compute(OP, []), registry.compute_from_descs(OP)):
        assert result.status is Status.NOT_CHANGED
        assert result.reason == "the result would take 120 bytes, over the limit of 119"


def test_the_limit_holds_without_infer_and_can_be_raised():
    registry = holding(compute=lambda op, inputs: inputs, max_result_bytes=7)
    assert "over the limit" in registry.compute(OP, [X]).reason
    registry.max_result_bytes = 8
    assert registry.compute(OP, [X]).outputs == (X,)


def test_an_endless_range_is_refused(registry):
    result = registry.compute(OpDesc("Range"), [Tensor(np.int64(v)) for v in (0, 2**62, 1)])
    assert result.status is Status.NOT_CHANGED
    assert "over the limit" in result.reason


def test_a_kernel_sees_the_fullest_descriptions():
    seen = []
    registry = holding(compute=lambda op, inputs: seen.append(op.inputs) or [X])
    vague = TensorDesc("float32", None, Format.NCHW)
    registry.compute(OP, [X, None, X]).unwrap()
    registry.compute(OpDesc("Op", inputs=[vague, None, None]), [X, None, X]).unwrap()
    assert seen == [(X.desc, None, X.desc), (Tensor(X, Format.NCHW).desc, None, X.desc)]


def test_compute_needs_the_value_that_the_op_describes():
    registry = holding(compute=raising(AssertionError))
    op = OpDesc("Op", inputs=[X.desc])
    for value, reason in ((None, "input 0 is unknown"), (Tensor([1]), "describes float32[2]")):
        result = registry.compute(op, [value])
        assert result.status is Status.NOT_CHANGED
        assert reason in result.reason


def test_a_type_stands_for_an_op_and_an_array_for_a_tensor(registry):
    (y,) = registry.compute("Range", [0, Tensor(10), np.int64(3)]).unwrap()
    assert (y.array.tolist(), y.shape, y.dtype) == ([0, 3, 6, 9], (4,), np.int64)
    assert registry.infer("Range", (0, 10, 3)).descs == (y.desc,)
    assert registry.can_bypass("Identity", [[1, 2]]).status is Status.SUCCESS


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        (OP, X.array, "give a list"),
        (OP, X, "give a list"),
        (OP, [X.desc], "numbers or text"),
        (OP, [{"x": 1}], "numbers or text"),
        (7, [X], "an OpDesc or the name of a type"),
    ],
)
def test_the_callers_mistakes_are_not_the_kernels(op, inputs, message):
    with pytest.raises(TypeError, match=message):
        holding().compute(op, inputs)


@pytest.mark.parametrize("methods", [["Compute"], ["run"], ["__call__"], ["Compute", "infer"]])
def test_a_kernel_whose_method_is_never_called_is_told_what_to_write(methods):
    habit = type("Habit", (Kernel,), dict.fromkeys(methods, print))
    with pytest.raises(TypeError, match=rf"Habit.{methods[0]} is never called; write `def compute"):
        Registry().register("Op", habit())


@pytest.mark.parametrize("method", ["compute", "infer", "can_bypass"])
def test_a_kernel_that_returns_a_status_is_told_what_to_write(method):
    registry = Registry()
    registry.register("Op", type("Habit", (Kernel,), {method: lambda *_: Status.SUCCESS})())
    result = getattr(registry, method)("Op", [X])
    assert result.status is Status.FAILED
    assert "returned a Status" in result.reason
    assert "raise NotChanged(reason)" in result.reason


def test_outputs_take_the_format_that_the_op_describes():
    op = OpDesc("Op", outputs=[TensorDesc("float32", None, Format.NHWC)])
    (y,) = holding(compute=lambda op, inputs: inputs).compute(op, [X]).unwrap()
    assert y.format is Format.NHWC


def test_numpy_warnings_are_silenced_only_inside():
    before = np.geterr()
    (y,) = holding(compute=lambda op, inputs: [Tensor(X.array / 0)]).compute(OP, []).unwrap()
    assert np.isinf(y.array).all()
    assert np.geterr() == before


def test_versions_and_override():
    registry, old, new, patch = Registry(), kernel(), kernel(), kernel()
    registry.register("Op", old, versions=[1, 2])
    registry.register("Op", new, versions=range(3, 2**64))
    with pytest.raises(GekernelError, match="override=True"):
        registry.register("Op", patch, versions=2)
    registry.register("Op", patch, versions=2, override=True)
    assert [registry.find("Op", version=v).kernel for v in (1, 2, 99)] == [old, patch, new]
    assert registry.find("Op", version=0) is None
    assert registry.find("Op", domain="com.acme") is None


_BOUND = st.integers(0, 20)
_RANGES = st.builds(range, _BOUND, _BOUND, st.sampled_from([1, 2, 3, 5, -1, -2])).filter(len)
_VERSIONS = _RANGES | _RANGES | st.sets(_BOUND, min_size=1)


@given(_VERSIONS, _VERSIONS)
def test_kernels_clash_exactly_when_they_share_a_version(first, second):
    registry = Registry()
    registry.register("Op", kernel(), versions=first)
    if set(first) & set(second):
        with pytest.raises(GekernelError):
            registry.register("Op", kernel(), versions=second)
    else:
        registry.register("Op", kernel(), versions=second)
        assert len(registry.kernels) == 2


def test_endless_ranges_are_compared_at_once():
    registry = Registry()
    registry.register("Op", kernel(), versions=range(sys.maxsize))
    registry.register("Op", kernel(), versions=range(sys.maxsize, 2**80))
    assert len(registry.kernels) == 2


@pytest.mark.parametrize(
    ("args", "keywords", "message"),
    [
        (("Op", Kernel), {}, r"an instance, Kernel\(\)"),
        (("Op", print), {}, "is not a gekernel_core.Kernel"),
        ((Kernel(), "Op"), {}, "are strings"),
        (("Op", Kernel()), {"versions": []}, "versions is empty"),
        (("Op", Kernel()), {"versions": "13"}, "integer"),
    ],
)
def test_mistaken_registrations(args, keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Registry().register(*args, **keywords)


def test_threads_register_and_compute_at_once():
    registry = Registry()

    def work(number):
        mine = kernel(compute=lambda op, inputs: [Tensor(inputs[0].array + number)])
        registry.register("Op", mine, versions=number)
        assert registry.kernels
        return registry.compute(OpDesc("Op", version=number), [X]).unwrap()[0].array[0]

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as pool:
            assert list(pool.map(work, range(200))) == list(range(1, 201))
    finally:
        sys.setswitchinterval(interval)
    assert len(registry.kernels) == 200
