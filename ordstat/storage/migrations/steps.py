"""For each earlier format, the change that takes its document to the next."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ordstat.data.spelling import twins_among
from ordstat.inference.variance.reference import IMPUTED_ONCE
from ordstat.storage.migrations.old_texts import OPENS_SCORES, OldTexts

Fields: TypeAlias = dict[str, Any]
"""A record's fields as the file has them, before they are decoded."""

_NONE_EXCLUDED: dict[str, Any] = {"excluded": {"tuple": []}}
_LARGE_SAMPLE = " The tests and intervals are large-sample ones."
_OUTDATED = {
    "reason": "Tests and intervals are withheld. The release that saved this model had only "
    "large-sample robust tests, which reject true hypotheses too often.",
    "remedy": "give the rows back with ordstat.load(path, data=...)",
}
_OUTDATED_SUMMARY = {
    "code": "outdated_summary",
    "fact": "This is the summary as it was saved.",
    "remedy": "Its robust tests and intervals are large-sample ones, which reject true "
    "hypotheses too often. For today's, give the rows back with ordstat.load(path, data=...).",
}
_MOST_CUTS_IN_3 = 99
_MIRRORED = {"cloglog": "loglog", "loglog": "cloglog"}
_SWITCHES_IN_3 = {"GaussianProcess": "separate_lengths", "Ensemble": "shrink_shares"}
_MESSAGES_IN_3 = {
    "Variance": ("note",),
    "Table": ("notes",),
    "Summary": ("facts", "notes"),
}
_ADDED_IN_2: dict[str, dict[str, Any]] = {
    # The model must go on choosing its rows as it did, or they would not be its own.
    "Formula": {"needs_every_column": True},
    "Factor": _NONE_EXCLUDED,
    "WithContrast": _NONE_EXCLUDED,
}


@dataclass
class Arrays:
    """A file's arrays, and those that migrations add to them."""

    from_file: Callable[[int], Any]
    added: list[Any] = field(default_factory=list)

    def __getitem__(self, number: int) -> Any:
        return self.added[-1 - number] if number < 0 else self.from_file(number)

    def read(self, entry: dict[str, int]) -> Any:
        """Return the array that a document's ``{"array": number}`` stands for."""
        return self[entry["array"]]

    def add(self, array: Any) -> dict[str, int]:
        """Return the entry that stands for a new array. No file has its negative number."""
        self.added.append(array)
        return {"array": -len(self.added)}


def _rewritten(
    value: Any, tag: str, change: Callable[[Any], Any], new_tag: str = ""
) -> Any:
    """Change the fields of every record with this tag, from the innermost outwards."""
    if isinstance(value, list):
        return [_rewritten(each, tag, change, new_tag) for each in value]
    if not isinstance(value, dict):
        return value
    parts = {key: _rewritten(each, tag, change, new_tag) for key, each in value.items()}
    if tag in parts:
        parts[new_tag or tag] = change(parts.pop(tag))
    return parts


def _with_fields(document: Any, tag: str, added: Fields) -> Any:
    return _rewritten(document, tag, lambda fields: fields | added)


def _from_1(document: Any, arrays: Arrays) -> Any:
    for tag, added in _ADDED_IN_2.items():
        document = _with_fields(document, tag, added)
    return document


def _from_2(document: Any, arrays: Arrays) -> Any:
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


