"""A summary's tables of coefficients."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.estimate import SplineEffects
from ordstat.errors import listed
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import CONSTANTS
from ordstat.models.parametric import Parametric
from ordstat.notes import Note
from ordstat.report.coefficient_names import lines_of, summary_names
from ordstat.report.coefficients import (
    NOMINAL_MEANING,
    conditional_note,
    reportable_tests,
)
from ordstat.report.estimates import (
    Column,
    RowBlock,
    estimate_table,
    number_column,
    spread_columns,
)
from ordstat.report.facts import with_six_digits
from ordstat.report.labels import Labels
from ordstat.report.penalties import left_out, left_out_notes
from ordstat.report.shapes import shape_notes, shaped_terms
from ordstat.report.splines import SPLINE_MEANING, lines_with_splines, medians_note
from ordstat.system.limits import MANY_RANKS
from ordstat.tables.cells import Footnote
from ordstat.tables.table import Table

_DIAGNOSTICS = {
    "design_effect": (
        "Deff",
        "The design effect (Deff) is the variance over that in a simple random sample of "
        "as many rows.",
    ),
    "fmi": ("FMI", "FMI is the fraction of information that the missing values cost."),
}


def coefficient_tables(
    fitted: FittedModel,
    variance: Variance,
    splines: SplineEffects | None,
    labels: Labels | None,
    alpha: float,
    smooths: Table | None,
) -> Iterator[Table]:
    """Yield a summary's table for each part of the model, with the thresholds last.

    The table of `smooths` takes the place of their coefficients.
    """
    predictor = fitted.predictor
    assert isinstance(predictor, Parametric)
    extras = [i for i, each in enumerate(fitted.parameters) if each.shape is not None]
    shifts = [i for i in predictor.places_of("nominal") if i not in extras]
    test = _as_slopes(reportable_tests(fitted, variance, alpha), shifts)
    diagnostics = variance.diagnostics()
    frame = pd.DataFrame(test.columns() | diagnostics)
    names, words = summary_names(labels, fitted), labels or Labels({})
    bases = _places_of_bases(fitted, splines)
    _, ratio, meaning = predictor.ratio or ("", "", "")

    def table(
        heading: str,
        places: list[int],
        columns: list[Column],
        notes: Iterable[Footnote],
    ) -> Table:
        # The splines' own table has the ratios that mean something.
        rows = [
            row | {"conf_low": None} if place in bases else row
            for place, row in zip(
                places, frame.iloc[places].to_dict("records"), strict=True
            )
        ]
        block = RowBlock([names[place] for place in places], rows)
        return estimate_table(
            heading, [block], columns, notes=tuple(filter(None, notes))
        )

    notes: list[Footnote] = [
        meaning,
        conditional_note(fitted, words.variable),
        variance.full_note,
    ]
    notes += [_DIAGNOSTICS[name][1] for name in diagnostics]
    if references := listed(_references(fitted, labels), most=30):
        notes.insert(0, f"Reference levels: {references}.")
    columns = _tested_columns(frame, variance, ratio, alpha)
    hidden = _places_of(
        fitted, (*fitted.recipe.curves.values(), *left_out(fitted).values())
    )
    notes += left_out_notes(fitted, words)
    if slopes := [i for i in predictor.places_of("location") if i not in hidden]:
        yield table("Coefficients", slopes, columns, notes)
        notes = []
    if smooths:
        yield smooths
    if splines is not None and not hidden.issuperset(splines.lines["place"]):
        yield _spline_table(fitted, variance, splines, words, ratio, alpha, hidden)
    if extras:
        rules = list(shape_notes(fitted, words, False, shaped_terms(fitted)))
        if ratio:
            rules.append(
                "An extra ratio multiplies the main one for each unit of height."
            )
        yield table("Extra effects", extras, columns, rules)
    if shifts:
        yield table("Nominal effects", shifts, columns, [_nominal_note(fitted)])
    if scales := predictor.places_of("scale"):
        columns = _tested_columns(frame, variance, "Scale ratio", alpha)
        yield table("Scale effects", scales, columns, [])
    for part in CONSTANTS:
        cuts = predictor.places_of(part)
        if len(cuts) >= MANY_RANKS:
            fact = f"Five of {len(cuts):,} thresholds are shown"
            notes.append(
                Note(
                    "some_thresholds",
                    f"{fact}; tidy() has them all.",
                    for_readers=f"{fact}.",
                )
            )
            cuts = [cuts[i] for i in np.linspace(0, len(cuts) - 1, 5).astype(int)]
            for place in cuts:
                names[place] = with_six_digits(names[place])
        if cuts:
            keys = ["estimate"] if variance.has_no_errors else ["estimate", "std_error"]
            columns = spread_columns(keys, alpha)
            yield table(f"{part.capitalize()}s", cuts, columns, notes)
            notes = []


def _references(fitted: FittedModel, labels: Labels | None) -> Iterator[str]:
    if labels is None:
        references = fitted.recipe.reference_levels()
        return (f"{name} = {level}" for name, level in references.items())
    lines = (line for line in lines_of(labels, fitted) if line.place is None)
    return iter(dict.fromkeys(f"{line.variable} = {line.level}" for line in lines))


def _places_of(fitted: FittedModel, slopes: Iterable[Iterable[int]]) -> set[int]:
    columns = {int(column) for each in slopes for column in each}
    return {
        place
        for place, each in enumerate(fitted.parameters)
        if each.part == "location" and each.column in columns
    }


def _places_of_bases(fitted: FittedModel, splines: SplineEffects | None) -> set[int]:
    if splines is None:
        return set()
    lines = lines_with_splines(Labels({}), fitted, splines, 0.05)
    others = {line.place for line, numbers in lines if not numbers}
    return set(range(len(fitted.parameters))) - others


def _spline_table(
    fitted: FittedModel,
    variance: Variance,
    splines: SplineEffects,
    labels: Labels,
    ratio: str,
    alpha: float,
    hidden: set[int],
) -> Table:
    blocks: dict[str, dict[str, dict[str, Any]]] = {}
    for line, numbers in lines_with_splines(labels, fitted, splines, alpha):
        if not numbers or line.place in hidden:
            continue
        part = "scale" if line.part == "scale" else line.section
        heading = "; ".join(filter(None, (line.variable, part)))
        if numbers.get("is_test"):
            numbers = {"p_value": numbers["p_value"]}
        elif line.part == "nominal" and not line.is_shaped:
            test = Wald(**{k: np.array([v]) for k, v in numbers.items()})
            numbers = {k: v.item() for k, v in _as_slopes(test, [0]).columns().items()}
        blocks.setdefault(heading, {})[line.level or "Slope"] = numbers
    rows = (row for block in blocks.values() for row in block.values())
    return estimate_table(
        "Splines",
        (RowBlock(list(b), list(b.values()), heading) for heading, b in blocks.items()),
        _tested_columns(pd.DataFrame(rows), variance, ratio, alpha),
        notes=tuple(
            filter(None, (SPLINE_MEANING, medians_note(labels, fitted, splines)))
        ),
    )


def _tested_columns(
    frame: pd.DataFrame, variance: Variance, ratio: str, alpha: float
) -> list[Column]:
    keys = set(frame)
    diagnostics = [
        number_column(heading, key, fewer=1)
        for key, (heading, _) in _DIAGNOSTICS.items()
        if key in keys
    ]
    if diagnostics and "df" in keys:  # to make room; `tidy` has them
        keys -= {"statistic", "df"}
    if variance.has_no_errors:
        keys.discard("std_error")
    if variance.is_withheld:
        keys.discard("p_value")
    columns = spread_columns(keys, alpha, ratio)
    if variance.is_withheld and "conf_low" in keys:
        columns.pop()  # the interval, whose key the ratio shares
    return columns + diagnostics


def _nominal_note(fitted: FittedModel) -> Note:
    favoured = (
        "the ranks above it" if fitted.predictor.latent_link else "higher ranks there"
    )
    return Note(
        "sign_of_nominal_effects",
        f"{NOMINAL_MEANING} A positive one favours {favoured}.",
        "In params and tidy(), as in R's clm, it has the other sign.",
    )


def _as_slopes(test: Wald, nominal: list[int]) -> Wald:
    """Turn the signs of free nominal effects, which the model adds to the thresholds."""
    signs = np.ones(len(test.estimate))
    signs[nominal] = -1
    low, high = np.sort(signs * [test.conf_low, test.conf_high], axis=0)
    turned = {"estimate": signs * test.estimate, "statistic": signs * test.statistic}
    return replace(test, **turned, conf_low=low, conf_high=high)
