"""Moves a run of a graph's nodes into a branch or a function, keeping its meaning."""

import numpy as np
import onnx
from onnx import TensorProto, helper
from onnx_frontend.shape_graphs import add_constant

CONDITION = "condition"
"""An input that the caller feeds with True."""


def nested(flat, random):
    model = onnx.ModelProto.FromString(flat.SerializeToString())
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info(CONDITION, TensorProto.BOOL, []))
    add_constant(model, "yes", np.array(True))
    types = {port.name: port.type for port in graph.output}
    types |= {p.name: p.type for p in onnx.shape_inference.infer_shapes(flat).graph.value_info}
    # Cuts from the back, so that the positions before them stay good.
    cuts = sorted(random.choices(range(len(graph.node) + 1), k=4), reverse=True)
    nodes = list(flat.graph.node)
    for stop, start in (cuts[:2], cuts[2:]):
        inner = nodes[start:stop]
        later = {name for node in flat.graph.node[stop:] for name in node.input}
        later |= {port.name for port in graph.output}
        results = [name for node in inner for name in node.output if name in later]
        if results:
            wrap = random.choice(
                [_branch, _branch, _function if model.ir_version >= 8 else _branch]
            )
            nodes[start:stop] = [wrap(model, inner, results, types, random)]
    del graph.node[:]
    graph.node.extend(nodes)
    return model


def _renamed(nodes):
    """The nodes with names for their outputs that every other body uses too."""
    names = {name: f"t{i}" for i, name in enumerate(n for node in nodes for n in node.output)}
    copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in nodes]
    for node in copies:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names[name] for name in node.output]
    return copies, names


def _branch(model, inner, results, types, random):
    nodes, names = _renamed(inner)
    ports = [
        helper.make_tensor_value_info(names[name], types[name].tensor_type.elem_type, None)
        for name in results
    ]
    body = helper.make_graph(nodes, "branch", [], ports)
    condition = random.choice(["yes", CONDITION])
    return helper.make_node("If", [condition], results, then_branch=body, else_branch=body)


def _function(model, inner, results, types, random):
    nodes, names = _renamed(inner)
    inputs = sorted({name for node in inner for name in node.input} - names.keys())
    name = f"Part{len(model.functions)}"
    outputs = [names[result] for result in results]
    model.functions.append(
        helper.make_function("local", name, inputs, outputs, nodes, model.opset_import[:1])
    )
    if len(model.opset_import) == 1:
        model.opset_import.add(domain="local", version=1)
    return helper.make_node(name, inputs, results, domain="local")
