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
_UFUNCS = {name: each for name, each in vars(np).items() if isinstance(each, np.ufunc)}
_BY_MODULE = {
    "numpy": " ".join(_UFUNCS) + " where clip round mean median std array pi e inf",
    "math": "pi e inf log exp sqrt",
    "patsy": "Treatment Sum Poly Helmert Diff cr cc te ContrastMatrix",
}
_OF_COLUMNS = (
    "abs astype between clip isin round mean median std min max cat.codes "
    "dt.year dt.quarter dt.month dt.day dt.dayofweek dt.dayofyear dt.hour dt.days "
    "str.lower str.upper str.strip str.len str.startswith str.endswith"
)
_STATEFUL = ("cr", "cc", "te")
KNOWN_OBJECTS: dict[str, Any] = {
    **{name: v for name, v in OBJECTS.items() if not isinstance(v, float | bool)},
    **{f"np.{name}": value for name, value in _UFUNCS.items()},
    **{f"{n} state": OBJECTS[n].__patsy_stateful_transform__ for n in _STATEFUL},
    "math": math,
    "patsy": patsy,
}
_NAMES = {id(value): name for name, value in reversed(KNOWN_OBJECTS.items())}


def known_name(value: object) -> str | None:
    return _NAMES.get(id(value))


def unknown_calls(node: Node, captured: Mapping[str, Any]) -> Iterator[str]:
    """Yield each name in a formula's variable that is not known to be harmless."""
    if node.kind == "attribute":
        (owner,), path = node.children, ".".join(node.value)
        if owner.kind == "column":
            allowed = _OF_COLUMNS
        else:
            source = {"external": captured, "builtin": OBJECTS}.get(owner.kind, {})
            module = source.get(owner.value) if source else None
            allowed = _BY_MODULE.get(getattr(module, "__name__", ""), "")
        if path not in allowed.split():
            yield f"{owner.value or '...'}.{path}"
        return
    is_unknown = False
    if node.kind == "builtin":
        is_unknown = node.value not in FUNCTIONS and node.value not in OBJECTS
    elif node.kind == "external":
        is_unknown = isinstance(captured.get(node.value, LeftOut()), LeftOut)
    elif node.kind == "call":
        is_unknown = node.children[0].kind not in ("builtin", "external", "attribute")
    if is_unknown:
        yield str(node.value or "a computed function")
    for child in node.children:
        yield from unknown_calls(child, captured)
