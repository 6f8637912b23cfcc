"""An opened ONNX model, as the folder sees it. What few folds need is imported on first use."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from onnx import ModelProto

from gekernel_core import FoldError, NotChanged, Registry
from gekernel_core.folding import (
    Blocker,
    Check,
    Evaluator,
    Files,
    Graph,
    Model,
    Node,
    Options,
    Outline,
    Target,
    Unsupported,
    Value,
    expand_definitions,
    infer_shapes,
)
from gekernel_onnx._loadability._argument_ranges import nodes_reached, require_arguments_in_range
from gekernel_onnx._loadability._decided_branches import DecidedBranches
from gekernel_onnx._loadability._load_errors import (
    LoadError,
    barrier_notes,
    find_load_errors,
    refused_calls,
)
from gekernel_onnx._ops import has_rule
from gekernel_onnx._reading._interface import Interface
from gekernel_onnx._reading._reader import Reader
from gekernel_onnx._schema import _opsets, _plugin_hints
from gekernel_onnx._schema._attributes import NodeFields
from gekernel_onnx._schema._dtypes import DType, to_onnx
from gekernel_onnx._schema._functions import Functions, count_ops
from gekernel_onnx._schema._inference import OnnxInference
from gekernel_onnx._schema._notation import OnnxNotation
from gekernel_onnx._schema._ports import shared_names
from gekernel_onnx._storage import Storage, open_model
from gekernel_onnx._writing._emit import emit, rare_kernels, require_dtypes
from gekernel_onnx._writing._imports import Imports
from gekernel_onnx._writing._value_info import ValueInfoWriter, record_bytes
from gekernel_onnx._writing._writer import Writer, shell_of

if TYPE_CHECKING:
    from gekernel_core.checking import Runnable
    from gekernel_onnx._check import Edit
    from gekernel_onnx._reading._cutting import Cut
    from gekernel_onnx._resizing import Resizing

_TENSOR_HEADER_BYTES = 12
_PORT_BYTES = 256


class OnnxModel(Model):
    """Leaves the message that it is given as it was. `path` is the file that it came from."""

    def __init__(
        self,
        proto: ModelProto,
        storage: Storage,
        options: Options,
        registry: Registry,
        path: Path | None = None,
        conditions: dict[int, bool] | None = None,
        why_functions_stay: str = "",
    ) -> None:
        if not proto.HasField("graph"):
            raise FoldError(f"{path or 'the model'} holds no graph; export or download it again")
        self._proto = proto
        self._storage = storage
        self._registry = registry
        self._path = path
        self._writer: Writer | None = None
        self._load_errors: list[LoadError] = []
        self._files = Files()
        self._accepted: dict[Node, bool] = {}
        self._rare_kernels: set[tuple[str, DType]] = set()
        self._ops: Mapping[str, int] | None = None
        self._why_functions_stay = why_functions_stay
        if proto.functions:
            functions, allowance = Functions(proto), options.allowance(storage.nbytes)
            inlined = functions.census(proto.graph.node)
            self._ops = inlined.ops
            if not (options.keep_functions or why_functions_stay):
                self._why_functions_stay = functions.obstacle(inlined, storage.nbytes, allowance)
        if self._why_functions_stay:
            options = replace(options, keep_functions=True)
        self._options = options
        self._cut = cut = self._plan_cut() if options.inputs or options.outputs else None
        self._source = cut(deepcopy(proto)) if cut else proto
        interface = Interface(self._source, options, proto if cut else None)
        self._shell = shell_of(self._source)
        interface.ranges.state_in(self._shell)
        self._reader = Reader(self._source, interface, storage, options, registry)
        self._inference = OnnxInference()
        self._imports = Imports(self._reader.opsets, registry)
        self.notation = OnnxNotation(self._imports.standard)
        self.graph = self._reader.graph
        if not (cut or proto.functions):
            self._ops = count_ops(self.graph)  # The same as the message's, at a tenth of the cost.
        if options.avoid_ops or options.supported_ops:
            present = [*self.count_ops(), *(f"{f.domain}::{f.name}" for f in proto.functions)]
            self.target = Target(options, (_opsets.ONNX, "onnx"), _opsets.standard_types(), present)
        self.nbytes = storage.nbytes
        self.record_bytes = record_bytes(proto.graph)
        self.given_bytes = sum(map(self.size_of, interface.constants))
        self.given_bytes += _PORT_BYTES * len([*cut.inputs, *cut.outputs]) if cut else 0
        self._resizing = self._resize() if interface.resized else None
        self.given_bytes += self._resizing.nbytes if self._resizing else 0
        self._branches = DecidedBranches(self.graph, conditions or {})
        self._reached = nodes_reached(self.graph, interface.given)

    def _plan_cut(self) -> "Cut | None":
        from gekernel_onnx._reading._cutting import plan_cut

        return plan_cut(self._proto, self._options, self._inferred)

    def _resize(self) -> "Resizing":
        from gekernel_onnx._resizing import resize

        return resize(self, self._reader.interface, self._registry)

    def _inferred(self, proto: ModelProto, options: Options) -> Graph:
        model = self._for_inference(proto, self._storage, options)
        infer_shapes(model, self._registry, options)
        return model.graph

    def _for_inference(self, proto: ModelProto, storage: Storage, options: Options) -> Model:
        options = replace(options, avoid_ops=(), supported_ops=None)
        model = OnnxModel(proto, storage, options, self._registry)
        for node in filter(model._has_no_rule, model.graph.all_nodes()):
            for value in node.results:
                value.dtype = value.declared
        return model

    def accepts(self, node: Node) -> bool:
        if (answer := self._accepted.get(node)) is None:
            answer = self._accepted[node] = self._means_what_it_says(node)
        return answer

    def _means_what_it_says(self, node: Node) -> bool:
        if self._reader.is_call(node):
            # A runtime may take its own op of that name, and not the function.
            return not _opsets.is_runtime_domain(node.domain)
        if node.domain != _opsets.ONNX:
            return True
        if self._reader.definition(node) is None:
            # Before the standard had an op, its name may have meant something else.
            return not has_rule(node.type, node.version)
        return _opsets.is_well_formed(node)

    def visit(self, node: Node) -> None:
        if node.origin is None:
            self._rare_kernels |= rare_kernels(node)

    def infer(self, node: Node) -> None:
        is_malformed = _opsets.standard_type(node) and not _opsets.is_well_formed(node)
        if not (node.bodies or is_malformed or self._reader.is_call(node)):
            self._inference.infer(node)
        if self._options.trust_shapes and self._has_no_rule(node):
            for value in node.results:
                self._reader.trust_record(value)

    def _has_no_rule(self, node: Node) -> bool:
        kernel = self._registry.find(node.type, domain=node.domain, version=node.version)
        is_custom = self._reader.definition(node) is None
        return is_custom and (kernel is None or "infer" not in kernel.overloads)

    def lower(self, node: Node, ge: Evaluator) -> Sequence[Value]:
        lowering = partial(self._registry.find_rules, node.type, domain=node.domain)
        is_skipped = self.accepts(node) and lowering(version=node.version).lower
        if node.domain == _opsets.ONNX and lowering().lower and not is_skipped:
            if _opsets.standard_type(node):
                raise NotChanged(f"its inputs, outputs or attributes are not those of {node.type}")
            raise NotChanged(
                f"op set {node.version} is not understood; convert the model to one from "
                f"{_opsets.OLDEST} to {_opsets.NEWEST} that the installed onnx package knows"
            )
        return super().lower(node, ge)

    def definition(self, node: Node) -> Callable[..., Any]:
        from gekernel_onnx._expansions import definition

        if self._reader.is_call(node) or not (_opsets.standard_type(node) and self.accepts(node)):
            return super().definition(node)
        return definition(node)

    def unsupported_extras(self) -> Iterable[Unsupported]:
        assert self._writer is not None
        return self._writer.unsupported_extras()

    def spell(self, old: Node, replacement: Graph) -> None:
        for node in replacement.nodes:
            emit(node, old, self._imports.version_for(node, old))
            self._reader.describe(node, NodeFields(node.source))
            if not self.accepts(node):
                raise NotChanged(
                    f"the {node.type} of op set {node.version} has other ports or attributes"
                )

    def validate(self, node: Node) -> None:
        require_dtypes(node)
        if new := rare_kernels(node) - self._rare_kernels:
            raise NotChanged(f"runtimes may have no {node.type} for {min(str(k[1]) for k in new)}")
        is_unknown = any(value.shape is None for value in node.results)
        if is_unknown and not node.bodies and self._inference.rejects(node):
            raise NotChanged(f"the inputs of a new {node.type} do not fit it")

    def can_store(self, dtype: DType) -> bool:
        return bool(to_onnx(dtype))

    def plugin_for(self, need: Literal["kernel", "shape", "group"], domain: str, name: str) -> str:
        if need == "group":
            return _plugin_hints.GROUPS.get(name, "")
        find = _plugin_hints.for_kernel if need == "kernel" else _plugin_hints.for_shape
        return find(domain, name)

    def revised(self) -> Self | None:
        branches, has_pins = self._branches, self._reader.interface.pins_shapes
        found = {} if "If" in self._options.skip_ops else branches.forced_by_ranks()
        if has_pins:
            ports = self._source.graph.input
            rankless = (port for port in ports if not port.type.tensor_type.HasField("shape"))
            pins_ranks = any(port.name in self._options.input_shapes for port in rankless)
            found |= branches.forced_by_pins(self._inference, pins_ranks=pins_ranks)
        if found.keys() - branches.conditions.keys():
            return self._opened(found | branches.conditions)
        if has_pins:
            require_arguments_in_range(self.graph, self._reached)
        return None

    def reopened(self) -> Self:
        return self._opened(self._branches.conditions)

    def retreat(self) -> Self | None:
        if self._options.keep_functions or not self._proto.functions:
            return None
        return self._opened({}, "inlined, they would make the model too large")

    def _opened(self, conditions: dict[int, bool], why_functions_stay: str = "") -> Self:
        given = self._proto, self._storage, self._options, self._registry, self._path
        return type(self)(*given, conditions, why_functions_stay or self._why_functions_stay)

    def size_of(self, item: Value | Node) -> int:
        if isinstance(item, Node):
            size: int = item.source.ByteSize()
            return size
        assert item.constant is not None
        header = _TENSOR_HEADER_BYTES + len(item.name) + 3 * len(item.constant.shape)
        return header + self._storage.size_of(item.constant)

    def apply(self, target: Path | None) -> int:
        self._load_errors = find_load_errors(
            self.graph, self._source, self._inference, skips_ops=bool(self._options.skip_ops)
        )
        self._load_errors += self._refused_calls()
        self._writer = self._write()
        self._ops = None
        if self._cut:
            from gekernel_onnx._reading._cutting import describe_outputs

            main = self._writer.output.graph
            describe_outputs(main, self.graph, self._proto.graph.output)
        return self._storage.measure(self._writer.output, target)

    def _write(self) -> Writer:
        parts = self._source, self._shell, self._reader, self._storage
        return Writer(*parts, self._load_errors, self.target)

    def _refused_calls(self) -> list[LoadError]:
        nodes = self.graph.all_nodes() if self._source.functions else ()
        if not (calls := list(filter(self._reader.is_call, nodes))):
            return []
        trial = self._write()
        ValueInfoWriter(trial.graphs, self._options).write()
        return refused_calls(calls, trial.output, self._source)

    def record_shapes(self, target: Path | None) -> int:
        assert self._writer is not None
        ValueInfoWriter(self._writer.graphs, self._options).write()
        return self._storage.measure(self._writer.output, target)

    def count_ops(self) -> Mapping[str, int]:
        if self._ops is None:
            model = self._writer.output if self._writer else self._proto
            self._ops = Functions(self._proto).census(model.graph.node).ops
        return self._ops

    def outline(self) -> Outline:
        return Outline(
            outputs=[port.name for port in self._reader.interface.outputs],
            defaults={value.name for value in self.graph.opaque},
            opsets=_opsets.versions(self._proto.opset_import),
            weight_bytes=self._storage.weight_bytes(self._proto),
            data_files=self._storage.data_files,
        )

    def blockers(self) -> Sequence[Blocker]:
        from gekernel_onnx._blockers import find_blockers

        return find_blockers(self.graph, self._reader.interface.inputs)

    def notes(self) -> Sequence[str]:
        notes = [*(self._cut.notes if self._cut else ()), *barrier_notes(self._load_errors)]
        notes += [*self._reader.interface.notes, *(self._resizing.notes if self._resizing else ())]
        if self._why_functions_stay:
            notes.append(f"Functions are kept: {self._why_functions_stay}.")
        if self._writer and (names := self._writer.corrected_outputs):
            notes.append(f"The declared shape was wrong and is corrected for: {', '.join(names)}.")
        if self._writer and (names := self._writer.opened_outputs):
            notes.append(
                "A runtime would act on declared sizes that are not proved, so they are "
                f"dynamic now for: {', '.join(names)}. Pin the inputs' shapes to get static ones."
            )
        names = [] if self._options.trust_shapes else shared_names(self._reader.interface.inputs)
        if names and self.count_ops().keys() & {"Shape", "Size"}:
            notes.append(
                f"Several input dims are named {', '.join(map(repr, names[:3]))}. If dims of one "
                "name always have one size, --trust-shapes may fold more shape arithmetic."
            )
        if waiting := self._nodes_waiting_on_defaults():
            notes.append(
                f"{waiting} node(s) depend only on inputs that have default values. If you never "
                "feed those, --freeze-defaults folds more."
            )
        return notes

    def save(self, target: Path) -> Check | None:
        assert self._writer is not None
        outcome = None

        def verify(folded: Path) -> None:
            nonlocal outcome
            outcome = self._check(folded)

        checker = verify if self._options.check else None
        self._files = self._storage.save(self._writer.output, target, checker)
        return outcome

    def files(self, target: Path) -> Files:
        return self._files

    def check_in_memory(self) -> Check:
        self.completed()
        return self._check(None)

    def runnable(self, folder: Path) -> "Runnable":
        from gekernel_onnx._check import runnable

        assert self._writer is not None
        if path := self._path and folder / "model.onnx":
            self._storage.save(self._writer.output, path, None)
        output = self._writer.output if path else self.completed()
        return runnable(path, self._source, output, self._options, self._expansion(output, path))

    def _check(self, folded: Path | None) -> Check:
        """Compare the input with the output: the file `folded`, or else what `completed` gave."""
        from gekernel_onnx._check import compare

        assert self._writer is not None
        models, interface = (self._source, self._writer.output), self._reader.interface
        edit = self._cut if self._path else None  # The message in memory is cut already.
        expansions = self._expansion(self._source), self._expansion(self._writer.output, folded)
        return compare(
            self._path, folded, *models, self._options, edit, interface, self._resizing, expansions
        )

    def _expansion(self, proto: ModelProto, saved_as: Path | None = None) -> "Edit | None":
        """What lets the check run the defined ops of the input or the output."""
        from gekernel_onnx._check import has_defined_ops, plan_expansion

        registry = self._registry
        if self._options.check_libraries or not has_defined_ops(proto, registry):
            return None
        options = Options(keep_functions=True, trust_shapes=self._options.trust_shapes)
        proto, storage = open_model(saved_as, options) if saved_as else (proto, self._storage)

        def expand(inlined: ModelProto) -> Mapping[Node, Graph | str]:
            model = self._for_inference(inlined, storage, options)
            return expand_definitions(model, registry, options)

        return plan_expansion(proto, expand)

    def completed(self) -> ModelProto:
        """The output, with all its weights in the message."""
        assert self._writer is not None
        self._storage.complete(self._writer.output)
        return self._writer.output

    def _nodes_waiting_on_defaults(self) -> int:
        defaults = self._reader.defaults
        return sum(
            not node.pinned
            and not defaults.isdisjoint(node.operands)
            and all(value in defaults or value.constant for value in node.operands)
            for node in (self.graph.all_nodes() if defaults else ())
        )
