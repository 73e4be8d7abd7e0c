"""What a table says of each whole model: its size, its fit and how well it predicts."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.errors import OptionError, OrdstatWarning, warn
from ordstat.interval_rules.referral import Referral
from ordstat.interval_rules.scores import METRICS, REFERRAL_METRICS
from ordstat.notes import Note
from ordstat.prediction.cross_validation import cross_validated_scores
from ordstat.report.estimates import p_cell
from ordstat.report.journal.options import Layout, Switch, TableOptions, is_on
from ordstat.report.scores import fewer_digits
from ordstat.system.limits import MANY_RANKS
from ordstat.system.options import as_list, check_choice
from ordstat.tables.cells import Cell, Compound, Number

_OF_LIKELIHOOD = {
    "n_params": "Parameters",
    "log_likelihood": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "lr_p_value": "Likelihood-ratio test, p",
    "wald_p_value": "Wald test, p",
    "r2_mcfadden": "McFadden's R²",
    "r2_cox_snell": "Cox and Snell's R²",
    "r2_nagelkerke": "Nagelkerke's R²",
}
_OF_ORDER = {
    "apparent_concordance": "Apparent concordance",
    "apparent_somers_d": "Apparent Somers' D",
}
_NOBS_LABELS = {"stacked": "Rows", "inline": "Observations", "rows": "N"}
_SIZES = ["nobs", "groups"]
_USUAL_FIT = ["log_likelihood", "aic", "r2_mcfadden"]
_USUAL_SCORES = ["f1", "recall", "mean_size", "linear_loss"]
_SCORES_OF_MANY_RANKS = ["recall", "rps"]
_SCORES = METRICS | REFERRAL_METRICS

Cells = tuple[Cell, ...]


def read_statistics(
    given: Any, scores: Switch, layout: Layout, fits: Iterable[FittedAnalysis]
) -> list[str]:
    is_stacked = layout == "stacked"
    usual = _SIZES + _USUAL_FIT if is_stacked else _SIZES
    names = usual if given is None else as_list(given)
    for name in names:
        check_choice(
            "statistics", name, [*_SIZES, *_OF_LIKELIHOOD, *_OF_ORDER, *_SCORES]
        )
    if asked := [name for name in names if name in _SCORES]:
        if not is_on(scores, True):
            raise OptionError(
                f"statistics names {asked[0]}, but scores=False hides it. Drop one."
            )
    elif is_on(scores, is_stacked and given is None):
        fits = list(fits)
        is_long = any(len(fit.fitted.levels) > MANY_RANKS for fit in fits)
        names = names + (_SCORES_OF_MANY_RANKS if is_long else _USUAL_SCORES)
        if any(isinstance(fit.fitted.rule.uncalibrated, Referral) for fit in fits):
            names = [*names, *REFERRAL_METRICS]
    return list(dict.fromkeys(names))


def fit_rows(options: TableOptions) -> Iterator[Cells]:
    """Yield a label and a cell for each model. Fits that share a heading show only sizes."""
    models = options.models.values()
    for name in options.statistics:
        if name == "nobs":
            label = _NOBS_LABELS[options.layout]
            yield label, *(_count({fit.nobs for fit in fits}) for fits in models)
        elif name == "groups":
            groups = (
                g.name for _, fit in options.fits() for g in fit.fitted.recipe.groupings
            )
            for group in dict.fromkeys(groups):
                cells = (_count(_n_groups(fits, group)) for fits in models)
                yield f"Groups of {options.labels.variable(group)}", *cells
            counts = [{fit.n_clusters for fit in fits} - {0} for fits in models]
            if any(counts) and (
                options.layout != "stacked" or options.are_statistics_named
            ):
                yield "Clusters", *map(_count, counts)
        elif name not in _SCORES:
            values = [
                math.nan if fits[1:] else _value(fits[0], name) for fits in models
            ]
            if not all(map(math.isnan, values)):
                label = (_OF_LIKELIHOOD | _OF_ORDER)[name]
                yield label, *(_cell(name, value, options.layout) for value in values)


def warn_if_absent(options: TableOptions) -> None:
    for name in options.statistics if options.are_statistics_named else ():
        blocks = (
            replace(block, statistics=[name]) for block in options.blocks().values()
        )
        if not any([*fit_rows(block), *score_rows(block)] for block in blocks):
            warn(
                OrdstatWarning(
                    Note(
                        "absent_statistic",
                        f'statistics names "{name}", but no model here has that, so '
                        "it is not shown.",
                        "Leave it out. Sampling weights and Firth's method, for "
                        "example, give no AIC.",
                    )
                )
            )


def _n_groups(fits: tuple[FittedAnalysis, ...], name: str) -> set[float]:
    return {
        len(g.levels) for f in fits for g in f.fitted.recipe.groupings if g.name == name
    }


def _count(counts: set[float]) -> Cell:
    ends = [Number(count, "count") for count in sorted(counts)]
    if len(ends) < 2:
        return ends[0] if ends else ""
    return Compound((ends[0], "–", ends[-1]))


def _value(fit: FittedAnalysis, name: str) -> float:
    return float((fit.glance if name in _OF_ORDER else fit.statistics)[name])


def _cell(name: str, value: float, layout: Layout) -> Cell:
    if math.isnan(value):
        return ""
    if name.endswith("p_value"):
        return p_cell(value)
    if name == "n_params":
        return Number(value, "count")
    return Number(value, fewer=int(name in ("log_likelihood", "aic", "bic")))


def scored(options: TableOptions) -> dict[str, dict[str, Any]]:
    """Return each model's cross-validation, if it is shown."""
    if not set(options.statistics) & set(_SCORES):
        return {}
    single = {name: fits[0] for name, fits in options.models.items() if len(fits) == 1}
    by_model = {name: cross_validated_scores(fit) for name, fit in single.items()}
    return {name: scores for name, scores in by_model.items() if scores}


def score_rows(options: TableOptions) -> Iterator[Cells]:
    by_model = {name: each["scores"] for name, each in scored(options).items()}
    for metric in options.statistics:
        if metric in _SCORES and any(metric in each for each in by_model.values()):
            cells = (
                Number(by_model[n][metric], fewer=fewer_digits(metric))
                if metric in by_model.get(n, ())
                else ""
                for n in options.models
            )
            yield _SCORES[metric], *cells
