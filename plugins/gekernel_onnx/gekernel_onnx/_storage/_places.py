"""The places in a model where tensors occur."""

from collections.abc import Iterable, Iterator

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto

from gekernel_core import FoldError
from gekernel_onnx._storage._wire import MAX_DEPTH

MAX_NESTING = MAX_DEPTH // 3


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """Every tensor of the model."""
    yield from _in_graph(model.graph, 0)
    for info in model.training_info:
        yield from _in_graph(info.initialization, 0)
        yield from _in_graph(info.algorithm, 0)
    for function in model.functions:
        yield from _in_attributes(function.attribute_proto, 0)
        yield from _in_attributes(_attributes(function.node), 0)


def movable_tensors(model: ModelProto) -> Iterator[TensorProto]:
    """The tensors that both the onnx package and onnxruntime will look for in a data file."""
    yield from model.graph.initializer
    yield from _movable(model.graph.node, initializers=True)
    for function in model.functions:
        yield from _movable(function.node, initializers=False)


def _movable(nodes: Iterable[NodeProto], *, initializers: bool) -> Iterator[TensorProto]:
    for node in nodes:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from attribute.g.initializer if initializers else ()
                yield from _movable(attribute.g.node, initializers=initializers)
            elif attribute.HasField("t") and node.op_type == "Constant":
                yield attribute.t


def _in_graph(graph: GraphProto, depth: int) -> Iterator[TensorProto]:
    if depth > MAX_NESTING:
        raise FoldError(
            f"subgraphs nest more than {MAX_NESTING} deep; flatten the model when exporting it"
        )
    yield from graph.initializer
    yield from sparse_parts(graph.sparse_initializer)
    yield from _in_attributes(_attributes(graph.node), depth)


def _attributes(nodes: Iterable[NodeProto]) -> Iterator[AttributeProto]:
    return (attribute for node in nodes for attribute in node.attribute)


def _in_attributes(attributes: Iterable[AttributeProto], depth: int) -> Iterator[TensorProto]:
    for attribute in attributes:
        for field, content in attribute.ListFields():
            if field.message_type is None:
                continue
            for message in [content] if hasattr(content, "DESCRIPTOR") else content:
                if isinstance(message, TensorProto):
                    yield message
                elif isinstance(message, SparseTensorProto):
                    yield from sparse_parts([message])
                elif isinstance(message, GraphProto):
                    yield from _in_graph(message, depth + 1)


def sparse_parts(tensors: Iterable[SparseTensorProto]) -> Iterator[TensorProto]:
    for sparse in tensors:
        yield sparse.values
        yield sparse.indices
