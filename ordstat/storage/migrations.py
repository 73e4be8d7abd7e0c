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


def _from_2(document: Any) -> Any:
    """Format 3 names the family of a fit with coefficients, and says what may be tested."""
    saved = document["Saved"]
    saved["fitted"], errors = saved.pop("trained"), saved.pop("errors")
    saved["variance"] = None
    if errors is None:
        return document
    fitted, errors = saved["fitted"]["Trained"], errors["Errors"]
    model = fitted["specification"]["Specification"]["model"]
    ((family, options),), (covariance,) = model.items(), errors["covariance"].values()
    faults = ("SeparationWarning", "ConvergenceWarning")
    # A bootstrap can lose a parameter that the fit itself estimated.
    is_regular = not any(each["warning"][0] in faults for each in saved["diagnoses"])
    state = fitted["predictor"]["LinearPredictor"] | {
        "model": model,
        "undefined": None if is_regular else covariance["undefined"],
        "flat": covariance.get("flat"),
        "problems": {"tuple": saved["diagnoses"]},
    }
    fitted["predictor"] = {
        "CumulativeFit" if family == "Cumulative" else "MordFit": state
    }
    is_biased = options.get("penalty", 0) > 0 or options.get("alpha", 0) > 1
    variance = {"covariance": errors["covariance"], "note": errors["method"]}
    if not is_biased and (saved["robust"] or errors["method"].startswith("Robust")):
        variance["note"] += " The tests and intervals are large-sample ones."
    saved["variance"] = {"Variance": variance | {"is_withheld": is_biased}}
    return document


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_1, 2: _from_2}
