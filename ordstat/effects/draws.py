"""Drawing ranks from a fitted model: with new random effects, in clusters, or as whole paths."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from ordstat.data.ranks.bounds import drawn_ranks
from ordstat.formula.design import Design, Steps
from ordstat.formula.groups import lies_within
from ordstat.interval_rules.long_posteriors import Posteriors
from ordstat.models.fitted_model import FittedModel
from ordstat.models.parametric import HasRandomEffects
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints

_TERMS, _HIGHEST, _FARTHEST = 40, 0.99, 8.0


def draws(
    fitted: FittedModel,
    design: Design,
    clusters: Ints | None,
    correlation: float,
    rng: np.random.Generator,
) -> Iterator[Ints]:
    """Yield one sample of ranks after another.

    The rows of a cluster have normal scores with this `correlation`, which leaves each row's own
    probabilities as they are. The design's groups must be numbered from 0.
    """
    predictor, n_rows = fitted.predictor, len(design)
    proba: Posteriors
    if isinstance(predictor, HasRandomEffects):
        while True:
            proba = predictor.given_new_effects(design, rng)
            yield fitted.positions[drawn_ranks(proba, rng.random(n_rows))]
    proba = fitted.long_posteriors(design)
    while True:
        scores = rng.normal(size=n_rows)
        if clusters is not None:
            shared = rng.normal(size=clusters.max(initial=0) + 1)[clusters]
            scores = (
                math.sqrt(1 - correlation) * scores + math.sqrt(correlation) * shared
            )
        if isinstance(proba, np.ndarray):
            yield fitted.positions[
                drawn_ranks(proba[:, fitted.positions], special.ndtr(scores))
            ]
        else:
            yield proba.quantile_ranks(special.ndtr(scores))


def correlation_within(fitted: FittedModel, rows: Rows) -> float:
    """Estimate the correlation of two normal scores in one cluster, from the residuals' products.

    By Mehler's formula, a product's mean is a power series in the correlation.
    """
    rows = next(rows.completed())
    clusters, counts = rows.weighting.cluster, rows.weighting.frequency
    assert clusters is not None
    ranks = rows.bounds.exact(
        "The correlation within clusters", "Simulate without cluster=."
    )
    if shifted := fitted.predictor.shifted(rows.design):
        grid = shifted.whole_grid()
        means, terms = _normal_scores(grid.nodes.table())
        residuals, terms = grid.at_ranks(means, ranks), grid.interpolation @ terms
    else:
        means, terms = _normal_scores(fitted.predictor.predict_proba(rows.design))
        residuals = means[np.arange(len(ranks)), ranks]

    def over_pairs(values: Floats, inflation: float = 1.0) -> float:
        sums = np.bincount(clusters, counts * values)
        return float(inflation * sums @ sums - counts @ values**2)

    # The fit has used up one cluster for the thresholds, and one for each cluster-level column.
    columns = (rows.design.column(place) for place in range(len(rows.design.names)))
    n_used = 1 + sum(
        lies_within(clusters, np.unique(c, return_inverse=True)[1]) for c in columns
    )
    count = rows.weighting.n_units
    observed = over_pairs(residuals, count / max(count - n_used, 1))
    series = [0.0, *map(over_pairs, terms.T)]
    excess = np.polynomial.Polynomial(series) - observed
    if observed <= 0 or series[1] <= 1e-9 * len(ranks):
        return 0.0
    return (
        _HIGHEST
        if excess(_HIGHEST) < 0
        else float(optimize.brentq(excess, 0, _HIGHEST))
    )


def _normal_scores(proba: Floats) -> tuple[Floats, Floats]:
    """Return each rank's residual, which is its mean normal score, and their Hermite series."""
    cuts = special.ndtri(proba.cumsum(axis=1)[:, :-1].clip(0, 1))
    cuts = cuts.clip(-_FARTHEST, _FARTHEST)
    density = np.exp(-(cuts**2) / 2) / math.sqrt(2 * math.pi)
    means = -np.diff(density, axis=1, prepend=0, append=0) / proba.clip(min=1e-12)
    means = means.clip(-_FARTHEST, _FARTHEST)
    jumps, terms = np.diff(means, axis=1) * density, np.empty((len(proba), _TERMS))
    lower, hermite = np.zeros_like(cuts), np.ones_like(cuts)
    for power in range(1, _TERMS + 1):
        terms[:, power - 1] = (jumps * hermite).sum(axis=1) / math.sqrt(power)
        following = (cuts * hermite - math.sqrt(power - 1) * lower) / math.sqrt(power)
        lower, hermite = hermite, following
    return means, terms


def drawn_paths(
    steps: Steps,
    proba: Floats,
    subjects: Ints,
    rng: np.random.Generator,
    delays: Ints | int = 0,
) -> Ints:
    """Return the ranks of these subjects by time, with the baseline first.

    All have as many `steps`, and `proba` has the probabilities of every rank for their design.
    A subject stays at its start for its first `delays` steps.
    """
    n_times, states = int(steps.counts[0]), steps.states
    proba = proba.reshape(len(steps.counts), n_times, len(states), -1)
    paths = np.empty((len(subjects), n_times + 1), dtype=np.intp)
    paths[:, 0] = steps.starts[subjects]
    for step in range(n_times):
        last = paths[:, step]
        places = states.searchsorted(last).clip(max=len(states) - 1)
        moved = drawn_ranks(proba[subjects, step, places], rng.random(len(subjects)))
        paths[:, step + 1] = np.where(
            (states[places] == last) & (step >= delays), moved, last
        )
    return paths
