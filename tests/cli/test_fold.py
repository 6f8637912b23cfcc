import json
import re
from pathlib import Path

import onnx
import pytest

import gekernel_core as core
from gekernel_core.folding import Check, Options
from support.custom_model import op_types, save_custom_model
from support.folded import parse

BERT = Path(__file__).parents[2] / "examples" / "bert.onnx"
FOLD = ("fold", "model.onnx", "-o", "out.onnx")


@pytest.fixture(autouse=True)
def model(gekernel):
    save_custom_model()


def test_the_summary_of_a_real_model(gekernel):
    result = gekernel("fold", BERT, "-o", "out.onnx")
    assert (result.status, result.err) == (0, "")
    left = len(op_types("out.onnx"))
    assert left <= 167
    kib = [f"{path.stat().st_size / 1024:.1f} KiB" for path in (BERT, Path("out.onnx"))]
    assert re.match(r"Op +Before +After +Change\n", result.out)
    assert re.search(rf"^All nodes +205 +{left} +{left - 205}$", result.out, re.M)
    assert re.search(rf"^Size +{kib[0]} +{kib[1]} +-[\d.]+%$", result.out, re.M)
    assert re.search(r"^Wrote out\.onnx in [\d.]+ s\.$", result.out, re.M)


def test_quiet_and_in_place(gekernel):
    result = gekernel("fold", "model.onnx", "-o", "model.onnx", "-q")
    assert (result.status, result.out, result.err) == (0, "", "")
    assert op_types("model.onnx") == ["Op", "Sum"]


def test_explain_groups_by_cause_and_says_how_to_add_a_kernel(gekernel):
    out = gekernel(*FOLD, "--quiet", "--explain", "--skip-op", "Neg").out
    assert "No kernel (1 node)\n  Op: no installed plugin has a kernel for com.acme::Op\n" in out
    assert "Skipped (1 node)\n  Neg: " in out
    (advice,) = re.findall(r"^ +gekernel (new .*)", out, re.M)
    assert gekernel(*advice.split()).status == 0


def test_explain_shortens_long_lists_unless_verbose(gekernel):
    nodes = "\n".join(f"[n{i}] v{i} = com.acme.Op{i // 5 and i}(c)" for i in range(30))
    names = ", ".join(f"v{i}" for i in range(30))
    text = f"g () => (float y) <float c = {{1}}> {{ {nodes}\n y = Sum({names}) }}"
    onnx.save(parse(text, domains=["com.acme"]), "model.onnx")
    brief, full = (gekernel(*FOLD, "-q", "--explain", *more).out for more in ((), ("-v",)))
    assert "n0, n1, n2 and 2 more" in brief
    assert "and 6 more reasons" in brief
    assert set(re.findall(r"\bn\d+", full)) == {f"n{i}" for i in range(30)}


def test_explain_says_how_far_over_the_budget(gekernel):
    text = """g (float[1] x) => (float[1000] y) <int64[1] n = {1000}> {
        big = ConstantOfShape(n)  y = Add(x, big) }"""
    onnx.save(parse(text), "model.onnx")
    out = gekernel(*FOLD, "--explain", "--max-growth", "1kB").out
    assert re.search(r"--max-growth raises \(1 node\)\n  ConstantOfShape: .*\d", out)
    assert "No candidate stayed" in gekernel(*FOLD, "--explain").out


def test_the_report_file_is_the_report_object(gekernel):
    assert gekernel(*FOLD, "--report", "r.json").status == 0
    saved = json.loads(Path("r.json").read_text())
    wanted = json.loads(json.dumps(core.fold("model.onnx", "again.onnx").to_dict()))
    assert saved | {"seconds": 0} == wanted | {"seconds": 0, "written": ["out.onnx"]}
    assert (saved["nodes_before"], saved["nodes_after"]) == (3, 2)
    assert [(kept["node"], kept["cause"]) for kept in saved["kept"]] == [("custom", "no_kernel")]


