"""float32 to float16 for large arrays, with SIMD and threads."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]

# Below this, numpy is done before numkong is imported.
MIN_ELEMENTS = 2**16
# The least that is worth a thread, or worth keeping memory for.
_THREAD_ELEMENTS = 2**20
# Memory is the limit well before cores are.
_MAX_THREADS = 8
_MAX_SPARE_BYTES = 2**27
_AVX512 = ("skylake", "icelake", "genoa", "sapphire", "turin")

# The memory of the last large result that was let go. Faulting in fresh pages takes half as long
# as the conversion itself, and a model's weights come one after another in a few sizes.
_spare: deque[Array] = deque(maxlen=1)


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
    flat, result = source.reshape(-1), _allocate(x.size)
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

    with _without_avx512(), ThreadPoolExecutor(threads) as pool:
        jobs = [pool.submit(work) for _ in range(threads - 1)]
        work()
        for job in jobs:
            job.result()
    return result.reshape(source.shape).transpose(np.argsort(order))


@contextmanager
def _without_avx512() -> Iterator[None]:
    """Have numkong use AVX2: on some Zen CPUs its AVX-512 loop reads memory at half the speed.

    The choice holds for the whole process, so it is made only while no other thread can see it.
    """
    import numkong

    enabled = numkong.get_capabilities() if threading.active_count() == 1 else {}
    families = [name for name in _AVX512 if enabled.get(name) and enabled.get("haswell")]
    try:
        for name in families:
            numkong.disable_capability(name)
        yield
    finally:
        for name in families:
            numkong.enable_capability(name)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _allocate(count: int) -> Array:
    """An uninitialised float16 vector, in memory that no living array refers to."""
    if not _THREAD_ELEMENTS <= count <= _MAX_SPARE_BYTES // 2:
        return np.empty(count, np.float16)
    try:
        memory = _spare.pop()
    except IndexError:
        memory = None
    if memory is None or memory.size != count:
        memory = np.empty(count, np.float16)
    # numpy makes every view refer to the last array in its chain of bases. The memoryview ends
    # that chain at `lease`, which therefore lives exactly as long as any view of the result.
    lease = np.frombuffer(memory.data, np.float16)
    weakref.finalize(lease, _spare.append, memory)
    return lease
