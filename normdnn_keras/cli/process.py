"""Settings of the whole process, which a command may change and a library must not."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


@contextmanager
def tuned_for_arrays() -> Iterator[None]:
    """Spares the work that Python's and glibc's defaults add to a program of large arrays.

    glibc would return each block's arrays to the system, and fault them in again for the next.
    The garbage collector would walk TensorFlow's objects all through its import, and at exit.
    """
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    mallopt(_M_TOP_PAD, 64 << 20)
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.freeze()
