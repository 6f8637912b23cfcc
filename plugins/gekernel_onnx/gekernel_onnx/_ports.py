"""The declared types of a graph's inputs, outputs and inner values."""

from collections.abc import Sequence

from onnx import TensorShapeProto, TypeProto, ValueInfoProto

from gekernel_core import Dim
from gekernel_core.folding import Options, Value
from gekernel_onnx._dtypes import to_numpy, to_onnx


def pinned(inputs: Sequence[ValueInfoProto], options: Options) -> list[ValueInfoProto]:
    """Copies of the model's inputs, with the dims that the user pinned made static."""
    ports = [ValueInfoProto.FromString(port.SerializeToString()) for port in inputs]
    tensors = {p.name: p.type.tensor_type for p in ports if p.type.HasField("tensor_type")}
    shapes = options.pinned({name: _declared(tensor) for name, tensor in tensors.items()})
    for name, tensor in tensors.items():
        if (shape := shapes[name]) is not None:
            _restate(tensor, shape)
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
    if value.shape is not None and port.type.HasField("tensor_type"):
        _restate(port.type.tensor_type, value.shape)


def _restate(tensor: TypeProto.Tensor, shape: Sequence[object]) -> None:
    if not tensor.HasField("shape") or len(tensor.shape.dim) != len(shape):
        tensor.shape.CopyFrom(TensorShapeProto(dim=[{} for _ in shape]))
    for dim, size in zip(tensor.shape.dim, shape, strict=True):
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


def _declared(tensor: TypeProto.Tensor) -> list[int | str | None] | None:
    if not tensor.HasField("shape"):
        return None
    return [_symbol_name(dim) or _static(dim) for dim in tensor.shape.dim]
