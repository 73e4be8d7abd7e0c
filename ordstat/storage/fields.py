"""Checking the fields of a record from a file against the annotations of its class."""

import functools
import numbers
from collections.abc import Mapping, Sequence, Set
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from ordstat.storage.records import RECORDS

_CLASSES = {kind.__name__: kind for kind, _ in RECORDS.values()}
# JSON does not keep these apart, and the code does not need it to.
_NUMBERS: dict[Any, type] = {
    float: numbers.Real,
    int: numbers.Integral,
    bool: numbers.Integral,
}


def check_fields(tag: str, values: Mapping[str, Any]) -> None:
    for name, annotation in _annotations(tag).items():
        if name in values and not _conforms(values[name], annotation):
            raise ValueError(f"the {name} of its {tag} has the wrong type")


@functools.cache
def _annotations(tag: str) -> dict[str, Any]:
    kind = RECORDS[tag][0]
    # Such a class takes a user's options, and checks them itself.
    if hasattr(kind, "__post_init__"):
        return {}
    return get_type_hints(kind, localns=_CLASSES)


def _conforms(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is Any or getattr(annotation, "_is_protocol", False):
        return True
    if origin is None:
        return isinstance(value, _NUMBERS.get(annotation, annotation))
    if origin in (Union, UnionType):
        return any(_conforms(value, part) for part in parts)
    if origin is Literal:
        return isinstance(value, str) and value in parts
    if origin.__name__ in ("ndarray", "NDArray"):
        return isinstance(value, np.ndarray) and value.dtype.kind in _kinds(parts[-1])
    if issubclass(origin, Mapping):
        return isinstance(value, Mapping) and all(
            _conforms(key, parts[0]) and _conforms(each, parts[1])
            for key, each in value.items()
        )
    if not isinstance(value, Sequence | Set) or isinstance(value, str):
        return False
    if origin is tuple and parts[-1] is not ...:
        return len(value) == len(parts) and all(map(_conforms, value, parts))
    return all(_conforms(each, parts[0]) for each in value)


def _kinds(element: Any) -> str:
    """NumPy's codes for the arrays that may stand where this type of element is named."""
    if get_origin(element) is np.dtype:  # as NumPy before 2.5 spells it
        element = get_args(element)[0]
    element = get_origin(element) or element
    if issubclass(element, np.bool_):
        return "b"
    return "iu" if issubclass(element, np.integer) else "fiu"
