"""Writes rotary.onnx, which turns queries by their positions with a com.example::RotaryTable."""

from pathlib import Path

import onnx

MODEL = """
<ir_version: 10, opset_import: ["": 18, "com.example": 1]>
rotary (float[batch, seq, 4] queries) => (float[batch, seq, 4] rotated) <int64 one = {1}> {
    shape = Shape(queries)
    length = Gather(shape, one)
    cos, sin = com.example.RotaryTable<dim = 4, base = 100.0>(length)
    front, back = Split<axis = -1, num_outputs = 2>(queries)
    negated = Neg(back)
    turned = Concat<axis = -1>(negated, front)
    along = Mul(queries, cos)
    across = Mul(turned, sin)
    rotated = Add(along, across)
}
"""

if __name__ == "__main__":
    onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("rotary.onnx"))
