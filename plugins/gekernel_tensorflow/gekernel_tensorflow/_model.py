"""An opened GraphDef, as the folder sees it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

from tensorboard.compat.proto.graph_pb2 import GraphDef

from gekernel_core import FoldError, NotChanged, Registry
from gekernel_core.folding import (
    Evaluator,
    Graph,
    Model,
    Node,
    NoKernel,
    NotConstant,
    Options,
    Value,
)
from gekernel_tensorflow import _files, _ops
from gekernel_tensorflow._branches import Branches
from gekernel_tensorflow._entries import Entry, tensor_bytes, token
from gekernel_tensorflow._misfits import Misfits
from gekernel_tensorflow._reader import Reader
from gekernel_tensorflow._spelling import Speller
from gekernel_tensorflow._tensors import DType, to_tensorflow
from gekernel_tensorflow._writer import Writer

_CONST_HEADER_BYTES = 40
# To hide one shape can put the next branch in doubt. After this many rounds, all are in doubt.
_PATIENT_REVISIONS = 3
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


class TensorFlowModel(Model):
    """Takes over the message that it is given. `path` is the file that it came from."""

    def __init__(self, proto: GraphDef, options: Options, registry: Registry, path: Path) -> None:
        _refuse_what_cannot_be_done(options)
        self.nbytes = proto.ByteSize()
        self._options = options
        self._registry = registry
        self._path = path
        self._ops: Mapping[str, int] = Counter(n.op for n in proto.node if n.op != "Const")
        self._notes: list[str] = []
        self._reader = Reader(proto, options, registry)
        proto.ClearField("node")
        self._rest = proto
        self._entries: list[Entry] = []
        self._output_bytes = 0
        self._branches = Branches(self._reader)
        self._is_pruned_only = False
        self._misfits = Misfits(self._reader, options.skip_ops)
        self._hidden: dict[str, str] = {}
        self._revisions = 0
        self.graph = self._reader.graph

    def accepts(self, node: Node) -> bool:
        if node.open_ended and node.name in self._reader.named:
            # Were it bypassed, its name would need an Identity of its input's dtype.
            return all(value.dtype is not None for value in node.operands)
        return node.open_ended or node in self._reader.signatures

    def visit(self, node: Node) -> None:
        self._branches.follow(node)

    def infer(self, node: Node) -> None:
        """The reader has set all that the attrs say."""

    def lower(self, node: Node, ge: Evaluator) -> Sequence[Value]:
        if node.type not in _ops.KNOWN:
            raise NoKernel(node.domain, node.type)
        if node not in self._reader.signatures:
            raise NotChanged(f"its inputs or attrs are not those of {node.type}")
        if node.type == "PlaceholderWithDefault":  # It is pinned unless it is frozen.
            return [ge.bypass("Identity", node.input(0))]
        raise NoKernel(node.domain, node.type) if node.type in _ops.PURE else NotConstant

    def rewrite(self, node: Node) -> Graph | None:
        """What op rules cannot do, since it takes more of the graph than a node's neighbours."""
        if node in self._reader.tensors:
            # A Const with control dependencies is a node until those have been visited.
            value = replace(node.results[0], constant=self._reader.tensors[node], producer=None)
            return Graph(outputs=[value], constants=[value])
        with suppress(NotChanged):
            if node.type == "Switch" and node in self._reader.signatures:
                return self._branches.switch(node)
            if node.type == "Merge" and node in self._reader.signatures:
                return self._branches.merge(node)
        return None

    def spell(self, old: Node, replacement: Graph) -> None:
        Speller(old, self._reader).replacement(replacement)

    def add_output(self, node: Node) -> None:
        self._reader.add_output(node)

    def can_store(self, dtype: DType) -> bool:
        return bool(to_tensorflow(dtype)) or dtype == token().dtype

    def revised(self) -> Self | None:
        """Each revision leaves more nodes as they were, so there is a last one."""
        culprits = self._misfits.culprits(doubts_all=self._revisions >= _PATIENT_REVISIONS)
        if culprits.keys() <= self._hidden.keys():
            return None
        hidden = {
            name: f"TensorFlow would see a shape that the {node.type} {node.name!r} may not fit"
            for name, node in culprits.items()
        }
        return self._reopened(hidden | self._hidden, self._is_pruned_only)

    def retreat(self) -> Self | None:
        """Constants and inherited control dependencies can outgrow what they replace."""
        return None if self._is_pruned_only else self._reopened(self._hidden, is_pruned_only=True)

    def _reopened(self, hidden: dict[str, str], is_pruned_only: bool) -> Self:
        """The model as the file has it. The nodes named in `hidden` stay, for the reasons given."""
        model = type(self)(_files.load(self._path), self._options, self._registry, self._path)
        model._hidden, model._is_pruned_only = hidden, is_pruned_only
        model._revisions = self._revisions + 1
        for name, reason in hidden.items():
            node = model._reader.nodes[name]
            node.pinned = node.pinned or f"if it were folded, {reason}"
            if name in model._reader.pins:
                node.source = model._reader.pins[name]
                model._notes.append(f"{name!r} does not declare its pinned shape: {reason}.")
        if is_pruned_only:
            model._notes.append("Nothing is folded: any fold would overrun the growth limit.")
            for node in model.graph.nodes:
                if node.type != "Const" and node.type not in _ops.INPUTS:
                    node.pinned = node.pinned or "folding would overrun the growth limit"
        return model

    def size_of(self, item: Value | Node) -> int:
        if isinstance(item, Node):
            return Entry(item.source).nbytes
        with suppress(NotConstant):
            if item.constant is not None:
                return _CONST_HEADER_BYTES + len(item.name) + tensor_bytes(item.constant)
        return 0

    def apply(self, target: Path | None) -> int:
        self._entries = list(Writer(self._reader, self._options).entries.values())
        self._ops = Counter(e.proto.op for e in self._entries if e.proto.op != "Const")
        self._output_bytes = self._rest.ByteSize() + sum(e.nbytes for e in self._entries)
        return self._output_bytes

    def count_ops(self) -> Mapping[str, int]:
        return self._ops

    def notes(self) -> Sequence[str]:
        if variables := sum(self._ops.get(op, 0) for op in _VARIABLES):
            advice = f"The graph has {variables} variable(s). Freeze it first to fold through them."
            return [*self._notes, advice]
        return self._notes

    def save(self, target: Path) -> None:
        if self._output_bytes > _files.LARGEST:
            raise FoldError("the folded graph would be over a GraphDef's 2 GiB; lower --max-growth")
        _files.save(chain(map(Entry.as_graph, self._entries), [self._rest]), target)
        if _files.is_text_name(target) or _files.is_text_name(self._path):
            self._notes.append("Sizes are those of the binary form, not of the text.")


def _refuse_what_cannot_be_done(options: Options) -> None:
    if options.check:
        raise FoldError(
            "--check and --feeds cannot run a GraphDef, which takes TensorFlow; fold without them "
            "and compare the two graphs there"
        )
    if options.external_data:
        raise FoldError("--external-data is for ONNX: a GraphDef holds its weights; leave it out")
    if options.dims:
        raise FoldError("--dim is for ONNX: a GraphDef's dims have no names; use --input-shape")
