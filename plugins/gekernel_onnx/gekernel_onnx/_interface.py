"""What of a model's main graph is visible from outside it, once the user's options are applied."""

from onnx import ModelProto, ValueInfoProto

from gekernel_core import FoldError
from gekernel_core.folding import Options, Value
from gekernel_onnx import _ports
from gekernel_onnx._functions import all_nodes
from gekernel_onnx._opsets import is_runtime_domain

_TRAINING = "ai.onnx.preview.training"


class Interface:
    def __init__(self, model: ModelProto, options: Options) -> None:
        self.trained = {
            binding.key
            for info in model.training_info
            for binding in (*info.initialization_binding, *info.update_binding)
        }
        """The initializers that training overwrites."""
        self.inputs = _ports.pinned(_fed_inputs(model, options, self.trained), options)
        _require_pins_fit_defaults(model, self.inputs)
        self.pinned_dims = _ports.pinned_names(model.graph.input, self.inputs)
        self.outputs = _chosen_outputs(model, options)
        self.kept_names = _names_referred_to(model, self.trained)
        """Inner values that something outside the graph refers to. They follow the outputs."""


def _fed_inputs(model: ModelProto, options: Options, trained: set[str]) -> list[ValueInfoProto]:
    graph = model.graph
    # IR 3 has to list every initializer as an input.
    frozen = options.freeze_defaults or model.ir_version < 4
    constants = {tensor.name for tensor in graph.initializer} - trained if frozen else ()
    return [port for port in graph.input if port.name not in constants]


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
    ports, chosen = model.graph.output, options.outputs
    names = [port.name for port in ports]
    for name in chosen:
        if name not in names:
            raise FoldError(f"--output: there is no output {name!r}; the outputs are {names}")
    return [port for port in ports if not chosen or port.name in chosen]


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
    if all(entry.domain != _TRAINING for entry in imports):
        return False
    nodes = all_nodes([*model.graph.node, *(n for each in model.functions for n in each.node)])
    return any((node.domain, node.op_type) == (_TRAINING, "Gradient") for node in nodes)
