"""Finds the tensors that the user names, or says why one cannot be had."""

from collections.abc import Sequence

from onnx import GraphProto, ModelProto, NodeProto

from gekernel_core import FoldError
from gekernel_core.folding import listing, suggestion
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._functions import all_nodes


def initializer_names(graph: GraphProto) -> set[str]:
    names = {tensor.name for tensor in graph.initializer}
    return names | {sparse.values.name for sparse in graph.sparse_initializer}


def defined_names(graph: GraphProto) -> set[str]:
    """The names that this graph itself gives to values."""
    results = (name for node in graph.node for name in node.output if name)
    return {*(port.name for port in graph.input), *initializer_names(graph), *results}


def tensor_names(model: ModelProto, names: Sequence[str], option: str) -> list[str]:
    """Each tensor of the main graph once. A node's name stands for its output, if it has one."""
    defined = defined_names(model.graph) if names else set()
    found = (name if name in defined else _output_of(model, name, option) for name in names)
    return list(dict.fromkeys(found))


def _output_of(model: ModelProto, name: str, option: str) -> str:
    graph = model.graph
    nodes = [node for node in graph.node if name and node.name == name]
    outputs = [output for node in nodes for output in node.output if output]
    if len(outputs) == 1:
        return outputs[0]
    if outputs:
        raise FoldError(f"{option}: {name!r} is a node with the outputs {outputs}; name those")
    for node in graph.node:
        if name and has_within(node, name):
            raise FoldError(
                f"{option}: {name!r} is inside the {node.op_type} node that gives "
                f"{listing(node.output)}, and only the main graph can be cut. Cut before or after "
                "that node, select that branch with --set, or first fold with --unroll-loops"
            )
    for function in model.functions:
        body = GraphProto(node=function.node)
        if name and _has(body, name):
            raise FoldError(
                f"{option}: {name!r} is inside the function {function.name}, and only the main "
                "graph can be cut. Fold once, which inlines it, and cut the result"
            )
    known = [*sorted(defined_names(graph)), *(node.name for node in graph.node if node.name)]
    own = [port.name for port in graph.output] if option == "--output" else []
    choices = f"; the outputs are {own}" if 0 < len(own) < 10 else ""
    raise FoldError(f"{option}: there is no tensor {name!r}{choices}.{suggestion(name, known)}")


def has_within(node: NodeProto, name: str) -> bool:
    """Whether a tensor or a node of this name is in the node's bodies, at any depth."""
    return any(_has(body, name) for each in all_nodes([node]) for body in subgraphs(each))


def _has(graph: GraphProto, name: str) -> bool:
    return name in defined_names(graph) or any(node.name == name for node in graph.node)
