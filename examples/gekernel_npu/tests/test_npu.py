import numpy as np
import pytest

from gekernel_core import OpDesc, discover
from gekernel_core.testing import Case, rule_checks
from gekernel_npu import npu

X = np.linspace(-3, 3, 24, dtype=np.float32).reshape(2, 3, 4) ** 3
SCALE, BIAS = np.float32([1, 2, 3, 4]), np.float32([0.5, 0, -1, 2])
GELU = OpDesc("Gelu", domain="com.npu")
LAYER_NORM = OpDesc("LayerNorm", domain="com.npu", attrs={"epsilon": 0.25})

# A case needs no expected outputs. The last has what the device gives, and tests the definition.
CASES = [
    Case(GELU, [X]),
    Case(LAYER_NORM, [X, SCALE, BIAS]),
    Case(GELU, [np.float32([-1, 0, 1])], [np.float32([-0.158655, 0, 0.841345])], atol=1e-6),
]


@pytest.mark.parametrize("check", rule_checks(npu, CASES))
def test_conformance(check):
    check()


def test_the_plugin_is_discovered():
    assert discover(only=["npu"]).groups() == ["npu"]
