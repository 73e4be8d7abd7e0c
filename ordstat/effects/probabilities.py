"""Predicted probabilities with their gradients, and intervals that stay in range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from ordstat.formula.design import Design
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.models.chain import walk
from ordstat.models.fitted_model import FittedModel
from ordstat.models.numerics.banded_rows import BandedRows, Gradients, dense
from ordstat.models.numerics.covariance import is_estimable
from ordstat.models.numerics.links import LINKS, Link
from ordstat.models.parametric import HasRandomEffects, Parametric
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.limits import MANY_RANKS

COLUMNS = ["estimate", "std_error", "conf_low", "conf_high"]


@dataclass(frozen=True)
class Differentiated:
    """Quantities by row and rank, with what the delta method needs."""

    value: Floats
    gradient: Floats
    """The gradients by row, rank and parameter, with NaN where there is no finite estimate.

    For cumulative results it is that of the sums up to each rank but the last.
    """
    thresholds: slice | None = None
    """If there are many, their places among the parameters.

    Two entries of the gradient then stand for them all: those below and above its own rank.
    """

    def tested(
        self, variance: Variance | None, alpha: float, *, is_curved: bool = False
    ) -> Wald:
        """Test each quantity. A model without a variance gives the estimates alone."""
        return wald_of(self.value, self.rows(), variance, alpha, is_curved=is_curved)

    def rows(self) -> Gradients:
        """Return the gradient with one row a quantity."""
        *counts, width = self.gradient.shape
        flat = self.gradient.reshape(math.prod(counts), width)
        if (cuts := self.thresholds) is None:
            return flat
        n_rows, size = counts
        places = np.r_[: cuts.start, cuts.stop : cuts.stop + width - cuts.start - 2]
        basis = np.zeros((len(places), width - 2 + cuts.stop - cuts.start))
        basis[np.arange(len(places)), places] = 1
        pair = slice(cuts.start, cuts.start + 2)
        own = np.tile(cuts.start + np.arange(size), n_rows)
        return BandedRows(np.delete(flat, pair, axis=1), basis, own, flat[:, pair])

    def gradient_at(self, ranks: Ints) -> Floats:
        """Return the whole gradient of some quantities, which `ranks` names for each row."""
        n_rows, size, _ = self.gradient.shape
        places = (np.arange(n_rows)[:, None] * size + ranks).ravel()
        chosen = dense(self.rows()[places])
        return chosen.reshape(n_rows, ranks.shape[1], chosen.shape[1])

    def gradient_of_sum(self, weights: Floats) -> Floats:
        """Return by row the whole gradient of a weighted sum of the cumulative probabilities."""
        used = weights != 0  # another threshold may lack a finite estimate
        summed: Floats = weights[used] @ self.gradient[:, used]
        if (cuts := self.thresholds) is None:
            return summed
        of_cuts = np.where(used, weights * self.gradient[..., cuts.start + 1], 0)
        return np.hstack(
            [summed[:, : cuts.start], of_cuts, summed[:, cuts.start + 2 :]]
        )

    # With a cumulative gradient, it is a `Distributions`.

    @property
    def shape(self) -> tuple[int, ...]:
        return self.value.shape

    @cached_property
    def _sides(self) -> Floats:
        return np.array([self.value.cumsum(axis=1)[:, :-1], beyond_each(self.value)])

    def sides(self, cuts: Ints) -> Floats:
        return np.take_along_axis(self._sides, cuts[None], axis=2)

    def mean(self, scores: Floats) -> tuple[Floats, Floats]:
        return self.value @ scores, self.gradient_of_sum(-np.diff(scores))

    def gradient_near(self, cuts: Ints, weights: Floats) -> Floats:
        last = self.gradient.shape[1] - 1
        total: Any = 0
        places = (cuts - 1, cuts, 0 * cuts, 0 * cuts + last)
        for at, weight in zip(places, weights[..., None], strict=True):
            if weight.any() or at is cuts:
                terms = weight * self.gradient_at(at.clip(0, last))
                total = total + np.where(weight == 0, 0, terms)
        return np.reshape(total, (cuts.size, np.shape(total)[2]))


class Distributions(Protocol):
    """Some rows' or groups' distributions of the ranks, as means and quantiles need them."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of rows and of ranks."""

    def sides(self, cuts: Ints) -> Floats:
        """Return the chances up to the thresholds that `cuts` names by row, and beyond them."""

    def mean(self, scores: Floats) -> tuple[Floats, Gradients]:
        """Return each row's mean of the ranks' scores, and its gradient."""

    def gradient_near(self, cuts: Ints, weights: Floats) -> Gradients:
        """Differentiate weighted sums of four cumulative probabilities, one for each of `cuts`.

        The four `weights` are for the threshold before it, itself, the first and the last.
        """


def wald_of(
    values: Floats,
    gradient: Gradients,
    variance: Variance | None,
    alpha: float,
    *,
    is_curved: bool = False,
) -> Wald:
    if variance is None:
        return Wald(values.ravel(), *np.full((5, values.size), np.nan))
    return variance.wald(values.ravel(), gradient, alpha, is_curved=is_curved)


