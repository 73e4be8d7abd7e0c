"""Predicted probabilities and their averages, with errors by the delta method."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.inference.wald import standard_errors
from ordstat.models.base import Predictor
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import Covariance
from ordstat.models.cumulative.links import LINKS


@dataclass(frozen=True)
class Smooth:
    """Quantities by row and rank, with their gradients in the parameters."""

    value: Floats
    gradient: Floats
    """Its last axis is empty if the model has no coefficients."""

    @classmethod
    def probabilities(cls, predictor: Predictor, design: Design) -> "Smooth":
        proba = predictor.predict_proba(design)
        if predictor.coefficients is None:
            return cls(proba, np.empty((*proba.shape, 0)))
        return cls(proba, _gradient(predictor.coefficients, design))

    def minus(self, other: "Smooth") -> "Smooth":
        return Smooth(self.value - other.value, self.gradient - other.gradient)

    def errors(self, covariance: Covariance | None) -> Floats:
        if covariance is None:
            return np.full(self.value.shape, np.nan)
        rows = self.gradient.reshape(self.value.size, -1)
        return standard_errors(rows, covariance).reshape(self.value.shape)


def _gradient(fitted: Coefficients, design: Design) -> Floats:
    n_cuts, link = len(fitted.cuts), LINKS[fitted.link]
    gradient = np.zeros((len(design), n_cuts + 1, len(fitted.values)))
    for place, cut in enumerate(np.argsort(fitted.row_cuts(design), kind="stable").T):
        z, from_bound = fitted.bound(design, cut)
        moved = np.exp(link.log_pdf(z))[:, None] * from_bound
        gradient[:, place] += moved
        gradient[:, place + 1] -= moved
    return gradient


def work_a_row(predictor: Predictor, n_ranks: int) -> int:
    return n_ranks * (
        len(predictor.coefficients.values) if predictor.coefficients else 1
    )


def averaged(
    predictor: Predictor, design: Design, n_ranks: int, groups: Ints, shares: Floats
) -> Smooth:
    """Each rank's probability times the rows' shares, summed within each group."""
    means = sparse.csc_array((shares, (groups, np.arange(len(groups)))))
    value, gradient = np.zeros(1), np.zeros(1)
    for rows, part in design.chunks(work_a_row(predictor, n_ranks)):
        own = Smooth.probabilities(predictor, part)
        value = value + means[:, rows] @ own.value
        gradient = gradient + means[:, rows] @ own.gradient.reshape(len(part), -1)
    return Smooth(value, gradient.reshape(*value.shape, -1))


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
        rest = from_top[:, 1:]
        proba = Smooth(up_to[:, :-1].clip(max=1), proba.gradient.cumsum(axis=1)[:, :-1])
    else:
        rest = np.pad(up_to[:, :-1], ((0, 0), (1, 0))) + np.pad(
            from_top[:, 1:], ((0, 0), (0, 1))
        )
    p, rest, errors = (
        proba.value.ravel(),
        rest.ravel(),
        proba.errors(covariance).ravel(),
    )
    with np.errstate(all="ignore"):
        logit, reach = (
            np.log(p) - np.log(rest),
            -special.ndtri(alpha / 2) * errors / (p * rest),
        )
        low, high = special.expit(logit - reach), special.expit(logit + reach)
    is_certain = (p * rest == 0) & ~np.isnan(errors)
    low, high = (np.where(is_certain, p, end) for end in (low, high))
    return {"estimate": p, "std_error": errors, "conf_low": low, "conf_high": high}
