"""Choosing how a fit's `Variance` is obtained, and checking the result."""

import copy
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from ordstat.errors import OrdstatWarning, listed
from ordstat.inference.variance.bootstrap import USUAL_RESAMPLES, bootstrap
from ordstat.inference.variance.jackknife import Chunks, whitened_chunks
from ordstat.inference.variance.many_thresholds import BandedFit
from ordstat.inference.variance.partitioned import jackknife_over
from ordstat.inference.variance.reference import (
    BADLY_APPROXIMATED,
    IMPUTED_ONCE,
    Withheld,
)
from ordstat.inference.variance.sandwich import sandwich
from ordstat.inference.variance.satterthwaite import Satterthwaite
from ordstat.inference.variance.small_sample import from_jackknife, small_sample
from ordstat.inference.variance.survey import (
    DesignBased,
    lone_effects,
    may_have_lone_effects,
    survey_variance,
)
from ordstat.inference.variance.variance import Variance
from ordstat.models.base import SELECTED, Model
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.newton import Convergence, covariance_at, first_point
from ordstat.models.parameters import names_in
from ordstat.models.parametric import (
    HasLikelihood,
    HasRandomEffects,
    HasScores,
    LogLikelihood,
    Parametric,
)
from ordstat.notes import Note, joined
from ordstat.rows.partitions.rows import PartitionedRows
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.limits import check_size

_FEWEST_CLUSTERS = {"small-sample": 10, "large-sample": 30}
ROBUST_TESTS = tuple(_FEWEST_CLUSTERS)
_COLLAPSED_BELOW = 0.3  # of the model's own standard error


@dataclass(frozen=True)
class Robust:
    """The arguments of ``Fit.robust``."""

    cluster: Any = None
    method: str = "sandwich"
    resamples: int = USUAL_RESAMPLES
    tests: str = "small-sample"


def with_cluster(robust: Robust | None, cluster: Any) -> Robust | None:
    """Return the request after ``cluster=``. Taking the clusters away ends the robust errors."""
    if cluster is None:
        return robust if robust and robust.cluster is None else None
    return replace(robust or Robust(), cluster=copy.deepcopy(cluster))


def is_robust(robust: Robust | None, rows: Rows) -> bool:
    return robust is not None or rows.weighting.sampling is not None


def variance_of(
    model: Model, predictor: Parametric, rows: Rows, robust: Robust | None
) -> Variance:
    asked = robust or Robust()
    weights = rows.weighting
    assert not (isinstance(predictor, HasRandomEffects) and is_robust(robust, rows))
    if weights.survey:
        assert isinstance(predictor, HasScores)
        variance = survey_variance(model, predictor, rows)
    elif _is_bootstrap(predictor, rows, asked):
        variance = Variance(*bootstrap(model, predictor, rows, asked.resamples))
    elif isinstance(predictor, HasScores) and is_robust(robust, rows):
        variance = sandwich(predictor, rows)
    else:  # Without scores, a model's own errors must be robust already.
        resample = partial(bootstrap, model, predictor, rows)
        variance = Variance(*predictor.covariance(rows, resample))
    if predictor.smoothing:
        variance = _with_smoothing(variance, predictor, is_robust(robust, rows))
    return _described(variance, model, predictor, rows, robust)


def _with_smoothing(
    variance: Variance, predictor: Parametric, is_of_sampling: bool
) -> Variance:
    """Allow for the bias of smoothing, which an error of sampling alone leaves out."""
    assert isinstance(predictor, HasScores)
    root, covariance = predictor.smoothing_root, variance.covariance
    assert root is not None
    if is_of_sampling:
        if isinstance(covariance, RootCovariance):
            covariance = replace(covariance, root=np.hstack([root, covariance.root]))
        else:
            lost = covariance.undefined, covariance.flat
            covariance = RootCovariance(root, *lost, further=(covariance,))
    return replace(variance, covariance=covariance, smoothing_root=root)


def _described(
    variance: Variance,
    model: Model,
    predictor: Parametric,
    rows: Rows,
    robust: Robust | None,
) -> Variance:
    """Add a note on the clusters, and the reason why likelihood ratios do not apply."""
    asked = robust or Robust()
    weights = rows.weighting
    note = variance.note
    if weights.cluster is not None and not weights.survey:
        of = f" of {asked.cluster}" if isinstance(asked.cluster, str) else ""
        note = joined((note, f"There are G = {weights.n_units:,} clusters{of}."))
    reasons = {
        "the model maximises no likelihood": not isinstance(predictor, HasLikelihood),
        "the likelihood ignores the survey's design": weights.survey is not None,
        "the likelihood ignores the clusters": weights.cluster is not None,
        "sampling weights give no true likelihood": weights.sampling is not None,
        "the fit has a penalty": model.has_biased_slopes,
        "robust errors were asked for": robust is not None,
        "the fit has smooths": predictor.smoothing is not None,
    }
    why_wald = next(compress(reasons, reasons.values()), "")
    reference = variance.reference
    if model.selects_terms:
        remedy = "fit terms that were chosen beforehand, without the penalty"
        reference = Withheld(reference, SELECTED, remedy, gives_errors=False)
    elif model.has_biased_slopes:
        reference = Withheld(reference)
    elif rows.is_imputed_once:
        reference = Withheld(reference, *IMPUTED_ONCE)
    return replace(variance, note=note, why_wald=why_wald, reference=reference)


