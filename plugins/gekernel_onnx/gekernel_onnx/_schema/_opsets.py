"""What the standard says of an op, and which ops must be left alone."""

from collections.abc import Iterable
from functools import cache

from onnx import OperatorSetIdProto, TensorProto, TypeProto, defs

from gekernel_core.folding import Node
from gekernel_onnx._schema._attributes import Attributes
from gekernel_onnx._schema._dtypes import is_rare, to_numpy

ONNX = "ai.onnx"
"""The name by which kernels know the default domain."""

# The rules and lowerings were written against these op sets. An op revised later is left alone,
# and so is an earlier form of one.
OLDEST, NEWEST = 7, 29

RECURRENT = ("GRU", "LSTM", "RNN")
"""The only ops whose first output may be omitted."""

_RANDOM = "it is random"
_QUANTIZATION = "it marks quantization, which runtimes look for"
PINNED = {
    "Bernoulli": _RANDOM,
    "Multinomial": _RANDOM,
    "RandomNormal": _RANDOM,
    "RandomNormalLike": _RANDOM,
    "RandomUniform": _RANDOM,
    "RandomUniformLike": _RANDOM,
    "QuantizeLinear": _QUANTIZATION,
    "DequantizeLinear": _QUANTIZATION,
    "DequantizePacked": _QUANTIZATION,
    "Constant": "its value is sparse, or of a type that is not understood",
}


QUANTIZERS = ("QuantizeLinear", "DequantizeLinear")

_RUNTIME_DOMAINS = ("ai.onnx", "com.microsoft", "com.ms.", "com.nvidia", "org.openvino", "trt")


def is_runtime_domain(domain: str) -> bool:
    """Whether runtimes have ops of their own in this domain, and may prefer them to a function."""
    return not domain or domain.startswith(_RUNTIME_DOMAINS)


def identity_takes(kind: TypeProto, version: int | None) -> bool:
    """Whether runtimes have an Identity for this type. A type that is left out is a tensor's."""
    identity = schema("Identity", ONNX, version and min(version, defs.onnx_opset_version()))
    if identity is None or is_rare(to_numpy(kind.tensor_type.elem_type)):
        return False
    is_open = kind.WhichOneof("value") in (None, "tensor_type") and not kind.tensor_type.elem_type
    return is_open or _type_string(kind) in identity.type_constraints[0].allowed_type_strs


def _type_string(kind: TypeProto) -> str:
    if kind.HasField("sequence_type"):
        return f"seq({_type_string(kind.sequence_type.elem_type)})"
    if kind.HasField("optional_type"):
        return f"optional({_type_string(kind.optional_type.elem_type)})"
    number = kind.tensor_type.elem_type
    name = TensorProto.DataType.Name(number) if number in TensorProto.DataType.values() else ""
    return f"tensor({name.lower()})"


def versions(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    """The imported version of each domain."""
    return {entry.domain or ONNX: entry.version for entry in imports}


@cache
def schema(op_type: str, domain: str, version: int | None) -> defs.OpSchema | None:
    """The op's definition, or `None` for a custom op or an op set newer than the onnx package."""
    if version is None or not 0 < version < 2**31:
        return None
    if domain == ONNX and version > defs.onnx_opset_version():
        return None
    try:
        return defs.get_schema(op_type, version, "" if domain == ONNX else domain)
    except defs.SchemaError:
        return None


@cache
def standard_types() -> frozenset[str]:
    return frozenset(each.name for each in defs.get_all_schemas_with_history() if not each.domain)


@cache
def _is_understood(op_type: str, version: int | None) -> bool:
    found = schema(op_type, ONNX, version)
    known = schema(op_type, ONNX, min(max(version or 0, OLDEST), NEWEST))
    return found is not None and known is not None and found.since_version == known.since_version


def standard_type(node: Node) -> str:
    """The node's op type if the rules of this package apply to it, else nothing."""
    return node.type if node.domain == ONNX and _is_understood(node.type, node.version) else ""


def is_mergeable(node: Node, definition: defs.OpSchema) -> bool:
    """Whether two such nodes with equal inputs and attributes can be one."""
    if node.type == "Dropout":
        return (node.version or 0) >= OLDEST and node.optional(2) is None and len(node.outputs) == 1
    # An older op set has no Identity for sequences, which two merged outputs would need.
    makes_sequence = "Sequence" in node.type and node.type not in _READS_SEQUENCE
    return definition.since_version <= NEWEST and not makes_sequence and node.type != "Optional"


_READS_SEQUENCE = ("SequenceAt", "SequenceLength", "ConcatFromSequence", "ReverseSequence")


def misinfers_scores(node: Node) -> bool:
    """Whether it is an Attention that gives its scores, and has a past but no present outputs."""
    gives_scores = node.type == "Attention" and len(node.outputs) == 4
    return gives_scores and node.optional(4) is not None and None in node.outputs


def is_well_formed(node: Node) -> bool:
    """Whether a standard node has the ports and the attributes that its definition asks for.

    The rules of this package can then read those without looking first.
    """
    if not standard_type(node) or not node.outputs:
        return False
    if node.outputs[0] is None and node.type not in RECURRENT:
        return False
    omitted = tuple([value is None for value in node.inputs])
    assert isinstance(node.attrs, Attributes)
    return _conforms(node.type, node.version, omitted, len(node.outputs), node.attrs.signature)


@cache
def _conforms(
    op_type: str,
    version: int,
    omitted: tuple[bool, ...],
    outputs: int,
    attributes: tuple[tuple[str, int], ...],
) -> bool:
    definition = schema(op_type, ONNX, version)
    assert definition is not None
    declared, given = definition.attributes, dict(attributes)
    types = {name: int(each.type) for name, each in declared.items()}  # type: ignore[call-overload]
    optional = [
        port.option == defs.OpSchema.FormalParameterOption.Optional for port in definition.inputs
    ]
    return (
        len(omitted) <= definition.max_input
        and all(optional[len(omitted) : definition.min_input])
        and definition.min_output <= outputs <= definition.max_output
        and all(optional[min(i, len(optional) - 1)] for i, gap in enumerate(omitted) if gap)
        and all(types.get(name) == number for name, number in attributes)
        and all(name in given for name, attribute in declared.items() if attribute.required)
    )
