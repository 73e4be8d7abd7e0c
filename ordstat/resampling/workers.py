"""Sharing work out so that the number of workers changes no digit."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from ordstat.errors import OptionError

_LOCK = threading.Lock()
_LIMITS: list[Any] = []
_thread_pools = cache(ThreadpoolController)  # finding the libraries is slow


def check_workers(n_jobs: int | None) -> None:
    if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
        raise OptionError(
            f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}."
        )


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
