"""What one fold of a graph teaches the next, which starts from the file again."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from gekernel_core.folding import Node
from gekernel_tensorflow._control_flow._inlining import Branch, taken_branch
from gekernel_tensorflow._loadability._load_errors import Misfits
from gekernel_tensorflow._reading._reader import Reader

# To hide one shape can put the next branch in doubt. After this many rounds, all are in doubt.
_PATIENT_ROUNDS = 3
# A round inlines all that is known. The next is for the branches inside or behind those.
_INLINING_ROUNDS = 32
# Functions that each call the next twice must not fill the memory.
_INLINED_BYTES = 2**20
_INLINED_COPIES = 4


@dataclass(frozen=True)
class Revision:
    """How to open the graph. Nodes are given by name."""

    hidden: Mapping[str, str] = field(default_factory=dict)
    """The nodes that must show TensorFlow no more than they did, each with the reason."""
    undefaulted: frozenset[str] = frozenset()
    """The placeholders whose defaults may not have their pinned shapes."""
    branches: Mapping[str, Branch] = field(default_factory=dict)
    """The Ifs and Cases to inline."""
    is_pruned_only: bool = False
    hiding_rounds: int = 0
    inlining_rounds: int = 0

    def next(
        self, reader: Reader, misfits: Misfits, skip_ops: Collection[str]
    ) -> "Revision | None":
        """The revision that the folded graph calls for. Each makes progress, so there is a last."""
        pinned = (reader.nodes[name] for name in reader.inputs.pins)
        if names := {node.name for node in pinned if _has_unfit_default(node)}:
            return replace(self, undefaulted=self.undefaulted | names)
        culprits = misfits.culprits(doubts_all=self.hiding_rounds >= _PATIENT_ROUNDS)
        hidden = {
            reader.inlined.get(name, name): (
                f"TensorFlow would see a shape that the {node.type} {node.name!r} may not fit"
            )
            for name, node in culprits.items()
        }
        if not hidden.keys() <= self.hidden.keys():
            return replace(
                self,
                hidden=hidden | dict(self.hidden),
                branches=self.branches if hidden.keys().isdisjoint(self.branches) else {},
                hiding_rounds=self.hiding_rounds + 1,
            )
        if self.inlining_rounds >= _INLINING_ROUNDS:
            return None
        branches = self._with_new_branches(reader, misfits, skip_ops)
        if len(branches) == len(self.branches):
            return None
        return replace(self, branches=branches, inlining_rounds=self.inlining_rounds + 1)

    def smaller(self) -> "Revision | None":
        """Inlined branches, constants and control dependencies can outgrow what they replace."""
        if self.branches:
            return replace(self, branches={}, inlining_rounds=_INLINING_ROUNDS)
        return None if self.is_pruned_only else replace(self, is_pruned_only=True)

    def _with_new_branches(
        self, reader: Reader, misfits: Misfits, skip_ops: Collection[str]
    ) -> dict[str, Branch]:
        functions, branches = reader.library.functions, dict(self.branches)
        sizes = {name: function.ByteSize() for name, function in functions.items()}
        room = _INLINED_BYTES + _INLINED_COPIES * sum(sizes.values())
        room -= sum(sizes[branch.function] for branch in branches.values())
        for node in reader.graph.nodes if functions else ():
            # The importer checks no function, but would check nodes that may never run.
            if node.origin or node.type in skip_ops or misfits.may_never_run(node):
                continue
            if (branch := taken_branch(node, functions)) and sizes[branch.function] <= room:
                branches[node.name] = branch
                room -= sizes[branch.function]
        return branches


def _has_unfit_default(node: Node) -> bool:
    """Nothing checks a default's shape when the graph runs, so it must be proved."""
    pinned = node.results[0].shape
    if node.type != "PlaceholderWithDefault" or pinned is None:
        return False
    shape = node.input(0).shape
    if shape is None or len(shape) != len(pinned):
        return True
    return any(isinstance(pin, int) and pin != dim for pin, dim in zip(pinned, shape, strict=True))
