"""Predicted probabilities and their averages, with errors by the delta method."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ordstat.arrays import Floats
from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import Covariance, is_estimable
from ordstat.models.cumulative.links import LINKS


@dataclass(frozen=True)
class Smooth:
    """Quantities by row and rank, with the gradients of their sums up to each cut point."""

    value: Floats
    gradient: Floats
    """Row, cut point, parameter. It is NaN where a row's bound has no finite estimate."""

    @classmethod
    def probabilities(
        cls, predictor: Predictor, design: Design, covariance: Covariance | None
    ) -> "Smooth":
        proba = predictor.predict_proba(design)
        if predictor.coefficients is None or covariance is None:
            return cls(proba, np.empty((len(proba), proba.shape[1] - 1, 0)))
        return cls(proba, _gradient(predictor.coefficients, design, covariance))

    def minus(self, other: "Smooth") -> "Smooth":
        return Smooth(self.value - other.value, self.gradient - other.gradient)

    def errors(
        self, covariance: Covariance | None, *, cumulative: bool = False
    ) -> Floats:
        gradient = self.gradient
        if not cumulative:
            gradient = np.diff(gradient, axis=1, prepend=0, append=0)
        if covariance is None:
            return np.full(gradient.shape[:2], np.nan)
        spread = covariance.along(gradient.reshape(-1, gradient.shape[2]))
        return np.asarray(np.linalg.norm(spread, axis=1).reshape(gradient.shape[:2]))


def _gradient(fitted: Coefficients, design: Design, covariance: Covariance) -> Floats:
    gradient = np.empty((len(design), len(fitted.cuts), len(fitted.values)))
    for place, cut in enumerate(np.argsort(fitted.row_cuts(design), kind="stable").T):
        z, from_bound = fitted.bound(design, cut)
        gradient[:, place] = np.exp(LINKS[fitted.link].log_pdf(z))[:, None] * from_bound
        # This is judged row by row: in a mean, a separated row's gradient would vanish.
        gradient[~is_estimable(from_bound, covariance), place] = np.nan
    return gradient


def work_a_row(predictor: Predictor, n_ranks: int) -> int:
    return n_ranks * (
        len(predictor.coefficients.values) if predictor.coefficients else 1
    )


def averaged(
    predictor: Predictor,
    design: Design,
    covariance: Covariance | None,
    n_ranks: int,
    means: Any,
) -> Smooth:
    """Each rank's probability by group. `means` holds each row's share in each group."""
    n_groups, size = means.shape[0], work_a_row(predictor, 1) if covariance else 0
    value, gradient = (
        np.zeros((n_groups, n_ranks)),
        np.zeros((n_groups, (n_ranks - 1) * size)),
    )
    for rows, part in design.chunks(work_a_row(predictor, n_ranks)):
        own = Smooth.probabilities(predictor, part, covariance)
        value = value + means[:, rows] @ own.value
        gradient = gradient + means[:, rows] @ own.gradient.reshape(len(part), -1)
    return Smooth(value, gradient.reshape(n_groups, n_ranks - 1, size))


def with_intervals(
    proba: Smooth, covariance: Covariance | None, alpha: float, *, cumulative: bool
) -> dict[str, Floats]:
    """Flat tidy columns. Intervals are made on the logit scale, so stay inside [0, 1]."""
    # The complement is summed, not subtracted, to keep its digits near 1.
    up_to, from_top = (
        proba.value.cumsum(axis=1),
        proba.value[:, ::-1].cumsum(axis=1)[:, ::-1],
    )
    if cumulative:
        p, rest = up_to[:, :-1].clip(max=1), from_top[:, 1:]
    else:
        p = proba.value
        rest = np.pad(up_to[:, :-1], ((0, 0), (1, 0))) + np.pad(
            from_top[:, 1:], ((0, 0), (0, 1))
        )
    p, rest = p.ravel(), rest.ravel()
    errors = proba.errors(covariance, cumulative=cumulative).ravel()
    with np.errstate(all="ignore"):
        logit, reach = (
            np.log(p) - np.log(rest),
            -special.ndtri(alpha / 2) * errors / (p * rest),
        )
        low, high = special.expit(logit - reach), special.expit(logit + reach)
    is_certain = (p * rest == 0) & ~np.isnan(errors)
    low, high = (np.where(is_certain, p, end) for end in (low, high))
    return {"estimate": p, "std_error": errors, "conf_low": low, "conf_high": high}
