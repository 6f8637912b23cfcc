"""Makes, fetches and counts models: python -m benchmarks.models COMMAND ARGUMENT..."""

import json
import shutil
import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from onnx import GraphProto, NodeProto, TensorProto, helper

_PUBLISHED = {
    "MiniLM": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "piper": ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "Kokoro": ("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}
_TOKENS = np.arange(1000, 1064).reshape(1, -1)
# Without a real voice, Kokoro amplifies rounding so much that no comparison means anything.
_INPUTS = {
    "MiniLM": {
        "input_ids": _TOKENS,
        "attention_mask": np.ones_like(_TOKENS),
        "token_type_ids": np.zeros_like(_TOKENS),
    },
    "piper": {
        "input": np.arange(10, 30).reshape(1, -1),
        "input_lengths": np.array([20]),
        "scales": np.array([0, 1, 0], np.float32),  # No noise, so that two runs agree.
    },
}
_SIDE = 4096  # A square of float32 this wide is 64 MiB.
_LAYERS = 48
_LAYER_BOUNDS = ("layers.1/", "/model/norm/")
_SWAP_DIMS = """
    shape{n} = Shape(x{n})
    first{n} = Gather(shape{n}, zero)
    second{n} = Gather(shape{n}, one)
    more{n} = Add(second{n}, one)
    same{n} = Sub(more{n}, one)
    rows{n} = Unsqueeze(same{n}, front)
    columns{n} = Unsqueeze(first{n}, front)
    target{n} = Concat<axis = 0>(rows{n}, columns{n})
    swapped{n} = Reshape(x{n}, target{n})
    x{next} = Sin(swapped{n})"""


def fetch(name: str, target: str) -> None:
    """A copy, because some tools refuse the symbolic links of the hub's cache."""
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(*_PUBLISHED[name]), target)
    if name in _INPUTS:
        np.savez(Path(target).with_suffix(".npz"), **_INPUTS[name])


def chain(nodes: str, target: str) -> None:
    """Blocks of ten nodes, each of which can be folded only once the one before it is."""
    blocks = int(nodes) // 10
    graph = onnx.parser.parse_graph(f"""
        chain (float[2, 3] x0) => (float[?, ?] x{blocks})
        <int64 zero = {{0}}, int64 one = {{1}}, int64[1] front = {{0}}> {{
            {"".join(_SWAP_DIMS.format(n=n, next=n + 1) for n in range(blocks))}
        }}""")
    _save(graph, target)


def llama(layers: str, target: str) -> None:
    """The exported Llama, with more copies of its last layer. Each has its weights and cache."""
    model = onnx.load(Path(__file__).with_name("exports") / "llama_kvcache_ts17_dyn.onnx")
    graph, names = model.graph, [node.name for node in model.graph.node]
    first, end = (next(i for i, n in enumerate(names) if mark in n) for mark in _LAYER_BOUNDS)
    layer, head = deepcopy(graph.node[first:end]), deepcopy(graph.node[end:])
    fields = (graph.initializer, graph.input, graph.output)
    parts = [(field, deepcopy(each)) for field in fields for each in field if ".1." in each.name]
    own = {each.name for _, each in parts} | {name for node in layer for name in node.output}
    entering, leaving = layer[0].input[0], head[0].input[0]
    random, hidden = np.random.default_rng(0), leaving
    del graph.node[end:]
    for number in range(2, int(layers)):
        renamed = {name: f"{name}@{number}" for name in own} | {entering: hidden}
        graph.node.extend(_renamed(node, renamed, f"@{number}") for node in layer)
        for field, each in parts:
            field.append(each)
            field[-1].name = renamed[each.name]
            if isinstance(each, TensorProto):  # Equal weights would merge.
                field[-1].raw_data = (random.random(each.dims, np.float32) / 64).tobytes()
        hidden = renamed[leaving]
    graph.node.extend(_renamed(node, {leaving: hidden}, "") for node in head)
    onnx.save(model, target)


def _renamed(node: NodeProto, names: dict[str, str], suffix: str) -> NodeProto:
    copy = deepcopy(node)
    copy.name += suffix
    for ports in (copy.input, copy.output):
        ports[:] = [names.get(name, name) for name in ports]
    return copy


def weights(target: str) -> None:
    """3 GiB of external weights, every eighth of which is transposed."""
    data = Path(target).with_suffix(".data")
    random = np.random.default_rng(0)
    nodes: list[NodeProto] = []
    tensors = []
    with data.open("wb") as file:
        for layer in range(_LAYERS):
            name = f"w{layer}"
            tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[_SIDE, _SIDE])
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": data.name, "offset": file.tell()}
            place["length"] = file.write(random.random((_SIDE, _SIDE), np.float32).data)
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            tensors.append(tensor)
            if layer % 8 == 0:
                nodes.append(helper.make_node("Transpose", [name], [name := f"t{layer}"]))
            nodes.append(helper.make_node("MatMul", [f"x{layer}", name], [f"x{layer + 1}"]))
    first, last = (
        helper.make_tensor_value_info(f"x{layer}", TensorProto.FLOAT, [1, _SIDE])
        for layer in (0, _LAYERS)
    )
    _save(helper.make_graph(nodes, "weights", [first], [last], tensors), target)


def count(path: str) -> None:
    """Print the number of nodes other than Constant, with a call counted as its function."""
    model = onnx.load(path, load_external_data=False)
    bodies = {(each.domain, each.name, each.overload): each.node for each in model.functions}
    pending, total = list(model.graph.node), 0
    while pending:
        node = pending.pop()
        body = bodies.get((node.domain, node.op_type, node.overload))
        total += body is None and node.op_type != "Constant"
        pending += body or [inner for a in node.attribute for inner in a.g.node]
    print(json.dumps(total))


def is_dynamic(path: str) -> None:
    """Print whether an input has a dim that is not a number."""
    inputs = onnx.load(path, load_external_data=False).graph.input
    dims = [dim for port in inputs for dim in port.type.tensor_type.shape.dim]
    print(json.dumps(not all(dim.dim_value for dim in dims)))


def pins(path: str) -> None:
    """Print the values of --input-shape that pin the inputs to the arrays beside the model."""
    arrays = np.load(Path(path).with_suffix(".npz"))
    print(json.dumps([f"{name}={list(array.shape)}" for name, array in arrays.items()]))


def _save(graph: GraphProto, target: str) -> None:
    model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
    Path(target).write_bytes(model.SerializeToString())


if __name__ == "__main__":
    command, *arguments = sys.argv[1:]
    globals()[command](*arguments)