def wants_small_sample(robust: Robust | None, rows: Rows) -> bool:
    is_asked = (robust or Robust()).tests == "small-sample"
    return is_asked and is_robust(robust, rows) and not rows.weighting.survey


def with_small_sample(
    variance: Variance, predictor: Parametric, rows: Rows, robust: Robust | None
) -> Variance:
    """Add what tests need to hold their level. This costs several sandwiches, or a fit."""
    if variance.is_withheld:
        return variance
    if isinstance(predictor, HasRandomEffects):
        if predictor.are_slopes_biased:
            withheld = Withheld(variance.reference, *BADLY_APPROXIMATED)
            return replace(variance, reference=withheld)
        if (parts := predictor.few_groups()) is None:
            return variance
        most_df = predictor.residual_df(float(rows.weights.sum()))
        return replace(variance, reference=Satterthwaite(*parts, most_df))
    has_scores = isinstance(predictor, HasScores)
    is_bootstrap = _is_bootstrap(predictor, rows, robust or Robust())
    is_tested = not np.isnan(variance.covariance.variances()).all()
    is_wanted = wants_small_sample(robust, rows) or rows.weighting.survey
    if not (is_wanted and is_tested and (has_scores or is_bootstrap)):
        return variance
    banded = BandedFit.of(predictor, rows)
    chunks, root = banded.coarse() if banded else _whitened(predictor, rows)
    if (df := variance.sampling.design_df) is not None:
        lone = None
        if banded or not rows.design.is_wide or may_have_lone_effects(predictor, rows):
            lone = lone_effects(chunks, rows.weighting, root)
        design = DesignBased(df, variance.sampling.has_failed_replicates, lone)
        return replace(variance, reference=design)
    if isinstance(rows, PartitionedRows):
        assert isinstance(predictor, HasScores)
        sums = jackknife_over(rows, predictor, predictor.bread(rows))
        return replace(variance, reference=from_jackknife(sums, rows.weighting, root))
    reference = small_sample(chunks, rows.weighting, root)
    if variance.smoothing_root is not None:
        sizes = np.linalg.norm(root, axis=1, keepdims=True).clip(min=1e-150)
        bias = np.linalg.lstsq(
            root / sizes, variance.smoothing_root / sizes, rcond=None
        )[0]
        reference = replace(reference, covariance=reference.covariance + bias @ bias.T)
    if banded:
        unadjusted = banded.in_coarse(variance.covariance, root)
        reference = replace(reference, unadjusted=unadjusted)
    # Estimates that are no maximum stay finite where a group's scores all but vanish.
    is_floored = has_scores and not isinstance(predictor, HasLikelihood)
    floor = reference.root if is_floored else None
    reference = replace(
        reference, floor=floor, is_bootstrap=is_bootstrap, has_scores=has_scores
    )
    return replace(variance, reference=reference)


def _whitened(predictor: Parametric, rows: Rows) -> tuple[Chunks, Floats]:
    """Return the rows in parameters whose covariance is the identity, and the map from those."""
    size = len(predictor.values)
    check_size(size, 'Small-sample tests, unlike robust(tests="large-sample"),')
    if isinstance(predictor, HasScores):
        bread = predictor.bread(rows)
    else:  # The leverages are those of the likelihood that its probabilities imply.
        top = first_point(LogLikelihood(predictor, rows).at(predictor.values))
        bread = covariance_at(
            Convergence(top, True, 0), np.eye(size), rows.weights.sum()
        )
    return whitened_chunks(predictor, rows, bread), bread.along(np.eye(size))


def _is_bootstrap(predictor: Parametric, rows: Rows, asked: Robust) -> bool:
    is_clustered = rows.weighting.cluster is not None
    return asked.method == "bootstrap" or (
        is_clustered and not isinstance(predictor, HasScores)
    )


def doubts_about(
    variance: Variance,
    predictor: Parametric,
    rows: Rows,
    robust: Robust | None,
) -> Iterator[OrdstatWarning]:
    """Yield reasons to distrust robust standard errors."""
    count = rows.weighting.n_units
    tests = (robust or Robust()).tests
    yield from variance.problems
    is_clustered = rows.weighting.cluster is not None and not rows.weighting.survey
    if is_clustered and count < _FEWEST_CLUSTERS[tests]:
        yield OrdstatWarning(
            Note(
                "few_clusters",
                f"There are only {count} clusters.",
                f"With fewer than {_FEWEST_CLUSTERS[tests]}, robust standard "
                f"errors tend to be too small and {tests} tests may not hold their "
                "level, so treat a borderline p-value as not significant.",
            )
        )
    if not isinstance(predictor, HasScores) or variance.is_withheld:
        return
    model_based = predictor.bread(rows).variances()
    if rows.weighting.survey:
        model_based = model_based * rows.weighting.survey.least_correction
    is_collapsed = variance.covariance.variances() < _COLLAPSED_BELOW**2 * model_based
    if names := names_in(compress(predictor.parameters, is_collapsed), rows):
        yield OrdstatWarning(
            Note(
                "small_robust_error",
                f"The robust standard error of {listed(names, most=5)} is under a "
                "third of the model's own.",
                "That happens when an effect rests on one cluster or a few rows, "
                "and it should then not be reported. Merge such levels, or drop "
                "the term.",
            )
        )
