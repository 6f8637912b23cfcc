"""Whatever happens, the target is the old model or the new one, and other models are unharmed."""

import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from onnx_storage.models import computes, contents, names, save, two_layers

from gekernel_core import FoldError
from gekernel_core.folding import Options
from gekernel_onnx._storage import open_model

STEPS = [(Path, "open"), *((os, name) for name in ("mkdir", "rename", "replace", "unlink"))]
STEPS += [(os, "rmdir"), (os, "fsync"), (os, "chmod")]


def fold_with_hook(fold, source, target, hook):
    """Calls `hook(done)` before and after each use of the file system, and amid each write."""

    def hooked(function):
        def call(*args, **keywords):
            hook(False)
            result = function(*args, **keywords)
            if not hasattr(result, "close"):
                hook(True)
            return result

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, hooked(getattr(owner, name)))
        fold(source, target, progress=lambda *_: hook(False))


def arrange(folder, case):
    """The source, the target, and the seeds of the weights that the target may have."""
    target = folder / "m.onnx"
    new, old = case
    if old != "nothing":
        save(two_layers(1), target, old)
    if new == "in place":
        return target, target, [1]
    return save(two_layers(2), folder / "in.onnx", new), target, [1, 2]


def is_whole(target, seeds, case):
    if case[1] == "nothing" and not target.exists():
        return True
    return any(computes(target, seed) for seed in seeds)


CASES = [
    ("in place", None),
    ("in place", "m.onnx.data"),
    ("in place", "weights"),
    ("d", "nothing"),
    ("d", "m.onnx.data"),
    ("d", "m.onnx.1.data"),
    (None, "m.onnx.data"),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_a_kill_at_any_step(tmp_path, fold, case):
    """A kill leaves the folder as it is at that moment."""
    folder = tmp_path / "live"
    source, target, seeds = arrange(folder, case)
    states, busy = [], []

    def photograph(done):
        if not busy:
            busy.append(True)
            state = {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file()}
            states.extend([] if state in states else [state])
            busy.clear()

    fold_with_hook(fold, source, target, photograph)
    assert len(states) > 2 and computes(target, seeds[-1])
    for number, state in enumerate(states):
        left = tmp_path / str(number)
        left.mkdir()
        for name, content in state.items():
            (left / name).write_bytes(content)
        assert is_whole(left / target.name, seeds, case)
        fold(left / source.name, left / target.name)
        assert computes(left / target.name, seeds[-1])


@pytest.mark.parametrize("fault", ["full disk", "interrupt"])
@pytest.mark.parametrize("case", [CASES[1], CASES[3], CASES[6]], ids=str)
def test_a_fault_at_any_step(tmp_path, fold, case, fault):
    arrange(tmp_path / "start", case)
    source, target, seeds = arrange(tmp_path / "live", case)
    before = contents(tmp_path / "start")
    judged = []
    for step in count():
        shutil.rmtree(target.parent)
        shutil.copytree(tmp_path / "start", target.parent)
        calls = count()

        def strike(done, calls=calls, step=step):
            if fault == "interrupt" and next(calls) == step:
                raise KeyboardInterrupt
            if fault == "full disk" and not done and next(calls) == step:
                raise OSError(errno.ENOSPC, "No space left on device")

        try:
            fold_with_hook(fold, source, target, strike)
        except (FoldError, KeyboardInterrupt) as error:
            outcome = type(error)
        else:
            outcome = None
        left = {p.name: p.read_bytes() for p in target.parent.iterdir() if p.name[0] != "."}
        if outcome is FoldError:
            assert left == before
        elif (outcome, left) not in judged:
            judged.append((outcome, left))
            assert is_whole(target, seeds, case) if outcome else computes(target, seeds[-1])
        if next(calls) <= step:
            break
    assert step > 10


@pytest.mark.parametrize(
    ("case", "left"),
    [
        (("in place", "m.onnx.data"), ["m.onnx", "m.onnx.data"]),
        (("in place", "m.onnx.1.data"), ["m.onnx", "m.onnx.data"]),
        (("in place", "weights"), ["m.onnx", "m.onnx.data", "weights"]),
        ((None, "m.onnx.data"), ["in.onnx", "m.onnx"]),
    ],
)
def test_what_is_left_of_the_old_data(tmp_path, fold, case, left):
    source, target, seeds = arrange(tmp_path, case)
    fold(source, target)
    assert names(tmp_path) == left and computes(target, seeds[-1])


@pytest.mark.parametrize("other", ["backup.onnx", "m.onnx.old"])
def test_data_that_another_model_shares_is_kept(tmp_path, fold, other):
    target = save(two_layers(1), tmp_path / "m.onnx", "m.onnx.data")
    shutil.copy(target, tmp_path / other)
    before = contents(tmp_path)
    for _ in range(2):
        fold(target, target)
    assert contents(tmp_path)["m.onnx.data"] == before["m.onnx.data"]
    assert set(names(tmp_path)) == {"m.onnx", "m.onnx.data", "m.onnx.1.data", other}
    assert computes(target, 1)


def test_the_data_of_the_input_is_kept_whatever_its_name(tmp_path, fold):
    source = save(two_layers(), tmp_path / "input", "out.onnx.data")
    shutil.copy(source, tmp_path / "out.onnx")
    before = contents(tmp_path)
    fold(source, tmp_path / "out.onnx")
    assert contents(tmp_path)["out.onnx.data"] == before["out.onnx.data"]
    assert computes(tmp_path / "out.onnx")


def test_a_stranger_with_the_name_of_the_data_is_kept(tmp_path, fold):
    (tmp_path / "out.onnx.data").write_text("mine")
    fold(save(two_layers(), tmp_path / "in.onnx", "d"), tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx.data").read_text() == "mine"
    assert computes(tmp_path / "out.onnx")


def test_a_link_to_the_target_is_not_another_model(tmp_path, fold):
    target = save(two_layers(), tmp_path / "m.onnx", "m.onnx.data")
    (tmp_path / "latest.onnx").symlink_to("m.onnx")
    fold(target, target)
    assert names(tmp_path) == ["latest.onnx", "m.onnx", "m.onnx.data"]


def test_permissions_carry_over(tmp_path, fold):
    target = save(two_layers(), tmp_path / "m.onnx", "m.onnx.data")
    target.chmod(0o640)
    fold(target, target)
    assert {path.stat().st_mode & 0o777 for path in tmp_path.iterdir()} == {0o640}


@pytest.mark.parametrize("location", [None, "m.onnx.data"])
def test_verify_sees_both_models_and_can_veto(tmp_path, location):
    target = save(two_layers(), tmp_path / "m.onnx", location)
    before = contents(tmp_path)
    model, storage = open_model(target, Options())

    def verify(staged):
        assert staged != target and computes(staged) and computes(target)
        raise FoldError("they differ")

    with pytest.raises(FoldError, match="they differ"):
        storage.save(model, target, verify)
    assert contents(tmp_path) == before
