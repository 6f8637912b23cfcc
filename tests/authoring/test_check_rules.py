"""The conformance kit passes right rules, and says what is wrong with wrong ones."""

import numpy as np
import pytest

from gekernel_core import Dim, Kernel, NotChanged, OpDesc, OpSet, Registry, Status, Tensor, discover
from gekernel_core.folding import shapes
from gekernel_core.testing import Case, check_kernel, check_rules, rule_checks

X = np.float32([[1, 2, 3], [4, 5, 6]])


def op(type="Op", **attrs):
    return OpDesc(type, domain="com.acme", attrs=attrs)


def op_set(kind, rule, type="Op", **keywords):
    ops = OpSet("com.acme")
    getattr(ops, kind)(type, **keywords)(rule)
    return ops


def complaint(*arguments, **keywords):
    with pytest.raises(AssertionError) as caught:
        check_rules(*arguments, **keywords)
    return str(caught.value)


class Scale(Kernel):
    def compute(self, op, inputs):
        return [Tensor(inputs[0].array * np.float32(op.get_float("factor")))]


@pytest.fixture(scope="module")
def registry():
    registry = discover(only=["math", "array", "onnx"])
    registry.register("Scale", Scale(), domain="com.acme")
    return registry


JOINED = Case(op(), [X, X[:, :1]], [np.concatenate([X, X[:, :1]], 1)])


def joined(shape):
    return op_set(
        "infer", lambda n: [(n.input(0).dtype, shape(*(x.known_shape for x in n.inputs)))]
    )


@pytest.mark.parametrize(
    "shape",
    [
        lambda a, b: shapes.concat([a, b], 1),
        lambda a, b: (b[0], (2 * a[1] + 2 * b[1]) // 2),
        lambda a, b: (None, Dim.size() + 1),
    ],
)
def test_a_plugin_with_only_shape_rules_passes(shape):
    check_rules(joined(shape), [JOINED], registry=Registry())


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (lambda a, b: a, "output 0 is said to be float32[2, 3], but is float32[2, 4]"),
        (lambda a, b: (*a, 1), "float32[2, 3, 1]"),
        (lambda a, b: (a[0], a[1] + (b[1] == 1)), "as float32[n2, n1], output 0 is said to be"),
        (lambda a, b: (Dim.size("n"),) * 2, "said to be float32[n, n]"),
        (lambda a, b: (a[0], max(a[1], 3) + b[1]), "TypeError"),
        (lambda a, b: shapes.transposed(a, [0]), "declined every case"),
    ],
)
def test_a_wrong_shape_rule(shape, cause):
    message = complaint(joined(shape), [JOINED], registry=Registry())
    assert message.startswith("true_shapes: ")
    assert cause in message


def test_a_shape_rule_must_survive_an_unknown_rank():
    ops = op_set("infer", lambda node: [(np.float32, (node.input(0).shape[0], 4))])
    assert "float32[2, 3] as float32[...]" in complaint(ops, [JOINED], registry=Registry())


def test_a_wrong_dtype():
    ops = op_set("shape", lambda node: None, dtype=lambda node: np.dtype("int8"))
    assert "said to be int8[...]" in complaint(ops, [JOINED], registry=Registry())


def test_a_shape_from_the_elements_of_an_input():
    def rule(offset):
        return lambda node: [(np.float32, [d + offset(d) for d in node.input(0).dims])]

    cases = [Case(op(), [[2, 3]], [X])]
    check_rules(op_set("infer", rule(lambda d: 0)), cases, registry=Registry())
    ops = op_set("infer", rule(lambda d: isinstance(d, Dim)))
    assert "x0[0] + 1" in complaint(ops, cases, registry=Registry())


def test_a_kernel_exposes_a_rule_that_fits_only_the_case(registry):
    ops = op_set("infer", lambda node: [(np.float32, (2, 3))], "Scale")
    cases = [Case(op("Scale", factor=2), [X], [X * 2])]
    check_rules(ops, cases, registry=Registry())
    assert "the kernel gave the outputs" in complaint(ops, cases, registry=registry)


def twice(node, ge):
    return [ge.run("Add", node.input(0), node.input(0))]


def refuse(*arguments):
    raise NotChanged("not today")


TWICE = [
    Case(op(), [X], [X * 2]),
    Case(op(), [[3, 4]], [[6, 8]]),
    Case(op(), [np.int8(100)], Status.NOT_CHANGED),
]


