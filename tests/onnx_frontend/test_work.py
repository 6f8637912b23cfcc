"""A fold's work is in proportion to its job, and past a limit the nodes stay with a reason."""

import numpy as np
import pytest

import gekernel_core as core
import gekernel_onnx
from gekernel_core.folding._evaluation import budget, lazy
from gekernel_core.folding._evaluation.scratch import Scratch
from gekernel_core.folding._passes import cse, forward
from gekernel_core.folding._rewriting import unrolling
from gekernel_onnx_reference._library import _RELEASE
from support.folded import Folded, noise, parse, ramp


def test_weights_that_begin_alike_are_each_hashed_once(fold, monkeypatch):
    hashed, digest = [], cse.digest
    monkeypatch.setattr(cse, "digest", lambda each: hashed.append(each) or digest(each))
    rows = noise(20, 512)
    rows[:10, :256] = 0
    weights = {f"w{i}": row for i, row in enumerate([*rows, rows[0], rows[5]])}
    sums = " ".join(f"x{i + 1} = Add(x{i}, w{i})" for i in range(22))
    folded = fold(parse(f"g (float[512] x0) => (float[512] x22) {{ {sums} }}", **weights))
    assert len(folded.agrees({"x0": noise(512)}).model.graph.initializer) == 20
    # The fixture folds twice.
    assert len(set(hashed)) == len(hashed) == 12 + 10


@pytest.fixture
def little_work(monkeypatch):
    monkeypatch.setattr(budget, "_BASE_STEPS", 0)


@pytest.fixture
def kept_bytes(monkeypatch):
    """The size of each result that is put aside, in memory or in a scratch file."""
    sizes, keep = [], Scratch.keep
    monkeypatch.setattr(Scratch, "keep", lambda self, x: sizes.append(x.nbytes) or keep(self, x))
    return sizes


def filled(name, value):
    return f"{name} = ConstantOfShape<value = float[1] {{{value}}}>(shape)"


def chain(op, count, shape, value=0.5, **weights):
    steps = " ".join(f"m{i + 1} = {op.replace('$', f'm{i}')}" for i in range(count))
    text = f"""
        g (float[1] x) => (float[1] y, int64 size) {{
            {filled("m0", value)} {steps}
            r = ReduceMax<keepdims = 0>(m{count})  y = Add(x, r)
            n = Size(m{count})  size = Add(n, n)
        }}"""
    return parse(text, shape=np.int64(shape), **weights)


@pytest.mark.parametrize(
    "model",
    [
        chain("MatMul($, m0)", 30, [300, 300], 1 / 300),
        chain("Sin($)", 30, [100_000]),
        chain("Mod<fmod = 1>($, k)", 2, [100_000], k=np.float32(0.3)),
        pytest.param(
            chain("Conv<pads = [1, 1, 1, 1]>($, w)", 30, [1, 4, 40, 40], w=noise(4, 4, 3, 3) / 6),
            marks=pytest.mark.skipif(_RELEASE < (1, 23), reason="the reference plugin declines"),
        ),
    ],
    ids=["MatMul", "Sin", "Mod", "Conv"],
)
def test_work_is_bounded_for_the_whole_fold(little_work, registry, model):
    folded = Folded(model, *gekernel_onnx.fold_with_report(model, registry=registry)).agrees(
        {"x": noise(1)}
    )
    (kept,) = [kept for kept in folded.report.kept if "steps of work" in kept.reason]
    assert kept.cause == "over_budget"
    assert "size" in [tensor.name for tensor in folded.model.graph.initializer]
    assert gekernel_onnx.fold_with_report(model, registry=registry)[0] == folded.model

    folded = Folded(
        model, *gekernel_onnx.fold_with_report(model, registry=registry, max_growth=2**24)
    )
    assert folded.agrees({"x": noise(1)}).ops == {"Add": 1}


def test_the_work_in_a_loop_counts_too(little_work, fold):
    body = """b (int64 i, bool c, float[?] v) => (bool d, float[?] s) {
        d = Identity(c)  s = Sin(v) }"""
    model = chain(f"Loop(trips, , $)<body = {body}>", 1, [50_000], trips=np.int64(100))
    (kept,) = [kept for kept in fold(model).report.kept if kept.op == "Loop"]
    assert kept.cause == "over_budget"
    assert "the Sin node" in kept.reason


@pytest.mark.parametrize(
    ("cost", "cause"), [(10**12, "over_budget"), (-1, "failed"), ("1", "failed"), (1e6, None)]
)
def test_a_kernel_is_asked_for_its_cost_before_it_computes(fold, cost, cause):
    calls = []

    class Costly(core.Kernel):
        def estimate_cost(self, op, inputs):
            return cost

        def compute(self, op, inputs):
            calls.append(op)
            return [inputs[0]]

    registry = core.discover()
    registry.register("Costly", Costly(), domain="acme")
    model = parse("g () => (float[2] y) { y = acme.Costly(w) }", domains=["acme"], w=noise(2))
    assert fold(model, registry=registry).causes.get("Costly") == cause
    assert len(calls) == (cause is None)


def test_a_node_whose_inputs_are_vast_together_stays(fold, kept_bytes):
    parts = " ".join(filled(f"a{i}", i) for i in range(8))
    text = f"""g () => (float y) {{
        {parts}  s = Sum({", ".join(f"a{i}" for i in range(8))})
        y = ReduceMax<keepdims = 0>(s) }}"""
    report = fold(parse(text, shape=np.int64([2**23])), skip_rules=["broadcast_implicitly"]).report
    assert "its inputs would take" in next(kept.reason for kept in report.kept if kept.op == "Sum")
    assert not kept_bytes


