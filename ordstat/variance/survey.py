"""A survey fit's variance: by linearisation, or by fitting each replicate."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import OrdstatWarning, counted, listed
from ordstat.frame.rows import Rows
from ordstat.models.base import Model
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.limits import check_size
from ordstat.models.parameters import names_in
from ordstat.models.parametric import HasLikelihood, HasScores
from ordstat.resampling.progress import with_progress
from ordstat.surveys.design import SurveyDesign
from ordstat.variance.bootstrap import refitted_values
from ordstat.variance.design import DesignBased
from ordstat.variance.sandwich import sandwich
from ordstat.variance.variance import Variance

REPLICATE_METHODS = {
    "brr": "balanced repeated replication",
    "fay": "Fay's method",
    "jk1": "the jackknife",
    "jk2": "the paired jackknife",
    "jkn": "the stratified jackknife",
    "bootstrap": "the bootstrap",
    "sdr": "successive differences",
}
_MOST_LOST = 0.05  # of the replicates, for one parameter
_FEWEST_DF = 5


def design_note(design: SurveyDesign) -> str:
    if design.replicates:
        count, method = (
            len(design.replicates.names),
            REPLICATE_METHODS[str(design.survey.method)],
        )
        return f"Standard errors follow the survey's design, by {method} with {count:,} replicates."
    first, parts = design.stages[0], []
    if design.survey.strata:
        parts.append(
            f"{len(first.sizes):,} {'strata' if first.sizes[1:].size else 'stratum'}"
        )
    if design.survey.stages:
        parts.append(counted(len(first.strata), "sampling unit"))
    sizes = f" ({', '.join(parts)})" if parts else ""
    method = f"Standard errors follow the survey's design{sizes}, by linearisation."
    return f"{method} {design.lonely_note()}".strip()


def survey_variance(model: Model, predictor: HasScores, rows: Rows) -> Variance:
    design = rows.weighting.survey
    assert design is not None
    if design.replicates:
        variance, n_failed = _by_replicates(model, predictor, rows, design)
    else:
        variance, n_failed = sandwich(predictor, rows), 0
    note = design_note(design)
    if n_failed:
        note += f" The fit failed in {counted(n_failed, 'replicate')}."
    with np.errstate(all="ignore"):
        effects = variance.covariance.variances() / predictor.bread(rows).variances()
    # A column counts once, even if it has an effect for each rank.
    n_slopes = len({p[:2] for p in predictor.parameters if p.column is not None})
    df = design.survey.df or design.df - n_slopes
    return replace(
        variance,
        note=note,
        reference=DesignBased(float(max(df, 0)), n_failed > 0),
        design_effects=effects,
        problems=(*variance.problems, *_doubts_about_df(design, df, n_slopes)),
    )


def _doubts_about_df(
    design: SurveyDesign, df: float, n_slopes: int
) -> Iterator[OrdstatWarning]:
    if design.df < _FEWEST_DF:
        yield OrdstatWarning(
            f"The design has only {counted(design.df, 'degree')} of freedom in these rows, so "
            "its standard errors are unsteady. Treat a borderline p-value as not significant."
        )
    elif df < _FEWEST_DF and design.survey.df is None:
        result = (
            "no tests or intervals"
            if df < 1
            else f"only {df:g}, so the intervals are wide"
        )
        yield OrdstatWarning(
            f"The design has {design.df} degrees of freedom, and taking off the model's "
            f"{counted(n_slopes, 'slope')} leaves {result}. If the predictors vary within the "
            f"sampling units, nothing need be taken off: give the survey df={design.df}."
        )


def _by_replicates(
    model: Model, predictor: HasScores, rows: Rows, design: SurveyDesign
) -> tuple[Variance, int]:
    """Return the variance, and the number of replicates in which the fit failed."""
    check_size(len(predictor.values), "Replicate errors")
    replicates = design.replicates
    assert replicates is not None
    fits = _estimates(model, predictor, rows, replicates.multipliers, design)
    shifts = np.array(list(with_progress(fits, len(replicates.names), "Replicates")))
    shifts -= predictor.values
    is_lost, was_lost = np.isnan(shifts), np.zeros(shifts.shape[1], dtype=bool)
    if predictor.undefined is not None:
        was_lost = predictor.undefined
    # Each replicate of a jackknife holds all that is known of one unit's pull.
    if str(design.survey.method).startswith("jk"):
        unknown = was_lost | is_lost.any(axis=0)
    else:
        is_own_fault = is_lost & ~is_lost.all(axis=1, keepdims=True)
        unknown = was_lost | (is_own_fault.mean(axis=0) > _MOST_LOST)
    usable = ~is_lost[:, ~unknown].any(axis=1)
    if replicates.scales[usable].sum() <= replicates.scales.sum() / 2:
        unknown, usable = np.ones_like(unknown), np.ones_like(usable)
    root = replicates.deviations(np.nan_to_num(shifts), usable).T
    variance = Variance(RootCovariance(root, unknown if unknown.any() else None))
    failed = list(compress(replicates.names, is_lost[:, ~was_lost].any(axis=1)))
    if not failed:
        return variance, 0
    results = []
    if not usable.all():
        results.append(
            f"The errors leave out {(~usable).sum():,}, and the rest are scaled up."
        )
    if names := names_in(compress(predictor.parameters, unknown & ~was_lost), rows):
        results.append(f"There is no standard error for {listed(names, most=6)}.")
    problem = OrdstatWarning(
        f"The fit failed in {len(failed):,} of the {len(usable):,} replicates ({listed(failed)}), "
        f"where some parameter has no finite estimate. {' '.join(results)} This happens when a "
        "rank or a level lies in few sampling units. Merge it with another."
    )
    return replace(variance, problems=(problem,)), len(failed)


def _estimates(
    model: Model,
    predictor: HasScores,
    rows: Rows,
    multipliers: Floats,
    design: SurveyDesign,
) -> Iterator[Floats]:
    """Each replicate's, with NaN for any that is not finite."""
    from_full = (
        predictor.refitter(rows) if isinstance(predictor, HasLikelihood) else None
    )
    for whole in multipliers:
        own = whole[design.rows]
        found = from_full(own) if from_full and own.any() else None
        if found is None and own.min() >= 0:
            found = refitted_values(
                model, predictor, rows, rows.weighting.frequency * own
            )
        yield np.full(len(predictor.values), np.nan) if found is None else found
