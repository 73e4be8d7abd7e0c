"""The names that every formula knows, those it refuses, and how each treats missing values.

As in R, most functions give NA for NA, and so never see such rows.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy import special

from ordstat.data.weights import weighted_mean, weighted_variance
from ordstat.errors import option
from ordstat.formula import contrasts, factors, functions, splines, transforms
from ordstat.formula.functions import as_numbers, elementwise
from ordstat.formula.restricted_splines import RestrictedSpline
from ordstat.formula.smooths import Smooth
from ordstat.formula.syntax import Node
from ordstat.formula.transforms import Digest, Training, quantiles_of


def summarise(
    name: str, weights: Training, x: Any, *args: Any, na_rm: bool = True, **options: Any
) -> Any:
    """Compute one of the `STATISTICS` from the training rows in which `x` has a value."""
    if isinstance(x, pd.Series) and x.hasnans:
        if not isinstance(weights, Digest):
            weights = weights[x.notna().to_numpy()]
        x = x.dropna()
        if not (weights.weights if isinstance(weights, Digest) else weights).any():
            raise ValueError("it has no values to summarise. Check the column")
    if name in ("median", "quantile"):
        return STATISTICS[name](x, weights, *args, **options)
    return STATISTICS[name](*transforms.training_numbers(x, weights), *args, **options)


def _quantile(x: Any, weights: Training, probs: Any = (0, 0.25, 0.5, 0.75, 1)) -> Any:
    if np.min(probs) < 0 or np.max(probs) > 1:
        raise ValueError("probs must lie between 0 and 1")
    return quantiles_of(x, weights, probs)


def _misplaced_offset(x: Any) -> None:
    raise ValueError("offset() must be a term of its own, as in y ~ x + offset(z)")


_ELEMENTWISE = "abs exp expm1 log2 log10 log1p sqrt sign floor trunc sin cos tan tanh"

# Summaries of a column, such as mean(x), which are fixed at their training values.
STATISTICS: dict[str, Callable[..., Any]] = {
    "mean": weighted_mean,
    "var": lambda x, weights: weighted_variance(x, weights),
    "sd": lambda x, weights: np.sqrt(weighted_variance(x, weights)),
    "median": lambda x, weights: quantiles_of(x, weights, 0.5),
    "quantile": _quantile,
    "min": lambda x, weights: x.min(),
    "max": lambda x, weights: x.max(),
    "sum": lambda x, weights: weights @ x,
}
# Each takes the training weights and then the call's arguments.
TRANSFORMS: dict[str, Callable[..., transforms.Transform]] = {
    **dict.fromkeys(("factor", "as.factor", "ordered", "as.ordered"), factors.Factor),
    "addNA": lambda weights, x: factors.Factor(weights, x, exclude=None),
    "droplevels": lambda weights, x: factors.Factor(weights, x),
    "relevel": factors.relevel,
    "C": factors.WithContrast,
    "cut": factors.Cut,
    "scale": transforms.Scale,
    "center": transforms.center,
    "standardize": transforms.standardize,
    "poly": transforms.Poly,
    **dict.fromkeys(("bs", "splines::bs"), splines.BSpline),
    **dict.fromkeys(("ns", "splines::ns"), splines.NaturalSpline),
    "rcs": RestrictedSpline,
    "s": Smooth,
}
# These learn only which levels there are.
FACTORS = (
    *("factor", "as.factor", "ordered", "as.ordered", "addNA", "droplevels"),
    *("relevel", "C", "interaction"),
)
# A function of the caller's with one of these names is used in place of ordstat's.
YIELDING: dict[str, Any] = {
    "signif": functions.signif,
    "is.na": functions.is_na,
    "na_if": functions.na_if,
    "addNA": TRANSFORMS["addNA"],
    "as.character": functions.as_character,
    "as.logical": functions.as_logical,
    "xor": lambda x, y: np.logical_xor(as_numbers(x), as_numbers(y)),
    "paste": functions.paste,
    "paste0": lambda *parts: functions.paste(*parts, sep=""),
    "interaction": factors.interaction,
    "droplevels": TRANSFORMS["droplevels"],
    "seq": functions.seq,
    "findInterval": functions.find_interval,
    "interval": functions.interval,
    "rcs": TRANSFORMS["rcs"],
    "s": TRANSFORMS["s"],
    "cbind": contrasts.cbind,
    "matrix": contrasts.matrix,
}
FUNCTIONS: dict[str, Any] = {
    **STATISTICS,
    **TRANSFORMS,
    **YIELDING,
    **contrasts.CODINGS,
    **{n: elementwise(getattr(np, n)) for n in _ELEMENTWISE.split()},
    "I": lambda x: x,
    "offset": _misplaced_offset,
    "by_cut": lambda x, shape: x,
    "c": functions.combine,
    "log": functions.log,
    "ceiling": elementwise(np.ceil),
    "asin": elementwise(np.arcsin),
    "atan": elementwise(np.arctan),
    "asinh": elementwise(np.arcsinh),
    "qlogis": elementwise(special.logit),
    "plogis": elementwise(special.expit),
    "round": lambda x, digits=0: np.round(as_numbers(x), int(digits)),
    "pmin": functions.extreme(np.minimum, np.fmin),
    "pmax": functions.extreme(np.maximum, np.fmax),
    "ifelse": functions.if_else,
    "as.numeric": functions.as_numeric,
    "as.integer": lambda x: np.trunc(functions.as_numeric(x)),
}

# These are called as the caller's own functions are, and may stand as arguments.
OBJECTS: dict[str, Any] = {
    **{n: getattr(patsy, n) for n in ("Treatment", "Sum", "Poly", "Helmert", "Diff")},
    **{n: getattr(patsy, n) for n in ("cr", "cc", "te", "ContrastMatrix")},
    **{kind.__name__: kind for kind in (int, float, str, bool, list, range)},
    **contrasts.CODINGS,
    "np": np,
    "pd": pd,
    "pi": np.pi,
    "Inf": np.inf,
    "NA": np.nan,
    "T": True,
    "F": False,
}

_OTHER_SMOOTHS = "For a smooth curve, write s(x)."
_NO_GROUPS = (
    "Strata and clusters are not formula terms. Use factor() for fixed effects."
)
_ONE_RESPONSE = (
    "The response must be one column of ranks; give counts as "
    + option("weights")
    + "."
)
_RANGES = " For ranks that lie in a closed range, write interval(lower, upper)."
REFUSED = {
    **dict.fromkeys(("lo", "ti", "pspline"), _OTHER_SMOOTHS),
    "mo": "For an ordered predictor, write s(x), which smooths over its levels.",
    **dict.fromkeys(("strata", "strat", "cluster", "Error"), _NO_GROUPS),
    **dict.fromkeys(("Surv", "Ocens"), _ONE_RESPONSE + _RANGES),
    "cbind": _ONE_RESPONSE + " Among the predictors, write x + z.",
    "pol": "Use poly(x, degree, raw=TRUE).",
    "rank": "A new row has no rank. Make a column first, as with data.x.rank().",
}
REFUSED_METHODS = dict.fromkeys(
    ("isna", "isnull", "notna", "notnull", "isnan", "fillna", "nan_to_num"),
    "Python's functions are given only the rows without missing values. Write is.na(x), "
    "or ifelse(is.na(x), 0, x).",
)

# These may have a value where an argument is missing.
_OPERATORS_OF_NA = ("&", "|", "%in%")
_FUNCTIONS_OF_NA = (
    *("ifelse", "is.na", "addNA", "pmin", "pmax"),
    *("paste", "paste0", "interval"),
)
_NA = Node("builtin", "NA")
_BASES = dict.fromkeys(("ns", "bs", "rcs", "cr", "cc"), "spline") | {
    "poly": "polynomial",
    "s": "smooth",
}


def builtin_name(node: Node) -> str | None:
    """Name the ordstat function that a node calls. ``np.where`` counts as ``ifelse``."""
    if node.kind != "call":
        return None
    head, *arguments = node.children
    if head.kind == "attribute" and head.value == ("where",) and len(arguments) == 3:
        return "ifelse" if head.children[0].value in ("np", "numpy") else None
    return head.value if head.kind == "builtin" and head.value in FUNCTIONS else None


def basis_name(node: Node) -> str:
    """Say whether a call makes a "spline", a "smooth" or a "polynomial", if it does."""
    if node.kind != "call":
        return ""
    return _BASES.get(node.children[0].text.removeprefix("splines::"), "")


def _excludes(node: Node) -> bool:
    keywords = (child.value for child in node.children if child.kind == "keyword")
    return builtin_name(node) is not None and "exclude" in keywords


def takes_missing(node: Node) -> bool:
    """Whether the node is given the rows in which one of its own arguments is missing."""
    if node.kind == "operator":
        return node.value in _OPERATORS_OF_NA
    name = builtin_name(node)
    return name in _FUNCTIONS_OF_NA or name in STATISTICS or _excludes(node)


def shows_missing(node: Node) -> bool:
    """Whether a call tells the rows with a missing value from the others."""
    if _excludes(node):
        excluded = next(child for child in node.children if child.value == "exclude")
        return _NA not in excluded.walk()
    return builtin_name(node) in ("is.na", "addNA")


def leaves_rows_out(node: Node) -> bool:
    """Whether the node can be missing in a complete row, other than for a code for no answer."""
    return any(
        part == _NA or (_excludes(part) and not _excludes_nothing(part))
        for part in node.walk()
    )


def _excludes_nothing(call: Node) -> bool:
    """As ``factor(x, exclude=NULL)``."""
    given = next(child for child in call.children if child.value == "exclude")
    return given.children[0].kind == "constant" and given.children[0].value is None


def makes_missing(node: Node) -> bool:
    """Whether the node can be missing in a complete row."""
    return any(
        part == _NA or _excludes(part) or builtin_name(part) == "na_if"
        for part in node.walk()
    )


def needed_columns(node: Node) -> set[str]:
    """Return the columns whose missing values always make the node missing."""
    if node.kind == "column":
        return {node.value}
    if takes_missing(node):
        return set()
    return set().union(*map(needed_columns, node.children))