def test_a_right_lowering(registry):
    check_rules(op_set("lower", twice), TWICE, registry=registry)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda node, ge: [ge.run("Mul", *node.inputs * 2)], "output 0 is Tensor(float32[2, 3]"),
        (lambda node, ge: twice(node, ge) if node.input(0).constant else node.inputs, "as float32"),
        (lambda n, ge: twice(n, ge) if n.input(0).shape != () else n.inputs, "NOT_CHANGED"),
        (
            lambda n, ge: twice(n, ge) if n.input(0).constant else [ge.run("Neg", n.input(0))],
            "is said to be [-1*",
        ),
        (refuse, "it declined: not today"),
    ],
)
def test_a_wrong_lowering(registry, rule, cause):
    message = complaint(op_set("lower", rule), TWICE, registry=registry)
    assert message.startswith("true_lowering: ")
    assert cause in message


def test_the_kernel_does_not_cover_for_a_lowering(registry):
    cases = [Case(op("Scale", factor=3), [X], [X * 3])]
    assert "true_lowering" in complaint(op_set("lower", twice, "Scale"), cases, registry=registry)


def merging(combine):
    def merge(node, build):
        first = build.producer(node.input(0), "Scale", single_use=True)
        factor = combine(first.attrs["factor"], node.attrs["factor"])
        return build.node("Scale", first.input(0), factor=factor)

    return op_set("rewrite", merge, "Scale", group="fuse")


INNER = Case(op("Scale", factor=2), [X], [X * 2])
CHAIN = Case(op("Scale", factor=3), [INNER], [X * 6])


def test_a_rewrite_of_a_pattern(registry):
    check_rules(merging(np.multiply), [CHAIN], registry=registry)
    assert "after merge, output 0 is" in complaint(merging(np.add), [CHAIN], registry=registry)
    assert "declined every case" in complaint(merging(np.multiply), [INNER], registry=registry)
    assert "no installed plugin has a kernel" in complaint(
        merging(np.multiply), [CHAIN], registry=Registry()
    )


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (lambda node, build: build.node("ai.onnx::Add", *node.inputs * 2), None),
        (lambda node, build: build.node("ai.onnx::Mul", *node.inputs * 2), "output 0 is Tensor"),
        (lambda node, build: build.copy(node, *node.inputs), "kept rewriting its own result"),
        (lambda node, build: build.node("ai.onnx::Cast", node.input(0), to=7), "int64"),
    ],
)
def test_a_rewrite_to_standard_ops(registry, rule, cause):
    arguments = op_set("rewrite", rule), TWICE[:1]
    if cause is None:
        check_rules(*arguments, registry=registry)
        check_rules(*arguments, registry=registry, opsets={"ai.onnx": 13})
    else:
        assert cause in complaint(*arguments, registry=registry)


def test_a_rewrite_of_a_standard_op_sees_constant_and_fed_inputs(registry):
    ops = OpSet("ai.onnx")

    @ops.rewrite("Sub")
    def add_the_negative(node, build):
        return build.node("Add", node.input(0), -node.input(1).array)

    cases = [Case(OpDesc("Sub", domain="ai.onnx"), [X, X[0]], [X - X[0]])]
    check_rules(ops, cases, registry=registry)


def test_a_case_that_another_feeds_serves_a_kernel_too():
    with pytest.raises(AssertionError) as caught:
        check_kernel(Scale(), [CHAIN])
    assert "expected_values" not in str(caught.value)


def test_there_is_a_parameter_for_each_kind_of_rule(registry):
    ops = [op_set("lower", twice), op_set("shape", lambda node: node.input(0).shape)]
    parameters = rule_checks(ops, TWICE, registry=registry)
    assert [each.id for each in parameters] == ["true_shapes", "true_lowering"]
    for each in parameters:
        each.values[0]()


def test_cases_that_would_test_nothing_are_refused():
    with pytest.raises(ValueError, match="no shape rule, lowering or rewrite for ge::Op"):
        check_rules(op_set("lower", twice), [Case(OpDesc("Op"), [X], [X])])
    with pytest.raises(ValueError, match="with expected outputs"):
        check_rules(op_set("lower", twice), TWICE[2:])
    with pytest.raises(TypeError, match="needs expected outputs"):
        Case(op(), [TWICE[2]], [X])


def test_our_own_rules_pass(registry):
    fusions = discover(only=["onnx_fusions"]).rules
    ops = OpSet("ai.onnx")
    ops.rules += [rule for rule in fusions if rule.name == "merge_constant_factors"]
    mul = OpDesc("Mul", domain="ai.onnx")
    doubled = Case(mul, [X, np.float32(2)], [X * 2])
    check_rules(ops, [Case(mul, [doubled, X[0]], [X * 2 * X[0]])], registry=registry)
