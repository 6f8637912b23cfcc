"""Applies `--input`, `--input-shape` and `--set` to a GraphDef's nodes, before they are read."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorboard.compat.proto.node_def_pb2 import NodeDef

from gekernel_core import FoldError
from gekernel_core.folding import Options, suggestion
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._links import CONTROL, Links
from gekernel_tensorflow._schema._attributes import recast, set_attrs
from gekernel_tensorflow._schema._tensors import Dims, dims_of, shape_proto, to_numpy

BARRIER = "shape_barrier"
"""How the name of a shape barrier ends, but for a number."""

# Until this version of GraphDef, a Placeholder's shape of [] meant an unknown one.
_LAST_WITHOUT_SCALAR_INPUTS = 21


def declared(proto: NodeDef, version: int) -> Dims:
    """The shape that a placeholder declares."""
    if "shape" not in proto.attr or not proto.attr["shape"].HasField("shape"):
        return None
    dims = dims_of(proto.attr["shape"].shape)
    is_legacy = proto.op == "Placeholder" and version <= _LAST_WITHOUT_SCALAR_INPUTS
    return None if is_legacy and not dims else dims


def declare(proto: NodeDef, dims: Sequence[object] | None, version: int) -> None:
    """Make a placeholder declare a shape."""
    proto.attr["shape"].shape.CopyFrom(shape_proto(dims))
    if dims is not None and declared(proto, version) is None:
        proto.op = "PlaceholderV2"


def by_node(given: Mapping[str, Any]) -> dict[str, Any]:
    """Users write a placeholder as `x` or as `x:0`."""
    return {name.removesuffix(":0"): each for name, each in given.items()}


class Inputs:
    """Edits `links`."""

    def __init__(self, links: Links, options: Options, version: int) -> None:
        self._links = links
        shapes, values = by_node(options.input_shapes), by_node(options.values)
        self._options = options = replace(options, input_shapes=shapes, values=values)
        self.ports = ports = [links.port(reference, "--input") for reference in options.inputs]
        self.fed = dict.fromkeys(name for name, _ in ports if name not in values)
        """The nodes that the user will feed."""
        self.values: dict[str, Any] = {}
        """The arrays of the placeholders that the user has set."""
        self.given_bytes = 0
        for name, port in ports:
            is_given = {name, f"{name}:{port}"} & {*shapes, *values}
            if is_given and links.nodes[name].op not in _ops.INPUTS:
                self._cut(name, port)
        inputs = {n: declared(p, version) for n, p in links.nodes.items() if p.op in _ops.INPUTS}
        for flag, names in (("--input-shape", shapes), ("--set", values)):
            for name in (name for name in names if name in links.nodes and name not in inputs):
                raise FoldError(f"{flag}: {name!r} is no placeholder; also give it to --input")
        pinned = options.pinned(inputs)
        self.pins = {name: inputs[name] for name in shapes if name not in values}
        """The pinned placeholders, each with the shape that the file declares."""
        for name in self.pins:
            declare(links.nodes[name], pinned[name], version)
        for name in values:
            if name not in inputs:
                raise FoldError(
                    f"--set: there is no input {name!r}; the inputs are {list(inputs)}."
                    + suggestion(name, inputs)
                )
            self._set(name, pinned[name])

    def is_frozen(self, name: str) -> bool:
        """Whether a PlaceholderWithDefault stands for its default. Barriers are written anew."""
        return name not in self.fed and (self._options.freeze_defaults or self.is_barrier(name))

    def is_barrier(self, name: str) -> bool:
        """Whether an earlier fold wrote this PlaceholderWithDefault."""
        return name not in self.pins and bool(re.search(rf"/{BARRIER}(_\d+)?$", name))

    def _cut(self, name: str, port: int) -> None:
        """Put a Placeholder in a node's place: only that can declare a shape."""
        links = self._links
        read = {at for each in links.inputs.values() for source, at in each if source == name}
        number = links.type_of(name, 0)
        if {port, *read} - {0, CONTROL} or not number:
            raise FoldError(
                f"--input: {name!r} cannot become a placeholder, which takes one output of a known "
                "dtype; name a node that reads it, or give it no shape or value"
            )
        proto = recast(links.nodes[name], "Placeholder")
        proto.attr["dtype"].type = number
        proto.attr["shape"].shape.unknown_rank = True
        links.put(proto)

    def _set(self, name: str, pinned: Any) -> None:
        old = self._links.nodes[name]
        if (dtype := to_numpy(old.attr["dtype"].type)) is None:
            raise FoldError(f"--set: {name!r} is not a tensor of a known dtype; leave it an input")
        self.values[name] = self._options.value_for(name, dtype, pinned)
        proto = recast(old, "Const")
        proto.input.extend(each for each in old.input if each.startswith("^"))
        set_attrs(proto, {"value": self.values[name], "dtype": dtype}, keeps_others=True)
        self.given_bytes += proto.ByteSize()
        self._links.put(proto)
