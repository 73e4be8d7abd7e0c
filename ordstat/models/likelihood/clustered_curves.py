"""How far clusters inflate the variance of a curve's scores.

Unless its smoothness allows for that, the curve of a predictor that varies between clusters
follows their chance differences. That also inflates the other slopes, as a random term would.
"""

import numpy as np

from ordstat.formula.matrix import indicators
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats

# The share of a predictor's variance between clusters, beyond what chance puts there.
_BETWEEN_FROM = 0.3


def design_effects(rows: Rows, coefficients: Coefficients) -> Floats:
    """Return one for each curve. It is 1 unless the curve's predictor goes with the clusters."""
    design, weights, clusters = rows.design, rows.weights, rows.weighting.cluster
    effects = np.ones(len(design.curves))
    if clusters is None or design.random:
        return effects
    family, cuts = coefficients.family, coefficients.family.thresholds_of(rows.bounds)
    eta = coefficients.blocks.predictors(design).at(coefficients.expanded, cuts)
    residuals = family.derivatives(eta, rows.bounds).slopes.sum(axis=0)
    totals = indicators(clusters, weights, int(clusters.max()) + 1).T
    sizes = np.bincount(clusters, weights).clip(min=1e-300)
    by_chance = rows.weighting.n_units / rows.weighting.frequency.sum()
    for number, places in enumerate(design.curves.values()):
        columns = np.column_stack([design.column(place) for place in places])
        line = columns[:, 0] - np.average(columns[:, 0], weights=weights)
        between, whole = ((totals @ line) ** 2 / sizes).sum(), weights @ line**2
        if between > (by_chance + _BETWEEN_FROM * (1 - by_chance)) * whole:
            scores = columns * residuals[:, None]
            apart = (weights * rows.weighting.of_one_case) @ scores**2
            together = ((totals @ scores) ** 2).sum(axis=0)
            effects[number] = max(np.mean(together / apart.clip(min=1e-300)), 1)
    return effects
