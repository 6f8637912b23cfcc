"""Gives a model the faults that exporters leave, none of which changes what it computes."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

NEVER = "never"
"""An input that the caller feeds with False."""


def misleading(true_model, values, random):
    """`values` holds each value at two sizes. Stale shapes are those of the first, or false."""
    model = onnx.ModelProto.FromString(true_model.SerializeToString())
    graph = model.graph
    for dim in (dim for port in graph.input for dim in port.type.tensor_type.shape.dim):
        if dim.dim_param and random.random() < 0.7:
            dim.dim_param = "dynamic"
    outputs = {port.name: port for port in graph.output}
    computed = [node.output[0] for node in graph.node]
    errors = random.choice([[0], [0, 0, 1, 11]])
    for name in computed:
        array = values[name][0]
        if random.random() < 0.25:
            dims = [size + random.choice(errors) for size in array.shape]
            dims = [random.choice([size, size, "dynamic"]) for size in dims]
            port = outputs[name] if name in outputs else graph.value_info.add()
            elem_type = helper.np_dtype_to_tensor_dtype(array.dtype)
            port.CopyFrom(helper.make_tensor_value_info(name, elem_type, dims))
    graph.input.append(helper.make_tensor_value_info(NEVER, TensorProto.BOOL, []))
    tensors = [name for name in computed if values[name][0].dtype == np.float32]
    name = random.choice(["x", *tensors])
    dead = _misfit(name, model.opset_import[0].version, random)
    wrap = random.choice([_untaken_branch, _idle_loop])
    graph.node.extend(wrap(dead, name, values[name][0].shape, random))
    graph.output.append(_port("chosen"))
    return model


def _port(name, dims=None, elem_type=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, elem_type, dims)


def _constant(name, content):
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(content))


def _misfit(name, opset, random):
    """Nodes that fit `name` only while nobody knows its shape, or their own argument."""
    op_type, argument = random.choice(
        [("Squeeze", [0]), ("Squeeze", [-1]), ("Unsqueeze", [9]), ("Expand", [13]), ("Tile", [1])]
    )
    if opset < 13 and op_type.endswith("queeze"):
        return [helper.make_node(op_type, [name], ["misfit"], axes=np.abs(argument))]
    if random.random() < 0.3:
        other = _constant("other", np.ones(random.choice([3, 4, 13]), np.float32))
        return [other, helper.make_node("Add", [name, "other"], ["misfit"])]
    return [
        _constant("argument", np.int64(argument)),
        _constant("sign", np.sign(np.int64(argument))),
        helper.make_node("Abs", ["argument"], ["positive"]),
        helper.make_node("Mul", ["positive", "sign"], ["computed"]),
        helper.make_node(op_type, [name, "computed"], ["misfit"]),
    ]


def _untaken_branch(nodes, name, shape, random):
    dead = helper.make_graph(nodes, "dead", [], [_port("misfit")])
    stale = [random.choice([size, None]) for size in shape]
    fit = _port("fit", random.choice([None, stale]))
    live = helper.make_graph([helper.make_node("Neg", [name], ["fit"])], "live", [], [fit])
    return [helper.make_node("If", [NEVER], ["chosen"], then_branch=dead, else_branch=live)]


def _idle_loop(nodes, name, shape, random):
    """A Loop that a count or a condition, fed or constant, keeps from iterating."""
    go, on = (_port(each, [], TensorProto.BOOL) for each in ("go", "on"))
    body = helper.make_graph(
        [*nodes, helper.make_node("Identity", ["go"], ["on"])],
        "dead",
        [_port("i", [], TensorProto.INT64), go, _port("carried")],
        [on, _port("misfit")],
    )
    count, condition = random.choice(
        [
            (helper.make_node("Cast", [NEVER], ["count"], to=TensorProto.INT64), ""),
            (_constant("count", np.array(3, np.int64)), NEVER),
            (_constant("count", np.array(0, np.int64)), ""),
        ]
    )
    return [count, helper.make_node("Loop", ["count", condition, name], ["chosen"], body=body)]
