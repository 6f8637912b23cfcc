"""Names the output's data file, without taking a name from another model."""

import os
import re
from fnmatch import fnmatch
from functools import cached_property
from pathlib import Path

from gekernel_onnx._storage._reading import Source
from gekernel_onnx._storage._references import data_files_of

_LONGEST_STEM = 64
_MOST_NAMES = 100

LONGEST_LOCATION = "-" * _LONGEST_STEM + f".{_MOST_NAMES - 1}.data"


class DataNames:
    """The names for the data file of `target`. One that cannot be had is empty."""

    def __init__(self, target: Path, source: Source) -> None:
        self.target = target
        self.old = data_files_of(target)
        """The data files of the model that is being replaced."""
        self._source = source
        stem = _stem(target)
        self._names = [f"{stem}.data", *(f"{stem}.{n}.data" for n in range(1, _MOST_NAMES))]

    @cached_property
    def replaceable(self) -> set[str]:
        """Those that the old target uses, and neither the input nor any other model."""
        paths = self.old.intersection(map(self.target.with_name, self._names))
        return {path.name for path in paths if self._users.complete and not self._user_of(path)}

    @cached_property
    def fresh(self) -> str:
        """The best that is free now. A model whose data is missing must not get ours instead."""
        for path in map(self.target.with_name, self._names):
            if not (os.path.lexists(path) or path in self.old or self._user_of(path)):
                return path.name
        return ""

    @cached_property
    def final(self) -> str:
        """The best that is free once the old target is gone."""
        return next((n for n in self._names if n == self.fresh or n in self.replaceable), "")

    def user_of_target(self) -> Path | None:
        """A model that has its weights in the very file that is to be replaced."""
        if not self.target.is_file():
            return None
        if any(map(self.target.samefile, self._source.data_files)):
            return self._source.path
        # Overwriting a model is too common to pay for a look at the whole folder.
        return None if self.target.suffix == ".onnx" else self._user_of(self.target)

    def _user_of(self, path: Path) -> Path | None:
        """The input or another model in the target's folder, if it has its weights in `path`."""
        return self._users.models.get(os.path.realpath(path))

    @cached_property
    def _users(self) -> "_Users":
        return _Users(self.target, self._source)


class _Users:
    """A model for each data file in use. A backup may have any name, so all files are looked at."""

    def __init__(self, target: Path, source: Source) -> None:
        self.models = {str(path): source.path for path in source.data_files}
        self.complete = True
        """False if a file could not be read, which may then use any data."""
        folder = target.parent.resolve()
        replaced = str(folder / target.name)
        try:
            neighbours = list(os.scandir(folder))
        except OSError:
            neighbours, self.complete = [], False
        for other in neighbours:
            if other.path == replaced or (
                other.is_symlink() and os.path.realpath(other) == replaced
            ):
                continue
            try:
                for path in data_files_of(other):
                    self.models[os.path.realpath(path)] = Path(other)
            except OSError:
                # Windows does not let a fold's own scratch file be opened a second time.
                self.complete &= fnmatch(other.name, ".*.tmp")


def _stem(target: Path) -> str:
    stem = os.fsencode(target.name)[:_LONGEST_STEM].decode(errors="ignore")
    # The onnx package takes two dots anywhere in a location for a way out of the folder.
    return re.sub(r"[\\:]|\.(?=\.|$)", "_", stem)
