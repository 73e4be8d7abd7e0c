"""Finding out whether Laplace's method biases a fit, as it can when groups have few rows.

The exact likelihood's gradient has a mean of zero in samples from the fitted model. So the
approximation's mean gradient there, times the covariance, estimates its bias (Kuk 1995).
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ordstat.data.ranks.bounds import Ranks, drawn_ranks
from ordstat.models.likelihood.mixed.few_groups import Adjusted
from ordstat.models.likelihood.mixed.likelihood import MarginalLikelihood
from ordstat.system.arrays import Bools, Floats

# The bias falls with a group's rows, and a variance's error with the root of the groups.
_AT_RISK_ABOVE = 0.1
_BIASED_ABOVE = 0.5  # standard errors, at which a 95% interval covers 92%
_LARGE_ABOVE = 0.05  # of a standard deviation
_SAMPLES = (16, 32, 64)
_SEED = 7919  # unlike any that may have made the predictors


class Bias(NamedTuple):
    """What is so biased that its interval would not hold its level."""

    in_slopes: bool = False
    in_variances: bool = False
    is_large: bool = False
    """Whether some standard deviation's own estimate would mislead too."""


def bias_of(adjusted: Adjusted, is_slope: Bools) -> Bias:
    """Simulate until the answer is clear. `is_slope` has a flag for each reported value."""
    solution = adjusted.solution
    likelihood, root = solution.likelihood, solution.root
    if not _is_at_risk(likelihood):
        return Bias()
    parameters = adjusted.off_zero(solution.point.parameters)
    diagonal = likelihood.n_fixed + np.flatnonzero(likelihood.loadings.is_diagonal)
    of_slopes = solution.to_user[is_slope] @ root[: likelihood.n_fixed]
    relative = root[diagonal] / parameters[diagonal, None]
    to_moves = root @ np.vstack([of_slopes, relative]).T
    gradients = _gradients(likelihood, parameters)
    moves: list[Floats] = []
    for count in _SAMPLES:
        moves += [each @ to_moves for each in islice(gradients, count - len(moves))]
        if len(moves) < count:  # the approximation fails in most samples
            return Bias(in_slopes=True, in_variances=True, is_large=True)
        sizes = abs(np.mean(moves, axis=0))
        in_errors = sizes / np.std(moves, axis=0, ddof=1).clip(min=1e-300)
        is_clear = in_errors < _BIASED_ABOVE + 0.1 - count**-0.5
        if (is_clear | (in_errors > _BIASED_ABOVE + 3 * count**-0.5)).all():
            break
    is_biased = in_errors > _BIASED_ABOVE
    is_large = is_biased & (sizes > _LARGE_ABOVE)
    slopes, deviations = slice(len(of_slopes)), slice(len(of_slopes), None)
    return Bias(
        bool(is_biased[slopes].any()),
        bool(is_biased.any()),
        bool(is_large[deviations].any()),
    )


def _is_at_risk(likelihood: MarginalLikelihood) -> bool:
    layout = likelihood.layout
    n_exact = len(layout.integrated.places) if likelihood.nodes > 1 else 0
    effects = np.array([(places >= 0).sum() for places in layout.places[n_exact:]])
    return bool((effects**1.5 / likelihood.weights.sum() > _AT_RISK_ABOVE).any())


def _gradients(likelihood: MarginalLikelihood, parameters: Floats) -> Iterator[Floats]:
    """Yield the gradient in one sample after another, leaving out those in which it fails."""
    rng = np.random.default_rng(_SEED)
    likelihood = _by_case(likelihood)
    fixed, pattern = likelihood.fixed, likelihood.layout.pattern
    eta = fixed.chunk.predictors.at(likelihood.coefficients(parameters))
    rows = replace(likelihood.latent_rows(parameters), eta=eta)
    for _ in range(2 * _SAMPLES[-1]):
        effects = rng.normal(size=pattern.n_first + pattern.n_rest)
        proba = likelihood.family.probabilities(rows.shifted(effects))
        ranks = Ranks.exactly(drawn_ranks(proba, rng.random(len(proba))))
        sample = replace(fixed, chunk=replace(fixed.chunk, ranks=ranks), penalty=None)
        if point := replace(likelihood, fixed=sample).at(parameters, is_rough=True):
            yield point.gradient


def _by_case(likelihood: MarginalLikelihood) -> MarginalLikelihood:
    """Give each of a frequency's cases a row, so that it draws a rank of its own."""
    copies = np.ceil(likelihood.weights).astype(np.intp)
    rows = np.repeat(np.arange(len(copies)), copies)
    weights = (likelihood.weights / copies)[rows]
    chunk = replace(likelihood.fixed.chunk.take(rows), weights=weights)
    return replace(
        likelihood,
        fixed=replace(likelihood.fixed, chunk=chunk),
        layout=likelihood.layout.repeated(rows),
        columns=likelihood.columns[:, rows],
    )
