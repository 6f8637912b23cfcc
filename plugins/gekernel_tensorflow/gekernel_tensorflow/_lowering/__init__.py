"""TensorFlow's ops in terms of `ge` ops. This is where the differences in meaning are absorbed."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from gekernel_core.folding import Evaluator, Node, Value
from gekernel_tensorflow._lowering import _arithmetic, _arrays

Lowering: TypeAlias = Callable[[Node, Evaluator], Value | Sequence[Value]]

LOWERINGS: dict[str, Lowering] = {**_arithmetic.TABLE, **_arrays.TABLE}
