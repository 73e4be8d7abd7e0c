"""Checks on the arguments of public functions and classes."""

import functools
import inspect
import math
import numbers
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, ParamSpec, TypeAlias, TypeVar

import numpy as np

from ordstat.errors import OptionError, listed, option, shown, suggestion
from ordstat.notes import Wording, in_shell

_P = ParamSpec("_P")
_R = TypeVar("_R")
_Class = TypeVar("_Class", bound=type[Any])

DEFAULT_SEED = 0
Better: TypeAlias = Literal["higher", "lower"]
"""The option ``better=``: which ranks are good."""
BETTER = ("higher", "lower")


def as_list(given: Any) -> list[Any]:
    """Make a list of an option that takes one value or several."""
    if getattr(given, "shape", None) == ():  # such an array cannot be iterated
        return [given[()]]
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    return list(given) if is_several else [given]


def check_names(owner: str, given: Iterable[str], known: Collection[str]) -> None:
    """Refuse any option that `owner` does not have."""
    for name in given:
        if name not in known:
            hint = suggestion(name, known)
            if name in ("strata", "fpc", "replicates", "lonely") and "survey" in known:
                hint = f" Write survey=ordstat.Survey(weights, {name}=...)."
            raise OptionError(
                f"{owner} has no option {shown(name)}.{hint} "
                f"Its options are: {listed(known, most=30) or 'none'}."
            )


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Answer a misspelt keyword with the nearest real one."""
    known = [name for name in inspect.signature(function).parameters if name != "self"]

    @functools.wraps(function)
    def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        owner = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
        check_names(f"{owner}()", kwargs, known)
        return function(*args, **kwargs)

    return call


def checked_init(cls: _Class) -> _Class:
    """Apply `checked` to a class's constructor."""
    cls.__init__ = checked(cls.__init__)
    return cls


def as_typed(name: str, value: object) -> str:
    """Write an option with any value, even one that it cannot take."""
    if not (name.isidentifier() or isinstance(name, Wording)):
        return f"{name}={shown(value)}"
    flag = in_shell(name if isinstance(name, Wording) else option(name))
    return Wording(f"{name}={shown(value)}", f"{flag} {shown(value)}")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OptionError(
            as_typed(name, value) + f" is not known.{suggestion(value, choices)} "
            f"Choose {listed(map(shown, choices), most=30, last='or')}."
        )


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{name} must be True or False, not {shown(value)}.")


def check_number(
    name: str,
    value: object,
    *,
    above: float = -math.inf,
    least: float = -math.inf,
    below: float = math.inf,
    most: float = math.inf,
) -> None:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if above < number < below and least <= number <= most:
            return
    bounds = {"above": above, "of at least": least, "below": below, "at most": most}
    wanted = " and ".join(f"{k} {v:g}" for k, v in bounds.items() if math.isfinite(v))
    raise OptionError(name + f" must be a finite number {wanted}, not {shown(value)}.")


def check_count(name: str, value: object, *, least: int) -> None:
    is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    if not is_whole or value < least:  # type: ignore[operator]
        raise OptionError(
            f"{name} must be a whole number of at least {least}, not {value!r}."
        )


def check_workers(n_jobs: int | None) -> None:
    if n_jobs is not None and (type(n_jobs) is not int or n_jobs == 0):
        raise OptionError(
            f"n_jobs must be a number of workers, or -1 for all, not {n_jobs!r}."
        )
