"""What of a model's main graph is visible from outside it, once the user's options are applied."""

from collections.abc import Sequence

from onnx import ModelProto, ValueInfoProto

from gekernel_core import FoldError
from gekernel_core.folding import Options, Value, suggestion
from gekernel_onnx._reading._ranges import Ranges
from gekernel_onnx._reading._resized import opened, resized_dims
from gekernel_onnx._reading._tensor_names import defined_names, tensor_names
from gekernel_onnx._schema import _ports
from gekernel_onnx._schema._dtypes import to_numpy
from gekernel_onnx._schema._functions import all_nodes
from gekernel_onnx._schema._opsets import is_runtime_domain

TRAINING = "ai.onnx.preview.training"


class Interface:
    """`uncut` is the model before it was cut, if it was. Pins may name the inputs that it lost."""

    def __init__(self, model: ModelProto, options: Options, uncut: ModelProto | None) -> None:
        _require_opsets(model)
        self.trained = _trained(model)
        """The initializers that training overwrites."""
        fed = fed_inputs(model, options)
        self.resized = [*resized_dims(fed, options)]
        """The static dims that change."""
        fed = opened(fed, self.resized)
        present = {port.name for port in model.graph.input}
        lost = [p for p in fed_inputs(uncut, options) if p.name not in present] if uncut else []
        ports = _ports.pinned([*fed, *lost], options)
        values = _values(uncut or model, ports, options)
        self.constants = [value for value in values if value.name in present]
        """The inputs that the user has set."""
        self.gone = {*options.values, *(port.name for port in lost)}
        """The names of the model's inputs that the output does not have."""
        self.inputs = [port for port in ports[: len(fed)] if port.name not in options.values]
        _require_pins_fit_defaults(model, self.inputs)
        now = _ports.declared_shapes(ports) | {value.name: value.static_shape for value in values}
        declared = _ports.declared_shapes([*fed, *lost])
        self.ranges = Ranges(model, options, [(declared[name], now[name]) for name in declared])
        self.ranges.require_defaults_fit(model, _ports.declared_shapes(self.inputs))
        self.pinned_dims = _ports.pinned_names([*fed, *lost], ports)
        self.notes = [*options.pin_notes(declared), *self.ranges.notes()]
        self.given = {
            *(dim.input for dim in self.resized),
            *options.values,
            *(a.name for a, b in zip(fed, ports, strict=False) if a != b),
        }
        """The names of the inputs that the user has set or pinned."""
        self.pins_shapes = bool(options.dims or options.input_shapes or values or options.inputs)
        """Whether the user has made known what the model left open."""
        self.outputs = list(model.graph.output) if uncut else _chosen_outputs(model, options)
        if not self.outputs:
            raise FoldError(
                "the graph has no outputs, so it cannot be run; name the tensors "
                "that you need with --output, or export the model again"
            )
        self.kept_names = _names_referred_to(model, self.trained)
        """Inner values that something outside the graph refers to. They follow the outputs."""


def fed_inputs(model: ModelProto, options: Options) -> list[ValueInfoProto]:
    """The inputs that are not constants by their default value."""
    graph = model.graph
    # IR 3 has to list every initializer as an input.
    frozen = options.freeze_defaults or model.ir_version < 4
    constants = {tensor.name for tensor in graph.initializer} - _trained(model) if frozen else ()
    return [p for p in graph.input if p.name not in constants or p.name in options.values]


def _require_opsets(model: ModelProto) -> None:
    """Only IR 1 and 2 imply an op set. A file that was cut after its graph has none either."""
    if not model.opset_import and model.ir_version not in (1, 2):
        raise FoldError(
            "the model imports no opset: it is truncated, or was made without opset_import; add "
            "that, or export or download the model again"
        )


def _trained(model: ModelProto) -> set[str]:
    return {
        binding.key
        for info in model.training_info
        for binding in (*info.initialization_binding, *info.update_binding)
    }


def _values(model: ModelProto, inputs: Sequence[ValueInfoProto], options: Options) -> list[Value]:
    tensors = {port.name: port.type.tensor_type for port in inputs}
    values = []
    for name in options.values:
        if name not in tensors and name in defined_names(model.graph):
            raise FoldError(
                f"--set: {name!r} is not an input; to replace it, also give it to --input"
            )
        if name not in tensors:
            raise FoldError(
                f"--set: there is no input {name!r}; the inputs are {list(tensors)}."
                + suggestion(name, tensors)
            )
        if (dtype := to_numpy(tensors[name].elem_type)) is None:
            raise FoldError(f"--set: {name!r} is not a tensor of a known dtype; leave it an input")
        if name in _trained(model):
            raise FoldError(f"--set: training overwrites {name!r}; export the model for inference")
        values.append(
            Value.of(options.value_for(name, dtype, _ports.declared(tensors[name])), name)
        )
    return values


def _require_pins_fit_defaults(model: ModelProto, inputs: list[ValueInfoProto]) -> None:
    """A runtime does not load a model in which an input's default has another shape."""
    declared = {port.name: port for port in model.graph.input}
    defaults = {t.name: tuple(t.dims) for t in model.graph.initializer if t.name in declared}
    for port in inputs:
        shape = None if port == declared[port.name] else defaults.get(port.name)
        if shape is not None and _ports.has_wrong_shape(port, Value(shape=shape)):
            raise FoldError(
                f"the pinned shape of {port.name!r} does not fit its default value, which is "
                f"{list(shape)}; pin those sizes, or leave its dims dynamic"
            )


def _chosen_outputs(model: ModelProto, options: Options) -> list[ValueInfoProto]:
    chosen = tensor_names(model, options.outputs, "--output")
    return [port for port in model.graph.output if not chosen or port.name in chosen]


def _names_referred_to(model: ModelProto, trained: set[str]) -> list[str]:
    graph = model.graph
    names = set(trained)
    for annotation in graph.quantization_annotation:
        names.add(annotation.tensor_name)
        names.update(entry.value for entry in annotation.quant_parameter_tensor_names)
    for info in model.training_info:
        names.update(name for node in all_nodes(info.algorithm.node) for name in node.input)
    names.update(_names_in_attributes(model))
    if not names:
        return []
    defined = {name for node in graph.node for name in node.output if name}
    return sorted(names & (defined | {tensor.name for tensor in graph.initializer}))


def _names_in_attributes(model: ModelProto) -> set[str]:
    """The text in the attributes of other domains' ops, any of which may name a value."""
    if all(is_runtime_domain(entry.domain) for entry in model.opset_import):
        return set()
    return {
        text.decode(errors="replace")
        for node in all_nodes(model.graph.node)
        if not is_runtime_domain(node.domain)
        for attribute in node.attribute
        for text in (attribute.s, *attribute.strings)
    }


def is_differentiated(model: ModelProto) -> bool:
    """Whether a Gradient node runs part of the graph again, with other values for its weights."""
    imports = [*model.opset_import, *(e for each in model.functions for e in each.opset_import)]
    if all(entry.domain != TRAINING for entry in imports):
        return False
    nodes = all_nodes([*model.graph.node, *(n for each in model.functions for n in each.node)])
    return any((node.domain, node.op_type) == (TRAINING, "Gradient") for node in nodes)
