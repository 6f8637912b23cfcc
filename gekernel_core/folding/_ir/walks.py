"""The one walk over things that refer to each other: nodes, values or functions."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

_T = TypeVar("_T", bound=Hashable)


def reachable(starts: Iterable[_T], successors: Callable[[_T], Iterable[_T]]) -> dict[_T, None]:
    """The starts and all that they lead to, as an ordered set."""
    found = dict.fromkeys(starts)
    for item in (queue := list(found)):
        for successor in successors(item):
            if successor not in found:
                found[successor] = None
                queue.append(successor)
    return found
