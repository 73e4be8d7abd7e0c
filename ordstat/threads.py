"""Sharing work among threads, so that their number changes no digit."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 8  # more would only wait for memory and for Python's lock
_CELLS_WORTH_THREADS = 2_000_000
_LOCK = threading.Lock()
_LIMITS: list[Any] = []
_thread_pools = cache(ThreadpoolController)  # finding the libraries is slow


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so the last thread lifts it."""
    with _LOCK:
        limit = None if _LIMITS else _thread_pools().limit(limits=1, user_api="blas")
        _LIMITS.append(limit)
    try:
        yield
    finally:
        with _LOCK:
            if limit := _LIMITS.pop():
                limit.restore_original_limits()


def in_threads(
    work: Callable[[_Item], _Result], items: Sequence[_Item], cells: int
) -> list[_Result]:
    """For work on so many `cells` in all. It takes the threads that BLAS may have.

    So it obeys ``OMP_NUM_THREADS``, and stays in one thread inside a worker.
    """
    count = 1
    if cells >= _CELLS_WORTH_THREADS:
        pools = _thread_pools().select(user_api="blas").info()
        allowed = min((pool["num_threads"] for pool in pools), default=1)
        count = min(allowed, len(items), _MOST_THREADS)
    if count <= 1:
        return list(map(work, items))
    with one_blas_thread(), ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, items))
