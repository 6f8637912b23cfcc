"""One bad plugin never takes the rest down. Each is installed behind a real entry point."""

import json
import signal
from pathlib import Path

import pytest

from gekernel_core import OpDesc, Status, Tensor, discover
from support.custom_model import constants, op_types, save_custom_model

FOLD = ("fold", "model.onnx", "-o", "out.onnx")
GOOD = 'register("Good", Kernel(), domain="com.acme")'
HOOK = "@hookimpl\ndef gekernel_register_kernels"

UNLOADABLE = {
    "missing import": ("import no_such_module", "No module named 'no_such_module'"),
    "syntax error": ("def (", "SyntaxError"),
    "exit": ("raise SystemExit(3)", "SystemExit: 3"),
    "no hook": ("", "implements no hook"),
    "misspelt hook": (
        f"@hookimpl\ndef gekernel_register_kernel(register): {GOOD}",
        "Did you mean 'gekernel_register_kernels'?",
    ),
    "misspelt second hook": (
        f"{HOOK}(register): {GOOD}\n@hookimpl\ndef gekernel_frontends(register): ...",
        "no hook 'gekernel_frontends'",
    ),
    "no decorator": (f"def gekernel_register_kernels(register): {GOOD}", "lacks the decorator"),
    "wrong argument": (f"{HOOK}(registry): ...", "registry"),
    "extra argument": (f"{HOOK}(register, extra): {GOOD}", "extra"),
    "no argument": (f"{HOOK}(): ...", "gekernel_register_kernels(register)"),
    "generator": (f"{HOOK}(register): yield {GOOD}", "plain `def"),
    "coroutine": (
        f"@hookimpl\nasync def gekernel_register_kernels(register): {GOOD}",
        "plain `def",
    ),
    "raising hook": (f"{HOOK}(register): {GOOD}; 1 / 0", "ZeroDivisionError"),
    "no kernel": (f"{HOOK}(register): {GOOD}; register('Op', len)", "not a gekernel_core.Kernel"),
    "kernel class": (f"{HOOK}(register): {GOOD}; register('Op', Kernel)", "not the class"),
    "no front end": (
        f"{HOOK}(register): {GOOD}\n"
        "@hookimpl\ndef gekernel_register_frontends(register): register(1)",
        "not a gekernel_core.Frontend",
    ),
}

FAULTY = {
    "raises": ("raise RuntimeError('boom')", "raised RuntimeError: boom"),
    "exits": ("raise SystemExit(0)", "raised SystemExit"),
    "writes to its input": ("inputs[0].array[0] = 9", "read-only"),
    "no outputs": ("return []", "returned 0 outputs"),
    "two outputs": ("return [inputs[0], inputs[0]]", "returned 2 outputs"),
    "bare array": ("return [inputs[0].array]", "returned ndarray"),
    "no list": ("return inputs[0]", "not a list"),
    "wrong dtype": ("return [Tensor(np.int8([1, 2]))]", "int8"),
}


@pytest.fixture(autouse=True)
def model(gekernel):
    save_custom_model()


@pytest.mark.parametrize(("source", "cause"), UNLOADABLE.values(), ids=UNLOADABLE)
def test_a_plugin_that_cannot_load(site, gekernel, source, cause):
    site.install("bad", source)  # Its name sorts before most of ours.
    registry = discover()
    (problem,) = registry.problems
    assert (problem.plugin, problem.distribution) == ("bad", "acme-bad")
    assert cause in problem.cause
    assert registry.find("Good", domain="com.acme") is None
    assert registry.plugins == discover(exclude=["bad"]).plugins

    listed = gekernel("plugins")
    assert listed.status == 0
    assert f"Problems\n  {problem}\n" in listed.out

    folded = gekernel(*FOLD)
    assert (folded.status, folded.err) == (0, f"warning: {problem} (see `gekernel plugins`)\n")
    assert constants("out.onnx")["b"] == [-1, -2]


def test_many_problems_make_one_warning(site, gekernel):
    for name in ("one", "two", "zero"):
        site.install(name, "1 / 0")
    (line,) = gekernel(*FOLD, "--quiet", "--report", "r.json").err.splitlines()
    assert "2 more problems, in acme-two, acme-zero" in line
    assert len(json.loads(Path("r.json").read_text())["problems"]) == 3
    assert gekernel(*FOLD, "--exclude", "one,two", "zero").err == ""


