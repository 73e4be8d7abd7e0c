"""Which functions a stored formula may call without the user's trust."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import patsy

from ordstat.formula.syntax import Node
from ordstat.formula.vocabulary import FUNCTIONS, OBJECTS
from ordstat.storage.saved import LeftOut

# None of these takes a function, a file name or code.
_UFUNCS = {
    name: value for name, value in vars(np).items() if isinstance(value, np.ufunc)
}
_PATSY = (
    "Treatment",
    "Sum",
    "Poly",
    "Helmert",
    "Diff",
    "cr",
    "cc",
    "te",
    "ContrastMatrix",
)
_BY_MODULE = {
    "numpy": {
        *_UFUNCS,
        "where",
        "clip",
        "round",
        "mean",
        "median",
        "std",
        "array",
        "pi",
        "e",
        "inf",
    },
    "math": {"pi", "e", "inf", "log", "exp", "sqrt"},
    "patsy": set(_PATSY),
}
_OF_COLUMNS = {
    *(
        "abs",
        "astype",
        "between",
        "clip",
        "isin",
        "round",
        "mean",
        "median",
        "std",
        "min",
        "max",
    ),
    *(
        f"dt.{name}"
        for name in (
            "year",
            "quarter",
            "month",
            "day",
            "dayofweek",
            "dayofyear",
            "hour",
            "days",
        )
    ),
    *(
        f"str.{name}"
        for name in ("lower", "upper", "strip", "len", "startswith", "endswith")
    ),
    "cat.codes",
}
KNOWN_OBJECTS: dict[str, Any] = {
    **{
        name: value
        for name, value in OBJECTS.items()
        if not isinstance(value, float | bool)
    },
    **{f"np.{name}": value for name, value in _UFUNCS.items()},
    **{
        f"{n} state": OBJECTS[n].__patsy_stateful_transform__
        for n in ("cr", "cc", "te")
    },
    "math": math,
    "patsy": patsy,
}
_NAMES = {id(value): name for name, value in reversed(KNOWN_OBJECTS.items())}


def known_name(value: object) -> str | None:
    return _NAMES.get(id(value))


def unknown_calls(node: Node, captured: Mapping[str, Any]) -> Iterator[str]:
    """Whatever in a formula's variable is not known to be harmless."""
    if node.kind == "attribute":
        (owner,), path = node.children, ".".join(node.value)
        if owner.kind == "column":
            allowed = _OF_COLUMNS
        else:
            source = {"external": captured, "builtin": OBJECTS}.get(owner.kind, {})
            module = source.get(owner.value) if source else None
            allowed = _BY_MODULE.get(getattr(module, "__name__", ""), set())
        if path not in allowed:
            yield f"{owner.value or '...'}.{path}"
        return
    is_unknown = {
        "builtin": lambda: node.value not in FUNCTIONS and node.value not in OBJECTS,
        "external": lambda: isinstance(captured.get(node.value, LeftOut()), LeftOut),
        "call": lambda: (
            node.children[0].kind not in ("builtin", "external", "attribute")
        ),
    }.get(node.kind, bool)()
    if is_unknown:
        yield str(node.value or "a computed function")
    for child in node.children:
        yield from unknown_calls(child, captured)
