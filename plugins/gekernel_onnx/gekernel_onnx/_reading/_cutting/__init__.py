"""Cuts a model at inner tensors, for `--input` and `--output`."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TypeAlias

from onnx import ModelProto, ValueInfoProto

from gekernel_core import FoldError
from gekernel_core.folding import Graph, Options
from gekernel_onnx._reading._cutting._branches import enclosing_if, lift_branch
from gekernel_onnx._reading._cutting._surgery import cut
from gekernel_onnx._reading._cutting._types import NewPorts, describe_outputs
from gekernel_onnx._reading._interface import fed_inputs
from gekernel_onnx._reading._resized import at_old_sizes
from gekernel_onnx._reading._tensor_names import initializer_names, tensor_names

__all__ = ["Cut", "describe_outputs", "plan_cut"]

_Infer: TypeAlias = Callable[[ModelProto, Options], Graph]


@dataclass(frozen=True)
class Cut:
    """The ports of a model that is cut. Calling it cuts a model, in place."""

    inputs: list[ValueInfoProto]
    """Those that the user named. The model's own stay as far as they are read."""
    outputs: list[ValueInfoProto]
    notes: list[str]
    branches: list[tuple[int, bool]]
    """The position and the condition of each If that first gives way to its branch."""

    def __call__(self, model: ModelProto) -> ModelProto:
        for position, condition in self.branches:
            lift_branch(model, position, condition)
        return cut(model, self.inputs, self.outputs)


def plan_cut(model: ModelProto, options: Options, infer: _Infer) -> Cut | None:
    """The cut that the options ask for, or `None` if they name only the model's own ports.

    `infer` gives a model's graph with its outputs described.
    """
    model, branches = _with_branches_lifted(model, options, infer)
    graph = model.graph
    inputs = tensor_names(model, options.inputs, "--input")
    outputs = tensor_names(model, options.outputs, "--output")
    own_inputs = {port.name: port for port in graph.input}
    own_outputs = {port.name: port for port in graph.output}
    inner_inputs = [name for name in inputs if name not in own_inputs]
    inner_outputs = [name for name in outputs if name not in own_outputs]
    if not (inner_inputs or inner_outputs or initializer_names(graph).intersection(inputs)):
        return None
    if model.training_info:
        raise FoldError("a model with a training step cannot be cut; export it for inference")
    notes: list[str] = []

    def probed(fed: list[ValueInfoProto], names: list[str]) -> NewPorts:
        # The model's inputs stay, since a pin on one can reach the others.
        wanted = [ValueInfoProto(name=name) for name in dict.fromkeys([*names, *own_inputs])]
        probe = cut(deepcopy(model), fed, wanted)
        probe.graph.value_info.extend(graph.output)
        return NewPorts(probe, infer(probe, _for_probe(probe, options)), notes)

    ports = {name: own_inputs[name] for name in inputs if name in own_inputs}
    if inner_inputs:
        uncut = probed(list(ports.values()), inner_inputs)
        ports |= {name: uncut.input(name, name in options.input_shapes) for name in inner_inputs}
    fed = [ports[name] for name in inputs]
    if inner_outputs:
        rest = probed(fed, inner_outputs)
        own_outputs |= {name: rest.output(name) for name in inner_outputs}
    return Cut(fed, [own_outputs[name] for name in outputs or own_outputs], notes, branches)


def _with_branches_lifted(
    model: ModelProto, options: Options, infer: _Infer
) -> tuple[ModelProto, list[tuple[int, bool]]]:
    """The model without the decided Ifs that hide a tensor to cut at, and `Cut.branches`."""
    names, branches = [*options.inputs, *options.outputs], []
    while (position := enclosing_if(model.graph, names)) is not None:
        node = model.graph.node[position]
        wanted = dict.fromkeys([node.input[0], *(port.name for port in model.graph.input)])
        probe = cut(deepcopy(model), [], [ValueInfoProto(name=name) for name in wanted])
        condition = infer(probe, _for_probe(probe, options)).outputs[0]
        if condition.constant is None or condition.array.size != 1:
            break
        branches.append((position, bool(condition.array.item())))
        model = deepcopy(model)
        lift_branch(model, *branches[-1])
    return model, branches


def _for_probe(model: ModelProto, options: Options) -> Options:
    """The options that decide shapes, without the pins and values of inputs that are yet to be."""
    ports = fed_inputs(model, options)
    listed = {port.name for port in model.graph.input}
    dims = {dim.dim_param for port in ports for dim in port.type.tensor_type.shape.dim}
    return Options(
        trust_shapes=options.trust_shapes,
        freeze_defaults=options.freeze_defaults,
        input_shapes=at_old_sizes(ports, options),
        dims={name: size for name, size in options.dims.items() if name in dims},
        values={name: value for name, value in options.values.items() if name in listed},
    )
