"""Work on threads, which Arrow and NumPy let run at once."""

import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def on_all_cores(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The results in order, or the first item's error."""
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(function, items))


def overlapped(function: Callable[[T], R], items: Iterable[T], threads: int = 8) -> list[R]:
    """The same for work that may wait for a network."""
    pool = ThreadPoolExecutor(max(threads, len(os.sched_getaffinity(0))))
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterator[T]) -> Generator[T]:
    """The same items, none of which may be None. Each is made while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
