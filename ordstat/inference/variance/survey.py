"""A survey fit's variance, by linearisation or replicates, and its tests on the design's df."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy.linalg import lapack

from ordstat.errors import OrdstatWarning, counted, listed
from ordstat.inference.variance.bootstrap import refitted_values
from ordstat.inference.variance.jackknife import ALONE, MOST_ALONE, Chunks, units_of
from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Reference,
    Sampling,
    rests_on_one,
)
from ordstat.inference.variance.sandwich import sandwich
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import Model
from ordstat.models.numerics.banded_rows import Gradients, leading_columns
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.parameters import names_in
from ordstat.models.parametric import HasLikelihood, HasScores, Parametric
from ordstat.notes import Note, Wording, joined
from ordstat.rows.rows import Rows, Weights
from ordstat.surveys.design import SurveyDesign
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.progress import with_progress

_MOST_LEVERAGE = 0.99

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


@dataclass(frozen=True)
class LoneEffects:
    root: Floats
    """The map from whitened parameters to the model's."""
    directions: Floats
    """The whitened directions, each of which only one unit informs."""

    def weigh_on(self, contrasts: Gradients) -> Bools:
        whitened = leading_columns(contrasts, len(self.root)) @ self.root
        lone = ((whitened @ self.directions.T) ** 2).sum(axis=1)
        return np.asarray(lone > MOST_ALONE * (whitened**2).sum(axis=1))

    def weigh_on_any(self, contrasts: Floats) -> bool:
        """Tell whether they weigh on some combination of these independent contrasts."""
        basis = np.linalg.qr((contrasts[:, : len(self.root)] @ self.root).T)[0]
        return bool(np.linalg.norm(self.directions @ basis, 2) ** 2 > MOST_ALONE)


def lone_effects(
    chunks: Chunks, weighting: Weights, root: Floats
) -> LoneEffects | None:
    """Find any effects that rest on one sampling unit. The gradients must be whitened by `root`.

    That unit's scores add up to zero for such an effect, so a design's variance cannot
    see it.
    """
    assert weighting.survey is not None
    units = weighting.survey.random_units
    by_row = np.concatenate(
        [
            np.einsum("imn,imn->i", information, g @ g.swapaxes(1, 2))
            for _, g, _, information in chunks()
        ]
    )
    leverages = abs(by_row) * weighting.total
    # A lone unit's leverages add up to 1 or more, which few units' do in a large survey.
    if (leverages if units is None else np.bincount(units, leverages)).max() < 0.5:
        return None
    batches = units_of(chunks, replace(weighting, cluster=units))
    directions = np.concatenate([b.directions[b.leverages > ALONE] for b in batches])
    return LoneEffects(root, directions) if len(directions) else None


def may_have_lone_effects(predictor: Parametric, rows: Rows) -> bool:
    """Rule them out from sums of information alone, which keeps a wide design sparse.

    No unit is alone if a set that holds it could be left out. Sets that cannot are halved.
    """
    assert rows.weighting.survey is not None
    units = rows.weighting.survey.random_units
    units = np.arange(rows.n_rows) if units is None else units
    total = predictor.totals(rows)[2]

    def holds_lone_unit(places: Ints) -> bool:
        first, last = units[places].min(), units[places].max()
        if first == last:
            return True
        is_early = units[places] <= (first + last) // 2
        return any(map(is_needed, (places[is_early], places[~is_early])))

    def is_needed(places: Ints) -> bool:
        left = _MOST_LEVERAGE * total - predictor.totals(rows.taken(places))[2]
        return lapack.dpotrf(left)[1] != 0 and holds_lone_unit(places)

    return holds_lone_unit(np.arange(len(units)))


