"""Writes a model and its data file so that, at every moment, the target is a matching pair.

No rename replaces two files at once. So the new data goes under a name that no model uses, and the
rename of the model file alone makes the change. If that frees a better name, as when a command is
run again, the same steps are taken once more to move the data there. A hard link would save that
copy, but the onnx package refuses a data file that has two names.
"""

import errno
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from gekernel_core import FoldError
from gekernel_core.folding import Files, replacing
from gekernel_onnx._storage._layout import Layout
from gekernel_onnx._storage._naming import LONGEST_LOCATION, DataNames
from gekernel_onnx._storage._payloads import Extent
from gekernel_onnx._storage._reading import Source
from gekernel_onnx._storage._references import data_files_of
from gekernel_onnx._storage._wire import Piece, size

# A piece that stays in the processor's cache is copied faster than by copy_file_range.
_CHUNK = 2**19


class Saver:
    """Replaces `names.target`. `lay_out` gives the files' contents for a name of the data file."""

    def __init__(
        self,
        names: DataNames,
        source: Source,
        lay_out: Callable[[str], Layout],
        progress: Callable[[str, int, int], None],
    ) -> None:
        self._names = names
        self._target = names.target
        self._source = source
        self._lay_out = lay_out
        self._progress = progress

    def save(self, verify: Callable[[Path], None] | None) -> Files:
        names, target = self._names, self._target
        layout = self._lay_out(LONGEST_LOCATION)
        fresh, final = (names.fresh, names.final) if layout.data else ("", "")
        if layout.data:
            if not fresh:
                raise FoldError(f"too many data files are named after {target}; remove some")
            layout = self._lay_out(fresh)
        with _staging_folder(target) as folder:
            first, second, data = (Path(folder, name) for name in ("1.onnx", "2.onnx", fresh))
            self._write(first, layout.model)
            if layout.data:
                self._write(data, layout.data)
            if final != fresh:
                # Now, because it may hold payloads from the file that is about to be replaced.
                self._write(second, self._lay_out(final).model)
            self._source.require_unchanged()
            if verify:
                verify(first)
            self._commit(first, data if layout.data else None, names.replaceable)
            name = fresh
            if final != fresh:
                # The fold has succeeded. If this fails, the data only keeps its numbered name.
                with suppress(OSError):
                    copy = Path(folder, final)
                    self._write(copy, [Extent(target.with_name(fresh), 0, size(layout.data))])
                    self._commit(second, copy, {fresh})
                    name = final
        written = (target, target.with_name(name)) if name else (target,)
        return Files(written, tuple(filter(os.path.isfile, sorted(names.old.difference(written)))))

    def _commit(self, model: Path, data: Path | None, old: set[str]) -> None:
        """Move the files into place, and remove whichever data is left without a model."""
        target = self._target
        doubtful = set(map(target.with_name, old))
        try:
            if data is not None:
                placed = target.with_name(data.name)
                if os.path.lexists(placed):
                    raise FileExistsError(f"something else has just created {data.name}")
                doubtful.add(placed)
                with replacing(placed, like=target) as staged:
                    data.rename(staged)
                if target.is_file():
                    _sync(target.parent)
            with replacing(target) as staged:
                model.rename(staged)
        finally:
            # An interrupt can come on either side of the rename, so only the file can tell.
            with suppress(OSError):
                for path in doubtful and doubtful - data_files_of(target):
                    _sync(target.parent)
                    path.unlink(missing_ok=True)

    def _write(self, path: Path, pieces: Sequence[Piece]) -> None:
        done, total = 0, size(pieces)
        with path.open("xb") as file:
            for piece in pieces:
                if isinstance(piece, bytes):
                    done += file.write(piece)
                    continue
                for chunk in piece.chunks(_CHUNK):
                    done += file.write(chunk)
                    self._progress("writing", done, total)
        self._progress("writing", total, total)


@contextmanager
def _staging_folder(target: Path) -> Iterator[Path]:
    """A hidden folder beside the target, which is removed afterwards."""
    folder = target.with_name(f".{target.name[:40]}.{os.urandom(6).hex()}.tmp")
    try:
        # On Windows, a file that is made in a private folder stays private when it is moved out.
        folder.mkdir(0o777 if sys.platform == "win32" else 0o700)
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sync(folder: Path) -> None:
    """Put the folder's renames on the disk, so that a power cut cannot keep only a later step."""
    if os.name != "posix":
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        # Some file systems cannot, and a drop box may not be opened.
        if error.errno not in (errno.EINVAL, errno.EACCES):
            raise
