"""The progress bar, which appears only once work has proved slow."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

_T = TypeVar("_T")
QUIET_SECONDS = 2.0


def with_progress(items: Iterable[_T], total: int, description: str) -> Iterable[_T]:
    return tqdm(
        items, description, total, leave=False, delay=QUIET_SECONDS, unit="round"
    )
