"""Refusing work that is too large, for the memory or for dense algebra, before it starts."""

import contextlib
from pathlib import Path

from ordstat.errors import LimitError, counted

MANY_RANKS = 50
"""An outcome with more ranks is taken to be continuous."""
MAX_RANKS = 100
MAX_PARAMETERS = 2_000
# Fitting holds about this many copies of its largest array at once.
_WORKING_COPIES = 4
_ALWAYS_FITS = 64e6
# psutil reports the machine's memory even inside a container.
_CONTAINER_LIMITS = (
    "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes",
)


def memory_limit() -> float:
    """Return the bytes this process may use: the least of machine, container and ulimit."""
    import psutil

    limits = [psutil.virtual_memory().total]
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def check_memory(rows: int, columns: int, what: str, remedy: str) -> None:
    needed = 8.0 * rows * columns * _WORKING_COPIES
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise LimitError(
            f"{what} would have {rows:,} rows and {columns:,} columns and need "
            f"about {needed / 1e9:,.1f} GB of memory; there are "
            f"{limit / 1e9:,.1f} GB. " + remedy
        )


def check_size(n_parameters: int, what: str) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise LimitError(
            f"{what} would need {n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. "
            "Use fewer terms, or bin the response with equal_frequency()."
        )


def check_limits(title: str, n_ranks: int, n_parameters: int = 0) -> None:
    if n_ranks > MAX_RANKS or n_parameters > MAX_PARAMETERS:
        size = counted(n_parameters, "parameter")
        if n_ranks > MAX_RANKS:
            size = counted(n_ranks, "rank")
        raise LimitError(
            f"{title} takes at most {MAX_RANKS} ranks and {MAX_PARAMETERS:,} parameters, "
            f"not {size}. Use fewer terms, or bin the response with equal_frequency()."
        )
