"""A runtime that hangs or crashes, and a check that is stopped."""

import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_check.runnables import OnlyPlain, ReadingStdin, Troubled, UnsteadyAtOneSize

from gekernel_core import FoldError
from gekernel_core.checking import Input, Mode, compare
from gekernel_core.folding import Options
from support.folded import parse

ENDLESS = """g (float[1] x) => (float[1] y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[1] a) => (bool d, float[1] z) {
        d = Identity(c) z = Sin(a) }> }"""


def outcome(original, folded, **options):
    inputs = [Input("x", np.dtype("f4"), ("n",))]
    return compare(original, folded, Options(check=True, **options), inputs=inputs)


def test_a_size_at_which_the_original_gives_garbage_is_passed_over():
    assert outcome(UnsteadyAtOneSize(), UnsteadyAtOneSize()).passed


def test_a_runtime_that_reads_stdin_does_not_wait_for_a_request():
    assert outcome(ReadingStdin(), ReadingStdin()).passed


def test_the_verdict_says_why_the_original_did_not_load_in_another_mode():
    assert "no OPTIMISED here" in outcome(OnlyPlain(), OnlyPlain()).detail
    with pytest.raises(FoldError, match=r"could not be measured: .*no PERTURBED here"):
        outcome(OnlyPlain(), OnlyPlain(1.1))


def test_a_crash_of_the_original_is_a_warning_and_leaves_nothing(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    check = outcome(Troubled("abort"), Troubled())
    assert not check.passed
    assert "crashed: Abort" in check.detail
    assert "last words" in check.detail
    assert (list(tmp_path.iterdir()), capfd.readouterr()) == ([], ("", ""))


@pytest.mark.slow
@pytest.mark.parametrize("mode", [Mode.PLAIN, Mode.OPTIMISED])
@pytest.mark.parametrize("trouble", ["abort", "raise"])
def test_trouble_in_the_folded_model_fails_the_check(trouble, mode):
    with pytest.raises(FoldError, match=r"the folded model fails.*last words"):
        outcome(Troubled(), Troubled(trouble, mode))


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["abort", "raise"])
def test_trouble_in_the_optimised_original_leaves_the_plain_check(trouble):
    check = outcome(Troubled(trouble, Mode.OPTIMISED), Troubled(trouble, Mode.OPTIMISED))
    assert check.passed
    assert "off and on" not in check.detail


@pytest.mark.slow
def test_a_hang_ends_at_the_time_limit(check):
    assert "stopped after 4 s; --check-timeout" in check(ENDLESS, check_timeout=4).detail
    with pytest.raises(FoldError, match="stopped after 8 s"):
        outcome(Troubled(), Troubled("hang"), check_timeout=4)


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def proc(pid, name):
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def children(parent):
    pids = (path.name for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if f"PPid:\t{parent}\n" in proc(pid, "status")]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("cause", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_the_child_ends_with_its_parent(tmp_path, cause):
    onnx.save(parse(ENDLESS), tmp_path / "in.onnx")
    arguments = "fold", "in.onnx", "-o", "out.onnx", "--check"
    command = [sys.executable, "-m", "gekernel_core", *arguments]
    # A background job ignores Ctrl-C, and its children would too.
    hears = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        command, cwd=tmp_path, stderr=subprocess.PIPE, process_group=0, preexec_fn=hears
    ) as parent:
        try:
            (child,) = until(lambda: children(parent.pid))
            until(lambda: "onnxruntime" in proc(child, "maps"))
            time.sleep(1)
            # A terminal sends Ctrl-C to the whole group.
            (os.killpg if cause == "SIGINT" else os.kill)(parent.pid, signal.Signals[cause])
            said = parent.communicate(timeout=20)[1].decode()
        finally:
            parent.kill()
    until(lambda: not proc(child, "cmdline"))
    if cause != "SIGKILL":
        assert parent.returncode == 128 + signal.Signals[cause]
        assert said.strip().endswith(f"stopped by {cause}")
        assert [path.name for path in tmp_path.iterdir()] == ["in.onnx"]
