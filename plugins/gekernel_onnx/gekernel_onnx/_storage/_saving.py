"""Writes a model and its data file so that, at every moment, the target is a matching pair.

No rename replaces two files at once. So the new data goes under a name that no model uses, and the
rename of the model file alone makes the change. If the old data had the name that the new data
should have, the same steps are then taken once more, to move it there.
"""

import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gekernel_core import FoldError
from gekernel_core.folding import replacing
from gekernel_onnx._storage._layout import Layout
from gekernel_onnx._storage._naming import DataNames, names_beside
from gekernel_onnx._storage._payloads import Extent
from gekernel_onnx._storage._reading import Source
from gekernel_onnx._storage._wire import Piece, size

# A piece that stays in the processor's cache is copied faster than by copy_file_range.
_CHUNK = 2**19


class Saver:
    """Replaces `target`. `lay_out` gives the files' contents for a name of the data file."""

    def __init__(
        self,
        target: Path,
        source: Source,
        lay_out: Callable[[str], Layout],
        progress: Callable[[str, int, int], None],
    ) -> None:
        self._target = target
        self._source = source
        self._lay_out = lay_out
        self._progress = progress
        if target.exists() and any(map(target.samefile, source.data_files)):
            raise FoldError(f"{target} holds the weights of {source.path}; name another target")

    def save(self, verify: Callable[[Path], None] | None) -> None:
        names = DataNames(self._target, self._source.path)
        fresh, final = names.fresh, names.final
        layout = self._lay_out(fresh)
        if layout.data and not fresh:
            raise FoldError(f"too many data files are named after {self._target}; remove some")
        prefix, beside = f".{self._target.name[:40]}.", self._target.parent
        with TemporaryDirectory(".tmp", prefix, beside, ignore_cleanup_errors=True) as folder:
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
            if layout.data and final != fresh:
                # The fold has succeeded. If this fails, the data only keeps its numbered name.
                with suppress(OSError):
                    copy = Path(folder, final)
                    self._write(copy, [Extent(self._target.with_name(fresh), 0, size(layout.data))])
                    self._commit(second, copy, {fresh})

    def _commit(self, model: Path, data: Path | None, old: set[str]) -> None:
        """Move the files into place, and remove whichever data is left without a model."""
        doubtful = set(old)
        try:
            if data is not None:
                if self._target.is_file():
                    with data.open("rb+") as file:
                        os.fsync(file.fileno())
                    shutil.copymode(self._target, data)
                if os.path.lexists(self._target.with_name(data.name)):
                    raise FileExistsError(f"something else has just created {data.name}")
                doubtful.add(data.name)
                data.rename(self._target.with_name(data.name))
            with replacing(self._target) as staged:
                model.rename(staged)
        finally:
            # An interrupt can come on either side of the rename, so only the file can tell.
            with suppress(OSError):
                for name in doubtful and doubtful - names_beside(self._target):
                    self._target.with_name(name).unlink(missing_ok=True)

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
