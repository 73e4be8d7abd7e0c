"""Shifting one arm's predictions, at each threshold, until its residuals average zero."""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from ordstat.formula.design import Design
from ordstat.formula.matrix import Sparse, indicators
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Bools, Floats, Ints

_CERTAIN = 20.0
"""The largest logit. A prediction of exactly 0 or 1 could not be shifted."""
_MOST_STEPS, _SETTLED_BELOW = 100, 1e-12


class Logits(NamedTuple):
    """The predicted logits of lying at or below each threshold."""

    of_nodes: Floats
    """By node and threshold. The nodes are the rows, or a grid if there are many ranks."""
    interpolation: Sparse
    """The map from the nodes to the rows."""
    is_known: Bools
    """Whether the row has a prediction."""

    @classmethod
    def of(cls, fitted: FittedModel, design: Design, complete: Bools) -> "Logits":
        """Predict the design, which has the `complete` rows."""
        rows, is_known = np.flatnonzero(complete), complete.copy()
        is_known[rows[fitted.unestimable(design)]] = False
        interpolation = indicators(rows, np.ones(len(rows)), len(complete)).T
        if shifted := fitted.predictor.shifted(design):
            _, nodes, of_rows = shifted.whole_grid()
            interpolation, eta = interpolation @ of_rows, nodes.eta()
            logits = nodes.link.log_cdf(eta) - nodes.link.log_sf(eta)
        else:
            up_to = fitted.posteriors(design).cumsum(axis=1)[:, fitted.positions[:-1]]
            logits = special.logit(up_to.clip(0, 1))
        return cls(
            logits.clip(-_CERTAIN, _CERTAIN), sparse.csr_array(interpolation), is_known
        )

    def take(self, rows: Ints) -> "Logits":
        if len(rows) == len(self.is_known):
            return self
        interpolation = self.interpolation[rows]
        used = np.unique(interpolation.indices)
        return Logits(self.of_nodes[used], interpolation[:, used], self.is_known[rows])


class Arm(NamedTuple):
    """An arm's estimates in one group, and what their errors need of the group's rows."""

    up_to: Floats
    weights: Floats
    """The weight of one case's residual."""
    first_cuts: Ints
    predicted: Floats
    """The shifted predictions, by node and threshold."""
    interpolation: Sparse
    weighting: Weights

    def terms(self, slopes: Floats) -> tuple[Floats, Floats]:
        """Return what one case's residual, and its prediction, add to ``up_to @ slopes``."""
        observed = np.append(slopes[::-1].cumsum()[::-1], 0)[self.first_cuts]
        predicted, total = (
            self.interpolation @ (self.predicted @ slopes),
            self.weighting.total,
        )
        about_mean = predicted - np.average(predicted, weights=total)
        return (
            self.weights * (observed - predicted),
            self.weighting.of_one_case * about_mean / total.sum(),
        )


def targeted(
    logits: Logits, first_cuts: Ints, weights: Floats, weighting: Weights
) -> Arm:
    """Shift the predictions. A row with a residual has its weight, and the others have zero."""
    weights = weights / (weights @ weighting.frequency)
    shares, cuts = weights * weighting.frequency, np.arange(logits.of_nodes.shape[1])
    seen, of_nodes = first_cuts[weights > 0], logits.interpolation.T @ shares
    shifts = np.where(cuts < seen.min(), -np.inf, np.inf)
    inner = slice(seen.min(), seen.max())
    observed = np.bincount(first_cuts, shares, len(cuts)).cumsum()[inner]
    used = of_nodes != 0
    shifts[inner] = _shifts(logits.of_nodes[used, inner], of_nodes[used], observed)
    predicted = special.expit(logits.of_nodes + shifts)
    up_to = (
        (logits.interpolation.T @ weighting.total) @ predicted / weighting.total.sum()
    )
    up_to = np.maximum.accumulate(np.where(shifts == np.inf, 1, up_to.clip(0, 1)))
    return Arm(up_to, weights, first_cuts, predicted, logits.interpolation, weighting)


@np.errstate(all="ignore")
def _shifts(logits: Floats, shares: Floats, observed: Floats) -> Floats:
    """Return what to add to each column of logits, for its probabilities to average `observed`.

    It is Newton's method on the logit of that average, with bisection where a step overshoots.
    """
    goal = special.logit(observed.clip(1e-15, 1 - 1e-15))
    low, high = goal - logits.max(axis=0) - 1, goal - logits.min(axis=0) + 1
    shifts, unsettled = np.clip(0, low, high), np.arange(len(goal))
    odds_against = np.exp(-logits)
    for _ in range(_MOST_STEPS):
        if not len(unsettled):
            break
        now = shifts[unsettled]
        against = odds_against[:, unsettled] * np.exp(-now)
        p = 1 / (1 + against)
        rest = against * p
        up_to, beyond = shares @ p, shares @ rest
        excess = np.log(up_to.clip(min=0) / beyond.clip(min=0)) - goal[unsettled]
        low[unsettled[excess < 0]] = now[excess < 0]
        high[unsettled[excess > 0]] = now[excess > 0]
        moved = now - excess * up_to * beyond / (shares @ (p * rest))
        is_inside = (low[unsettled] <= moved) & (moved <= high[unsettled])
        shifts[unsettled] = np.where(is_inside, moved, (low + high)[unsettled] / 2)
        unsettled = unsettled[abs(shifts[unsettled] - now) > _SETTLED_BELOW]
    return np.asarray(shifts)
