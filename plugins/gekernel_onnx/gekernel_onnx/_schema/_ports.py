"""The declared types of a graph's inputs, outputs and inner values."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from onnx import TensorShapeProto, TypeProto, ValueInfoProto

from gekernel_core import Dim
from gekernel_core.folding import Contents, DimRange, Options, Value
from gekernel_onnx._schema._dtypes import to_numpy


def declared_shapes(ports: Sequence[ValueInfoProto]) -> dict[str, list[int | str | None] | None]:
    """Of the ports that are tensors, by name."""
    return {p.name: declared(p.type.tensor_type) for p in ports if p.type.HasField("tensor_type")}


def pinned(inputs: Sequence[ValueInfoProto], options: Options) -> list[ValueInfoProto]:
    """Copies of the model's inputs, with the dims that the user pinned made static."""
    ports = [ValueInfoProto.FromString(port.SerializeToString()) for port in inputs]
    shapes = options.pinned(declared_shapes(ports))
    for port in ports:
        if (shape := shapes.get(port.name)) is not None:
            restate(port.type.tensor_type, shape)
    return ports


def pinned_names(
    old: Sequence[ValueInfoProto], new: Sequence[ValueInfoProto]
) -> dict[str, int | None]:
    """The size of each dim name that was pinned, or `None` if its dims were pinned apart."""
    sizes = defaultdict(set)
    for before, after in zip(old, new, strict=True):
        dims = before.type.tensor_type.shape.dim, after.type.tensor_type.shape.dim
        for was, now in zip(*dims, strict=False):
            sizes[symbol_name(was)].add(static_size(now))
    return {
        name: each.pop() if len(each) == 1 else None
        for name, each in sizes.items()
        if name and each != {None}
    }


def input_value(
    port: ValueInfoProto, symbols: dict[str, Dim] | None, ranges: Mapping[str, DimRange]
) -> Value:
    """An input of the model. Each dynamic dim is on its own, unless `symbols` has its name."""
    tensor = port.type.tensor_type
    value = Value(port.name, to_numpy(tensor.elem_type))
    if port.type.HasField("sequence_type"):
        items = port.type.sequence_type.elem_type.tensor_type
        value.contents = Contents(to_numpy(items.elem_type))
    if tensor.HasField("shape"):
        value.shape = tuple(_dim(dim, symbols, ranges) for dim in tensor.shape.dim)
    return value


def shared_names(ports: Sequence[ValueInfoProto]) -> list[str]:
    """The names that more than one of these ports' dims have."""
    names = Counter(symbol_name(dim) for port in ports for dim in port.type.tensor_type.shape.dim)
    return [name for name, count in names.items() if name and count > 1]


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
        restate(port.type.tensor_type, value.shape)


def restate_rank(tensor: TypeProto.Tensor, rank: int) -> None:
    """Give the type so many unknown dims, unless it has that rank already."""
    if not tensor.HasField("shape") or len(tensor.shape.dim) != rank:
        tensor.shape.CopyFrom(TensorShapeProto(dim=[{} for _ in range(rank)]))


def restate(tensor: TypeProto.Tensor, shape: Sequence[object]) -> None:
    """Write the sizes and the names among these dims into the type."""
    restate_rank(tensor, len(shape))
    for dim, size in zip(tensor.shape.dim, shape, strict=True):
        if isinstance(size, int):
            dim.dim_value = size
        elif isinstance(size, str) and size:
            dim.dim_param = size


def static_size(dim: TensorShapeProto.Dimension) -> int | None:
    return dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None


def symbol_name(dim: TensorShapeProto.Dimension) -> str:
    # Exporters write these for any dim that they do not know.
    return "" if dim.dim_param.strip() in ("", "?", "-1", "None", "*") else dim.dim_param


def _dim(
    dim: TensorShapeProto.Dimension, symbols: dict[str, Dim] | None, ranges: Mapping[str, DimRange]
) -> int | Dim:
    if (size := static_size(dim)) is not None:
        return size
    name = symbol_name(dim)
    symbol = ranges.get(name, DimRange()).symbol(name)
    return symbols.setdefault(name, symbol) if name and symbols is not None else symbol


def declared(tensor: TypeProto.Tensor) -> list[int | str | None] | None:
    """The dims as sizes, names and `None`; or `None` for an unknown rank."""
    if not tensor.HasField("shape"):
        return None
    return [symbol_name(dim) or static_size(dim) for dim in tensor.shape.dim]
