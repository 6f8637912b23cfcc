"""Settles which of the kernels, or of the rules, that are offered for one op comes first."""

from collections.abc import Callable, Iterator, Sequence
from typing import Generic, TypeVar

from gekernel_core._errors import GekernelError
from gekernel_core._plugins.entries import KernelInfo, Problem, overlap
from gekernel_core._plugins.opset import RuleInfo

_Entry = TypeVar("_Entry", bound=KernelInfo | RuleInfo)


class Ranking(Generic[_Entry]):
    """Entries by op, best first. Two are rivals if they fill one role at one version.

    `role` gives `None` for an entry that adds to the others. Writers must take turns; readers
    need no lock, since a writer swaps in a whole new tuple.
    """

    def __init__(
        self, role: Callable[[_Entry], str | None], report: Callable[[Problem], None]
    ) -> None:
        self._role = role
        self._report = report
        self._entries: dict[tuple[str, str], tuple[_Entry, ...]] = {}

    def __iter__(self) -> Iterator[_Entry]:
        return (entry for key in sorted(self._entries) for entry in self._entries[key])

    def serving(self, domain: str, op_type: str, version: int | None) -> Iterator[_Entry]:
        """The entries for an op. Without a version, any version's will do."""
        for entry in self._entries.get((domain, op_type), ()):
            if version is None or entry.versions is None or version in entry.versions:
                yield entry

    def offer(self, entry: _Entry) -> None:
        """Add a plugin's entry. An override wins, else the earlier one, and a tie is reported."""
        assert entry.plugin is not None
        if ties := [rival for rival in self._rivals(entry) if rival.override == entry.override]:
            cause = (
                f"it conflicts with {ties[0]}, which wins; exclude one plugin, or have just one "
                "pass override=True"
            )
            self._report(Problem(entry.plugin.name, entry.plugin.distribution, cause))
        key = entry.domain, entry.type
        offered = (*self._entries.get(key, ()), entry)
        self._entries[key] = tuple(sorted(offered, key=lambda each: not each.override))

    def add(self, entries: Sequence[_Entry]) -> None:
        """Add a caller's own entries, which win. Adds none if one has a rival and no override."""
        for entry in entries:
            if not entry.override and (rivals := self._rivals(entry)):
                raise GekernelError(f"{rivals[0]} is in place; pass override=True to replace it")
        for entry in entries:
            key = entry.domain, entry.type
            others = self._entries.get(key, ())
            self._entries[key] = (entry, *others) if self._role(entry) else (*others, entry)

    def _rivals(self, entry: _Entry) -> list[_Entry]:
        role = self._role(entry)
        others = self._entries.get((entry.domain, entry.type), ()) if role else ()
        return [e for e in others if self._role(e) == role and overlap(e.versions, entry.versions)]