def many_thresholds(fitted: FittedModel, variance: Variance | None) -> slice | None:
    """Return what `Differentiated.thresholds` is for this model's probabilities."""
    if (
        variance is None
        or fitted.schedule
        or not isinstance(fitted.predictor, Parametric)
    ):
        return None
    return fitted.predictor.many_thresholds


def gradient_width(fitted: FittedModel, variance: Variance | None) -> int:
    if cuts := many_thresholds(fitted, variance):
        return int(fitted.n_uncertain + 2 - (cuts.stop - cuts.start))
    return fitted.n_uncertain if variance else 0


def in_pairs(gradient: Floats, place: int, cumulative: bool) -> Floats:
    """Turn a cumulative gradient with one entry for its own threshold into one with two."""
    gradient = np.insert(gradient, place, 0, axis=2)
    if cumulative:
        return gradient
    by_rank = np.diff(gradient, axis=1, prepend=0, append=0)
    own = np.pad(gradient[..., place + 1], ((0, 0), (1, 1)))
    by_rank[..., place], by_rank[..., place + 1] = -own[:, :-1], own[:, 1:]
    return by_rank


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
    for run, chunk in design.chunks(n_ranks * max(gradient_width(fitted, variance), 1)):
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
        yield run, Differentiated(value, gradient, proba.thresholds)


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
    cuts = many_thresholds(fitted, variance)
    if isinstance(predictor, Parametric) and variance is not None:
        # This is judged row by row: in a mean, a separated row's gradient would vanish.
        is_lost = np.isnan(variance.covariance.variances())
        may_be_lost = is_lost.all() if is_limit else is_lost.any()
        if cuts:
            gradient = _banded(
                predictor, design, cuts, variance if may_be_lost else None
            )
            gradient = in_pairs(gradient, cuts.start, cumulative)
        else:
            gradient = predictor.jacobian(design, cumulative=cumulative)
            if may_be_lost:
                covariance = variance.covariance
                lost = predictor.unbounded(design, covariance, cumulative=cumulative)
                gradient[lost] = np.nan
    return Differentiated(predictor.predict_proba(design), gradient, cuts)


def _banded(
    predictor: Parametric, design: Design, cuts: slice, variance: Variance | None
) -> Floats:
    """Return the cumulative gradient. With a `variance`, it is NaN where that is unbounded."""
    densities, of_eta = predictor.banded_jacobian(design)
    if variance:
        rows = Differentiated(
            densities, in_pairs(of_eta, cuts.start, True), cuts
        ).rows()
        of_eta[~is_estimable(rows, variance.covariance).reshape(densities.shape)] = (
            np.nan
        )
    return densities[..., None] * of_eta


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


def interval_link(fitted: FittedModel) -> Link:
    """Return the scale of a cumulative probability's interval.

    It is the logit, as in R's ``clm``, but for a continuous outcome the link, as in ``orm``.
    """
    is_continuous = len(fitted.positions) > MANY_RANKS
    return LINKS[(is_continuous and fitted.predictor.latent_link) or "logit"]


def with_intervals(
    proba: Differentiated,
    variance: Variance | None,
    alpha: float,
    outcome: str,
    link: Link = LINKS["logit"],
) -> dict[str, Floats]:
    """Return tidy columns for every "rank", "at_most" or "at_least"."""
    up_to, beyond = proba.value.cumsum(axis=1)[:, :-1], beyond_each(proba.value)
    if outcome == "rank":
        rest = np.pad(up_to, ((0, 0), (1, 0))) + np.pad(beyond, ((0, 0), (0, 1)))
        up_to, beyond, link = proba.value, rest, LINKS["logit"]
    about_zero = wald_of(0 * up_to, proba.rows(), variance, alpha)
    return _in_range(up_to, beyond, about_zero, link, outcome == "at_least")


def at_thresholds(
    source: Distributions,
    cuts: Ints,
    variance: Variance | None,
    alpha: float,
    link: Link,
    *,
    is_beyond: bool = False,
) -> dict[str, Floats]:
    """Return tidy columns for the chances up to the `cuts` of each row, or else beyond them."""
    up_to, beyond = source.sides(cuts)
    about_zero = wald_of(0 * up_to, gradient_up_to(source, cuts), variance, alpha)
    return _in_range(up_to, beyond, about_zero, link, is_beyond)


def gradient_up_to(source: Distributions, cuts: Ints) -> Gradients:
    return source.gradient_near(
        cuts, np.multiply.outer([0, 1, 0, 0], np.ones(cuts.shape))
    )


@np.errstate(all="ignore")
def _in_range(
    p: Floats, rest: Floats, about_zero: Wald, link: Link, is_of_rest: bool
) -> dict[str, Floats]:
    """Set the interval of `p`, or else of the `rest`, on the scale of the link."""
    p, rest, reach = (
        p.ravel().clip(max=1),
        rest.ravel().clip(max=1),
        about_zero.conf_high,
    )
    centre = np.where(p < rest, link.quantile(p), link.inverse_sf(rest))
    step = reach / np.exp(link.log_pdf(centre))
    estimate, ends = p, link.cdf(np.array([centre - step, centre + step]))
    if is_of_rest:
        estimate, ends = rest, link.sf(np.array([centre + step, centre - step]))
    low, high = np.where(~np.isfinite(centre) & ~np.isnan(reach), estimate, ends)
    return dict(zip(COLUMNS, (estimate, about_zero.std_error, low, high), strict=True))
