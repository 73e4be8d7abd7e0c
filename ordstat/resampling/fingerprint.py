"""A digest that is the same in every process, and changes when a result could.

Pickles will not do: they name an importable function without its code, and they
give a script's own classes a random identifier.
"""

import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ordstat.closures import globals_of, modules_imported_by

_INSTALLED = tuple(
    {sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")}
)
_BOOKKEEPING = (
    "__dict__",
    "__weakref__",
    "_abc_impl",
    "__slotnames__",
    "__firstlineno__",
)


def fingerprint(value: object) -> str:
    digest = hashlib.sha256()
    for piece in _pieces(value, {}):
        digest.update(len(piece).to_bytes(8) + piece)
    return digest.hexdigest()[:40]


def _pieces(value: Any, entered: dict[int, Any]) -> Iterator[bytes]:
    """`entered` holds the containers being read, and all the code read so far."""
    yield type(value).__qualname__.encode()
    is_code = isinstance(value, types.ModuleType | type | types.FunctionType)
    if value is None or isinstance(
        value, str | bytes | int | float | complex | np.generic
    ):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype}{value.shape}".encode()
        yield value.tobytes()
    elif id(value) in entered:
        yield str(list(entered).index(id(value))).encode()
    else:
        entered[id(value)] = value
        parts = _definition(value) if is_code else _parts(value)
        yield str(len(parts)).encode()
        for part in parts:
            yield from _pieces(part, entered)
        if not is_code:
            del entered[id(value)]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, pd.DataFrame):
        return [column for _, column in value.items()]
    if isinstance(value, pd.Series):
        is_plain = isinstance(value.dtype, np.dtype)
        codes, distinct = (value.to_numpy(), ()) if is_plain else pd.factorize(value)
        order = list(value.cat.categories) if value.dtype == "category" else None
        return [
            value.name,
            str(value.dtype),
            codes,
            list(map(repr, distinct)),
            repr(order),
        ]
    if isinstance(value, np.ndarray):
        return [value.shape, *value.ravel()]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(map(fingerprint, value))
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, property | staticmethod | classmethod | types.MethodType):
        return [getattr(value, name, None) for name in ("fget", "__func__", "__self__")]
    if hasattr(type(value), "cache_info"):
        return [value.__wrapped__]
    try:
        recipe = value.__reduce_ex__(4)
    except TypeError:
        return [repr(value)]  # holds an address, so at worst a round is run again
    return (
        [list(p) if isinstance(p, Iterator) else p for p in recipe]
        if isinstance(recipe, tuple)
        else [recipe]
    )


def _definition(value: Any) -> list[Any]:
    """A library's name and version, or the user's own code."""
    is_module = isinstance(value, types.ModuleType)
    module = value.__name__ if is_module else value.__module__ or ""
    package = module.partition(".")[0]
    file = getattr(sys.modules.get(module), "__file__", None)
    is_library = package in ("ordstat", *sys.builtin_module_names) or (
        file or ""
    ).startswith(_INSTALLED)
    name = getattr(value, "__qualname__", module)
    closure = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    if is_library:
        return [
            module,
            name,
            getattr(sys.modules.get(package), "__version__", None),
            closure,
        ]
    if is_module:
        return [name, {k: v for k, v in vars(value).items() if not k.startswith("__")}]
    if isinstance(value, type):
        return [
            name,
            value.__bases__,
            {k: v for k, v in vars(value).items() if _is_own(k)},
        ]
    return [
        value.__code__,
        value.__defaults__,
        value.__kwdefaults__,
        closure,
        globals_of(value),
        modules_imported_by(value.__code__),
    ]


def _is_own(attribute: str) -> bool:
    is_generated = attribute.startswith("set_") and attribute.endswith("_request")
    return attribute not in _BOOKKEEPING and not is_generated
