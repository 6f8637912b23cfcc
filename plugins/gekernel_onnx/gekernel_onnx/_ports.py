"""The declared types of a graph's inputs, outputs and inner values."""

from collections.abc import Sequence

from onnx import TensorShapeProto, ValueInfoProto

from gekernel_core import Dim, FoldError
from gekernel_core.folding import Options, Value
from gekernel_onnx._dtypes import to_numpy, to_onnx


def pinned(inputs: Sequence[ValueInfoProto], options: Options) -> list[ValueInfoProto]:
    """Copies of the model's inputs, with the dims that the user pinned made static."""
    ports = [ValueInfoProto.FromString(port.SerializeToString()) for port in inputs]
    by_name = {port.name: port for port in ports if port.type.HasField("tensor_type")}
    listing = "the inputs are " + (", ".join(map(_spelled, by_name.values())) or "none")
    dims = [dim for port in by_name.values() for dim in port.type.tensor_type.shape.dim]
    for name in options.dims.keys() - {_symbol_name(dim) for dim in dims}:
        raise FoldError(f"--dim: no input has a dim named {name!r}; {listing}")
    sizes = {name: {size} for name, size in options.dims.items()}
    for name, shape in options.input_shapes.items():
        if name not in by_name:
            raise FoldError(f"--input-shape: there is no input {name!r}; {listing}")
        tensor = by_name[name].type.tensor_type
        if not tensor.HasField("shape"):
            tensor.shape.CopyFrom(TensorShapeProto(dim=[{} for _ in shape]))
        declared = tensor.shape.dim
        if len(declared) != len(shape) or any(
            _static(dim) not in (None, size) for dim, size in zip(declared, shape, strict=True)
        ):
            raise FoldError(f"--input-shape: {list(shape)} does not fit {name!r}; {listing}")
        for dim, size in zip(declared, shape, strict=True):
            if symbol := _symbol_name(dim):
                sizes.setdefault(symbol, set()).add(size)
            dim.dim_value = size
    for name, choices in sizes.items():
        if len(choices) > 1 and (name in options.dims or name in map(_symbol_name, dims)):
            raise FoldError(f"the dim {name!r} is pinned to {sorted(choices)}; choose one size")
    for dim in dims:
        if (symbol := _symbol_name(dim)) in sizes:
            (dim.dim_value,) = sizes[symbol]
    return ports


def input_value(port: ValueInfoProto, symbols: dict[str, Dim]) -> Value:
    """An input of the model. Dims of one name are equal; any other dynamic dim is on its own."""
    tensor = port.type.tensor_type
    value = Value(port.name, to_numpy(tensor.elem_type))
    if tensor.HasField("shape"):
        value.shape = tuple(_dim(dim, symbols) for dim in tensor.shape.dim)
    return value


def contradicts(port: ValueInfoProto, value: Value) -> bool:
    """Whether a recorded type is provably not the value's."""
    tensor = port.type.tensor_type
    if tensor.elem_type and value.dtype is not None and tensor.elem_type != to_onnx(value.dtype):
        return True
    return has_wrong_shape(port, value)


def has_wrong_shape(port: ValueInfoProto, value: Value) -> bool:
    tensor = port.type.tensor_type
    if value.shape is None or not tensor.HasField("shape"):
        return False
    return len(tensor.shape.dim) != len(value.shape) or any(
        isinstance(size, int) and dim.HasField("dim_value") and dim.dim_value != size
        for dim, size in zip(tensor.shape.dim, value.shape, strict=True)
    )


def restate_shape(port: ValueInfoProto, value: Value) -> None:
    """Write the value's static dims into the port."""
    if value.shape is None or not port.type.HasField("tensor_type"):
        return
    shape = port.type.tensor_type.shape
    if len(shape.dim) != len(value.shape):
        shape.CopyFrom(TensorShapeProto(dim=[{} for _ in value.shape]))
    for dim, size in zip(shape.dim, value.shape, strict=True):
        if isinstance(size, int):
            dim.dim_value = size


def _static(dim: TensorShapeProto.Dimension) -> int | None:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None


def _symbol_name(dim: TensorShapeProto.Dimension) -> str:
    # Exporters write these for any dim that they do not know.
    return "" if dim.dim_param.strip() in ("", "?", "-1", "None", "*") else dim.dim_param


def _dim(dim: TensorShapeProto.Dimension, symbols: dict[str, Dim]) -> int | Dim:
    if (size := _static(dim)) is not None:
        return size
    name = _symbol_name(dim)
    return symbols.setdefault(name, Dim.size()) if name else Dim.size()


def _spelled(port: ValueInfoProto) -> str:
    tensor = port.type.tensor_type
    dims = [dim.dim_param or _static(dim) for dim in tensor.shape.dim]
    text = ", ".join("?" if dim is None else str(dim) for dim in dims)
    return f"{port.name!r} [{text if tensor.HasField('shape') else '...'}]"
