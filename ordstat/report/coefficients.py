"""A fit's coefficients as a paper reports them, and their forest plot."""

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pandas as pd

from ordstat.analysis.estimate import SplineEffects
from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.contrasts import check_reversible
from ordstat.errors import UnsupportedError, listed
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parameters import CONSTANTS, Ratio
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.report.labels import Labels
from ordstat.report.splines import lines_with_splines
from ordstat.system.arrays import Floats
from ordstat.system.options import BETTER, Better, check_choice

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


def reportable_tests(
    fitted: FittedModel, variance: Variance, alpha: float = 0.05
) -> Wald:
    """Return the parameters' tests, without values at which a search merely stopped."""
    assert isinstance(fitted.predictor, Parametric)
    test = variance.wald(fitted.predictor.values.copy(), alpha=alpha)
    is_lost = np.isnan(variance.covariance.variances())
    test.estimate[is_lost & (test.estimate != 0)] = np.nan
    return test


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
    alpha: float,
    splines: SplineEffects | None,
) -> pd.DataFrame:
    """Return one row a line. Where ``is_ratio``, the numbers are logarithms.

    A positive slope or nominal effect favours the `better` ranks. Any `splines`, from
    `spline_effects`, take the place of their coefficients, and a line that ``is_test`` has only
    a p-value.
    """
    check_choice("better", better, BETTER)
    check_reversible(fitted, better)
    direction = 1 if better == "higher" else -1
    signs = {"location": direction, "nominal": -direction}
    test, names, rows = reportable_tests(fitted, variance), fitted.parameter_names(), []
    for line, numbers in lines_with_splines(labels, fitted, splines, alpha):
        is_ratio, place = as_ratios and line.part not in CONSTANTS, line.place
        row = line._asdict() | {"is_ratio": is_ratio, "is_reference": place is None}
        row |= dict.fromkeys(("std_error", "p_value", "conf_low", "conf_high"), np.nan)
        row.update(estimate=0.0, is_test=False, is_spline=bool(numbers))
        if place is not None:
            # A shaped effect is signed like a slope.
            sign = direction if line.is_shaped else signs.get(line.part, 1)
            row.update(term=names[place], estimate=test.estimate[place])
            row.update(std_error=test.std_error[place], p_value=test.p_value[place])
            row["conf_low"], row["conf_high"] = ends[place]
            if numbers:  # it stands for all of a spline's numbered columns
                row["term"] = re.sub(r"(?<=\))\[\d+\]", "", names[place])
            row |= {name: each for name, each in numbers.items() if name in row}
            row["estimate"] *= sign
            if sign < 0:
                row.update(conf_low=-row["conf_high"], conf_high=-row["conf_low"])
        rows.append(row)
    return pd.DataFrame(rows)


def plot_forest(
    lines: pd.DataFrame, ratio: str, interval: str, better: str, ax: Any
) -> "Axes":
    from ordstat.report.plots import forests

    lines = lines[~(lines["part"].isin(CONSTANTS) | lines["is_test"])]
    lines = lines.assign(
        heading=lines["part"].map(PART_HEADINGS),
        label=lines["label"] + lines["compared"],
    )
    name = (ratio or "Coefficient") + (" for lower ranks" if better == "lower" else "")
    label = ", ".join(filter(None, (name, interval)))
    return forests.plot_forest(lines, label, bool(ratio), ax)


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


def tuning_note(fit: FittedAnalysis) -> str:
    if fit.fitted.parameters and fit.is_tuned and not fit.fitted.model.selects_terms:
        return "Standard errors and p-values do not allow for the tuning."
    return ""


def interval_note(variance: Variance) -> str:
    """Return the variance's note for a table that shows no standard errors."""
    notes = variance.reference.notes
    if not notes.without_errors:
        return variance.full_note
    return " ".join(filter(None, [notes.without_errors, notes.why_withheld]))
