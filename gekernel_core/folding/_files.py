"""Opens the user's model with the right front end, and replaces files safely."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from gekernel_core._errors import FoldError
from gekernel_core._frontend import Frontend
from gekernel_core._registry import Registry

_INSTALL_A_FRONTEND = "install gekernel-onnx or gekernel-tensorflow as the README shows"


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


def require_writable(target: Path) -> None:
    """Fail before the work, not after it."""
    folder = target.parent
    if target.exists() and not target.is_file():
        raise FoldError(f"cannot write {target}: it is not a regular file; name another target")
    if not folder.is_dir():
        raise FoldError(f"cannot write {target}: there is no folder {folder}; create it first")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise FoldError(f"cannot write {target}: {folder} is read-only; choose another folder")


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A new path beside `target` to write to. It replaces `target` if the block succeeds.

    A symbolic link is replaced, not followed: it may lead into a cache that others share.
    """
    staged = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        yield staged
        if target.is_file():
            # Waiting for the disk is worth it only when there is something to lose.
            with staged.open("rb+") as file:
                os.fsync(file.fileno())
            shutil.copymode(target, staged)
        staged.replace(target)
    except BaseException:
        staged.unlink(missing_ok=True)
        raise
