"""A model with a custom op on a constant, beside a standard op that folds without it."""

from pathlib import Path

import onnx
from onnx import numpy_helper

from support.folded import parse

TEXT = """
g (float[2] x) => (float[2] y) <float[2] c = {1, 2}, float[2] a> {
    [custom] a = com.acme.Op(c)
    b = Neg(c)
    y = Sum(x, a, b)
}
"""


def save_custom_model(path="model.onnx", *, node="custom", op="Op"):
    model = parse(TEXT, domains=["com.acme"])
    model.graph.node[0].name, model.graph.node[0].op_type = node, op
    Path(path).write_bytes(model.SerializeToString())


def save_expanded_scale(path):
    """A model that loses its Shape and Expand only if symbolic dims flow through Scale."""
    text = """g (float[B, S, 3] x) => (float[B, S, 3] y) {
        scaled = com.acme.Scale<factor = 2.5>(x)  shape = Shape(x)  y = Expand(scaled, shape) }"""
    Path(path).write_bytes(parse(text, domains=["com.acme"]).SerializeToString())


def op_types(path):
    return [node.op_type for node in onnx.load(path).graph.node]


def constants(path):
    return {t.name: numpy_helper.to_array(t).tolist() for t in onnx.load(path).graph.initializer}
