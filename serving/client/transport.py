"""What the client needs from a protocol."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa


class Metadata(NamedTuple):
    """A served version and its SignatureDefs by name."""

    version: int
    signatures: Mapping[str, Any]


class Reply(NamedTuple):
    """The chosen outputs, and the version that gave it where the protocol tells."""

    values: np.ndarray
    version: int | None


class Transport(Protocol):
    """One attempt at each call. A failure is a `ServingError`.

    A blocking transport has the same coroutines, which then never suspend.
    """

    async def metadata(self, timeout: float) -> Metadata: ...

    async def predict(
        self,
        signature: str,
        inputs: Mapping[str, pa.Array],
        output: str | tuple[str, ...],
        timeout: float,
    ) -> Reply: ...

    async def close(self) -> None: ...
