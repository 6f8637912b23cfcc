"""The exceptions that cross the public API."""

from collections.abc import Iterable


class GekernelError(Exception):
    """A failure whose message names the cause and the remedy, fit to show without a traceback."""


class FoldError(GekernelError):
    """A model could not be read, folded or written. The target file is as it was."""


class ListingError(FoldError):
    """One with a line for each of several causes. Its arguments are the heading and the lines."""

    def __str__(self) -> str:
        return "\n  ".join(self.args)


class NotChanged(GekernelError):
    """Raised by a kernel to decline: the op may be valid, but its node should stay."""


class ParamInvalid(GekernelError):
    """Raised by a kernel when the op is malformed and no runtime could compute it."""


def suggestion(name: str, choices: Iterable[str]) -> str:
    """A sentence that proposes the choice nearest to `name`, or nothing if none is near."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, list(choices), n=1, cutoff=0.4)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def listing(items: Iterable[object], most: int = 3) -> str:
    """The first few items between commas, and how many more there are."""
    texts = [*map(str, items)]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if texts[most:] else "")


def describe(error: BaseException) -> str:
    """The type and message of an exception from a plugin."""
    from traceback import format_exception_only

    return " ".join("".join(format_exception_only(error)).split())
