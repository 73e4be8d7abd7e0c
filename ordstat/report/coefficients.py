"""A fit's coefficients: a summary's tables of them, and their forest plot."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.effects.contrasts import check_reversible
from ordstat.errors import UnsupportedError, listed
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import CONSTANTS, Ratio
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.notes import Note
from ordstat.report.coefficient_names import lines_of
from ordstat.report.estimates import (
    Column,
    RowBlock,
    estimate_table,
    interval_heading,
    number_column,
    spread_columns,
)
from ordstat.report.labels import Labels
from ordstat.report.shapes import shape_notes, shaped_terms
from ordstat.system.arrays import Floats
from ordstat.system.options import BETTER, Better, check_choice
from ordstat.tables.cells import Footnote
from ordstat.tables.table import Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


EstimateKind: TypeAlias = Literal["odds_ratio", "coefficient"]
PART_HEADINGS = {
    "location": "",
    "nominal": "Nominal effects",
    "scale": "Scale effects (logarithms)",
    "threshold": "Thresholds",
    "intercept": "Intercepts",
}
NOMINAL_MEANING = "A nominal effect is the slope at one threshold."
_MOST_THRESHOLDS_SHOWN = 199
_DIAGNOSTICS = {
    "design_effect": (
        "Deff",
        "The design effect (Deff) is the variance over that in a simple random sample of "
        "as many rows.",
    ),
    "fmi": ("FMI", "FMI is the fraction of information that the missing values cost."),
}


def reportable_tests(
    fitted: FittedModel, variance: Variance, alpha: float = 0.05
) -> Wald:
    """Return the parameters' tests, without values at which a search merely stopped."""
    assert isinstance(fitted.predictor, Parametric)
    test = variance.wald(fitted.predictor.values.copy(), alpha=alpha)
    test.estimate[np.isnan(test.std_error) & (test.estimate != 0)] = np.nan
    return test


def coefficient_tables(fitted: FittedModel, variance: Variance) -> Iterator[Table]:
    """Yield a summary's table for each part of the model, with the thresholds last."""
    predictor = fitted.predictor
    assert isinstance(predictor, Parametric)
    extras = [i for i, each in enumerate(fitted.parameters) if each.shape is not None]
    shifts = [i for i in predictor.places_of("nominal") if i not in extras]
    test = _as_slopes(reportable_tests(fitted, variance), shifts)
    diagnostics = variance.diagnostics()
    frame = pd.DataFrame(test.columns() | diagnostics)
    names = fitted.parameter_names(for_print=True)
    _, ratio, meaning = predictor.ratio or ("", "", "")

    def table(
        heading: str,
        places: list[int],
        columns: list[Column],
        notes: Iterable[Footnote],
    ) -> Table:
        block = RowBlock([names[place] for place in places], frame.iloc[places])
        return estimate_table(
            heading, [block], columns, notes=tuple(filter(None, notes))
        )

    notes: list[Footnote] = [meaning, conditional_note(fitted), variance.full_note]
    notes += [_DIAGNOSTICS[name][1] for name in diagnostics]
    if references := fitted.recipe.reference_levels():
        pairs = (f"{name} = {level}" for name, level in references.items())
        notes.insert(0, f"Reference levels: {listed(pairs, most=30)}.")
    columns = _tested_columns(frame, variance, ratio)
    if slopes := predictor.places_of("location"):
        yield table("Coefficients", slopes, columns, notes)
        notes = []
    if extras:
        rules = list(shape_notes(fitted, Labels({}), False, shaped_terms(fitted)))
        if ratio:
            rules.append(
                "An extra ratio multiplies the main one for each unit of height."
            )
        yield table("Extra effects", extras, columns, rules)
    if shifts:
        yield table("Nominal effects", shifts, columns, [_nominal_note(fitted)])
    if scales := predictor.places_of("scale"):
        columns = _tested_columns(frame, variance, "Scale ratio")
        yield table("Scale effects", scales, columns, [])
    for part in CONSTANTS:
        cuts = predictor.places_of(part)
        if len(cuts) > _MOST_THRESHOLDS_SHOWN:
            fact = f"Ten of {len(cuts):,} thresholds are shown"
            notes.append(
                Note(
                    "some_thresholds",
                    f"{fact}; tidy() has them all.",
                    for_readers=f"{fact}.",
                )
            )
            cuts = [cuts[i] for i in np.linspace(0, len(cuts) - 1, 10).astype(int)]
        if cuts:
            columns = spread_columns(["estimate", "std_error"], 0.05)
            yield table(f"{part.capitalize()}s", cuts, columns, notes)
            notes = []


