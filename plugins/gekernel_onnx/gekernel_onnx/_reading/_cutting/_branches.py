"""Lifts the taken branch of an If into the main graph, so that a cut can reach its tensors."""

from copy import deepcopy

from onnx import GraphProto, ModelProto, NodeProto, helper

from gekernel_core.folding import Names
from gekernel_onnx._reading._tensor_names import defined_names, has_within
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._functions import all_nodes


def enclosing_if(graph: GraphProto, names: list[str]) -> int | None:
    """The position of an If that hides one of these tensors or nodes from the main graph."""
    hidden = set(names) - defined_names(graph) - {node.name for node in graph.node}
    for position, node in enumerate(graph.node if hidden else ()):
        is_if = node.op_type == "If" and node.domain in ("", "ai.onnx") and len(node.input) == 1
        if is_if and any(has_within(node, name) for name in hidden):
            return position
    return None


def _taken_branch(node: NodeProto, condition: bool) -> GraphProto:
    """It is empty if the node lacks it."""
    name = "then_branch" if condition else "else_branch"
    return next((each.g for each in node.attribute if each.name == name), GraphProto())


def lift_branch(model: ModelProto, position: int, condition: bool) -> None:
    """Replace the If at this position by the branch that the condition selects."""
    graph = model.graph
    nodes = list(graph.node)
    branch = deepcopy(_taken_branch(nodes[position], condition))
    _rename(branch, _free_names(graph, branch))
    ports = zip(branch.output, nodes[position].output, strict=False)
    copies = [helper.make_node("Identity", [port.name], [name]) for port, name in ports if name]
    nodes[position : position + 1] = [*branch.node, *copies]
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.initializer.extend(branch.initializer)
    graph.sparse_initializer.extend(branch.sparse_initializer)
    graph.value_info.extend([*branch.value_info, *branch.output])


def _free_names(graph: GraphProto, branch: GraphProto) -> dict[str, str]:
    """New names for those of the branch that the main graph has too."""
    names = Names()
    bodies = [body for node in all_nodes(graph.node) for body in subgraphs(node)]
    for name in {name for each in (graph, *bodies) for name in defined_names(each)}:
        names.claim(name)
    return {old: names.claim(old) for old in sorted(defined_names(graph) & defined_names(branch))}


def _rename(graph: GraphProto, new: dict[str, str]) -> None:
    sparse = [each.values for each in graph.sparse_initializer]
    for field in (graph.input, graph.output, graph.value_info, graph.initializer, sparse):
        for each in field:
            each.name = new.get(each.name, each.name)
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = [new.get(name, name) for name in names]
        for body in subgraphs(node):
            _rename(body, new)
