"""A mixed fit's variance components and group effects, as summaries and tables show them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.errors import UnsupportedError, listed
from ordstat.inference.variance.reference import FIT_INSTEAD
from ordstat.models.base import WITHHELD
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.mixed.mixed_fit import MixedFit
from ordstat.models.parametric import HasRandomEffects
from ordstat.notes import Note
from ordstat.report.coefficients import conditional_note
from ordstat.report.estimates import (
    RowBlock,
    TidyRow,
    estimate_table,
    interval_heading,
    spread_columns,
)
from ordstat.report.facts import Fact
from ordstat.report.labels import Labels
from ordstat.rows.rows import Rows
from ordstat.system.options import check_choice, check_number
from ordstat.tables.cells import Footnote
from ordstat.tables.table import Table

_FEW_ROWS_AN_EFFECT = 10
_FEWEST_SIMULATED = 10


def group_facts(fitted: FittedModel, rows: Rows) -> Iterator[tuple[Fact]]:
    if not isinstance(fitted.predictor, HasRandomEffects):
        return
    counts = []
    for group in rows.design.random:
        sizes = np.bincount(group.codes, rows.weights)
        span = " to ".join(
            dict.fromkeys(f"{n:,.12g}" for n in (sizes.min(), sizes.max()))
        )
        counts.append(f"{len(sizes):,} of {group.grouping.name} ({span} rows each)")
    yield (("Groups", "; ".join(counts)),)
    kind = "Penalised" if fitted.model.has_biased_slopes else "Maximum"
    yield (("Method", f"{kind} likelihood, by {_approximation(fitted)}"),)


def _approximation(fitted: FittedModel, label: Callable[[str], str] = str) -> str:
    predictor = fitted.predictor
    assert isinstance(predictor, HasRandomEffects)
    if predictor.nodes == 1:
        return "the Laplace approximation"
    method = f"adaptive Gauss-Hermite quadrature with {predictor.nodes} nodes"
    if predictor.only_integrated is None:
        return method
    names = [label(each.name) for each in fitted.recipe.groupings]
    first = names.pop(predictor.only_integrated)
    return f"{method} for {first}, and the Laplace approximation for {listed(names)}"


def _bias_notes(components: pd.DataFrame) -> Iterator[Note]:
    """Explain variances that were withheld. Without a maximum, only their estimates are given."""
    has_intervals = components[["conf_low", "conf_high"]].notna().to_numpy().any()
    has_estimates = components["estimate"].notna().any()
    if has_intervals or (has_estimates and components["std_error"].isna().all()):
        return
    withheld = "their intervals" if has_estimates else "they"
    yield Note(
        "biased_variances",
        "The groups have too few rows for the approximation of the likelihood, which biases "
        f"the variances in samples like this one. So {withheld} are withheld.",
        f"To get them, {FIT_INSTEAD}.",
    )


def few_groups_notes(fitted: FittedModel) -> Iterator[Note]:
    if fitted.model.has_biased_slopes:  # it has no p-values
        return
    groupings = fitted.recipe.groupings
    if few := [each.name for each in groupings if len(each.levels) < _FEWEST_SIMULATED]:
        cause = f"With fewer than {_FEWEST_SIMULATED} groups of {listed(few)}"
        subject = "p-value of a predictor that is constant within them"
        yield Note(
            "few_groups",
            f"{cause}, treat a borderline {subject} with caution.",
            for_readers=f"{cause}, the {subject} may be too small.",
        )


def laplace_notes(fitted: FittedModel, nobs: float) -> Iterator[str]:
    if not isinstance(fitted.predictor, HasRandomEffects) or fitted.predictor.nodes > 1:
        return
    sizes = {
        g.name: nobs / (len(g.levels) * len(g.names)) for g in fitted.recipe.groupings
    }
    if small := [name for name, size in sizes.items() if size < _FEW_ROWS_AN_EFFECT]:
        yield (
            f"The groups of {listed(small)} have few rows, so the Laplace approximation tends "
            "to understate their standard deviations."
        )


def component_label(row: Any, label: Callable[[str], str] = str) -> str:
    group, term = label(row["group"]), label(row["term"])
    if row["kind"] == "icc":
        return f"{group}: latent intraclass correlation"
    return f"{group}: {'SD' if row['kind'] == 'sd' else 'correlation'} of {term}"


def _boundary_notes(components: pd.DataFrame) -> Iterator[str]:
    def named(rows: pd.DataFrame) -> str:
        return listed(f"{r['term']} in {r['group']}" for r in rows.to_dict("records"))

    kinds, estimates = components["kind"], components["estimate"]
    if zero := named(components[(kinds == "sd") & (estimates == 0)]):
        yield (
            f"The standard deviation of {zero} is estimated as zero, its boundary: the groups "
            "differ no more than chance would make them."
        )
    if perfect := named(components[(kinds == "correlation") & (estimates.abs() == 1)]):
        yield (
            f"The correlation of {perfect} is estimated at its boundary: the data show only "
            "one way in which those effects vary."
        )


def component_numbers(row: TidyRow) -> dict[Any, Any]:
    """Leave blank an error that is not positive, and round by the interval instead."""
    if row["std_error"] > 0:
        return dict(row)
    return {
        **row,
        "std_error": None,
        "precision": (row["conf_high"] - row["conf_low"]) / 4,
    }


def _components_table(
    components: pd.DataFrame,
    alpha: float,
    cautions: Iterable[str],
    is_withheld: bool,
    label: Callable[[str], str],
) -> Table:
    records = components.to_dict("records")
    method = "Intervals are from the profile likelihood, adjusted for the fixed terms."
    biased = list(_bias_notes(components))
    notes: list[Footnote] = [*biased] or [WITHHELD if is_withheld else method]
    if (components["kind"] == "icc").any():
        notes.append(
            "An intraclass correlation is the share of the latent variance, given the "
            "predictors, that the rows of one group have in common."
        )
    if components[["conf_low", "conf_high"]].isna().to_numpy().any() and not (
        is_withheld or biased
    ):
        notes.append(
            "An end is n/a if the fit has no maximum, or its profile was lost."
        )
    frame = components.copy()
    frame.insert(len(frame.columns) - 2, "p_value", np.nan)
    block = RowBlock(
        [component_label(row, label) for row in records],
        list(map(component_numbers, records)),
    )
    return estimate_table(
        "Random effects",
        [block],
        spread_columns(["estimate"] if is_withheld else list(components), alpha),
        notes=(*notes, *_boundary_notes(components), *cautions),
        data=frame,
    )


def table_notes(
    fitted: FittedModel, components: pd.DataFrame | None, nobs: float, labels: Labels
) -> list[str]:
    """Return the notes for models side by side. One that does not apply is empty."""
    of_components: list[str] = []
    if components is not None:
        of_components += _boundary_notes(components)
        of_components += [note.fact for note in _bias_notes(components)]
    return [
        conditional_note(fitted, labels.variable),
        f"Fitted by {_approximation(fitted, labels.variable)}.",
        " ".join(of_components),
        " ".join(laplace_notes(fitted, nobs)),
    ]


def _mixed_fit(fitted: FittedModel, what: str) -> MixedFit:
    if not isinstance(fitted.predictor, MixedFit):
        raise UnsupportedError(
            f'This model has no {what}. Fit a cumulative link, "adjacent" or "stopping" to a '
            "formula with a random term, such as (1 | id)."
        )
    return fitted.predictor


def variance_components(
    fit: FittedAnalysis, alpha: float, *, icc: bool, labels: Labels | None = None
) -> Table:
    _mixed_fit(fit.fitted, "variance components")
    frame = fit.components(alpha)
    if not icc:
        frame = frame[frame["kind"] != "icc"].reset_index(drop=True)
    notes = list(laplace_notes(fit.fitted, fit.nobs))
    is_withheld = fit.fitted.model.has_biased_slopes
    if "pooled" in fit.features and not is_withheld:
        notes.append("The intervals are widened for the imputations.")
    return _components_table(
        frame, alpha, notes, is_withheld, labels.variable if labels else str
    )


def random_effects(fitted: FittedModel) -> pd.DataFrame:
    return _mixed_fit(fitted, "random effects").effects.frame(fitted.recipe.groupings)


def plot_random_effects(
    fitted: FittedModel, group: str | None, alpha: float, labels: Labels, ax: Any
) -> Any:
    from ordstat.report.plots.random_effects import plot_caterpillars

    frame = random_effects(fitted)
    check_number("alpha", alpha, above=0, below=1)
    if group is not None:
        check_choice("group", group, [each.name for each in fitted.recipe.groupings])
        frame = frame[frame["group"] == group]
    named = frame.assign(
        group=frame["group"].map(labels),
        term=frame["term"].map(labels),
        reach=-special.ndtri(alpha / 2) * frame["std_error"],
    )
    if fitted.model.has_biased_slopes:
        return plot_caterpillars(named.assign(reach=0.0), "Effect", ax)
    interval = interval_heading(alpha, "interval")
    return plot_caterpillars(named, f"Effect, {interval}", ax)
