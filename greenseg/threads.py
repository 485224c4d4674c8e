"""Ordered parallel maps on this process's threads."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
_MAX_THREAD_COUNT = 1024


def count_usable_cores() -> int:
    """Counts the cores that this process may use, which a container can limit."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_ordered(
    function: Callable[[Any], T], items: Iterable[Any], max_in_flight: int | Callable[[], int]
) -> Iterator[T]:
    """Works like `map`, with at most `max_in_flight` items running or results buffered.

    A callable `max_in_flight` is evaluated again for each item.
    """
    if max_in_flight == 1:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    executor = ThreadPoolExecutor(_MAX_THREAD_COUNT if callable(max_in_flight) else max_in_flight)
    pending: deque[Future[T]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            while len(pending) > (
                max_in_flight() - 1 if callable(max_in_flight) else max_in_flight
            ):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def map_parallel(function: Callable[[int], T], count: int) -> Iterator[T]:
    """Yields `function(0)` to `function(count - 1)` in order, computed on all usable cores."""
    return map_ordered(function, range(count), count_usable_cores())
