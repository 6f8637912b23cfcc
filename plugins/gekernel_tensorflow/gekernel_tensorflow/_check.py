"""Describes the original and the folded graph to core's check, which runs them in TensorFlow."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from gekernel_core import FoldError, checking
from gekernel_core.checking import Feed, Mode, Outputs, Runnable
from gekernel_core.folding import Check, Options, Value
from gekernel_tensorflow import _ops
from gekernel_tensorflow._reading._inputs import by_node
from gekernel_tensorflow._reading._links import CONTROL
from gekernel_tensorflow._reading._reader import Reader
from gekernel_tensorflow._storage import _files

# A graph's Saver is among the nodes that nothing consumes, and must not overwrite a checkpoint.
_WRITES_FILES = re.compile(r"Save|Write|MergeV2Checkpoints|Create\w*Writer|\w*ToTFRecord")


def require_runtime(options: Options) -> None:
    """Raise `FoldError` now, before any work, if the check cannot be made."""
    if find_spec("tensorflow") is None:
        raise FoldError("--check needs TensorFlow; install it with: pip install tensorflow")
    if options.feeds is not None:
        checking.read_feeds(options.feeds)


def compare(original: Path, folded: Path, reader: Reader) -> Check:
    """Raises `FoldError` on a mismatch. `reader` holds the folded graph."""
    nodes, options = reader.nodes.values(), reader.options
    judged = runnable(reader, folded)
    ops = {node.type for node in nodes} | reader.library.ops_called_by(n.source for n in nodes)
    obstacle = None if judged.fetches else "no output is a tensor; name one with --output"
    if writer := next(filter(_WRITES_FILES.match, sorted(ops)), None):
        obstacle = f"its {writer} node would write files; leave that out with --output"
    inputs = _inputs(reader)
    if options.feeds is not None:
        # The original's feeds will do.
        gone = {*reader.inputs.values, *reader.dropped}
        feeds = by_node(checking.read_feeds(options.feeds))
        options = replace(options, feeds={n: x for n, x in feeds.items() if n not in gone})
    return checking.compare(
        _Session(original, judged.fetches, reader.inputs.values),
        judged,
        options,
        inputs=inputs,
        original_inputs=[
            checking.Input(name, None, _dims(dims)) for name, dims in reader.inputs.pins.items()
        ],
        dtypes={v.dtype for node in nodes for v in node.results if v.dtype is not None},
        obstacle=obstacle,
    )


def runnable(reader: Reader, folded: Path) -> "_Session":
    return _Session(folded, [_tensor(value) for value in reader.fetched()])


def _tensor(value: Value) -> str:
    return f"{value.name}:{max(value.source.index_, 0)}"


def _inputs(reader: Reader) -> list[checking.Input]:
    inputs = []
    for name, node in reader.nodes.items():
        if node.type == "PlaceholderWithDefault" and reader.inputs.is_frozen(name):
            continue
        if node.type in _ops.INPUTS:
            is_unread = name in reader.links.sinks
            can_run_unfed = node.type == "PlaceholderWithDefault" or is_unread
        elif name in reader.inputs.fed:
            can_run_unfed = not node.ordered  # Otherwise it may wait for a queue.
        else:
            continue
        for value in (value for value in node.results if value.source.index_ != CONTROL):
            label = _tensor(value).removesuffix(":0")
            dims = _dims(value.shape)
            inputs.append(checking.Input(label, value.dtype, dims, has_default=can_run_unfed))
    return inputs


def _dims(shape: Sequence[object] | None) -> tuple[int | str, ...] | None:
    return None if shape is None else tuple(dim if isinstance(dim, int) else "" for dim in shape)


@dataclass(frozen=True)
class _Session(Runnable):
    """A GraphDef on the CPU. Every run is also fed `values`."""

    path: Path
    fetches: Sequence[str]
    values: Feed = field(default_factory=dict)

    def load(self, mode: Mode) -> Callable[[Feed], Outputs]:
        if mode is Mode.PERTURBED:
            raise NotImplementedError("rounding errors can be simulated only in an ONNX model")
        os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
        import tensorflow

        tf = tensorflow.compat.v1
        config = tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0})
        if mode is Mode.PLAIN:
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
        with tf.Graph().as_default() as graph:
            content = _files.load(self.path).SerializeToString()
            tf.import_graph_def(tf.GraphDef.FromString(content), name="")
        session = tf.Session(graph=graph, config=config)
        tensors = {name: graph.get_tensor_by_name(name) for name in self.fetches}
        tensors = {name: each for name, each in tensors.items() if each.dtype.is_numpy_compatible}

        def run(feed: Feed) -> Outputs:
            fed = {n if ":" in n else f"{n}:0": x for n, x in {**feed, **self.values}.items()}
            return {name: _array(each) for name, each in session.run(tensors, fed).items()}

        return run


def _array(result: Any) -> Any:
    return np.array(result, object) if isinstance(result, bytes) else np.asarray(result)
