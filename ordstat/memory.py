"""Refusing work that cannot fit in memory, before it starts."""

import contextlib
from pathlib import Path

from ordstat.errors import LimitError

# Fitting holds about this many copies of its largest array at once.
WORKING_COPIES = 4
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
    needed = 8.0 * rows * columns * WORKING_COPIES
    if needed > _ALWAYS_FITS and needed > (limit := memory_limit()):
        raise LimitError(
            f"{what} would have {rows:,} rows and {columns:,} columns and need about "
            f"{needed / 1e9:,.1f} GB of memory; there are {limit / 1e9:,.1f} GB. "
            f"{remedy}"
        )
