"""Optional groups of rewrites, and what the report says of rewrites."""

import pytest

import gekernel_core as core
from support.folded import ramp

TWICE = "g (float[n] x) => (float[n] y) { a = Neg(x) b = Neg(a) y = Sin(b) }"


def with_group(group):
    ops = core.OpSet("ai.onnx")

    @ops.rewrite("Neg", group=group)
    def cancel_signs(node, build):
        return build.producer(node.input(0), "Neg", single_use=True).input(0)

    registry = core.discover(exclude=["onnx_fusions"])
    registry.register_ops(ops)
    return registry


def test_a_group_runs_only_when_it_is_asked_for(fold):
    registry = with_group("signs")
    assert fold(TWICE, registry).ops == {"Neg": 2, "Sin": 1}
    folded = fold(TWICE, registry, groups=["signs"]).agrees({"x": ramp(3)})
    assert folded.ops == {"Sin": 1}
    assert [(r.name, r.applied, r.removed) for r in folded.report.rewrites] == [
        ("cancel_signs", 1, 2)
    ]


def test_the_summary_says_when_fusing_would_help(fold):
    registry = with_group("fuse")
    (note,) = fold(TWICE, registry).report.notes
    assert note.startswith("--fuse would remove more, starting with the Neg node 'b'")
    assert not fold(TWICE, registry, fuse=True).report.notes
    assert not fold(TWICE.replace("Sin(b)", "Max(a, b)"), registry).report.notes


def test_a_group_that_no_plugin_has_is_an_error(fold):
    registry = with_group("signs")
    with pytest.raises(core.FoldError, match="--fuse needs the plugin gekernel-onnx-fusions"):
        fold(TWICE, registry, fuse=True)
    with pytest.raises(core.FoldError, match="Did you mean 'signs'"):
        fold(TWICE, registry, groups="sings")


def test_a_rewrite_is_credited_with_the_nodes_that_die_after_it(fold):
    text = """g (float[n, 6] x) => (float[n, 2, 3] y) <int64[2] tail = {2, 3}> {
        head = Shape<end = 1>(x) target = Concat<axis = 0>(head, tail) y = Reshape(x, target) }"""
    (views,) = fold(text).report.rewrites
    assert (views.name, views.plugin, views.applied, views.removed) == (
        "simplify_views",
        "onnx",
        1,
        2,
    )
