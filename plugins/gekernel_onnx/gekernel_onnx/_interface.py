"""What of a model's main graph is visible from outside it, once the user's options are applied."""

from onnx import ModelProto, ValueInfoProto

from gekernel_core import FoldError
from gekernel_core.folding import Options, Value
from gekernel_onnx import _ports
from gekernel_onnx._functions import all_nodes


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
        self.outputs = _chosen_outputs(model, options)
        self.kept_names = _names_in_annotations(model, self.trained)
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


def _names_in_annotations(model: ModelProto, trained: set[str]) -> list[str]:
    graph = model.graph
    names = set(trained)
    for annotation in graph.quantization_annotation:
        names.add(annotation.tensor_name)
        names.update(entry.value for entry in annotation.quant_parameter_tensor_names)
    for info in model.training_info:
        names.update(name for node in all_nodes(info.algorithm.node) for name in node.input)
    if not names:
        return []
    defined = {name for node in graph.node for name in node.output if name}
    return sorted(names & (defined | {tensor.name for tensor in graph.initializer}))