def test_pinning_an_input_with_an_awkward_name(gekernel):
    model = parse("g (float[N, M] x) => (int64[2] y) { y = Shape(x) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "net/in:0"
    onnx.save(model, "model.onnx")
    for pins in (("--input-shape", "net/in:0=2x3"), ("--dim", "N=2", "M=3")):
        assert gekernel(*FOLD, *pins).status == 0
        assert "Shape" not in op_types("out.onnx")
    for wrong in ("x=2,3", "net/in:0=2"):
        assert "net/in:0" in gekernel(*FOLD, "--input-shape", wrong).refusal()


@pytest.fixture
def received(gekernel, monkeypatch):
    """The options that a command line hands to `fold`."""

    def call(*args):
        seen = []

        def fold(source, target, *, registry, progress, dry_run, find_blockers, **options):
            assert (source, target) == (Path("model.onnx"), Path("out.onnx"))
            seen.append(Options(**options))
            return core.Report({}, {}, 1, 1, 0.0)

        monkeypatch.setattr(core, "fold", fold)
        result = gekernel(*args)
        assert result.status == 0, result.err
        return seen[0]

    return call


@pytest.mark.parametrize(
    ("args", "options"),
    [
        ("", {}),
        ("--freeze-defaults", {"freeze_defaults": True}),
        ("--keep-functions", {"keep_functions": True}),
        ("--strict", {"strict": True}),
        ("--external-data", {"external_data": True}),
        ("--check", {"check": True}),
        ("--feeds f.npz", {"check": True, "feeds": Path("f.npz")}),
        ("--rtol 1e-3 --atol 0", {"check": True, "rtol": 1e-3, "atol": 0}),
        ("--check-timeout 600", {"check_timeout": 600}),
        ("--output a,b c --output=d e", {"outputs": ["a,b", "c", "d", "e"]}),
        ("--skip-op A,B C --strict --skip-op D", {"skip_ops": list("ABCD"), "strict": True}),
        ("--dim a=1 b=0 --dim a=1", {"dims": {"a": 1, "b": 0}}),
        ("--input-shape a=1,2 b=3", {"input_shapes": {"a": (1, 2), "b": (3,)}}),
        ("--input-shape a=1 2 b=3, 4", {"input_shapes": {"a": (1, 2), "b": (3, 4)}}),
        ("--input-shape a=[1, 2] b=(3 x 4)", {"input_shapes": {"a": (1, 2), "b": (3, 4)}}),
        ("--input-shape a= b=[]", {"input_shapes": {"a": (), "b": ()}}),
        ("--input-shape a=b=1", {"input_shapes": {"a=b": (1,)}}),
        (
            "--input-shape a:1,3 b:0:2 c=d:3",
            {"input_shapes": {"a": (1, 3), "b:0": [2], "c=d": [3]}},
        ),
        ("--input-shape a:1x3,b:2;c:[4]", {"input_shapes": {"a": (1, 3), "b": [2], "c": [4]}}),
        ("--input-shape a:1,3;b:1,4", {"input_shapes": {"a": (1, 3), "b": (1, 4)}}),
        ("--input-shape a=2 -1 n b:?x4", {"input_shapes": {"a": (2, None, "n"), "b": (None, 4)}}),
        ("--input-shape a=Nx3xHxW", {"input_shapes": {"a": ("N", 3, "H", "W")}}),
        ("--input-shape a=-1x-1 b=max,x2", {"input_shapes": {"a": (-1, -1), "b": ("max", "x2")}}),
        ("--input a:0 b --input c", {"inputs": ["a:0", "b", "c"]}),
        ("--set a:0=-1 b=c=true", {"values": {"a:0": "-1", "b=c": "true"}}),
        ('--set a=[1, -2] b=["c=d"] -q', {"values": {"a": "[1, -2]", "b": '["c=d"]'}}),
        ("--max-growth 0", {"max_growth": 0}),
        ("--max-growth 10MB", {"max_growth": 10_000_000}),
        ("--max-growth 64k", {"max_growth": 65_536}),
        ("--max-growth 1.5GiB", {"max_growth": 3 * 2**29}),
    ],
)
def test_options_reach_fold(received, args, options):
    assert received(*FOLD, *args.split()) == Options(**options)


@pytest.mark.parametrize(
    "spelling",
    ["1,3,224", "1x3x224", "1X3X224", "1\u00d73\u00d7224", "1, 3, 224", "1 3 224", " (1,3,224,) "],
)
def test_shape_spellings(received, spelling):
    options = received(*FOLD, "--input-shape", f"a/b c:0={spelling}")
    assert options.input_shapes == {"a/b c:0": (1, 3, 224)}


def test_options_may_come_before_the_model(received):
    options = received("fold", "--dim", "a=1", "--skip-op", "A", "model.onnx", "-oout.onnx")
    assert options == Options(dims={"a": 1}, skip_ops=["A"])


@pytest.mark.parametrize(
    ("check", "out", "err"),
    [
        (Check(True, "2 runs agree", 1.5e-7), "agree. The largest difference is 1.5e-07.", ""),
        (Check(False, "it is random"), "", "warning: the result is NOT checked: it is random\n"),
    ],
)
def test_only_a_check_that_passed_is_called_so(gekernel, monkeypatch, check, out, err):
    monkeypatch.setattr(core, "fold", lambda *a, **k: core.Report({}, {}, 1, 1, 0.0, check=check))
    result = gekernel(*FOLD, "--check")
    assert (result.status, result.err) == (0, err)
    assert out in result.out
    assert ("Check passed" in result.out) == check.passed
