"""What a third party's kernel sees of an ONNX model, and what the folder makes of its answers."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import gekernel_core as core
import gekernel_onnx
from gekernel_core import Kernel, Tensor, TensorDesc, guards
from support.folded import fold, parse


class Spy(Kernel):
    def __init__(self):
        self.calls = []

    def compute(self, op, inputs):
        self.calls.append((op, inputs))
        return [Tensor(inputs[0].array * 3)]


class Twice(Kernel):
    """Describes its output, and cannot compute it."""

    def infer(self, op, inputs):
        guards.rank(x := op.input_desc(0), 2)
        return [TensorDesc(x.dtype, (x.shape[0], 2 * x.shape[1]))]


@pytest.fixture
def folded(tmp_path):
    def call(text, kernel, *, domain="com.acme", version=1, versions=None):
        registry = core.discover()
        registry.register("Op", kernel, domain=domain, versions=versions)
        model = parse(text)
        if domain != "ai.onnx":
            model.opset_import.add(domain=domain, version=version)
        return fold(model, tmp_path, registry, valid=False)

    return call


def on_constant(call):
    return f"g (float[2] x) => (float[2] y) <float[2] c = {{1, 2}}> {{ {call}  y = Add(x, a) }}"


def test_attrs_are_plain_values(folded):
    spy = Spy()
    attrs = 'i = 3, f = 0.5, s = "é", ints = [1, 2], fs = [0.25], ss = ["a"], t = int32[2] {7, 8}'
    result = folded(on_constant(f"[mine] a = com.acme.Op<{attrs}>(c)"), spy, version=5)
    ((op, _),) = spy.calls
    plain = dict(op.attrs)
    tensor = plain.pop("t")
    wanted = {"i": 3, "f": 0.5, "s": "é", "ints": [1, 2], "fs": [0.25], "ss": ["a"]}
    assert repr(plain) == repr(wanted)
    assert repr(tensor) == "Tensor(int32[2], [7, 8])"
    assert (op.type, op.name, op.domain, op.version) == ("Op", "mine", "com.acme", 5)
    assert result.argument("Add") == [3, 6]


def test_an_omitted_input_is_none(folded):
    spy = Spy()
    folded(on_constant('a = com.acme.Op(c, "", c)'), spy)
    ((op, inputs),) = spy.calls
    assert [x is None for x in inputs] == [d is None for d in op.inputs] == [False, True, False]


@pytest.mark.parametrize(("version", "causes"), [(2, {}), (3, {"Op": "no_kernel"})])
def test_a_kernel_serves_only_its_versions(folded, version, causes):
    text = on_constant("a = com.acme.Op(c)")
    assert folded(text, Spy(), version=version, versions=[1, 2]).causes == causes


def test_a_custom_op_in_the_default_domain(folded):
    spy = Spy()
    result = folded(on_constant("a = Op(c)"), spy, domain="ai.onnx")
    assert result.argument("Add") == [3, 6]
    assert spy.calls[0][0].version == 21


def test_several_outputs(folded):
    class Both(Kernel):
        def compute(self, op, inputs):
            return [Tensor(inputs[0].array * 10), Tensor(inputs[0].array)]

    result = folded(on_constant("p, q = com.acme.Op(c)  a = Sub(p, q)"), Both())
    assert result.argument("Add") == [9, 18]


@pytest.mark.parametrize("domain", ["com.acme", "ai.onnx"])
def test_infer_lets_shapes_flow_past_a_node_that_stays(folded, domain):
    call = "Op" if domain == "ai.onnx" else "com.acme.Op"
    text = f"""
        g (float[N, 3] x) => (float[N, 6] y, int64[1] width) {{
            y = {call}(x)
            width = Shape<start = 1>(y)
        }}"""
    assert folded(text, Kernel(), domain=domain).ops == {"Op": 1, "Shape": 1}
    result = folded(text, Twice(), domain=domain)
    assert result.ops["Shape"] == 0
    assert result.constant("width").tolist() == [6]


def test_a_crash_in_infer_is_reported(folded):
    text = "g (float[2, N] x) => (float[2, M] y) { y = com.acme.Op(x) }"
    assert folded(text, Twice()).causes == {"Op": "failed"}


def test_a_custom_no_op_is_bypassed(folded):
    class Tag(Kernel):
        def infer(self, op, inputs):
            return [op.input_desc(0)]

        def can_bypass(self, op, inputs):
            return True

    text = "g (float[2] x) => (float[2] y) { a = com.acme.Op(x)  y = Relu(a) }"
    assert folded(text, Tag()).ops == {"Relu": 1}


def test_an_unpackaged_kernel_folds_a_model_in_memory():
    registry = core.discover()
    registry.register("Op", Spy(), domain="com.acme")
    model = parse(on_constant("a = com.acme.Op(c)"), domains=["com.acme"])
    result = gekernel_onnx.fold(model, registry=registry)
    onnx.checker.check_model(result)
    (tensor,) = result.graph.initializer
    np.testing.assert_array_equal(numpy_helper.to_array(tensor), np.float32([3, 6]), strict=True)


def test_a_model_never_decides_what_is_imported(site, tmp_path):
    site.kernel("absent", "return inputs").joinpath("entry_points.txt").unlink()
    (module,) = site.modules
    (site.folder / f"{module}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w').close()")
    model = parse(on_constant(f"a = {module}.Op(c)"), domains=[module])
    assert fold(model, tmp_path, core.discover()).causes == {"Op": "no_kernel"}
    assert not (tmp_path / "imported").exists()
