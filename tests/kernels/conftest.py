from functools import partial

import pytest
from kernels.kernel_calls import Calls


@pytest.fixture(scope="session")
def kernel(registry):
    """`kernel("Add")(a, b)` computes; `Calls` has the rest."""
    return partial(Calls, registry)
