"""For each earlier format, the change that takes its document to the next."""

from collections.abc import Callable
from typing import Any

_NONE_EXCLUDED: dict[str, Any] = {"excluded": {"tuple": []}}
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    # The model must go on choosing its rows as it did, or they would not be its own.
    "Formula": {"needs_every_column": True},
    "Factor": _NONE_EXCLUDED,
    "WithContrast": _NONE_EXCLUDED,
}


def _from_1(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_from_1, value))
    if not isinstance(value, dict):
        return value
    parts = {tag: _from_1(content) for tag, content in value.items()}
    for tag in parts.keys() & _ADDED_IN_2.keys():
        parts[tag] |= _ADDED_IN_2[tag]
    return parts


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_1}
