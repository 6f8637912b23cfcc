from math import cos, sin

import numpy as np
import pytest

from gekernel_core import OpDesc, Status, Tensor, discover
from gekernel_core.testing import Case, kernel_checks
from gekernel_rotary import RotaryTable


def op(**attrs):
    return OpDesc("RotaryTable", domain="com.example", version=1, attrs=attrs)


ANGLES = [[0, 0, 0, 0], [1, 0.01, 1, 0.01], [2, 0.02, 2, 0.02]]
TABLES = [np.float32([list(map(wave, row)) for row in ANGLES]) for wave in (cos, sin)]
CASES = [
    Case(op(dim=4), [3], TABLES, rtol=1e-6),
    Case(op(dim=4), [0], [np.empty((0, 4), np.float32)] * 2),
    Case(op(dim=4), [-1], Status.NOT_CHANGED),
    Case(op(dim=4), [2**40], Status.NOT_CHANGED),
    Case(op(dim=3), [3], Status.PARAM_INVALID),
    Case(op(dim=4, base=0.0), [3], Status.PARAM_INVALID),
]


@pytest.mark.parametrize("check", kernel_checks(RotaryTable(), CASES))
def test_conformance(check):
    check()


def test_the_installed_kernel_keeps_the_phase_of_late_positions():
    _, sines = discover(only=["rotary"]).compute(op(dim=4), [Tensor(131_072)]).unwrap()
    assert sines.array[-1, 1] == pytest.approx(sin(1310.71), abs=1e-7)
