"""Predicted probabilities with their gradients, and intervals that stay in range."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse, special

from ordstat.errors import LimitError
from ordstat.formula.design import Design
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.chain import walk
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.system.arrays import Bools, Floats

_MAX_RANKS = 200
COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Differentiated:
    """Quantities by row and rank, with what the delta method needs."""

    value: Floats
    gradient: Floats
    """The gradients by row, rank and parameter, with NaN where there is no finite estimate.

    For cumulative results it is that of the sums up to each rank but the last.
    """

    def tested(
        self, variance: Variance | None, alpha: float, *, is_curved: bool = False
    ) -> Wald:
        """Test each quantity. A model without a variance gives the estimates alone."""
        values = self.value.ravel()
        if variance is None:
            return Wald(values, *np.full((5, len(values)), np.nan))
        gradient = self.gradient.reshape(len(values), -1)
        return variance.wald(values, gradient, alpha, is_curved=is_curved)


def check_ranks(fitted: FittedModel) -> None:
    if len(fitted.positions) > _MAX_RANKS:
        raise LimitError(
            f"Effects by rank are limited to {_MAX_RANKS} ranks, not {len(fitted.positions):,}. "
            "Bin the response with equal_frequency()."
        )


def probabilities(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    cumulative: bool,
    is_limit: bool = False,
    *,
    of_groups: bool = False,
) -> Iterator[tuple[slice, Differentiated]]:
    """Yield each row's probabilities of the ranks that were present, in runs of rows.

    With `of_groups`, the gradient goes on to what is unknown of known groups' effects.
    """
    n_ranks = len(fitted.positions)
    for run, chunk in design.chunks(n_ranks * max(fitted.n_uncertain, 1)):
        proba = one_step(
            fitted, chunk, variance, cumulative=cumulative, is_limit=is_limit
        )
        value, gradient = proba.value, proba.gradient
        if steps := chunk.steps:
            moves = one_step(
                fitted, steps.design, variance, cumulative=True, is_limit=True
            )
            positions, size = fitted.positions, len(fitted.levels)
            for rows, chances, slopes in walk(
                steps, positions, size, moves.value, moves.gradient
            ):
                value[rows], slopes = chances[:, positions], slopes[:, positions]
                gradient[rows] = slopes.cumsum(axis=1)[:, :-1] if cumulative else slopes
        if of_groups:
            each_row = sparse.identity(len(chunk), format="csr")
            unknown = group_errors(fitted, chunk, each_row, cumulative)
            gradient = np.dstack([gradient, unknown])
        yield run, Differentiated(value, gradient)


def one_step(
    fitted: FittedModel,
    design: Design,
    variance: Variance | None,
    *,
    cumulative: bool,
    is_limit: bool,
) -> Differentiated:
    """Return the probabilities that the design's own columns give."""
    predictor = fitted.predictor
    gradient: Floats = np.empty((len(design), len(fitted.positions) - cumulative, 0))
    if isinstance(predictor, Parametric) and variance is not None:
        gradient = predictor.jacobian(design, cumulative=cumulative)
        # This is judged row by row: in a mean, a separated row's gradient would vanish.
        covariance = variance.covariance
        is_lost = np.isnan(covariance.variances())
        if is_lost.all() if is_limit else is_lost.any():
            gradient[predictor.unbounded(design, covariance, cumulative=cumulative)] = (
                np.nan
            )
    return Differentiated(predictor.predict_proba(design), gradient)


def group_errors(
    fitted: FittedModel, design: Design, means: Any, cumulative: bool
) -> Floats:
    assert isinstance(fitted.predictor, HasRandomEffects)
    errors = fitted.predictor.error_of_groups(design, means)
    return errors if cumulative else np.diff(errors, axis=1, prepend=0, append=0)


def unbounded_means(
    fitted: FittedModel,
    design: Design,
    variance: Variance,
    means: Any,
    cumulative: bool,
) -> Bools:
    """Flag which groups' mean probabilities lack a finite estimate.

    Of a sparse design, only the rows that meet a parameter without one are written out.
    """
    is_lost = np.zeros((means.shape[0], len(fitted.positions) - cumulative), dtype=bool)
    undefined = np.isnan(variance.covariance.variances())
    if not undefined.any():
        return is_lost
    lost, rows = list(compress(fitted.parameters, undefined)), np.arange(len(design))
    if design.is_wide and all(each.part == "location" for each in lost):
        flags = np.zeros(len(design.names), dtype=bool)
        flags[[each.column or 0 for each in lost]] = True
        rows = np.unique(design.columns.with_columns(flags).all_sparse().nonzero()[0])
    for run, proba in probabilities(fitted, design.take(rows), variance, cumulative):
        np.logical_or.at(
            is_lost, means.indices[rows[run]], np.isnan(proba.gradient[..., 0])
        )
        if is_lost.all():
            break
    return is_lost


def beyond_each(proba: Floats) -> Floats:
    """Return the chance of a rank above each but the last. Summing keeps small ones' digits."""
    return proba[:, ::-1].cumsum(axis=1)[:, -2::-1]


def with_intervals(
    proba: Differentiated, variance: Variance | None, alpha: float, outcome: str
) -> dict[str, Floats]:
    """Return tidy columns for "rank", "at_most" or "at_least", with logit intervals."""
    up_to, beyond = proba.value.cumsum(axis=1)[:, :-1], beyond_each(proba.value)
    p = up_to.clip(max=1)
    rest = beyond
    if outcome == "at_least":
        p = beyond.clip(max=1)
        rest = up_to
    elif outcome == "rank":
        p = proba.value
        rest = np.pad(up_to, ((0, 0), (1, 0))) + np.pad(beyond, ((0, 0), (0, 1)))
    about_zero = Differentiated(0 * p, proba.gradient).tested(variance, alpha)
    p = p.ravel()
    rest = rest.ravel()
    reach = about_zero.conf_high
    with np.errstate(all="ignore"):
        logit, step = np.log(p) - np.log(rest), reach / (p * rest)
        ends = special.expit([logit - step, logit + step])
    low, high = np.where((p * rest == 0) & ~np.isnan(reach), p, ends)
    return dict(zip(COLUMNS, (p, about_zero.std_error, low, high), strict=True))
