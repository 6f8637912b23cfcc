"""Writes a model and its data file so that, at every moment, the target is a matching pair.

No rename replaces two files at once. So the new data goes under a name that no model uses, and the
rename of the model file alone makes the change. If the old data had the name that the new data
should have, the same steps are then taken once more, to move it there.
"""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from gekernel_core import FoldError
from gekernel_core.folding import replacing
from gekernel_onnx._storage._layout import Layout
from gekernel_onnx._storage._payloads import Extent
from gekernel_onnx._storage._reading import Source, data_files_of
from gekernel_onnx._storage._wire import Piece, size

_LONGEST_STEM = 64
_MOST_NAMES = 100

LONGEST_LOCATION = "-" * _LONGEST_STEM + f".{_MOST_NAMES - 1}.data"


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
        self._named = _names_beside(target)
        self._old = self._replaceable()

    def save(self, verify: Callable[[Path], None] | None) -> None:
        fresh = next(self._names(set()), "")
        final = next(self._names(self._old), "")
        layout = self._lay_out(fresh)
        if layout.data and not fresh:
            raise FoldError(f"too many data files are named after {self._target}; remove some")
        prefix = f".{self._target.name[:40]}."
        with TemporaryDirectory(".tmp", prefix, self._target.parent) as folder:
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
            self._commit(first, data if layout.data else None, self._old)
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
                    shutil.copymode(self._target, data)
                if os.path.lexists(self._target.with_name(data.name)):
                    raise FileExistsError(f"{data.name} has appeared beside the target")
                doubtful.add(data.name)
                _move(data, self._target.with_name(data.name))
            _move(model, self._target)
        finally:
            # An interrupt can come on either side of the rename, so only the file can tell.
            with suppress(OSError):
                for name in doubtful and doubtful - _names_beside(self._target):
                    self._target.with_name(name).unlink(missing_ok=True)

    def _write(self, path: Path, pieces: Sequence[Piece]) -> None:
        done, total = 0, size(pieces)
        with path.open("xb") as file:
            for piece in pieces:
                if isinstance(piece, bytes):
                    done += file.write(piece)
                    continue
                for written in piece.copy_into(file):
                    done += written
                    self._progress("writing", done, total)
        self._progress("writing", total, total)

    def _names(self, replaceable: set[str]) -> Iterator[str]:
        """The names that the data file may take, the best first."""
        for number in range(_MOST_NAMES):
            name = f"{_stem(self._target)}{f'.{number}' if number else ''}.data"
            taken = name in self._named or os.path.lexists(self._target.with_name(name))
            if name in replaceable or not taken:
                yield name

    def _replaceable(self) -> set[str]:
        """The target's data files that are named after it, and that no other model uses."""
        pattern = re.compile(re.escape(_stem(self._target)) + r"(\.\d+)?\.data")
        names = set(filter(pattern.fullmatch, self._named))
        if not names:
            return names
        try:
            suffixes = {".onnx", self._target.suffix.lower()}
            others = [self._source.path] + [
                path
                for path in self._target.parent.iterdir()
                if not suffixes.isdisjoint(map(str.lower, path.suffixes))
                and not path.name.endswith("data")
            ]
            used = {
                os.path.realpath(path)
                for other in others
                if _entry(self._target) not in (_entry(other), Path(os.path.realpath(other)))
                for path in data_files_of(other)
            }
        except OSError:
            return set()
        return {n for n in names if os.path.realpath(self._target.with_name(n)) not in used}


def _names_beside(model: Path) -> set[str]:
    return {path.name for path in data_files_of(model) if path.parent == model.parent}


def _entry(path: Path) -> Path:
    """The folder entry that a rename onto `path` would replace."""
    return path.parent.resolve() / path.name


def _stem(target: Path) -> str:
    stem = os.fsencode(target.name)[:_LONGEST_STEM].decode(errors="ignore")
    # The onnx package takes two dots anywhere in a location for a way out of the folder.
    return re.sub(r"[\\:]|\.(?=\.|$)", "_", stem)


def _move(staged: Path, target: Path) -> None:
    with replacing(target) as beside:
        staged.rename(beside)
