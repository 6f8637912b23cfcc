"""Opens the user's model with the right front end, and replaces files safely."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from gekernel_core._errors import FoldError
from gekernel_core._plugins.frontend import Frontend
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._options import Options

_INSTALL_A_FRONTEND = (
    "install gekernel-onnx or gekernel-tensorflow from where you got gekernel-core"
)
# Endings that runtimes and people take for one format, whether or not it has a front end here.
_MODEL_SUFFIXES = {
    *(".engine", ".gguf", ".h5", ".keras", ".mlmodel", ".om", ".onnx", ".ort"),
    *(".pt", ".pt2", ".pte", ".pth", ".safetensors", ".tflite"),
}


def frontend_for(source: Path, registry: Registry) -> Frontend:
    """The front end that reads `source`. Content counts before the file's ending."""
    head = _head(source)
    errors = []
    for frontend in registry.frontends:
        try:
            if frontend.recognizes(source, head):
                return frontend
        except Exception as error:  # One broken front end must not stop the other formats.
            errors.append(error)
    if errors:
        raise errors[0]
    if source.is_dir():
        raise FoldError(f"{source} is a folder; name the model file inside it")
    for frontend in registry.frontends:
        if source.suffix.lower() in frontend.suffixes:
            return frontend
    if not registry.frontends:
        raise FoldError(f"no front end is loaded to read {source}; {_INSTALL_A_FRONTEND}")
    names = " or ".join(frontend.name for frontend in registry.frontends)
    raise FoldError(
        f"{source} is not a model in a format that is installed ({names}); check the path, or "
        "install a front end for its format"
    )


def _head(source: Path) -> bytes:
    if source.is_dir():
        return b""
    try:
        if source.exists() and not source.is_file():
            raise FoldError(f"{source} is not a regular file; save the model to one first")
        with source.open("rb") as file:
            head = file.read(4096)
    except OSError as error:
        raise FoldError(f"cannot read {source}: {error.strerror}; check the path") from None
    if not head:
        raise FoldError(f"{source} is empty; export or download the model again")
    if head.startswith(b"version https://git-lfs"):
        raise FoldError(f"{source} is a Git LFS pointer, not a model; run `git lfs pull`")
    if head.lstrip().lower().startswith((b"<!doctype", b"<html", b"<?xml")):
        raise FoldError(f"{source} is a web page, not a model; download the raw file again")
    return head


def require_support(frontend: Frontend, options: Options) -> None:
    """Refuse the options that a front end would ignore, since it does not know of them."""
    dims = [dim for shape in options.input_shapes.values() for dim in shape]
    for feature, is_used, what in (
        ("inputs", options.inputs, "--input"),
        ("values", options.values, "--set"),
        ("check_libraries", options.check_libraries, "--check-library"),
        ("dynamic_dims", not all(isinstance(d, int) for d in dims), "a dynamic --input-shape"),
        ("ranges", options.ranges, "a range in --dim"),
        ("assume_finite", options.assume_finite, "--assume-finite"),
        ("targets", options.avoid_ops, "--avoid-op"),
        ("targets", options.supported_ops, "--supported-ops"),
    ):
        if is_used and feature not in frontend.supports:
            raise FoldError(f"the {frontend.name} front end does not support {what}; leave it out")


def require_writable(target: Path) -> None:
    """Fail before the work, not after it."""
    folder = target.parent
    if target.exists() and not target.is_file():
        raise FoldError(f"cannot write {target}: it is not a regular file; name another target")
    if not folder.is_dir():
        raise FoldError(f"cannot write {target}: there is no folder {folder}; create it first")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise FoldError(f"cannot write {target}: {folder} is read-only; choose another folder")


def require_fitting_name(source: Path, target: Path, writer: Frontend, registry: Registry) -> None:
    """Refuse a target whose ending promises another format than the one that will be in it."""
    writer.check_target(target)
    ending = target.suffix.lower()
    if ending in (source.suffix.lower(), *writer.suffixes, *writer.shared_suffixes):
        return
    if ending in _MODEL_SUFFIXES or any(ending in other.suffixes for other in registry.frontends):
        usual = writer.suffixes[0] if writer.suffixes else "of the input"
        raise FoldError(
            f"cannot write {target}: {ending} is another format's ending, and a fold keeps the "
            f"format ({writer.name}); give the target the ending {usual}"
        )


@contextmanager
def replacing(target: Path, *, like: Path | None = None) -> Iterator[Path]:
    """A new path beside `target` to write to. It replaces `target` if the block succeeds.

    The new file takes the permissions and, as far as the process may give it away, the owner and
    group of `like`, which defaults to the old `target`. A symbolic link is replaced, not followed:
    it may lead into a cache that others share.
    """
    like = like or target
    staged = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        yield staged
        if like.is_file():
            # Waiting for the disk is worth it only when there is something to lose.
            with staged.open("rb+") as file:
                os.fsync(file.fileno())
            shutil.copymode(like, staged)
            _copy_owner(like, staged)
        staged.replace(target)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise


def _copy_owner(old: Path, new: Path) -> None:
    if os.name == "posix":
        status = old.stat()
        # One at a time: a member of the group may set that, but only root may set the owner.
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, owner, group)
