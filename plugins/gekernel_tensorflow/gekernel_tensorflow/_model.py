"""An opened GraphDef, as the folder sees it."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Self

from tensorboard.compat.proto.graph_pb2 import GraphDef

from gekernel_core import FoldError, NotChanged, Registry
from gekernel_core.folding import (
    Check,
    Evaluator,
    Graph,
    Model,
    Node,
    NoKernel,
    NotConstant,
    Options,
    Outline,
    Value,
    replacing,
)
from gekernel_tensorflow import _ops
from gekernel_tensorflow._control_flow._branches import Branches
from gekernel_tensorflow._control_flow._frames import Frames
from gekernel_tensorflow._control_flow._inlining import Inliner
from gekernel_tensorflow._control_flow._predicates import Predicates
from gekernel_tensorflow._loadability._exposure import InputGraph
from gekernel_tensorflow._loadability._load_errors import LoadError, find_load_errors
from gekernel_tensorflow._loadability._pins import require_a_run
from gekernel_tensorflow._reading._feeding import Feeding
from gekernel_tensorflow._reading._links import format_names
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._schema._library import CONDITIONALS
from gekernel_tensorflow._schema._tensors import TOKEN, DType, to_tensorflow
from gekernel_tensorflow._storage import _files
from gekernel_tensorflow._writing._emit import Emitter
from gekernel_tensorflow._writing._entries import Entry, tensor_bytes
from gekernel_tensorflow._writing._writer import Writer

_CONST_HEADER_BYTES = 40
_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")


class TensorFlowModel(Model):
    """Takes over the message that it is given. `path` is the file that it came from."""

    def __init__(
        self,
        proto: GraphDef,
        options: Options,
        registry: Registry,
        path: Path,
        only_prunes: bool = False,
    ) -> None:
        _refuse_what_cannot_be_done(options)
        self.nbytes = proto.ByteSize()
        self._options = options
        self._registry = registry
        self._path = path
        self._only_prunes = only_prunes
        self._ops: Mapping[str, int] = Counter(n.op for n in proto.node if n.op != "Const")
        self._reader = reader = Reader(proto, options, registry)
        self.graph, self.given_bytes = reader.graph, reader.inputs.given_bytes
        functions = reader.library.functions.keys()
        self._uncalled = () if options.outputs else functions - reader.library.needed(proto.node)
        proto.ClearField("node")
        self._rest = self._tail = proto
        self._entries: list[Entry] = []
        self._output_bytes = 0
        self._is_text = _files.is_text_name(path)
        self._feeding = Feeding(reader)
        self._predicates = Predicates()
        self._branches = Branches(reader, self._predicates)
        self._frames = Frames(reader)
        self._inliner = Inliner(reader)
        self._before = InputGraph(reader)
        self._load_errors: list[LoadError] = []
        for node in reader.nodes.values() if only_prunes else ():
            if node.type not in ("Const", *_ops.INPUTS):
                node.pinned = node.pinned or "folding would overrun the growth limit"

    def accepts(self, node: Node) -> bool:
        if node.open_ended and node.name in self._reader.named:
            # Were it bypassed, its name would need an Identity of its input's dtype.
            return all(value.dtype is not None for value in node.operands)
        return node.open_ended or node in self._reader.signatures

    def visit(self, node: Node) -> None:
        self._feeding.follow(node)
        self._predicates.follow(node)

    def infer(self, node: Node) -> None:
        """The reader has set all that the attrs say. A default that is not essential is frozen."""
        if node.type == "PlaceholderWithDefault" and not node.essential and node.inputs:
            node.results[0].shape = node.input(0).shape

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
            if node in self._reader.signatures:
                match node.type:
                    case "Switch" | "_SwitchN":
                        return self._branches.switch(node)
                    case "Merge":
                        return self._branches.merge(node)
                    case "Enter":
                        return self._frames.enter(node)
            # The importer checks no branch that is a function, so one that may never run stays one.
            if node.type in CONDITIONALS and not self._predicates.may_never_run(node):
                return self._inliner.rewrite(node)
        return None

    def spell(self, old: Node, replacement: Graph) -> None:
        Emitter(old, self._reader).replacement(replacement)

    def add_output(self, node: Node) -> None:
        self._reader.add_output(node)

    def can_store(self, dtype: DType) -> bool:
        return bool(to_tensorflow(dtype)) or dtype == TOKEN

    def reopened(self) -> Self:
        return self._opened(self._only_prunes)

    def retreat(self) -> Self | None:
        """Constants and control dependencies can outgrow what they replace."""
        return None if self._only_prunes else self._opened(only_prunes=True)

    def _opened(self, only_prunes: bool) -> Self:
        proto = _files.load(self._path)
        return type(self)(proto, self._options, self._registry, self._path, only_prunes)

    def size_of(self, item: Value | Node) -> int:
        if isinstance(item, Node):
            return Entry(item.source, self._reader.tensors.get(item)).nbytes
        with suppress(NotConstant):
            if item.constant is not None:
                return _CONST_HEADER_BYTES + len(item.name) + tensor_bytes(item.constant)
        return 0

    def apply(self, target: Path | None) -> int:
        self._load_errors = errors = find_load_errors(self._reader, self._before, self._predicates)
        require_a_run(self._reader, self._before, self._predicates, errors)
        barriers = {edge for error in errors for edge in error.barriers}
        writer = Writer(self._reader, barriers)
        self._entries = list(writer.entries.values())
        self._ops = Counter(e.proto.op for e in self._entries if e.proto.op != "Const")
        library = self._reader.library
        needed = library.needed((entry.proto for entry in self._entries), self._uncalled)
        self._tail = library.pruned(self._rest, needed)
        self._output_bytes = self._tail.ByteSize() + sum(e.nbytes for e in self._entries)
        return self._output_bytes

    def count_ops(self) -> Mapping[str, int]:
        return self._ops

    def outline(self) -> Outline:
        reader = self._reader
        fetched = reader.fetched()
        self.graph.outputs = list(dict.fromkeys([*fetched, *self.graph.outputs]))
        inputs = [node for node in self.graph.nodes if node.type in _ops.INPUTS and node.essential]
        weights: Counter[str] = Counter()
        for tensor in reader.tensors.values():
            weights["string" if tensor.dtype.hasobject else tensor.dtype.name] += tensor.nbytes
        return Outline(
            inputs=[node.results[0] for node in inputs],
            outputs=[v.name + f":{v.source.index_}" * (v.source.index_ > 0) for v in fetched],
            defaults={node.name for node in inputs if node.inputs},
            opsets={"tensorflow": reader.version},
            weight_bytes=weights,
        )

    def notes(self) -> Sequence[str]:
        reader, notes = self._reader, []
        assumed = [name for name in reader.outputs if reader.nodes[name].type not in _ops.INPUTS]
        if assumed and not self._options.outputs:
            listed = format_names(assumed)
            notes.append(f"The outputs were taken to be {listed}; --output names others.")
        if reader.dropped:
            notes.append(
                f"No output needs the placeholder(s) {format_names(reader.dropped)}, so feed them "
                "no more, or keep them with --input."
            )
        notes += (
            f"{name!r} must now be fed: its default may not have the pinned shape."
            for name in self._feeding.undefaulted
        )
        for reason in dict.fromkeys(error.reason for error in self._load_errors):
            listed = format_names([e.node.name for e in self._load_errors if e.reason == reason])
            notes.append(f"A shape barrier stands before {listed}, which {reason}.")
        if self._only_prunes:
            notes.append("Nothing is folded: any fold would overrun the growth limit.")
        if self._is_text:
            notes.append("Sizes are those of the binary form, not of the text.")
        if variables := sum(self._ops.get(op, 0) for op in _VARIABLES):
            notes.append(
                f"The graph has {variables} variable(s). Freeze it first to fold through them."
            )
        return notes

    def save(self, target: Path) -> Check | None:
        if self._output_bytes > _files.LARGEST:
            raise FoldError("the folded graph would be over a GraphDef's 2 GiB; lower --max-growth")
        self._is_text |= (as_text := _files.is_text_name(target))
        with replacing(target) as staged:
            _files.write(self._pieces(), staged, as_text)
            if not self._options.check:
                return None
            from gekernel_tensorflow._check import compare

            return compare(self._path, staged, self._reader)

    def runnable(self, folder: Path) -> object:
        from gekernel_tensorflow._check import runnable

        _files.write(self._pieces(), path := folder / "graph.pb")
        return runnable(self._reader, path)

    def _pieces(self) -> Iterable[GraphDef]:
        return chain(map(Entry.as_graph, self._entries), [self._tail])


def _refuse_what_cannot_be_done(options: Options) -> None:
    if options.check:
        from gekernel_tensorflow._check import require_runtime

        require_runtime(options)
    if options.external_data:
        raise FoldError("--external-data is for ONNX: a GraphDef holds its weights; leave it out")
    if options.dims:
        raise FoldError("--dim is for ONNX: a GraphDef's dims have no names; use --input-shape")
    if options.formulas:
        raise FoldError("--formulas is for ONNX: a GraphDef's dims have no names; leave it out")
