"""From one decision value for each pair of ranks to a posterior.

Pairs run (0, 1), (0, 2), ..., and a positive value favours the lower rank.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from ordstat.arrays import Floats, Ints

_LEAST_PROBABILITY = 1e-7  # libsvm's
_MAX_STEPS = 100
_CELLS_A_CHUNK = 2**18


@dataclass(frozen=True)
class Sigmoids:
    """Platt's scaling: the lower rank's chance is ``expit(slope * value + intercept)``."""

    n_ranks: int
    slopes: Floats
    intercepts: Floats

    @classmethod
    def fitted(cls, values: Floats, ranks: Ints, weights: Floats) -> "Sigmoids":
        """Fit to held-out `values`, with Lin, Lin and Weng's (2007) softened targets."""
        totals = np.bincount(ranks, weights)
        lower, upper = np.triu_indices(len(totals), 1)
        rows, pairs = np.nonzero((ranks[:, None] == lower) | (ranks[:, None] == upper))
        doubt = 1 / (totals[ranks[rows]] + 2)
        targets = np.where(ranks[rows] == lower[pairs], 1 - doubt, doubt)
        start = np.log((totals[lower] + 1) / (totals[upper] + 1))
        own, x = weights[rows], values[rows, pairs]
        slopes, intercepts = _logistic_fits(x, targets, own, pairs, start)
        # A falling sigmoid is an artefact of small folds, and would invert the machine.
        flat = logit(np.bincount(pairs, own * targets) / np.bincount(pairs, own))
        intercepts = np.where(slopes < 0, flat, intercepts)
        return cls(len(totals), slopes.clip(min=0), intercepts)

    def posteriors(self, values: Floats) -> Floats:
        chances = expit(values * self.slopes + self.intercepts)
        chances = chances.clip(_LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
        chunks = np.array_split(chances, chances.size // _CELLS_A_CHUNK + 1)
        return np.concatenate([coupled(chunk, self.n_ranks) for chunk in chunks])


def _logistic_fits(
    x: Floats, targets: Floats, weights: Floats, pairs: Ints, intercepts: Floats
) -> tuple[Floats, Floats]:
    """Fit every pair's logistic curve at once, by Newton's method."""

    def total(values: Floats) -> Floats:
        return np.asarray(np.bincount(pairs, values), dtype=float)

    def loss(line: Floats) -> tuple[Floats, Floats]:
        z = line[0, pairs] * x + line[1, pairs]
        return total(weights * (np.logaddexp(0, z) - targets * z)), z

    line = np.array([np.zeros(len(intercepts)), intercepts])
    (value, z), ridge = loss(line), 1e-12 * total(weights)
    for _ in range(_MAX_STEPS):
        chance = expit(z)
        error, curve = weights * (targets - chance), weights * chance * (1 - chance)
        g, h = total(error * x), total(error)
        a, b, c = total(curve * x * x) + ridge, total(curve * x), total(curve) + ridge
        step = np.array([c * g - b * h, a * h - b * g]) / (a * c - b * b)
        if (step[0] * g + step[1] * h < 1e-10 * value).all():
            break
        for _ in range(30):
            reached, z = loss(line + step)
            if not (worse := reached > value * (1 + 1e-12)).any():
                break
            step[:, worse] /= 2
        line, value = line + step, reached
    return line[0], line[1]


def coupled(chances: Floats, n_ranks: int) -> Floats:
    """Couple the pairs' chances exactly, by Wu, Lin and Weng's (2004) second method."""
    lower, upper = np.triu_indices(n_ranks, 1)
    beats = np.zeros((len(chances), n_ranks, n_ranks))
    beats[:, lower, upper], beats[:, upper, lower] = chances, 1 - chances
    # Adding 1 throughout leaves the constrained minimum alone, and makes it invertible.
    system = 1 - beats * beats.transpose(0, 2, 1)
    system[:, range(n_ranks), range(n_ranks)] += (beats**2).sum(axis=1)
    ones = np.ones((len(chances), n_ranks, 1))
    proba = np.linalg.solve(system, ones)[..., 0].clip(min=0)
    return np.asarray(proba / proba.sum(axis=1, keepdims=True), dtype=float)
