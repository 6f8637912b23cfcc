"""Ranges as people type them, and what the command says about a model's target."""

import json
from pathlib import Path

import onnx
import pytest

from support.folded import parse

MODEL = """g (float[b, s] x, int64 rate) => (float[b, s] y, int64[2, m] z) <int64 high = {16000}> {
    c = Equal(rate, high)
    [by_rate] y = If(c) <then_branch = t () => (float[b, s] p) { p = Sin(x) },
                         else_branch = e () => (float[b, s] q) { q = Cos(x) }>
    [finder] z = NonZero(x) }"""


@pytest.fixture
def command(gekernel):
    onnx.save(parse(MODEL), "in.onnx")
    return lambda *options: gekernel("fold", "in.onnx", "--dry-run", *options)


@pytest.mark.parametrize(
    ("words", "stated"),
    [
        (["s=1..512", "b=1.."], "s=1..512 b=1.."),
        (["s=1..512,b=1.."], "s=1..512 b=1.."),
        (["s", "=", "1", "..", "512", "b=", "1.."], "s=1..512 b=1.."),
        (["s = 1 .. 512"], "s=1..512"),
        (["s=..512", "b=4..4"], "s=0..512"),
    ],
)
def test_a_range_is_read_as_it_is_typed(command, words, stated):
    assert f"holds only for {stated}, as" in command("--dim", *words).out


@pytest.mark.parametrize("text", ["s=..", "s=1...5", "s=1-5", "s=1:5", "s=-1..5", "s=1..5..9"])
def test_any_other_spelling_is_shown_the_right_one(command, text):
    assert "seq=1..512" in command("--dim", text).refusal(2)


def test_blockers_are_explained_by_fold_and_by_inspect(command, gekernel):
    for out in (command("--explain").out, gekernel("inspect", "in.onnx").out):
        assert "If: decided by the input rate; fold with --set rate=VALUE\n    by_rate" in out
        assert "NonZero: decided by the input x; no option settles it\n    finder" in out
        assert "No candidate" not in out
    found = json.loads(gekernel("inspect", "in.onnx", "--json").out)["blockers"]
    assert [each["node"] for each in found] == ["by_rate", "finder"]
    assert "by_rate" not in command("--explain", "--set", "rate=8000").out


def test_the_summary_names_a_missing_plugin_only_if_it_would_fold_more(command):
    assert "gekernel-math" in command("--set", "rate=8000", "--exclude", "math").out
    assert "gekernel-math" not in command("--exclude", "math").out


def test_the_summary_names_the_plugin_that_reads_shapes(gekernel):
    onnx.save(parse("g (float[2] x) => (int64[1] y) { y = Shape(x) }"), "in.onnx")
    assert "gekernel-shape" in gekernel("fold", "in.onnx", "--dry-run", "--exclude", "shape").out


@pytest.mark.parametrize(
    "option", [["--dim", "s=1..8"], ["--assume-finite"], ["--avoid-op", "Erf"]]
)
def test_a_graphdef_refuses_these_options_by_name(gekernel, option):
    Path("graph.pbtxt").write_text('node { name: "x" op: "Placeholder" }')
    refusal = gekernel("fold", "graph.pbtxt", "--dry-run", *option).refusal()
    assert "TensorFlow front end does not support" in refusal
    assert option[0] in refusal
