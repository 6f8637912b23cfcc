"""Replaces each defined op by its expansion, in the copy of a model that the check runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import count

from onnx import GraphProto, ModelProto, NodeProto, helper, inliner, numpy_helper
from onnx.checker import ValidationError

from gekernel_core import Registry
from gekernel_core.folding import Graph, Node, Value
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._functions import all_nodes, fits_opsets


@dataclass(frozen=True)
class Expansion:
    """An edit. It changes nothing else, so that the check does not rest on our own folds."""

    replacements: Mapping[int, Sequence[NodeProto]]
    """By a node's position among all nodes, once the functions are inlined."""
    version: int
    """Of the default domain, which the model may not import."""
    obstacle: str
    """Why a node of a defined op stays, if one does. The runtime may still have the op."""

    def __call__(self, model: ModelProto) -> ModelProto:
        model = _inlined(model)
        self._replace(model.graph, count())
        if _opsets.ONNX not in _opsets.versions(model.opset_import):
            model.opset_import.add(version=self.version)
        return model

    def _replace(self, graph: GraphProto, positions: Iterator[int]) -> None:
        nodes: list[NodeProto] = []
        for node in graph.node:
            nodes += self.replacements.get(next(positions), [node])
            for body in subgraphs(node):
                self._replace(body, positions)
        graph.ClearField("node")
        graph.node.extend(nodes)


def has_defined_ops(model: ModelProto, registry: Registry) -> bool:
    bodies = (model.graph.node, *(function.node for function in model.functions))
    ops = {(node.domain, node.op_type) for body in bodies for node in all_nodes(body)}
    return any(registry.find_rules(op, domain=domain or _opsets.ONNX).expand for domain, op in ops)


def plan_expansion(
    model: ModelProto, expand: Callable[[ModelProto], Mapping[Node, Graph | str]]
) -> Expansion:
    """`expand` reads a message, and gives the expansions of its defined ops."""
    model = _inlined(model)
    protos = list(all_nodes(model.graph.node))
    positions = {id(proto): position for position, proto in enumerate(protos)}
    replacements, version, obstacle = {}, _opsets.NEWEST, ""
    for node, expansion in expand(model).items():
        if isinstance(expansion, str):
            obstacle = expansion
        # The runtime's own version of a standard op is the better judge.
        elif _opsets.schema(node.type, node.domain, node.version) is None:
            position = positions[id(node.source)]
            replacements[position] = _protos(node, expansion, f"gekernel/expanded/{position}")
            version = next((each.version for each in expansion.nodes if each.version), version)
    return Expansion(replacements, version, obstacle)


def _inlined(model: ModelProto) -> ModelProto:
    if not model.functions:
        return model
    model, opsets = deepcopy(model), _opsets.versions(model.opset_import)
    # The inliner passes over a function of other versions, even if its ops mean the same.
    for function in model.functions:
        for opset in function.opset_import if fits_opsets(function, opsets) else ():
            opset.version = opsets.get(opset.domain or _opsets.ONNX, opset.version)
    try:
        return inliner.inline_local_functions(model)
    except (RuntimeError, ValidationError):
        return model  # A call is malformed, as the runtime will say.


def _protos(node: Node, expansion: Graph, prefix: str) -> list[NodeProto]:
    names = dict(zip(node.inputs, node.source.input, strict=False)) | {None: ""}
    protos = []

    def named(value: Value | None) -> str:
        if value is not None and value not in names:
            names[value] = name = f"{prefix}/{len(names)}"
            if value.producer is None:
                tensor = numpy_helper.from_array(value.array)
                protos.append(helper.make_node("Constant", [], [name], value=tensor))
        return str(names[value])

    for inner in expansion.nodes:
        inputs, results = [*map(named, inner.inputs)], [*map(named, inner.outputs)]
        protos.append(helper.make_node(inner.type, inputs, results))
        protos[-1].attribute.extend(inner.source.attribute)
    outputs = zip(expansion.outputs, node.source.output, strict=False)
    return protos + [
        helper.make_node("Identity", [named(y)], [name]) for y, name in outputs if name
    ]
