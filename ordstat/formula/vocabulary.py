"""The names that every formula knows, and those it refuses."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import special

from ordstat.arrays import Floats
from ordstat.data.weights import weighted_mean, weighted_quantiles, weighted_variance
from ordstat.formula.factors import Cut, Factor, Relevel, WithContrast
from ordstat.formula.splines import BSpline, NaturalSpline
from ordstat.formula.transforms import (
    Center,
    Poly,
    Scale,
    Standardize,
    training_numbers,
)


@dataclass(frozen=True)
class Statistic:
    """A summary of a column, such as ``mean(x)``, fixed at its training value."""

    compute: Callable[..., Any]

    def __call__(
        self, weights: Floats, x: Any, *args: Any, na_rm: bool = True, **options: Any
    ) -> Any:
        return self.compute(*training_numbers(x, weights), *args, **options)


def as_numbers(x: Any) -> Any:
    """An operand for arithmetic, where True counts as 1."""
    if isinstance(x, pd.DataFrame):
        return x
    if isinstance(x, pd.Series):
        if x.dtype.kind in "fbmM":
            return x.astype(float) if x.dtype.kind == "b" else x
        raise ValueError(
            f"{x.name or 'an operand'} is not numeric. Convert it to numbers"
        )
    if isinstance(x, str):
        raise ValueError(f'"{x}" is text. Put a column\'s name in `backticks`')
    return np.asarray(x, dtype=float)[()] if isinstance(x, int | float | list) else x


def _elementwise(function: Callable[..., Any]) -> Callable[..., Any]:
    # A ufunc would take a surplus argument as the place for its output.
    return lambda x: function(as_numbers(x))


def _log(x: Any, base: Any = math.e) -> Any:
    return np.log(as_numbers(x)) / np.log(base)


def _as_numeric(x: Any) -> Any:
    if isinstance(x, pd.Series) and isinstance(x.dtype, pd.CategoricalDtype):
        return x.cat.codes + 1.0
    if isinstance(x, pd.Series) and x.dtype.kind in "mM":
        raise ValueError("a date has no unit. Make a column of days or years first")
    return x.astype(float) if isinstance(x, pd.Series) else as_numbers(x)


def _combine(*values: Any) -> list[Any]:
    if any(isinstance(value, pd.Series) for value in values):
        raise ValueError("c() joins constants, not columns")
    return [v for value in values for v in (value if np.ndim(value) else [value])]


def _if_else(test: Any, yes: Any, no: Any) -> Any:
    chosen = np.where(test, np.asarray(yes, dtype=object), np.asarray(no, dtype=object))
    return np.where(pd.isna(test), None, chosen)  # type: ignore[call-overload]


def _quantile(
    values: Floats, weights: Floats, probs: Any = (0, 0.25, 0.5, 0.75, 1)
) -> Any:
    if np.min(probs) < 0 or np.max(probs) > 1:
        raise ValueError("probs must lie between 0 and 1")
    return weighted_quantiles(values, weights, probs)


def _misplaced_offset(x: Any) -> None:
    raise ValueError("offset() must be a term of its own, as in y ~ x + offset(z)")


_ELEMENTWISE = ("abs", "exp", "expm1", "log2", "log10", "log1p", "sqrt", "sign")
_ELEMENTWISE_TOO = ("floor", "trunc", "sin", "cos", "tan", "tanh")

FUNCTIONS: dict[str, Any] = {
    **{n: _elementwise(getattr(np, n)) for n in _ELEMENTWISE + _ELEMENTWISE_TOO},
    "I": lambda x: x,
    "offset": _misplaced_offset,
    "c": _combine,
    "log": _log,
    "ceiling": _elementwise(np.ceil),
    "asin": _elementwise(np.arcsin),
    "atan": _elementwise(np.arctan),
    "asinh": _elementwise(np.arcsinh),
    "qlogis": _elementwise(special.logit),
    "plogis": _elementwise(special.expit),
    "round": lambda x, digits=0: np.round(as_numbers(x), int(digits)),
    "pmin": lambda x, y: np.minimum(as_numbers(x), as_numbers(y)),
    "pmax": lambda x, y: np.maximum(as_numbers(x), as_numbers(y)),
    "ifelse": _if_else,
    "as.numeric": _as_numeric,
    "as.integer": lambda x: np.trunc(_as_numeric(x)),
    "mean": Statistic(weighted_mean),
    "var": Statistic(lambda x, weights: weighted_variance(x, weights)),
    "sd": Statistic(lambda x, weights: np.sqrt(weighted_variance(x, weights))),
    "median": Statistic(lambda x, weights: weighted_quantiles(x, weights, 0.5)),
    "quantile": Statistic(_quantile),
    "min": Statistic(lambda x, weights: x.min()),
    "max": Statistic(lambda x, weights: x.max()),
    "sum": Statistic(lambda x, weights: weights @ x),
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.ordered"), Factor),
    "relevel": Relevel,
    "C": WithContrast,
    "cut": Cut,
    "scale": Scale,
    "center": Center,
    "standardize": Standardize,
    "poly": Poly,
    "bs": BSpline,
    "splines::bs": BSpline,
    "ns": NaturalSpline,
    "splines::ns": NaturalSpline,
}

# These are called as the caller's own functions are, and may stand as arguments.
OBJECTS: dict[str, Any] = {
    **{n: getattr(patsy, n) for n in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    **{n: getattr(patsy, n) for n in ("cr", "cc", "te", "ContrastMatrix")},
    **{kind.__name__: kind for kind in (int, float, str, bool, list, range)},
    "contr.treatment": patsy.Treatment,
    "contr.sum": patsy.Sum,
    "contr.poly": patsy.Poly,
    "contr.helmert": patsy.Helmert,
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "Inf": np.inf,
    "T": True,
    "F": False,
}

_NO_SMOOTHS = "Penalised smooths are not fitted. Use ns(x, df) or bs(x, df)."
_NO_GROUPS = (
    "Strata and clusters are not formula terms. Use factor() for fixed effects."
)
_ONE_RESPONSE = "The response must be one column of ranks; give counts as weights=."
_ALREADY_DROPPED = (
    "Rows with missing values are dropped before the formula sees them. "
    "Fill or flag them in a column of the data first."
)
REFUSED = {
    **dict.fromkeys(("s", "lo", "ti", "pspline"), _NO_SMOOTHS),
    **dict.fromkeys(("strata", "strat", "cluster", "Error"), _NO_GROUPS),
    **dict.fromkeys(("cbind", "Surv"), _ONE_RESPONSE),
    "is.na": _ALREADY_DROPPED,
    "addNA": _ALREADY_DROPPED,
    "rcs": "Use ns(x, df), which spans the same curves given the same knots.",
    "pol": "Use poly(x, degree, raw=TRUE).",
    "interaction": "Write a:b, or a * b to keep the main effects.",
}
REFUSED_METHODS = dict.fromkeys(
    ("isna", "isnull", "notna", "notnull", "isnan", "fillna", "nan_to_num"),
    _ALREADY_DROPPED,
)
