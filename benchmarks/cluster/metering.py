"""Counting what a process sends to a store and gets from it, and its peak memory."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from normdnn_keras.storage import paths

COUNTS: Counter[str] = Counter()


def start() -> None:
    def count(owner: type, method: str, measure: str, amount: Callable[..., float]) -> None:
        function = getattr(owner, method)

        def counted(*arguments: Any) -> Any:
            result = function(*arguments)
            COUNTS[measure] += amount(result, *arguments)
            return result

        setattr(owner, method, counted)

    store = paths.StorePath
    count(store, "_do", "calls", lambda *_: 1)
    count(store, "read", "MB read", lambda data, *_: len(data) / 1e6)
    count(paths._Reader, "read", "MB read", lambda data, *_: len(data) / 1e6)
    count(store, "download", "MB read", lambda _, __, target: target.stat().st_size / 1e6)
    count(store, "write_bytes", "MB written", lambda _, __, data: memoryview(data).nbytes / 1e6)


def peak_gigabytes(pid: int | str = "self") -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0


def result() -> dict[str, float]:
    return {**COUNTS, "peak GB": peak_gigabytes()}
