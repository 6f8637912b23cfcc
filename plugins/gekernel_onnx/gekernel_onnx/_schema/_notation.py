"""What varies between op sets and exporters in how a definition's ops are written."""

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain, count
from typing import Any

import numpy as np
from onnx import defs, helper

from gekernel_core import NotChanged, guards
from gekernel_core.folding import Node, Notation, Value
from gekernel_onnx._schema import _opsets
from gekernel_onnx._schema._dtypes import to_onnx

_VARIADIC = defs.OpSchema.FormalParameterOption.Variadic
# Their axes are counted in the output, which has more.
_ADD_AXES = ("OneHot", "Unsqueeze")
_BROADCAST_LATE = ("Max", "Mean", "Min", "Sum")
# Before op set 13, they work on all the axes from theirs on.
_SOFTMAXES = ("Hardmax", "LogSoftmax", "Softmax")


class OnnxNotation(Notation):
    """An argument goes by its name, whether this op set has it as an input or an attribute."""

    domain = _opsets.ONNX
    operators = {  # noqa: RUF012
        "+": "Add",
        "-": "Sub",
        "*": "Mul",
        "/": "Div",
        "**": "Pow",
        "neg": "Neg",
        "reciprocal": "Reciprocal",
        "sqrt": "Sqrt",
    }

    def __init__(self, version: int) -> None:
        self._version = version

    def write(
        self, op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> tuple[list[Value | None], dict[str, Any]]:
        schema = _opsets.schema(op_type, self.domain, self._version)
        if schema is None:
            raise NotChanged(f"op set {self._version} has no {op_type}")
        if op_type in _BROADCAST_LATE and self._version < 8:
            raise NotChanged(f"the {op_type} of op set {self._version} does not broadcast")
        named = _named(op_type, inputs, attrs)
        if op_type == "Cast" and isinstance(like := named.get("to"), Value):
            named["to"] = to_onnx(like.known_dtype)
        if op_type in _SOFTMAXES:
            self._require_one_axis(op_type, named.setdefault("axis", -1), inputs[0])
        ports = [*_ports(op_type), *range(len(_ports(op_type)), len(inputs))]
        given = [None if name in schema.attributes else named.pop(name, None) for name in ports]
        while given and given[-1] is None:
            given.pop()
        attrs = {key: x.array.tolist() if isinstance(x, Value) else x for key, x in named.items()}
        return [_tensor(schema, given, position) for position in range(len(given))], attrs

    def pair_arguments(
        self, node: Node, inputs: Sequence[Any], attrs: Mapping[str, Any]
    ) -> list[tuple[Any, Any]]:
        defaults, own = (
            default_attrs(node.type, self._version),
            [x and x.resolved() for x in node.inputs],
        )
        wanted = defaults | _named(node.type, inputs, attrs)
        found = defaults | _named(node.type, own, node.attrs)
        if node.type in _SOFTMAXES:
            wanted["axis"] = attrs.get("axis", -1)
            self._require_one_axis(node.type, found["axis"], node.input(0))
        for name in found.keys() & {"axis", "axes"}:
            axes, is_written = found[name], isinstance(wanted.get(name), int | list | tuple)
            if isinstance(axes, Value) and axes.constant and (is_written or _reduces(node)):
                axes = axes.array.tolist()
            wanted[name], found[name] = _counted(node, wanted.get(name)), _counted(node, axes)
        return [(wanted.get(name), found.get(name)) for name in wanted | found]

    def _require_one_axis(self, op_type: str, axis: int, x: Value) -> None:
        if self._version < 13 and axis != -1 and axis != len(x.known_shape) - 1:
            raise NotChanged(f"the {op_type} of op set {self._version} works on several axes")


def _reduces(node: Node) -> bool:
    return node.type.startswith("Reduce")


def _counted(node: Node, axes: Any) -> Any:
    """One axis or several, counted from the start if the rank is known."""
    if isinstance(axes, list | tuple):
        axes = [_counted(node, axis) for axis in axes]
        return sorted(axes) if _reduces(node) and all(isinstance(x, int) for x in axes) else axes
    shape = (node.results if node.type in _ADD_AXES else node.operands)[0].shape
    return axes + len(shape) if shape and isinstance(axes, int) and axes < 0 else axes


def _named(op_type: str, inputs: Sequence[Any], attrs: Mapping[str, Any]) -> dict[Any, Any]:
    names = chain(_ports(op_type), count(len(_ports(op_type))))
    named = [*zip(names, inputs, strict=False), *attrs.items()]
    return {name: value for name, value in named if value is not None}


@cache
def _ports(op_type: str) -> tuple[str, ...]:
    """The names of the inputs in the newest op set. Those of a list have only their positions."""
    ports = defs.get_schema(op_type).inputs if defs.has(op_type) else []
    return tuple(port.name for port in ports if port.option != _VARIADIC)


@cache
def default_attrs(op_type: str, version: int | None) -> dict[Any, Any]:
    """The default of each attribute that has one."""
    schema = _opsets.schema(op_type, _opsets.ONNX, version)
    protos = (each.default_value for each in (schema.attributes.values() if schema else ()))
    values = {proto.name: helper.get_attribute_value(proto) for proto in protos if proto.type}
    return {name: x.decode() if isinstance(x, bytes) else x for name, x in values.items()}


def _tensor(schema: defs.OpSchema, given: Sequence[Any], position: int) -> Value | None:
    """An input. Numbers take the dtype of the tensor that they must agree with."""
    content = given[position]
    if content is None or isinstance(content, Value):
        return content
    array = np.asarray(content)
    types = [schema.inputs[min(i, len(schema.inputs) - 1)].type_str for i in range(len(given))]
    tensors = [(x, name) for x, name in zip(given, types, strict=True) if isinstance(x, Value)]
    peers = [x for x, name in tensors if name == types[position] or schema.name == "Pow"]
    if not peers:
        is_python_float = array.dtype == np.float64 and not isinstance(content, np.ndarray)
        return Value.of(array.astype(np.float32) if is_python_float and array.size else content)
    dtype = peers[0].known_dtype
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    if guards.kind(dtype) != "float" and (converted != array).any():
        raise NotChanged(f"its definition has the number {content}, which {dtype} cannot hold")
    return Value.of(converted)
