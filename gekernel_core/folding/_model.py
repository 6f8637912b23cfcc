"""What the folder asks of an opened model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self

from gekernel_core._errors import NotChanged
from gekernel_core._types.dtypes import DType
from gekernel_core.folding._evaluation.evaluator import Evaluator, NoKernel
from gekernel_core.folding._ir.graph import Graph, Node, Value
from gekernel_core.folding._notation import Notation
from gekernel_core.folding._report import Blocker, Check, Files
from gekernel_core.folding._target import Target, Unsupported


@dataclass(frozen=True)
class Outline:
    """What `inspect` shows of a model, and cannot read from its neutral graph."""

    inputs: Sequence[Value] | None = None
    """What is fed, for a format in which nodes stand for that; by default `graph.inputs`."""
    outputs: Sequence[str] | None = None
    """The names of the outputs, with which `graph.outputs` begins; by default those of all."""
    defaults: Collection[str] = ()
    """The names of the inputs that need not be fed."""
    opsets: Mapping[str, int] = field(default_factory=dict)
    """The version of each domain."""
    weight_bytes: Mapping[str, int] | None = None
    """By the name of the dtype; by default as the graphs' constants would be in memory."""
    data_files: Sequence[Path] = ()
    """The files that the model needs beside its own."""


class Model(ABC):
    """A model file, mapped to a neutral graph. `Frontend.open` makes one.

    The folder visits each node with the op rules of the installed plugins. `enter`, `infer`,
    `lower` and `rewrite` serve an op that has no rule of that kind. It then reduces `graph` to what
    is still needed and calls `apply`, again if the result is too large, and last `save`.
    """

    graph: Graph
    nbytes: int
    """The size on disk, weights included."""
    record_bytes: int = 0
    """How much of that is recorded shapes, which the default size limit leaves out."""
    given_bytes: int = 0
    """What the user's own values and new ports add to the model. It does not count as growth."""
    notation: Notation | None = None
    """Set it if ops can be defined in the format's own."""
    target: Target = Target()
    """Set it if the front end supports "targets"."""

    def accepts(self, node: Node) -> bool:
        """Whether op rules apply: the node is well formed, and means what its type says."""
        return True

    def visit(self, node: Node) -> None:  # noqa: B027
        """Take note of a node before its rules run, for an analysis of the format's own."""

    @abstractmethod
    def infer(self, node: Node) -> None:
        """Set the `dtype` and `shape` of the node's outputs as far as they are certain."""

    def enter(self, node: Node) -> None:  # noqa: B027
        """Set the `dtype` and `shape` of the inputs of the node's bodies, before their visit."""

    def lower(self, node: Node, ge: Evaluator) -> Sequence[Value]:
        """The node's outputs, by running `ge` ops. An input returned as it is marks a no-op.

        Raise `NotChanged` to decline. It is called whether or not the inputs are constant.
        """
        raise NoKernel(node.domain, node.type)

    def rewrite(self, node: Node) -> Graph | None:
        """Simpler nodes whose outputs replace this node's. They are visited next."""
        return None

    def definition(self, node: Node) -> Callable[..., Any]:
        """A function as for `OpSet.define`, for a node that must go and that no plugin defines."""
        raise NotChanged("it has no expansion")

    def unsupported_extras(self) -> Iterable[Unsupported]:
        """The nodes that `apply` wrote besides those of `graph`, and whose op the target lacks."""
        return ()

    def spell(self, old: Node, replacement: Graph) -> None:
        """Make the nodes that a rewrite built fit the format, or raise `NotChanged`.

        Each has its `type`, `domain`, ports and `attrs`; a copy also has the `name` and `source` of
        its model. Set the `source`, `key` and `version`, and whatever else the writer needs. It
        may append nodes, and make their results the replacement's outputs.

        Args:
            old: The node that is replaced.
            replacement: The new nodes and constants, and the values that replace the outputs.
        """
        for node in replacement.nodes:
            node.version = old.version if node.domain == old.domain else None

    def validate(self, node: Node) -> None:  # noqa: B027
        """Judge a node that a rewrite made, now that its inputs have their dtypes and shapes.

        Raises:
            NotChanged: The format, or this model's version of it, has no such op for them.
            ParamInvalid: The node is malformed.
        """

    def add_output(self, node: Node) -> None:
        """Give an `open_ended` node one more output, since its rule or kernel has one more."""
        node.outputs.append(Value(node.label, producer=node))

    def can_store(self, dtype: DType) -> bool:
        """Whether the format has constants of this dtype."""
        return True

    def plugin_for(self, need: Literal["kernel", "shape", "group"], domain: str, name: str) -> str:
        """The distribution with an op's kernel or shape rule, or with a group of rewrites, or "".

        The report advises it, unless it is loaded. The domain is "ge" for what a lowering runs.
        """
        return ""

    def revised(self) -> Self | None:
        """The model opened again, if what `graph` now holds shows a better way to read it."""
        return None

    def reopened(self) -> Self | None:
        """The model as it was opened, for another attempt without rewrites that did harm."""
        return None

    def retreat(self) -> Self | None:
        """The model opened in a way that takes less room, when even the least fold is too large."""
        return None

    @abstractmethod
    def size_of(self, item: Value | Node) -> int:
        """About how many bytes a constant or a node takes in the file."""

    @abstractmethod
    def apply(self, target: Path | None) -> int:
        """Build the output from `graph` without loading large constants. Give its size on disk.

        `target` is what `save` will be given, if it is called at all.
        """

    def record_shapes(self, target: Path | None) -> int | None:
        """Add the inferred shapes to what `apply` built, and give the new size on disk.

        It gives `None` if the format has no such records. Another `apply` takes them out again.
        """
        return None

    @abstractmethod
    def count_ops(self) -> Mapping[str, int]:
        """The nodes by op type, constants aside: of the output once it is built, else the input.

        An op of another domain than the format's own is `domain::Type`.
        """

    def outline(self) -> Outline:
        """What `inspect` shows of the input. It is asked before any node is visited."""
        return Outline()

    def blockers(self) -> Sequence[Blocker]:
        """The branches and loops of the folded graph, and the nodes whose data decide a dim."""
        return ()

    def notes(self) -> Sequence[str]:
        """What the user should know about the output."""
        return ()

    @abstractmethod
    def save(self, target: Path) -> Check | None:
        """Write the output whole or not at all. If a check was asked for, give its outcome."""

    def check_in_memory(self) -> Check | None:
        """Check an output that is not to be saved."""
        return None

    def runnable(self, folder: Path) -> object | None:
        """The output as a `checking.Runnable`, with any files in a temporary `folder`.

        With this and `reopened`, a failed check finds the rule at fault.
        """
        return None

    def files(self, target: Path) -> Files:
        """What `save(target)` has written and left behind, for a format with several files."""
        return Files((target,))