def _from_3(document: Any, arrays: Arrays) -> Any:
    """Format 4 adds case twins, references, blocks and notes, and drops the solver's state."""
    twins = {"tuple": list(twins_among(document["Saved"]["columns"]))}
    added = {"twins": twins, "weighs_subset": False}
    document = _with_fields(document, "Formula", added)
    for tag, switch in _SWITCHES_IN_3.items():
        document = _rewritten(document, tag, partial(_with_flag, name=switch))
    document = _rewritten(document, "Variance", _with_reference)
    document = _rewritten(document, "Coefficients", partial(_in_blocks, arrays=arrays))
    document = _rewritten(document, "CumulativeFit", dict, "LikelihoodFit")
    of_family = partial(_with_coefficients, arrays=arrays)
    document = _rewritten(document, "FamilyFit", of_family, "LikelihoodFit")
    document = _with_fields(
        document, "LikelihoodFit", dict.fromkeys(("smoothing", "path"))
    )
    document = _with_fields(
        document, "MixedFit", dict.fromkeys(("smoothing", "only_integrated"))
    )
    document = _rewritten(
        document, "GroupEffects", partial(_without_solver, arrays=arrays)
    )
    document["Saved"] |= _summary_in_halves(document["Saved"].pop("summary")["Summary"])
    return _regrouped(_with_notes(document))


def _with_flag(options: Fields, name: str) -> Fields:
    """Turn a switch into True or False. Any value was taken for one, such as 1."""
    return options | {name: bool(options[name])} if name in options else options


def _summary_in_halves(summary: Fields) -> Fields:
    """Cut the facts, tables and notes where the model's description ends."""
    description: Fields = {"title": summary["title"]}
    scores: Fields = {"title": ""}
    for name, is_of_scores in OPENS_SCORES.items():
        items = summary[name]["tuple"]
        end = next(
            (i for i, each in enumerate(items) if is_of_scores(each)), len(items)
        )
        description[name], scores[name] = {"tuple": items[:end]}, {"tuple": items[end:]}
    return {"description": {"Summary": description}, "scores": {"Summary": scores}}


def _regrouped(document: Any) -> Any:
    """Gather the loose fields into a specification, an estimate and its results."""
    document = _rewritten(document, "Specification", dict, "Candidate")
    saved = document["Saved"]
    fitted = saved["fitted"]["Trained"]
    fitted["candidate"] = fitted.pop("specification")
    saved["fitted"] = {"FittedModel": fitted}

    def taken(names: str) -> Fields:
        return {name: saved.pop(name) for name in names.split() if name in saved}

    results = taken(
        "variance glance components description scores validation rows_key row_sums"
    )
    reference = results["variance"] and results["variance"]["Variance"]["reference"]
    if reference and reference.get("Withheld", {}).get("reason") == _OUTDATED["reason"]:
        results["caution"] = {
            "warning": ["OrdstatWarning", {"Note": _OUTDATED_SUMMARY}]
        }
    estimate = taken(
        "fitted hyperparameters diagnoses variable_labels calibration_leaks"
    )
    saved["estimate"] = {"Estimate": estimate | {"results": {"StoredResults": results}}}
    arguments = dict(saved.pop("arguments")["dict"])
    saved["specification"] = {"Specification": arguments | taken("robust")}
    # A formula's text had single spaces, even within a column's name.
    spaced = (" ".join(name.split()) for name in saved["columns"])
    saved["columns"] = list(dict.fromkeys([*saved["columns"], *spaced]))
    return document


def _with_notes(document: Any) -> Any:
    """Turn warnings and advice into notes, and give every stored message its wordings."""
    subset = dict(document["Saved"]["arguments"]["dict"]).get("subset")
    texts = OldTexts(subset if isinstance(subset, str) else "")
    document = _rewritten(document, "warning", texts.warning)
    document = _rewritten(document, "Advice", texts.advice, "Note")
    for tag, names in _MESSAGES_IN_3.items():
        document = _rewritten(document, tag, partial(texts.in_fields, names=names))
    return document


def _with_reference(variance: Fields) -> Fields:
    """Replace a field for each kind of test by the one reference distribution."""
    kinds = [
        variance.pop(name, None) for name in ("small_sample", "few_groups", "rubin")
    ]
    reference: Fields = next(filter(None, kinds), {"Normal": {}})
    df, lone, note = (
        variance.pop("df", None),
        variance.pop("lone", None),
        variance["note"],
    )
    if df is not None:
        has_failed = "The fit failed in" in note
        reference = {
            "DesignBased": {"df": df, "has_failed_replicates": has_failed, "lone": lone}
        }
    if variance.pop("is_withheld"):
        reference = {"Withheld": {"otherwise": reference}}
    if variance.pop("is_imputed_once", False):
        reason, remedy = IMPUTED_ONCE
        reference = {
            "Withheld": {"otherwise": reference, "reason": reason, "remedy": remedy}
        }
    # The robust tests of format 1 may have been saved again since. Only their note shows them.
    if note.endswith(_LARGE_SAMPLE):
        reference = {"Withheld": {"otherwise": reference, **_OUTDATED}}
    return variance | {"note": note.removesuffix(_LARGE_SAMPLE), "reference": reference}


