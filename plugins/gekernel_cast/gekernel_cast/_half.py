"""float32 to float16 for large arrays, with SIMD and threads."""

import os
from collections import deque
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

# Below this, numpy is done before numkong is imported.
MIN_ELEMENTS = 2**16
# The least that is worth a thread.
_THREAD_ELEMENTS = 2**20
# Memory is the limit well before cores are.
_MAX_THREADS = 8


def to_float16(x: Array) -> Array:
    """`x.astype(np.float16)`, except that a signalling NaN may come out quiet."""
    from concurrent.futures import ThreadPoolExecutor

    try:
        import numkong
    except ImportError:  # It is a dependency only on the platforms where it has wheels.
        return x.astype(np.float16)
    # A transposed weight is converted in the order in which it lies in memory.
    order = sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]))
    source = np.require(x.transpose(order), requirements=("C", "A"))
    flat, result = source.reshape(-1), np.empty(x.size, np.float16)
    threads = max(1, min(_cores(), _MAX_THREADS, x.size // _THREAD_ELEMENTS))
    # Each thread takes the next block, so one that is slow to start holds up no other.
    starts = deque(range(0, x.size, _THREAD_ELEMENTS))

    def work() -> None:
        while True:
            try:
                start = starts.popleft()
            except IndexError:
                return
            block = slice(start, start + _THREAD_ELEMENTS)
            numkong.astype(flat[block], "float16", out=result[block])

    with ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(work) for _ in range(threads - 1)]
        work()
        for job in jobs:
            job.result()
    return result.reshape(source.shape).transpose(np.argsort(order))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
