"""Choosing how a fit's `Variance` is obtained, and checking the result."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

from ordstat.errors import OrdstatWarning, listed
from ordstat.frame.rows import Rows
from ordstat.models.base import Model
from ordstat.models.parameters import names_in
from ordstat.models.parametric import HasLikelihood, HasScores, Parametric
from ordstat.variance.bootstrap import USUAL_RESAMPLES, bootstrap
from ordstat.variance.sandwich import sandwich
from ordstat.variance.variance import Variance

_FEW_CLUSTERS = 30
_COLLAPSED_BELOW = 0.3  # of the model's own standard error


@dataclass(frozen=True)
class Robust:
    """The arguments of ``Fit.robust``."""

    cluster: Any = None
    method: str = "sandwich"
    resamples: int = USUAL_RESAMPLES


def is_robust(robust: Robust | None, rows: Rows) -> bool:
    return robust is not None or rows.weighting.sampling is not None


def variance_of(
    model: Model, predictor: Parametric, rows: Rows, robust: Robust | None
) -> Variance:
    asked, weights = robust or Robust(), rows.weighting
    has_scores = isinstance(predictor, HasScores)
    if asked.method == "bootstrap" or (weights.cluster is not None and not has_scores):
        found = Variance(*bootstrap(model, predictor, rows, asked.resamples))
    elif isinstance(predictor, HasScores) and is_robust(robust, rows):
        found = sandwich(predictor, rows)
    else:  # Without scores, a model's own errors must be robust already.
        resample = partial(bootstrap, model, predictor, rows)
        found = Variance(*predictor.covariance(rows, resample))
    note = found.note
    if weights.cluster is not None:
        of = f" of {asked.cluster}" if isinstance(asked.cluster, str) else ""
        note += f" There are G = {weights.n_units:,} clusters{of}."
    reasons = {
        "the model maximises no likelihood": not isinstance(predictor, HasLikelihood),
        "the likelihood ignores the clusters": weights.cluster is not None,
        "sampling weights give no true likelihood": weights.sampling is not None,
        "the fit has a penalty": model.has_biased_slopes,
        "robust errors were asked for": robust is not None,
    }
    why_wald = next(compress(reasons, reasons.values()), "")
    return replace(
        found, note=note, why_wald=why_wald, is_withheld=model.has_biased_slopes
    )


def doubts_about(
    variance: Variance, predictor: Parametric, rows: Rows
) -> Iterator[OrdstatWarning]:
    """Reasons to distrust robust standard errors."""
    count = rows.weighting.n_units
    if rows.weighting.cluster is not None and count < _FEW_CLUSTERS:
        yield OrdstatWarning(
            f"There are only {count} clusters. With fewer than {_FEW_CLUSTERS}, robust "
            "standard errors tend to be too small, so treat a borderline p-value as "
            "not significant."
        )
    if not isinstance(predictor, HasScores) or variance.is_withheld:
        return
    own = predictor.bread(rows).variances()
    is_collapsed = variance.covariance.variances() < _COLLAPSED_BELOW**2 * own
    if names := names_in(compress(predictor.parameters, is_collapsed), rows):
        yield OrdstatWarning(
            f"The robust standard error of {listed(names, most=5)} is under a third of "
            "the model's own. That happens when an effect rests on one cluster or a few "
            "rows, and it should then not be reported. Merge such levels, or drop the term."
        )
