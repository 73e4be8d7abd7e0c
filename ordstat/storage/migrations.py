"""For each earlier format, the change that takes its document to the next."""

from collections.abc import Callable
from typing import Any

from ordstat.data.letter_case import twins_among

_NONE_EXCLUDED: dict[str, Any] = {"excluded": {"tuple": []}}
_LARGE_SAMPLE = " The tests and intervals are large-sample ones."
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    # The model must go on choosing its rows as it did, or they would not be its own.
    "Formula": {"needs_every_column": True},
    "Factor": _NONE_EXCLUDED,
    "WithContrast": _NONE_EXCLUDED,
}


def _with_fields(value: Any, added: dict[str, dict[str, Any]]) -> Any:
    """Give every record the fields that `added` has under its tag."""
    if isinstance(value, list):
        return [_with_fields(each, added) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {tag: _with_fields(content, added) for tag, content in value.items()}
    for tag in parts.keys() & added.keys():
        parts[tag] |= added[tag]
    return parts


def _from_1(document: Any) -> Any:
    return _with_fields(document, _ADDED_IN_2)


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
        variance["note"] += _LARGE_SAMPLE
    saved["variance"] = {"Variance": variance | {"is_withheld": is_biased}}
    return document


def _from_3(document: Any) -> Any:
    """Format 4 knows the names that only case tells apart, and withholds outdated tests."""
    twins = {"tuple": list(twins_among(document["Saved"]["columns"]))}
    document = _with_fields(document, {"Formula": {"twins": twins}})
    # The robust tests of format 1 may have been saved again since. Only their note shows them.
    variance = (document["Saved"]["variance"] or {}).get("Variance")
    if variance and variance["note"].endswith(_LARGE_SAMPLE):
        variance["note"] = variance["note"].removesuffix(_LARGE_SAMPLE)
        variance["is_withheld"] = variance["is_outdated"] = True
    return document


MIGRATIONS: dict[int, Callable[[Any], Any]] = {1: _from_1, 2: _from_2, 3: _from_3}
