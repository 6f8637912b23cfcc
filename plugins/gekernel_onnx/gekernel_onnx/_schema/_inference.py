"""Asks the onnx package about one node, with names standing in for the symbols."""

from collections.abc import Hashable, Sequence
from math import prod
from typing import TypeAlias

from onnx import NodeProto, TypeProto, checker, defs, helper, numpy_helper, shape_inference

from gekernel_core import Dim
from gekernel_core.folding import Node, Value
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import DType, to_numpy, to_onnx

# A dim is a size, the name of an input's symbol, or unknown.
_Dims: TypeAlias = tuple[int | str | None, ...] | None
_Answer: TypeAlias = list[tuple[DType | None, _Dims]]
Sizes: TypeAlias = tuple[int | None, ...] | None
"""The static part of a shape."""

_LONGEST_ARGUMENT = {"i": 1024, "f": 16}
_REFUSALS = (checker.ValidationError, shape_inference.InferenceError, RuntimeError, ValueError)


class OnnxInference:
    """Remembers its answers: a model repeats the same few questions in every layer."""

    def __init__(self) -> None:
        self._answers: dict[Hashable, _Answer] = {}
        self._loaded: dict[Hashable, list[Sizes] | None] = {}

    def infer(self, node: Node) -> None:
        definition = _opsets.schema(node.type, node.domain, node.version)
        if definition is None or any(value.dtype is None for value in node.operands):
            return
        names: dict[Dim, str] = {}
        shapes = [_named(value, names) for value in node.inputs]
        arguments = _arguments(node)
        dtypes = [None if value is None else value.dtype for value in node.inputs]
        question = (node.key or node, *shapes, *arguments, *map(to_onnx, dtypes))
        if (answer := self._answers.get(question)) is None:
            answer = self._answers[question] = _confirmed(node, definition, shapes, arguments)
        symbols = {name: dim for dim, name in names.items()}
        for value, (dtype, dims) in zip(node.outputs, answer, strict=False):
            if value is not None:
                value.dtype = dtype
                if dims is not None:
                    value.shape = tuple([_dim(dim, symbols) for dim in dims])

    def rejects(self, node: Node) -> bool:
        """Whether what is proved of the node's inputs would stop a model from loading."""
        shapes = [sizes_of(value.shape) if value else None for value in node.inputs]
        return self.on_loading(node, shapes) is None

    def on_loading(self, node: Node, shapes: Sequence[Sizes]) -> list[Sizes] | None:
        """The output shapes that a runtime infers from these input shapes when it loads a model.

        `None` if they, or the node's constants, are what would stop it.
        """
        definition = _opsets.schema(node.type, node.domain, node.version)
        if definition is None or any(value.dtype is None for value in node.operands):
            return []
        arguments = [value if value and _is_small(value) else None for value in node.inputs]
        question = (node.key or node, *shapes, *arguments)
        if question not in self._loaded:
            nothing = [None] * len(shapes)
            answer = _ask(node, definition, shapes, arguments)
            is_refused = not answer and _ask(node, definition, nothing, nothing)
            self._loaded[question] = None if is_refused else [sizes_of(dims) for _, dims in answer]
        return self._loaded[question]


def sizes_of(shape: Sequence[object] | None) -> Sizes:
    return None if shape is None else tuple([d if isinstance(d, int) else None for d in shape])


def _arguments(node: Node) -> list[Value | None]:
    # No op's first input decides its output's shape by its values, bar those with own rules.
    return [v if i and v and _is_argument(v) else None for i, v in enumerate(node.inputs)]


def _named(value: Value | None, names: dict[Dim, str]) -> _Dims:
    if value is None or value.shape is None:
        return None
    return tuple(
        [d if isinstance(d, int) else names.setdefault(d, str(len(names))) for d in value.shape]
    )


def _dim(dim: int | str | None, symbols: dict[str, Dim]) -> int | Dim:
    if isinstance(dim, int):
        return dim
    return symbols[dim] if dim is not None and dim in symbols else Dim.size()


def _is_argument(value: Value) -> bool:
    return _is_small(value) and len(value.known_shape) < 2


def _is_small(value: Value) -> bool:
    constant = value.constant
    if constant is None:
        return False
    return prod(constant.shape) <= _LONGEST_ARGUMENT.get(constant.dtype.kind, -1)


def _confirmed(
    node: Node, definition: defs.OpSchema, shapes: list[_Dims], arguments: list[Value | None]
) -> _Answer:
    """The answer, without the dims that change when sizes take the place of the symbols.

    Some of the package's rules read an unknown dim as 0.
    """
    answer = _ask(node, definition, shapes, arguments)
    # Only the standard ops' shapes were checked, and some go wrong on an input of unknown rank.
    if not _opsets.standard_type(node) or any(value.shape is None for value in node.operands):
        return [(dtype, None) for dtype, _ in answer]
    names = [dim for shape in shapes for dim in shape or () if isinstance(dim, str)]
    sizes: dict[int | str | None, int] = dict.fromkeys(names, 720)
    concrete = [shape and tuple(sizes.get(dim, dim) for dim in shape) for shape in shapes]
    second = _ask(node, definition, concrete, arguments) if sizes else []
    for position, (dtype, dims) in enumerate(answer):
        other = second[position][1] if second else dims
        if dims is not None and _is_misinferred(node, position):
            dims = (None,) * len(dims)
        elif dims is not None and other is not None:
            pairs = zip(dims, other, strict=False)
            agreed = tuple(a if b in (a, sizes.get(a, a)) else None for a, b in pairs)
            dims = agreed if len(dims) == len(other) else None
        answer[position] = dtype, dims
    return answer


def _is_misinferred(node: Node, position: int) -> bool:
    if node.type == "NonZero":
        # That of a scalar has no rows in the standard, and one in onnxruntime.
        return node.input(0).shape == ()
    return position > 0 and _opsets.misinfers_scores(node)


def _ask(
    node: Node,
    definition: defs.OpSchema,
    shapes: Sequence[_Dims],
    arguments: Sequence[Value | None],
) -> _Answer:
    proto = NodeProto(
        op_type=node.type,
        domain=definition.domain,
        input=[f"in{i}" if value else "" for i, value in enumerate(node.inputs)],
        output=[f"out{i}" if value else "" for i, value in enumerate(node.outputs)],
        attribute=node.source.attribute,
    )
    types = {
        name: helper.make_tensor_type_proto(to_onnx(value.dtype), shape)
        for name, value, shape in zip(proto.input, node.inputs, shapes, strict=True)
        if value
    }
    data = {
        name: numpy_helper.from_array(value.array)
        for name, value in zip(proto.input, arguments, strict=True)
        if value
    }
    opset = helper.make_opsetid(definition.domain, node.version or definition.since_version)
    try:
        found = shape_inference.infer_node_outputs(definition, proto, types, data, None, [opset])
    except (*_REFUSALS, IndexError, OverflowError):
        return []
    return [_read(found.get(name, TypeProto())) for name in proto.output]


def _read(found: TypeProto) -> tuple[DType | None, _Dims]:
    tensor = found.tensor_type
    dims = tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in tensor.shape.dim
    )
    return to_numpy(tensor.elem_type), dims if tensor.HasField("shape") else None
