"""Custom op libraries for the runtime that checks."""

from pathlib import Path

import onnxruntime
import pytest

from gekernel_core import FoldError
from gekernel_core.checking import Mode
from gekernel_core.folding import Options
from gekernel_onnx._check import runnable
from support.folded import parse

TEXT = "g (float[2] x) => (float[2] y) { y = Relu(x) }"


def test_a_library_implies_the_check_and_reaches_the_runtime(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ops.so").touch()
    loaded = []
    monkeypatch.setattr(onnxruntime.SessionOptions, "register_custom_ops_library", loaded.append)
    options = Options(check_libraries="ops.so")
    runnable(None, parse(TEXT), parse(TEXT), options).load(Mode.PLAIN)
    assert options.check
    assert loaded == [str(tmp_path / "ops.so")]


def test_a_missing_library_is_refused(check):
    with pytest.raises(FoldError, match=r"there is no file nowhere\.so"):
        check(TEXT, check_libraries=["nowhere.so"])


def test_a_file_that_is_no_library_is_refused(check, tmp_path):
    (library := tmp_path / "ops.so").write_text("not a library")
    with pytest.raises(FoldError, match=r"cannot load .*ops\.so"):
        check(TEXT, check_libraries=[library])
    assert not (tmp_path / "out.onnx").exists()