@pytest.mark.parametrize("operands", ["m{0}, b{1}", "b{1}, m{0}"])
def test_an_operand_is_computed_just_before_its_reader(fold, kept_bytes, monkeypatch, operands):
    """So that nothing is spilled, even with no cache to speak of."""
    monkeypatch.setattr(lazy, "_CACHE_BYTES", 2**19)
    casts = " ".join(f"b{i} = Cast<to = 1>(h{i})" for i in range(9))
    sums = " ".join(f"m{i + 1} = Add({operands.format(i, i + 1)})" for i in range(8))
    weights = {f"h{i}": noise(100_000, dtype=np.float16, seed=i) for i in range(9)}
    text = f"g () => (float[?] m8) {{ {casts} m0 = Neg(b0) {sums} }}"
    assert not fold(parse(text, **weights)).agrees().ops
    assert kept_bytes == [400_000]


def test_a_result_that_leaves_the_cache_is_spilled_if_it_is_still_needed(fold, monkeypatch):
    monkeypatch.setattr(lazy, "_CACHE_BYTES", 0)
    up = " ".join(f"a{i + 1} = Cos(a{i})" for i in range(5))
    down = " ".join(f"s{i + 1} = Sub(s{i}, a{4 - i})" for i in range(4))
    text = f"g () => (float[?] s4) {{ {up} s0 = Neg(a5) {down} }}"
    assert not fold(parse(text, a0=noise(100_000))).agrees().ops


def test_results_that_are_never_stored_are_soon_not_computed(fold, kept_bytes, monkeypatch):
    monkeypatch.setattr(budget, "_EAGER_BYTES", 2**20)
    steps = " ".join(f"{filled(f'w{i}', i + 1)} x{i + 1} = Sum(x{i}, w{i})" for i in range(100))
    model = parse(f"g (float[1] x0) => (float[?] x100) {{ {steps} }}", shape=np.int64([2**16]))
    folded = fold(model, skip_rules=["broadcast_implicitly"])
    assert folded.agrees({"x0": noise(1)}).ops == {"ConstantOfShape": 100, "Sum": 100}
    assert sum(kept_bytes) < 3 * 2**20


def test_results_that_cannot_be_deferred_are_bounded(registry, kept_bytes, monkeypatch):
    monkeypatch.setattr(budget, "_EAGER_BYTES", 0)
    monkeypatch.setattr(budget, "_INTERMEDIATE_BYTES", 2**22)
    steps = " ".join(
        f"{filled(f'w{i}', i + 1)} n{i} = NonZero(w{i}) x{i + 1} = Add(x{i}, n{i})"
        for i in range(20)
    )
    model = parse(f"g (int64[1] x0) => (int64[1, ?] x20) {{ {steps} }}", shape=np.int64([2**17]))
    folded = Folded(model, *gekernel_onnx.fold_with_report(model, registry=registry))
    assert folded.agrees({"x0": np.int64([3])}).causes["NonZero"] == "over_budget"
    assert sum(kept_bytes) < 2**23


def test_text_counts_by_its_length(fold):
    model = parse(
        "g () => (string[?] y) { y = Expand(word, shape) }",
        word=np.array(["a" * 100_000], object),
        shape=np.int64([30_000]),
    )
    (kept,) = fold(model).report.kept
    assert kept.cause == "over_budget"
    assert "3,000,000,000 bytes of text" in kept.reason


def test_the_trials_of_nested_loops_are_bounded(registry, monkeypatch):
    copied, clone = [], forward.clone

    def counting(body, *args):
        copied.extend(body.all_nodes())
        return clone(body, *args)

    monkeypatch.setattr(forward, "clone", counting)
    body = "o12 = Sin(v12)"
    for k in reversed(range(12)):
        body = f"""o{k} = Loop(n, , v{k})<body = b (int64 i{k}, bool c{k}, float[?] v{k + 1})
            => (bool d{k}, float[?] q{k}) {{
                d{k} = Identity(c{k})  {body}  q{k} = Concat<axis = 0>(o{k + 1}, o{k + 1}) }}>"""
    model = parse(f"g (float[1] v0, int64 n) => (float[?] o0) {{ {body} }}")
    folded = Folded(model, *gekernel_onnx.fold_with_report(model, registry=registry))
    folded.agrees({"v0": noise(1), "n": np.array(1)})
    assert len(copied) < 4000


def test_a_rewrite_that_works_its_way_up_a_long_run_is_no_loop(fold):
    pads = " ".join(f"v{n + 1} = Pad(v{n}, pads)" for n in range(70))
    text = f"g (float[1, 1, n] v0) => (float[1, 1, ?] y) {{ {pads} y = Conv(v70, k) }}"
    model = parse(text, pads=np.int64([0, 0, 1, 0, 0, 1]), k=ramp(1, 1, 3))
    assert fold(model, strict=True).agrees({"v0": ramp(1, 1, 4)}).ops == {"Conv": 1}


def test_a_loop_that_is_too_long_is_refused_after_its_first_iterations(fold, monkeypatch):
    copies, clone = [], unrolling.clone
    monkeypatch.setattr(unrolling, "clone", lambda *given: copies.append(1) or clone(*given))
    text = """g (float[2] x) => (float[2] y) <int64 trips = {1900}> {
        y = Loop(trips, "", x) <body = b (int64 i, bool c, float[2] a) => (bool d, float[2] s) {
            d = Identity(c) f = Cast<to = 1>(i) t = Sin(a) s = Add(t, f) }> }"""
    assert fold(text, unroll_loops=True).causes == {"Loop": "over_budget"}
    assert 0 < len(copies) < 100
