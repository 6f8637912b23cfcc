"""Gives a model the faults that exporters leave, none of which changes what it computes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NEVER = "never"
"""An input that the caller feeds with False."""


def misleading(true_model, values, random):
    """`values` holds each value at two sizes. Stale shapes are those of the first."""
    model = onnx.ModelProto.FromString(true_model.SerializeToString())
    graph = model.graph
    for dim in (dim for port in graph.input for dim in port.type.tensor_type.shape.dim):
        if dim.dim_param and random.random() < 0.7:
            dim.dim_param = "dynamic"
    outputs = {port.name: port for port in graph.output}
    computed = [node.output[0] for node in graph.node]
    for name in computed:
        array = values[name][0]
        if random.random() < 0.25:
            dims = [random.choice([size, size, "dynamic"]) for size in array.shape]
            port = outputs[name] if name in outputs else graph.value_info.add()
            elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            port.CopyFrom(helper.make_tensor_value_info(name, elem_type, dims))
    graph.input.append(helper.make_tensor_value_info(NEVER, TensorProto.BOOL, []))
    tensors = [name for name in computed if values[name][0].dtype == np.float32]
    name = random.choice(["x", *tensors])
    _add_dead_branch(graph, name, values[name][0].shape, random)
    return model


def _add_dead_branch(graph, name, shape, random):
    """An If whose untaken branch fits `name` only while nobody knows its shapes."""
    op_type, argument = random.choice(
        [("Squeeze", [0]), ("Squeeze", [-1]), ("Unsqueeze", [9]), ("Expand", [13]), ("Tile", [1])]
    )
    nodes = [
        helper.make_node("Abs", ["argument"], ["positive"]),
        helper.make_node("Mul", ["positive", "sign"], ["computed"]),
        helper.make_node(op_type, [name, "computed"], ["misfit"]),
    ]
    constants = [
        numpy_helper.from_array(np.int64(argument), "argument"),
        numpy_helper.from_array(np.sign(np.int64(argument)), "sign"),
    ]

    def port(name, dims=None):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, dims)

    dead = helper.make_graph(nodes, "dead", [], [port("misfit")], constants)
    stale = [random.choice([size, None]) for size in shape]
    fit = port("fit", random.choice([None, stale]))
    live = helper.make_graph([helper.make_node("Neg", [name], ["fit"])], "live", [], [fit])
    graph.node.append(
        helper.make_node("If", [NEVER], ["chosen"], then_branch=dead, else_branch=live)
    )
    graph.output.append(port("chosen"))
