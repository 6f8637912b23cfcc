from functools import partial

import pytest

import gekernel_core as core


@pytest.fixture
def fold(registry):
    return partial(core.fold, registry=registry)
