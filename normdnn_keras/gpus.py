"""Seeing to it that TensorFlow finds the GPUs, and saying so when it does not."""

import ctypes
import logging
import os
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path

logger = logging.getLogger(__name__)

_DEVICES = Path("/dev")


@cache
def load_cuda() -> None:
    """Call it before TensorFlow's first operation.

    TensorFlow 2.21 looks in the folder of each of NVIDIA's wheels but cuSOLVER's, and without that
    library it skips every GPU. One that is already loaded is found by its name.
    """
    spec = find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in Path(folder).glob("cusolver/lib/libcusolver.so.*"):
            with suppress(OSError):
                ctypes.CDLL(str(path))


def report(used: int) -> None:
    """Says what trains, given how many GPUs TensorFlow has."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if used:
        logger.info("Training on %d GPU%s", used, "s" * (used > 1))
    elif any(_DEVICES.glob("nvidia[0-9]*")) and not is_hidden:
        logger.warning(
            "THE GPU IS NOT USED: this machine has one, but TensorFlow cannot use it, and training "
            "runs on the CPU. Install normdnn-keras[gpu] and NVIDIA's driver. --debug shows "
            "TensorFlow's reason, and CUDA_VISIBLE_DEVICES=-1 chooses the CPU."
        )
    else:
        logger.info("Training on the CPU, with %d cores", len(os.sched_getaffinity(0)))