def test_verbose_shows_where_a_plugin_broke(site, gekernel):
    site.install("bad", "1 / 0")
    for command in (("plugins",), FOLD):
        assert "1 / 0" in gekernel(*command, "--verbose").err
    (problem,) = json.loads(gekernel("plugins", "--json").out)["problems"]
    assert "1 / 0" in problem["traceback"]


def test_a_conflict_is_shown_and_the_winner_folds(site, gekernel):
    site.kernel("second", "return [Tensor(inputs[0].array * 20)]")
    site.kernel("first", "return [Tensor(inputs[0].array * 10)]")
    assert "conflicts with" in gekernel("plugins").out
    (line,) = gekernel(*FOLD).err.splitlines()
    assert "acme-first" in line
    assert "acme-second" in line
    assert constants("out.onnx")["a"] == [10, 20]


@pytest.mark.parametrize(("compute", "cause"), FAULTY.values(), ids=FAULTY)
def test_a_kernel_that_fails(site, gekernel, compute, cause):
    site.kernel("bad", compute)
    x = Tensor([1.0, 2.0])
    result = discover().compute(OpDesc("Op", domain="com.acme", outputs=[x.desc]), [x])
    assert result.status is Status.FAILED
    assert "plugin 'bad' (acme-bad)" in result.reason

    stopped = gekernel(*FOLD, "--strict").refusal()
    assert not Path("out.onnx").exists()

    folded = gekernel(*FOLD, "--quiet")
    (warned,) = folded.err.splitlines()
    assert folded.status == 0
    assert op_types("out.onnx") == ["Op", "Sum"]
    assert constants("out.onnx") == {"c": [1, 2], "b": [-1, -2]}
    for line in (stopped, warned):
        assert all(part in line for part in ("'custom'", "acme-bad", cause))


@pytest.mark.parametrize("strict", [(), ("--strict",)])
def test_verbose_shows_where_a_kernel_broke(site, gekernel, strict):
    site.kernel("bad", "return [][1]")
    err = gekernel(*FOLD, "--verbose", *strict).err
    assert err.count("Traceback") == 1
    assert "return [][1]" in err


def test_a_malformed_node_stays_unless_strict(site, gekernel):
    site.kernel("picky", "raise ParamInvalid('needs a matrix')")
    folded = gekernel(*FOLD, "--explain")
    assert "Malformed (1 node)\n  Op: needs a matrix\n    custom\n" in folded.out
    assert "needs a matrix" in gekernel(*FOLD, "--strict").refusal()


def test_declining_is_no_fault(site, gekernel):
    site.kernel("shy", "raise NotChanged('not today')")
    folded = gekernel(*FOLD, "--strict")
    assert (folded.status, folded.err) == (0, "")


@pytest.mark.parametrize("method", ["recognizes", "open"])
def test_a_front_end_that_crashes(site, gekernel, method):
    source = f"""
        class Mine(Frontend):
            name = "Acme"
            def recognizes(self, path, head): return head == b"acme"
            def open(self, path, options, registry): ...
            def {method}(self, *args): raise RuntimeError("boom")

        @hookimpl
        def gekernel_register_frontends(register): register(Mine())
        """
    site.install("bad", source)
    Path("model.acme").write_bytes(b"acme")
    line = gekernel("fold", "model.acme", "-o", "out.acme").refusal()
    assert "Acme front end" in line
    assert "boom" in line
    assert gekernel(*FOLD).status == 0


@pytest.mark.parametrize(
    "source", ["raise KeyboardInterrupt", f"{HOOK}(register): raise KeyboardInterrupt"]
)
def test_ctrl_c_during_discovery(site, gekernel, source):
    site.install("slow", source)
    with pytest.raises(KeyboardInterrupt):
        discover()
    assert gekernel(*FOLD).status == 130


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_a_kernel_leaves_the_old_target(site, number):
    site.kernel("slow", "import time; print('computing', flush=True); time.sleep(60)")
    Path("out.onnx").write_bytes(b"old")
    # A shell starts background jobs, such as this test run, with SIGINT ignored.
    with site.spawn(*FOLD, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        assert process.stdout.readline() == "computing\n"
        process.send_signal(number)
        _, err = process.communicate()
    assert (process.returncode, err.strip()) == (128 + number, f"error: stopped by {number.name}")
    assert Path("out.onnx").read_bytes() == b"old"
    assert sorted(path.name for path in Path().iterdir()) == ["model.onnx", "out.onnx"]
