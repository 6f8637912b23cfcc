"""Hands out names that clash with none in scope."""

from collections import Counter


class Names:
    """The names of one graph. Those of the graphs around it are taken too."""

    def __init__(self, outer: "Names | None" = None) -> None:
        self._taken: set[str] = set()
        self._scopes: list[set[str]] = [self._taken, *(outer._scopes if outer else ())]
        self._clashes: Counter[str] = Counter()

    def __contains__(self, name: str) -> bool:
        return any(name in scope for scope in self._scopes)

    def claim(self, wanted: str) -> str:
        """`wanted` if it is free, else `wanted` with a number."""
        name = wanted = wanted or "folded"
        while name in self:
            self._clashes[wanted] += 1
            name = f"{wanted}_{self._clashes[wanted]}"
        self._taken.add(name)
        return name
