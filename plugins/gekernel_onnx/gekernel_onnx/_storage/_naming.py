"""Names the output's data file, without taking a name from another model."""

import os
import re
from pathlib import Path

from gekernel_onnx._storage._reading import data_files_of

_LONGEST_STEM = 64
_MOST_NAMES = 100

LONGEST_LOCATION = "-" * _LONGEST_STEM + f".{_MOST_NAMES - 1}.data"


class DataNames:
    """The names for the data file of `target`. One that cannot be had is empty."""

    def __init__(self, target: Path, source: Path) -> None:
        stem = _stem(target)
        names = [f"{stem}.data", *(f"{stem}.{number}.data" for number in range(1, _MOST_NAMES))]
        named = names_beside(target)
        self.replaceable = _unshared(named.intersection(names), target, source)
        """Those that the old target uses, and no other model."""
        self.fresh = next(
            (n for n in names if n not in named and not os.path.lexists(target.with_name(n))), ""
        )
        """The best that is free now."""
        self.final = next((n for n in names if n == self.fresh or n in self.replaceable), "")
        """The best that is free once the old target is gone."""


def names_beside(model: Path) -> set[str]:
    """The names of the model's data files that are in its own folder."""
    return {path.name for path in data_files_of(model) if path.parent == model.parent}


def _unshared(names: set[str], target: Path, source: Path) -> set[str]:
    if not names:
        return names
    suffixes = {".onnx", target.suffix.lower()}
    try:
        # Any of its suffixes, because a backup may be called model.onnx.old.
        neighbours = [
            path
            for path in target.parent.iterdir()
            if suffixes.intersection(map(str.lower, path.suffixes or [""]))
            and not path.name.endswith("data")
        ]
        used = {
            os.path.realpath(path)
            for other in (source, *neighbours)
            if _entry(target) not in (_entry(other), os.path.realpath(other))
            for path in data_files_of(other)
        }
    except OSError:
        return set()
    return {name for name in names if os.path.realpath(target.with_name(name)) not in used}


def _entry(path: Path) -> str:
    """The folder entry that a rename onto `path` would replace."""
    return str(path.parent.resolve() / path.name)


def _stem(target: Path) -> str:
    stem = os.fsencode(target.name)[:_LONGEST_STEM].decode(errors="ignore")
    # The onnx package takes two dots anywhere in a location for a way out of the folder.
    return re.sub(r"[\\:]|\.(?=\.|$)", "_", stem)