def _in_blocks(old: Fields, arrays: Arrays) -> Fields:
    """Join a cumulative link's slopes, cuts and further effects into one vector."""
    cuts = arrays.read(old["cuts"])
    values = [arrays.read(old["slopes"])[arrays.read(old["kept"])], cuts]
    blocks = _slopes_and_thresholds(old["kept"])
    for part in ("nominal", "scale"):
        if effects := (old.get(part) or {}).get("Effects"):
            values.append(arrays.read(effects["values"]).ravel())
            blocks.append({"part": part, "kept": effects["kept"]})
    family = {"CumulativeFamily": {"link": old["link"]}}
    return _coefficients(family, len(cuts), blocks, arrays.add(np.concatenate(values)))


def _with_coefficients(fit: Fields, arrays: Arrays) -> Fields:
    """Give an adjacent, sequential or multinomial fit the record that a cumulative one has."""
    ((model, options),), kept = fit["model"].items(), fit.pop("kept")
    n_cuts, blocks = fit.pop("n_ranks") - 1, _slopes_and_thresholds(kept)
    if not 0 < n_cuts <= min(len(arrays.read(fit["values"])), _MOST_CUTS_IN_3):
        raise ValueError("its ranks do not fit the rest")
    if model == "Sequential":
        link, is_mirrored = options["link"], options["direction"] == "continuation"
        options = {"link": _MIRRORED.get(link, link) if is_mirrored else link}
    if model == "Multinomial":
        units = map(arrays.add, np.eye(n_cuts)[:, :, None])
        blocks = [
            block | {"constraint": unit, "rank": rank}
            for rank, unit in enumerate(units, 1)
            for block in ({"part": "intercept"}, {"part": "location", "kept": kept})
        ]
    coefficients = _coefficients(
        {f"{model}Family": options}, n_cuts, blocks, fit.pop("values")
    )
    return fit | {"coefficients": {"Coefficients": coefficients}}


def _slopes_and_thresholds(kept: Any) -> list[Fields]:
    return [{"part": "location", "kept": kept}, {"part": "threshold"}]


def _coefficients(
    family: Fields, n_cuts: int, blocks: list[Fields], values: Any
) -> Fields:
    members = {"tuple": [{"Block": block} for block in blocks]}
    return {
        "family": family,
        "blocks": {"Blocks": {"n_cuts": n_cuts, "members": members}},
        "values": values,
    }


def _without_solver(effects: Fields, arrays: Arrays) -> Fields:
    """Replace the curvature of the effects' density by the covariance that it implies."""
    loadings = effects.pop("loadings")["Loadings"]
    curvature = effects.pop("curvature")["Curvature"]
    pattern, by_quadrature = curvature["pattern"]["Pattern"], effects.pop("covariances")
    covariance = {
        "residual": curvature["first"],
        "slopes": arrays.add(-arrays.read(curvature["pulls"])),
        "slope_groups": pattern["link_groups"],
        "regressors": pattern["link_effects"],
        "blocks": curvature["rest"],
        "block_starts": pattern["component_starts"],
    }
    return effects | {
        "cells": loadings["cells"],
        "to_user": loadings["change"],
        "covariance": {"ConditionalCovariance": covariance},
        "by_quadrature": by_quadrature,
    }


MIGRATIONS: dict[int, Callable[[Any, Arrays], Any]] = {
    1: _from_1,
    2: _from_2,
    3: _from_3,
}
