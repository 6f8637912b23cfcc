"""Compares a model whose static dims have changed with an original that takes only the old ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gekernel_core.checking import Feed, Input, Mode, Outputs, Runnable
from gekernel_core.folding import Check, DimRange, Options
from gekernel_onnx._reading._resized import Resized
from gekernel_onnx._resizing import Resizing


@dataclass(frozen=True)
class RowByRow(Runnable):
    """Runs any number of rows through a model with a static batch, and joins the results."""

    model: Runnable
    batch: Sequence[Resized]
    output_axes: Mapping[str, int]

    def load(self, mode: Mode) -> Callable[[Feed], Outputs]:
        run = self.model.load(mode)
        return lambda feed: self._joined(run, feed)

    def _joined(self, run: Callable[[Feed], Outputs], feed: Feed) -> Outputs:
        counts = {feed[dim.input].shape[dim.axis] for dim in self.batch}
        if len(counts) > 1:
            raise ValueError("the inputs differ in their number of rows")
        # Each row fills a batch of its own, so a result that depends on other rows shows.
        size = self.batch[0].old
        runs = [
            run({**feed, **{d.input: feed[d.input].take([row] * size, d.axis) for d in self.batch}})
            for row in range(counts.pop())
        ]
        joined = {
            name: np.concatenate([np.split(each[name], size, axis)[0] for each in runs], axis)
            for name, axis in self.output_axes.items()
        }
        return {**runs[0], **joined}


def with_old_sizes(inputs: Sequence[Input], dims: Sequence[Resized]) -> list[Input]:
    old = {(dim.input, dim.axis): dim.old for dim in dims}
    return [
        replace(x, dims=x.dims and tuple(old.get((x.name, at), d) for at, d in enumerate(x.dims)))
        for x in inputs
    ]


def new_size_obstacle(sizes: Sequence[Resized], options: Options) -> str | None:
    """Why there is nothing to compare with, if no input suits both models."""
    for dim in sizes:
        bounds = options.dims.get(str(dim.new))
        if isinstance(dim.new, int) or (
            isinstance(bounds, DimRange) and not bounds.admits(dim.old)
        ):
            return f"the original does not take the new size of {_places([dim])}; test it yourself"
    return None


def qualified(check: Check, resizing: Resizing) -> Check:
    """A pass that also says how the models were compared, and what that left out."""
    how = "row by row, " if resizing.batch else ""
    limit = f"; but only at the old size of {_places(resizing.sizes)}" if resizing.sizes else ""
    return replace(check, detail=how + check.detail + limit) if check.passed else check


def _places(dims: Sequence[Resized]) -> str:
    return " and ".join(f"dim {dim.axis} of {dim.input!r}" for dim in dims)
