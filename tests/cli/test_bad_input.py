"""Each mistake gets one line that names it, a non-zero status, and changes no file."""

import errno
import os
from pathlib import Path

import pytest

import gekernel_core as core
from support.custom_model import op_types, save_custom_model

BERT = Path(__file__).parents[2] / "examples" / "bert.onnx"
FOLD = ("fold", "model.onnx", "-o", "out.onnx")


@pytest.fixture
def refusal(gekernel):
    save_custom_model()
    Path("out.onnx").write_bytes(b"old")

    def files():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    def call(*args, status=1):
        before = files()
        line = gekernel(*args).refusal(status)
        assert files() == before
        return line

    return call


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (BERT.read_bytes()[:50_000], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (b'{"error": "not found"}', "model"),
        (b"PK\x03\x04" + bytes(99), "model"),
    ],
    ids=["empty", "truncated", "lfs", "html", "json", "zip"],
)
def test_a_file_that_is_no_model(refusal, content, cause):
    Path("bad.onnx").write_bytes(content)
    line = refusal("fold", "bad.onnx", "-o", "out.onnx")
    assert "bad.onnx" in line
    assert cause in line.replace("bad.onnx", "")


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("gone.onnx -o out.onnx", "cannot read gone.onnx: No such file"),
        ("folder -o out.onnx", "is a folder"),
        ("notes.txt -o out.onnx", "not a model in a format that is installed"),
        ("model.onnx -o folder", "not a regular file"),
        ("model.onnx -o gone/out.onnx", "there is no folder gone"),
        ("model.onnx -o model.onnx/out.onnx", "there is no folder"),
        (f"model.onnx -o {'n' * 300}", "name too long"),
        ("model.onnx -o out.onnx --report model.onnx", "is also the model"),
        ("model.onnx -o new.json --report ./new.json", "is also the target"),
        ("model.onnx -o out.onnx --report gone/r.json", "there is no folder gone"),
        ("model.onnx -o out.onnx --report notes.txt", "ends in .json"),
        ("model.onnx -o out.onnx --only onx", "Did you mean 'onnx'?"),
        ("model.onnx -o out.onnx --only range", "install gekernel-onnx"),
        (f"model.onnx -o out.onnx --dim n={2**63}", "whole number"),
    ],
)
def test_a_fold_that_cannot_be_done(refusal, args, cause):
    Path("folder").mkdir()
    Path("notes.txt").write_text("Remember the milk.")
    assert cause in refusal("fold", *args.split())


def test_a_read_only_folder(refusal, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *args: False)  # No mode stops root.
    assert "read-only" in refusal(*FOLD)


def test_a_full_disk(refusal, monkeypatch):
    def fsync(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", fsync)
    assert "No space left" in refusal(*FOLD)


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        ("--input-shape 1,3", "write NAME=1,3,224,224"),
        ("--input-shape x=1,-2", "cannot read"),
        ("--input-shape x=1,,2", "cannot read"),
        ("--input-shape x=2batch,2", "cannot read"),
        ("--input-shape x=1.5", "cannot read"),
        ("--input-shape x=1 x=2", "two different values"),
        ("--set flag", "write NAME=VALUE"),
        ("--set x=@", "cannot read"),
        ("--set x=1 x=2", "two different values"),
        ("--dim batch", "such as batch=1"),
        ("--dim =1", "cannot read"),
        ("--max-growth -1", "is not a size"),
        ("--max-growth 5%", "is not a size"),
        ("--dim", "requires an argument"),
        ("--explian", "--explain"),
        ("other.onnx", "unexpected extra argument"),
    ],
)
def test_a_malformed_option(refusal, args, cause):
    line = refusal(*FOLD, *args.split(), status=2)
    assert cause in line
    assert "--help" in line


def test_no_target(refusal):
    assert "with -o FILE" in refusal("fold", "model.onnx", status=2)
    assert "--output names an output" in refusal("fold", "model.onnx", "--output", "x", status=2)


def test_no_kernel_says_what_to_install(gekernel):
    save_custom_model()
    result = gekernel(*FOLD, "--only", "onnx")
    assert result.status == 0
    assert "Install the kernel plugins (gekernel-math" in result.out
    assert op_types("out.onnx") == ["Op", "Neg", "Sum"]


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (MemoryError(), "out of memory"),
        (KeyError(7), "gekernel failed on model.onnx with KeyError"),
    ],
)
def test_a_crash_is_one_line_unless_verbose(gekernel, refusal, monkeypatch, error, cause):
    def fold(*args, **options):
        raise error

    monkeypatch.setattr(core, "fold", fold)
    assert cause in refusal(*FOLD)
    assert "Traceback" in gekernel(*FOLD, "--verbose").err


@pytest.mark.parametrize("target", ["new/", "-"])
def test_a_target_that_is_not_spelled_as_a_file(refusal, target):
    assert "not a file's name" in refusal("fold", "model.onnx", "-o", target, status=2)