@dataclass(frozen=True)
class DesignBased(Reference):
    df: float
    has_failed_replicates: bool = False
    lone: LoneEffects | None = None
    """Effects that the design cannot test."""

    @property
    def sampling(self) -> Sampling:
        return Sampling(
            design_df=self.df, has_failed_replicates=self.has_failed_replicates
        )

    @property
    def notes(self) -> MethodNotes:
        if not self.df:
            return MethodNotes(
                why_withheld="Tests and intervals are withheld, as no degrees of freedom are left.",
                remedy="drop some terms, or "
                + Wording("give the survey df=", "add --survey-df"),
            )
        return MethodNotes(
            single=f"Tests and intervals use t with {self.df:,g} df.",
            joint="F is Wald's statistic with Korn and Graubard's adjustment.",
            why_withheld=rests_on_one(self.sampling.unit) if self.lone else "",
        )

    @property
    def has_leverages(self) -> bool:
        return self.lone is not None

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        df = np.full(len(contrasts.errors), self.df or np.nan)
        return np.where(np.isnan(df), np.nan, self.without_lone(contrasts).errors), df

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        if reason := self.why_untestable(null.rows):
            return JointTest.withheld(null.df, reason)
        if (wald := null.wald_statistic()) is None:
            return JointTest.singular(null.df)
        left_over = self.df - null.df + 1
        f_value = wald / null.df * left_over / self.df
        test = JointTest.by_f(wald, null.df, f_value, left_over)
        return replace(test, caveat=caveat_of(test, self.sampling))

    def without_lone(self, contrasts: Contrasts) -> Contrasts:
        """Take the error away from each contrast that rests on one unit."""
        if self.lone is None:
            return contrasts
        is_lone = self.lone.weigh_on(contrasts.rows())
        return contrasts._replace(errors=np.where(is_lone, np.nan, contrasts.errors))

    def why_untestable(self, rows: Floats) -> str:
        if len(rows) > self.df:
            return f"it needs {len(rows)} degrees of freedom, and the design leaves {self.df:g}"
        if self.lone and self.lone.weigh_on_any(rows):
            return "an effect rests on a single sampling unit"
        return ""


def caveat_of(test: JointTest, sampling: Sampling) -> str:
    """Say why an F test is missing or rough, if it is."""
    if np.isnan(test.p_value):
        return "the test is withheld because too few units inform it"
    return "the fit failed in some replicates" if sampling.has_failed_replicates else ""


def _design_note(design: SurveyDesign) -> str:
    if design.replicates:
        count = len(design.replicates.names)
        method = REPLICATE_METHODS[str(design.survey.method)]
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
    return joined((method, design.lonely_note()))


def survey_variance(model: Model, predictor: HasScores, rows: Rows) -> Variance:
    design = rows.weighting.survey
    assert design is not None
    if design.replicates:
        variance, n_failed = _by_replicates(model, predictor, rows, design)
    else:
        variance = sandwich(predictor, rows)
        n_failed = 0
    note = _design_note(design)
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
            Note(
                "few_design_df",
                f"The design has only {counted(design.df, 'degree')} of freedom in "
                "these rows, so its standard errors are unsteady.",
                "Treat a borderline p-value as not significant.",
            )
        )
    elif df < _FEWEST_DF and design.survey.df is None:
        result = (
            "no tests or intervals"
            if df < 1
            else f"only {df:g}, so the intervals are wide"
        )
        yield OrdstatWarning(
            Note(
                "few_residual_df",
                f"The design has {design.df} degrees of freedom, and taking off "
                f"the model's {counted(n_slopes, 'slope')} leaves {result}.",
                "If the predictors vary within the sampling units, nothing need be "
                "taken off: "
                + Wording(
                    f"give the survey df={design.df}.", f"add --survey-df {design.df}."
                ),
            )
        )


def _by_replicates(
    model: Model, predictor: HasScores, rows: Rows, design: SurveyDesign
) -> tuple[Variance, int]:
    """Return the variance, and the number of replicates in which the fit failed."""
    replicates = design.replicates
    assert replicates is not None
    fits = _replicate_estimates(model, predictor, rows, replicates.multipliers, design)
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
        Note(
            "failed_replicates",
            f"The fit failed in {len(failed):,} of the {len(usable):,} replicates "
            f"({listed(failed)}), where some parameter has no finite estimate.",
            f"{joined(results)} This happens when a rank or a level lies in few "
            "sampling units. Merge it with another.",
        )
    )
    return replace(variance, problems=(problem,)), len(failed)


def _replicate_estimates(
    model: Model,
    predictor: HasScores,
    rows: Rows,
    multipliers: Floats,
    design: SurveyDesign,
) -> Iterator[Floats]:
    """Yield each replicate's estimates, with NaN for any that is not finite."""
    from_full = (
        predictor.refitter(rows) if isinstance(predictor, HasLikelihood) else None
    )
    for whole in multipliers:
        by_row = whole[design.rows]
        values = from_full(by_row) if from_full and by_row.any() else None
        if values is None and by_row.min() >= 0:
            values = refitted_values(
                model, predictor, rows, rows.weighting.frequency * by_row
            )
        yield np.full(len(predictor.values), np.nan) if values is None else values
