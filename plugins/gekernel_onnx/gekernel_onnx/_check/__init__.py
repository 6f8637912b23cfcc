"""Describes the original and the folded model to core's check, which runs them in onnxruntime."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from google.protobuf.message import EncodeError
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto
from onnx.checker import MAXIMUM_PROTOBUF

from gekernel_core import FoldError, checking
from gekernel_core.folding import Check, Options
from gekernel_onnx._check._expansion import has_defined_ops, plan_expansion
from gekernel_onnx._check._rows import RowByRow, new_size_obstacle, qualified, with_old_sizes
from gekernel_onnx._check._runtime import Edit, OnnxRunnable
from gekernel_onnx._check._shapes import written_shapes
from gekernel_onnx._reading._interface import Interface
from gekernel_onnx._resizing import Resizing
from gekernel_onnx._schema._attributes import subgraphs
from gekernel_onnx._schema._dtypes import DType, to_numpy
from gekernel_onnx._schema._functions import all_nodes

__all__ = ["Edit", "compare", "has_defined_ops", "plan_expansion", "require_runtime", "runnable"]

_RANDOM = ("Bernoulli", "Multinomial", "Random")


def require_runtime(options: Options) -> None:
    """Raise `FoldError` now, before any work, if the check that was asked for cannot be made."""
    if options.check and find_spec("onnxruntime") is None:
        raise FoldError("--check needs onnxruntime; install it with: pip install onnxruntime")
    if options.feeds is not None:
        checking.read_feeds(options.feeds)


def compare(
    original_path: Path | None,
    folded_path: Path | None,
    original: ModelProto,
    folded: ModelProto,
    options: Options,
    edit: Edit | None = None,
    interface: Interface | None = None,
    resizing: Resizing | None = None,
    expansions: tuple[Edit | None, Edit | None] = (None, None),
) -> Check:
    """Raises `FoldError` on a mismatch. A message needs its weights only if it has no path.

    `edit` changes the original before it runs, to give it the folded model's inputs and outputs.
    The original is fed the constants of `interface`, so that storing them is checked too.
    `expansions` replace the defined ops of the original and of the folded model.
    """
    source = original_path or _serialized(original)
    judged = runnable(folded_path, original, folded, options, expansions[1])
    resizing = resizing or Resizing()
    obstacle = new_size_obstacle(resizing.sizes, options)
    if not (source and judged.source):
        obstacle = "a model in memory can be run only up to 2 GiB; save it and fold the file"
    elif op_type := _random_op(original):
        obstacle = f"the original is random: it has a {op_type} node"
    values = {value.name: value.array for value in interface.constants} if interface else {}
    if options.feeds is not None and interface and interface.gone:
        # The original's feeds will do.
        feeds = checking.read_feeds(options.feeds)
        options = replace(options, feeds={n: feeds[n] for n in feeds if n not in interface.gone})
    reference = OnnxRunnable(source, judged.outputs, edit, values, judged.libraries, expansions[0])
    check = checking.compare(
        RowByRow(reference, resizing.batch, resizing.output_axes) if resizing.batch else reference,
        judged,
        options,
        inputs=with_old_sizes(_inputs(folded.graph), () if options.feeds else resizing.sizes),
        original_inputs=_inputs(original.graph),
        ranges=interface.ranges.by_name if interface else None,
        dtypes=_dtypes(original),
        obstacle=obstacle,
    )
    return qualified(check, resizing)


def runnable(
    path: Path | None,
    original: ModelProto,
    folded: ModelProto,
    options: Options,
    expansion: Edit | None = None,
) -> OnnxRunnable:
    """The folded model, from a temporary file or else from its message."""
    return OnnxRunnable(
        path or _serialized(folded),
        {port.name: to_numpy(port.type.tensor_type.elem_type) for port in folded.graph.output},
        libraries=tuple(map(Path, options.check_libraries)),
        expansion=expansion,
        shapes=written_shapes(folded, original),
    )


def _serialized(model: ModelProto) -> bytes:
    """Empty if it is too large."""
    try:
        content: bytes = model.SerializeToString()
    except (ValueError, EncodeError):
        return b""
    return content if len(content) <= MAXIMUM_PROTOBUF else b""


def _inputs(graph: GraphProto) -> list[checking.Input]:
    defaults = {tensor.name for tensor in graph.initializer}
    defaults.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [_input(port, port.name in defaults) for port in graph.input]


def _input(port: ValueInfoProto, has_default: bool) -> checking.Input:
    is_optional = port.type.HasField("optional_type")
    kind = port.type.optional_type.elem_type if is_optional else port.type
    is_sequence = kind.HasField("sequence_type")
    tensor = (kind.sequence_type.elem_type if is_sequence else kind).tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param
        for dim in tensor.shape.dim
    )
    return checking.Input(
        port.name,
        to_numpy(tensor.elem_type),
        dims if tensor.HasField("shape") else None,
        is_sequence=is_sequence,
        is_optional=is_optional,
        has_default=has_default,
    )


def _nodes(model: ModelProto) -> Iterator[NodeProto]:
    for body in (model.graph.node, *(function.node for function in model.functions)):
        yield from all_nodes(body)


def _random_op(model: ModelProto) -> str | None:
    op_types = (node.op_type for node in _nodes(model) if node.domain in ("", "ai.onnx"))
    return next((op_type for op_type in op_types if op_type.startswith(_RANDOM)), None)


def _dtypes(model: ModelProto) -> set[DType]:
    """The dtypes that the model names."""
    graphs, found = [model.graph], set[int]()
    for node in _nodes(model):
        graphs += subgraphs(node)
        found.update(each.i if each.name == "to" else each.t.data_type for each in node.attribute)
    for graph in graphs:
        found.update(tensor.data_type for tensor in graph.initializer)
        found.update(port.type.tensor_type.elem_type for port in (*graph.input, *graph.output))
    return {dtype for dtype in map(to_numpy, found) if dtype is not None}
