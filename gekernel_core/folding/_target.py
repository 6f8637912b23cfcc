"""Which ops the output may have: `--avoid-op` and `--supported-ops`."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from gekernel_core._errors import FoldError, listing
from gekernel_core._plugins.registry import Registry
from gekernel_core.folding._ir.graph import Node
from gekernel_core.folding._options import Options


class Unsupported(NamedTuple):
    """A node of the output whose op the target lacks."""

    op: str
    node: str
    reason: str


class Target:
    """The runtime that the output is for. By default it lacks nothing.

    A name is `Type` or `domain::Type`, in any case. A bare one is that of the format's own op if
    there is one, and else that of any domain's. To avoid it is also to avoid the input's ops of
    that type, since the summary shows those by their bare names too.

    Args:
        options: The user's.
        domains: What people call the format's own domain. The first is what its nodes have.
        standard: The types of the format's own ops.
        present: The input's ops, as `Model.count_ops` names them.
    """

    def __init__(
        self,
        options: Options | None = None,
        domains: tuple[str, ...] = ("",),
        standard: Collection[str] = (),
        present: Collection[str] = (),
    ) -> None:
        self._options = options = options or Options()
        self._domains = domains
        self._known = {self._key(op): op for op in (*standard, *present)}
        self._standard = set(map(self._key, standard))
        self._avoided = set(map(self._key, options.avoid_ops))
        self._supported = set(map(self._key, options.supported_ops or ()))
        self.is_restricted = bool(self._avoided or self._supported)

    def lacks(self, op: str | Node) -> bool:
        if not self.is_restricted:
            return False
        key = self._key(op)
        bare = key.rpartition("::")[2]
        is_listed = key in self._supported or (
            bare in self._supported and bare not in self._standard
        )
        return self.avoids(op) or (bool(self._supported) and not is_listed)

    def avoids(self, op: str | Node) -> bool:
        """Whether `--avoid-op` names the op."""
        key = self._key(op)
        bare = key.rpartition("::")[2]
        is_meant = key in self._known or bare not in self._standard
        return key in self._avoided or (bare in self._avoided and is_meant)

    def name(self, op: str | Node) -> str:
        """`domain::Type`, or `Type` in the format's own domain."""
        domain, _, op_type = (
            op.rpartition("::") if isinstance(op, str) else (op.domain, "", op.type)
        )
        return op_type if domain.lower() in ("", *self._domains) else f"{domain}::{op_type}"

    def check_names(self, registry: Registry) -> list[str]:
        """Raise `FoldError` for an unknown op to avoid. Gives a note on unknown supported ones.

        Those do no harm, and a vendor's list may well name ops that we have never heard of.
        """
        if not self.is_restricted:
            return []
        served = (f"{each.domain}::{each.type}" for each in registry.rules)
        names = {*self._known.values(), *map(self.name, served)}
        names |= {name.rpartition("::")[2] for name in names}
        known = {name.lower(): name for name in sorted(names)}
        domains = {key.rpartition("::")[0] for key in known}
        for name in self._options.avoid_ops:
            key = self._key(name)
            if key not in known and key.rpartition("::")[0] in domains:
                nearest = get_close_matches(key, known, n=1)
                hint = f"Did you mean {known[nearest[0]]!r}?" if nearest else "Check its spelling."
                raise FoldError(f"--avoid-op {name}: no op of that name is known. {hint}")
        # The likely misspellings come first.
        unknown = listing(sorted(self._unknown_supported(known), key=lambda x: "?" not in x), 8)
        return [f"--supported-ops names ops that are not known: {unknown}."] if unknown else []

    def _unknown_supported(self, known: dict[str, str]) -> Iterator[str]:
        unlisted = [key for key in known if key not in self._supported]
        for name in dict.fromkeys(self._options.supported_ops or ()):
            if (key := self._key(name)) not in known:
                nearest = get_close_matches(key, unlisted, n=1, cutoff=0.7)
                yield f"{name} (did you mean {known[nearest[0]]}?)" if nearest else name

    def _key(self, op: str | Node) -> str:
        return self.name(op).lower()
