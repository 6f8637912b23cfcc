"""Whatever happens, the target is the old model or the new one, and other models are unharmed."""

import errno
import os
import shutil
import tempfile
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import onnx
import pytest
from onnx_storage.models import computes, contents, names, save, two_layers

from gekernel_core import FoldError
from gekernel_core.folding import Options
from gekernel_core.folding._evaluation import scratch
from gekernel_onnx._storage import _references, _saving, open_model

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
@pytest.mark.parametrize("case", [CASES[1], CASES[3], CASES[4], CASES[6]], ids=str)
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
        (("in place", "m.onnx.data"), ["m.onnx", "m.onnx.1.data", "m.onnx.data"]),
        (("in place", "m.onnx.1.data"), ["m.onnx", "m.onnx.1.data", "m.onnx.data"]),
        (("d", "m.onnx.data"), ["d", "in.onnx", "m.onnx", "m.onnx.data"]),
        (("d", "m.onnx.1.data"), ["d", "in.onnx", "m.onnx", "m.onnx.data"]),
        (("in place", "weights"), ["m.onnx", "m.onnx.data", "weights"]),
        ((None, "m.onnx.data"), ["in.onnx", "m.onnx"]),
    ],
)
def test_what_is_left_of_the_old_data(tmp_path, fold, case, left):
    source, target, seeds = arrange(tmp_path, case)
    report = fold(source, target)
    assert names(tmp_path) == left and computes(target, seeds[-1])
    assert report.unneeded == ((str(tmp_path / case[1]),) if source == target else ())
    named = {Path(path).name for path in (*report.written, *report.unneeded)}
    assert named == set(left) - {"in.onnx", "d"} and report.written[0] == str(target)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize(
    "other", ["b.onnx", "m.bak", ".m", "copy.data", "m.json", "m.textproto", "m.onnxtxt"]
)
def test_data_that_another_model_shares_is_kept(tmp_path, fold, other):
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    onnx.save(onnx.load(target, load_external_data=False), tmp_path / other)
    before = contents(tmp_path)
    assert fold(source, target).unneeded == (str(tmp_path / "m.onnx.data"),)
    fold(source, target)
    assert contents(tmp_path)["m.onnx.data"] == before["m.onnx.data"]
    assert set(names(tmp_path)) == {*before, "m.onnx.1.data"} and computes(target, 2)
    with pytest.raises(FoldError, match="holds the weights of"):
        fold(source, tmp_path / "m.onnx.data")


def test_a_backup_in_another_folder_outlives_a_fold_in_place(tmp_path, fold):
    target = save(two_layers(1), tmp_path / "m.onnx", "m.onnx.data")
    backup = target.read_bytes()
    for _ in range(2):
        fold(target, target)
    target.write_bytes(backup)
    assert computes(target, 1)


def test_a_model_whose_data_is_missing_does_not_get_ours(tmp_path, fold):
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    target.rename(tmp_path / "m.bak")
    (tmp_path / "m.onnx.data").unlink()
    assert fold(source, target).written == (str(target), str(tmp_path / "m.onnx.1.data"))


def test_files_that_are_not_models_claim_nothing(tmp_path, fold):
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    (tmp_path / "deploy.sh").write_text("cp m.onnx m.onnx.data /srv # location")
    (tmp_path / "empty").touch()
    (tmp_path / "eights").write_bytes(b"\x08" * 2**24)
    (tmp_path / "loop").symlink_to("loop")
    os.mkfifo(tmp_path / "pipe")
    before = names(tmp_path)
    fold(source, target)
    assert names(tmp_path) == before and computes(target, 2)


def test_a_neighbour_is_read_once(tmp_path, fold, monkeypatch):
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    (tmp_path / "cat.jpg").touch()
    locations, read = _references._locations, []
    monkeypatch.setattr(_references, "_locations", lambda p: read.append(p.name) or locations(p))
    fold(source, target)
    assert read.count("cat.jpg") == 1


def test_a_scratch_file_as_windows_has_it_keeps_no_old_data(tmp_path, fold, monkeypatch):
    """There it has a name, and cannot be opened again."""
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    before, locations, refused = names(tmp_path), _references._locations, []

    def unless_scratch(path):
        if path.name not in before:
            refused.append(path.name)
            raise PermissionError
        return locations(path)

    monkeypatch.setattr(scratch, "TemporaryFile", tempfile.NamedTemporaryFile)
    monkeypatch.setattr(scratch, "_MEMORY", 0)
    monkeypatch.setattr(_references, "_locations", unless_scratch)
    fold(source, target)
    assert refused and names(tmp_path) == before and computes(target, 2)


@pytest.mark.parametrize(("platform", "mode"), [("linux", 0o700), ("win32", 0o777)])
def test_the_staging_folder_is_private_unless_files_inherit_that(
    tmp_path, fold, monkeypatch, platform, mode
):
    source, target, _ = arrange(tmp_path, ("d", "nothing"))
    mkdir, modes = os.mkdir, []
    monkeypatch.setattr(_saving, "sys", SimpleNamespace(platform=platform))
    monkeypatch.setattr(os, "mkdir", lambda path, mode: modes.append(mode) or mkdir(path, mode))
    fold(source, target)
    assert modes == [mode]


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
    fold(save(two_layers(1), tmp_path / "in" / "m.onnx", "d"), target)
    assert names(tmp_path) == ["in", "latest.onnx", "m.onnx", "m.onnx.data"]


def test_permissions_carry_over(tmp_path, fold):
    target = save(two_layers(), tmp_path / "m.onnx", "m.onnx.data")
    target.chmod(0o640)
    fold(target, target)
    assert {(tmp_path / n).stat().st_mode & 0o777 for n in ("m.onnx", "m.onnx.1.data")} == {0o640}


def test_the_owner_carries_over(tmp_path, fold, monkeypatch):
    target = save(two_layers(), tmp_path / "m.onnx", "m.onnx.data")
    old, asked = target.stat(), []

    def chown(path, owner, group):
        asked.append((owner, group))
        raise PermissionError

    monkeypatch.setattr(os, "chown", chown)
    fold(target, target)
    assert asked == [(-1, old.st_gid), (old.st_uid, -1)] * 2 and computes(target)


def test_the_folder_is_synced_between_a_rename_and_a_removal(tmp_path, fold, monkeypatch):
    source, target, _ = arrange(tmp_path, ("d", "m.onnx.data"))
    steps = []

    def logged(name, counts=lambda first: True):
        function = getattr(os, name)

        def call(first, *args, **keywords):
            steps.extend([name] if counts(first) else [])
            return function(first, *args, **keywords)

        monkeypatch.setattr(os, name, call)

    logged("replace")
    logged("unlink", lambda path: str(path).endswith(".data"))
    logged("fsync", lambda descriptor: os.path.samestat(os.fstat(descriptor), tmp_path.stat()))
    fold(source, target)
    assert steps == ["replace", "fsync", "replace", "fsync", "unlink"] * 2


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
