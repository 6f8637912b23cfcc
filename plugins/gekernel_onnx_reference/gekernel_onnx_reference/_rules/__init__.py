"""For each op, what the library may be asked and at what cost.

A rule declines what the library gets wrong and what ONNX leaves to the runtime, and restates an
old form of the op in the form that the library knows.
"""

from gekernel_onnx_reference._rules import _arithmetic, _data, _layers, _ml, _sampling, _windows

RULES = _arithmetic.RULES | _data.RULES | _layers.RULES | _sampling.RULES | _windows.RULES
RULES |= _ml.RULES
