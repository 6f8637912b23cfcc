"""Recorded cases: TensorFlow's answers, and the answers chosen where runtimes differ."""

import json
from pathlib import Path

import numpy as np
import pytest

from gekernel_core import Format, OpDesc, Tensor, TensorDesc

FILES = sorted((Path(__file__).parents[1] / "data" / "vectors").glob("*.jsonl"))
CASES = [json.loads(line) for file in FILES for line in file.read_text().splitlines()]


def described(port):
    dims = port["shape"]
    shape = None if dims in (None, [-2]) else [None if dim == -1 else dim for dim in dims]
    return TensorDesc(port["dtype"], shape, Format[port.get("format", "ND")])


def valued(port):
    desc = described(port)
    elements = [float(e) if isinstance(e, str) else e for e in port["data"]]
    return Tensor(np.array(elements, desc.dtype).reshape(desc.shape), desc.format)


def test_there_are_cases():
    assert len(CASES) > 300


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_vector(registry, case):
    op = OpDesc(
        case["op"],
        attrs=case["attrs"],
        inputs=map(described, case["inputs"]),
        outputs=map(described, case["output_descs"]),
    )
    if "compute_from_descs" in registry.find(op.type).overloads:
        result = registry.compute_from_descs(op)
    else:
        result = registry.compute(op, [valued(port) for port in case["inputs"]])
    assert result.status.name == case["status"], result.reason
    for output, port in zip(result.outputs, case["outputs"], strict=True):
        got, wanted = output.array, valued(port).array
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind in "biu":
            assert got.tolist() == wanted.tolist()
        else:
            np.testing.assert_allclose(got.astype(float), wanted.astype(float), case.get("rtol", 0))
