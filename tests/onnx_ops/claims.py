"""Holds what the folder inferred of a model's outputs against the shapes that they really have."""

from dataclasses import dataclass
from math import prod

import onnx

from gekernel_core import Dim
from gekernel_core.folding import Options, fold_model
from gekernel_onnx._model import OnnxModel
from gekernel_onnx._storage import Storage


@dataclass
class Claims:
    inputs: dict
    outputs: list
    folded: onnx.ModelProto

    @classmethod
    def about(cls, model, registry):
        options = Options()
        opened = OnnxModel(model, Storage.in_memory(model), options, registry)
        inputs = {value.name: value for value in opened.graph.inputs}
        outputs = list(opened.graph.outputs)
        folded = fold_model(opened, registry, options)[0].completed()
        return cls(inputs, [value.resolved() for value in outputs], folded)

    @property
    def are_static(self):
        shapes = [value.shape for value in self.outputs]
        return all(s is not None and all(isinstance(dim, int) for dim in s) for s in shapes)

    def check(self, feed, results):
        """Assert each dtype, rank and dim. A new symbol stands for the first size that it meets."""
        sizes = {}
        pairs = [(self.inputs[name], array) for name, array in feed.items()]
        for value, array in [*pairs, *zip(self.outputs, results, strict=True)]:
            if not hasattr(array, "shape"):
                assert value.shape is None
                continue
            message = f"{value.name} is {array.dtype}{array.shape}, not {value.dtype}{value.shape}"
            assert value.dtype is None or value.dtype == array.dtype, message
            if value.shape is not None:
                assert len(value.shape) == array.ndim, message
                for dim, size in zip(value.shape, array.shape, strict=True):
                    assert _admits(dim, size, sizes), message


def _admits(dim, size, sizes):
    low, high = Dim.bounds(dim)
    try:
        return low <= size <= high and _evaluated(dim, sizes) == size
    except KeyError as error:
        (symbol,) = error.args
        if dim._terms == {(symbol,): 1}:
            sizes[symbol] = size
        return True


def _evaluated(dim, sizes):
    def factor(atom):
        if atom.function is None:
            return sizes[atom]
        return atom.function(*(_evaluated(argument, sizes) for argument in atom.args))

    if isinstance(dim, int):
        return dim
    return sum(scale * prod(map(factor, atoms)) for atoms, scale in dim._terms.items())
