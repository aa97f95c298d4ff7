"""Telling a passing fault from a mistake, and trying again after one."""

import errno
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from normdnn_keras.errors import NormDNNError

logger = logging.getLogger(__name__)

T = TypeVar("T")

PAUSES = (0.5, 2.0, 6.0)
"""The seconds before each further attempt."""


class StoreFault(NormDNNError):
    """A store did not answer, or failed for a reason of its own."""


def is_passing(error: BaseException | None) -> bool:
    """Whether the error, or the one that it explains, may not happen again."""
    if isinstance(error, StoreFault | ConnectionError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno in (errno.EIO, errno.ESTALE):
        return True
    return error is not None and is_passing(error.__context__)


def retried(attempt: Callable[[], T]) -> T:
    """The result of the first attempt without a passing fault."""
    for pause in PAUSES:
        try:
            return attempt()
        except (NormDNNError, OSError) as error:
            if not is_passing(error):
                raise
            logger.debug("Trying again after: %s", error)
        time.sleep(pause)
    return attempt()