def _tested_columns(
    frame: pd.DataFrame, variance: Variance, ratio: str
) -> list[Column]:
    columns = spread_columns(list(frame), 0.05, ratio)
    hidden = ["z", "p", interval_heading(0.05)] if variance.is_withheld else []
    for key, (heading, _) in _DIAGNOSTICS.items():
        if key in frame:
            columns.append(number_column(heading, key, fewer=1))
            hidden += ["t", "df"]  # to make room; `tidy` has them
    return [column for column in columns if column.heading not in hidden]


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


def ratio_name(asked: EstimateKind | None, fits: Sequence[FittedModel]) -> str:
    """Name the ratio that the effects are shown as, or nothing for coefficients.

    By default they are ratios wherever every model has them.
    """
    if asked is not None:
        check_choice("estimate", asked, ("odds_ratio", "coefficient"))
    names = set()
    for fitted in fits:
        assert isinstance(fitted.predictor, Parametric)
        if not fitted.predictor.ratio and asked == "odds_ratio":
            raise UnsupportedError(
                f"{fitted.title} has no odds ratios. Only models with a logit "
                'link and no scale effects do: pass estimate="coefficient".'
            )
        if not fitted.predictor.ratio:
            return ""
        names.add(fitted.predictor.ratio.name)
    if asked == "coefficient":
        return ""
    return "Ratio" if len(names) > 1 else next(iter(names), "Odds ratio")


def labelled_estimates(
    fitted: FittedModel,
    variance: Variance,
    ends: Floats,
    labels: Labels,
    as_ratios: bool,
    better: Better,
) -> pd.DataFrame:
    """Return one row a line. Where ``is_ratio``, the numbers are logarithms.

    A positive slope or nominal effect favours the `better` ranks.
    """
    check_choice("better", better, BETTER)
    check_reversible(fitted, better)
    direction = 1 if better == "higher" else -1
    signs = {"location": direction, "nominal": -direction}
    test, names, rows = reportable_tests(fitted, variance), fitted.parameter_names(), []
    for line in lines_of(labels, fitted):
        is_ratio, place = as_ratios and line.part not in CONSTANTS, line.place
        row = line._asdict() | {"is_ratio": is_ratio, "is_reference": place is None}
        row |= dict.fromkeys(("std_error", "p_value", "conf_low", "conf_high"), np.nan)
        row["estimate"] = 0.0
        if place is not None:
            # A shaped effect is signed like a slope.
            sign = direction if line.is_shaped else signs.get(line.part, 1)
            row.update(term=names[place], estimate=sign * test.estimate[place])
            row.update(std_error=test.std_error[place], p_value=test.p_value[place])
            row["conf_low"], row["conf_high"] = sorted(sign * ends[place])
        rows.append(row)
    return pd.DataFrame(rows)


def plot_forest(
    lines: pd.DataFrame, ratio: str, interval: str, better: str, ax: Any
) -> "Axes":
    from ordstat.report.plots import coefficients

    lines = lines[~lines["part"].isin(CONSTANTS)]
    lines = lines.assign(heading=lines["part"].map(PART_HEADINGS))
    name = (ratio or "Coefficient") + (" for lower ranks" if better == "lower" else "")
    label = ", ".join(filter(None, (name, interval)))
    return coefficients.plot_forest(lines, label, bool(ratio), ax)


def ratio_of(fitted: FittedModel) -> Ratio | None:
    return fitted.predictor.ratio if isinstance(fitted.predictor, Parametric) else None


def ratio_meaning(ratio: Ratio | None, better: str) -> str:
    """Explain a family's own ratio, which is defined for higher ranks."""
    if ratio is None or not ratio.meaning:
        return ""
    if better == "lower":
        return ratio.meaning + " It is inverted here, since lower ranks are better."
    return ratio.meaning


def conditional_note(fitted: FittedModel, label: Callable[[str], str] = str) -> str:
    if not isinstance(fitted.predictor, HasRandomEffects):
        return ""
    groups = listed((label(each.name) for each in fitted.recipe.groupings), most=30)
    ratio = fitted.predictor.ratio
    return (
        f"{ratio.name if ratio else 'Coefficient'}s are conditional on the "
        f"group: they compare rows with the same random effects of {groups}."
    )


def interval_note(variance: Variance) -> str:
    """Return the variance's note for a table that shows no standard errors."""
    notes = variance.reference.notes
    if not notes.without_errors:
        return variance.full_note
    return " ".join(filter(None, [notes.without_errors, notes.why_withheld]))
