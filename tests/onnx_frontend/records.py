"""Holds the shapes that a model records against those of a run."""

import onnx

from support.folded import session


def dims(port):
    shape = port.type.tensor_type.shape
    return [dim.dim_param or dim.dim_value for dim in shape.dim]


def recorded(model):
    return {port.name: dims(port) for port in (*model.graph.value_info, *model.graph.output)}


def assert_records_hold(model, feeds):
    """Each number and formula is the real size, and each other name means one size in a run."""
    ports = [port for port in model.graph.value_info if port.type.tensor_type.HasField("shape")]
    watched = onnx.ModelProto.FromString(model.SerializeToString())
    del watched.graph.value_info[:]
    watched.graph.output.extend(onnx.ValueInfoProto(name=port.name) for port in ports)
    runner = session(watched)
    for feed in feeds if ports else ():
        sizes = {}
        for port in (port for port in model.graph.input if port.name in feed):
            sizes.update(zip(dims(port), feed[port.name].shape, strict=True))
        formulas = []
        for port, array in zip(ports, runner.run([p.name for p in ports], feed), strict=True):
            assert (
                onnx.helper.np_dtype_to_tensor_dtype(array.dtype) == port.type.tensor_type.elem_type
            )
            for dim, size in zip(dims(port), array.shape, strict=True):
                if isinstance(dim, str) and not dim.isidentifier():
                    formulas.append((port.name, dim, size))
                else:
                    claimed = dim if isinstance(dim, int) else sizes.setdefault(dim, size)
                    assert claimed == size, f"{port.name} is {array.shape}, not {dims(port)}"
        names = {name: size for name, size in sizes.items() if isinstance(name, str)}
        for name, formula, size in formulas:
            try:
                claimed = eval(formula, {}, names)
            except (NameError, ZeroDivisionError):
                claimed = sizes.setdefault(formula, size)
            assert claimed == size, f"{name} has {size}, not {formula} with {names}"
