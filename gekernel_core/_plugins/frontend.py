"""What discovery needs to know of a model format. The rest is in `gekernel_core.folding`."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gekernel_core._plugins.registry import Registry
    from gekernel_core.folding import Model, Options


class Frontend(ABC):
    """A model format. Import the format's library in `open`, so that discovery stays quick."""

    name: str
    suffixes: tuple[str, ...] = ()
    """Endings, such as ".onnx", of files to open when no front end recognizes their content.
    The first is the usual one. No other format is written under them."""
    shared_suffixes: tuple[str, ...] = ()
    """Endings that another format claims, but under which this one may be written too."""
    supports: tuple[str, ...] = ()
    """Which of these `open` honours: "inputs", "values", "check_libraries",
    "ranges", "assume_finite", "targets" for `avoid_ops` and `supported_ops`, and
    "dynamic_dims" for a shape in `input_shapes` that is not all sizes. The folder refuses the
    others on its behalf."""

    @abstractmethod
    def recognizes(self, path: Path, head: bytes) -> bool:
        """Whether this is the format's file, judged by its first 4 KiB (none for a folder)."""

    @abstractmethod
    def open(self, path: Path, options: "Options", registry: "Registry") -> "Model":
        """Read a model, or raise `FoldError` with the cause and the remedy."""

    def empty_model(self, opsets: Mapping[str, int], registry: "Registry") -> "Model | None":
        """One with these op sets and a `notation`, in which the kit can test definitions."""
        return None

    def check_target(self, target: Path) -> None:  # noqa: B027
        """Raise `FoldError` if the output would not load under this name. It precedes `open`."""
