"""How well a model's probabilities order some rows, and how well they are calibrated."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import weighted_quantiles
from ordstat.effects.differentiated import beyond_each
from ordstat.formula.design import Design
from ordstat.inference.concordance import concordance
from ordstat.interval_rules.long_posteriors import Posteriors, as_table, up_to
from ordstat.interval_rules.scores import ranked_probability_scores
from ordstat.models.fitted_model import FittedModel
from ordstat.models.likelihood.regressions import Cumulative
from ordstat.models.likelihood.solve import solve
from ordstat.models.numerics.links import LINKS
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MANY_RANKS

MEASURES = ("concordance", "rps", "calibration_slope", "calibration_intercept")
_MOST_CUTS = 10
_SUREST = 1e-6  # a forecast of 0 or 1 has no logit
_FARTHEST_SHIFT = 30.0
_MOST_CUTS_PLOTTED = 6


def spread_cuts(n_ranks: int, most: int) -> Ints:
    """Return every cut between ranks, or else so many of them, evenly spaced."""
    places = np.linspace(0, n_ranks - 2, most)
    if n_ranks > MANY_RANKS:  # the outermost may have a single row beyond them
        places = np.linspace(0, n_ranks - 2, most + 2)[1:-1]
    return np.unique(places.round().astype(np.intp))


class Bins(NamedTuple):
    """The cuts that a calibration plot shows, and how the forecasts at each are grouped."""

    cuts: Ints
    edges: Floats
    """For each cut, the edges that divide its forecasts equally."""

    @classmethod
    def of(
        cls, parts: Sequence[Posteriors], ranks: Ints, weights: Floats, count: int
    ) -> "Bins":
        """Choose the bins of rows whose posteriors come in several `parts`."""
        n_ranks = parts[0].shape[1]
        cuts = spread_cuts(n_ranks, _MOST_CUTS_PLOTTED)
        if n_ranks > MANY_RANKS:  # in a skewed outcome, most ranks have few of the rows
            shares = np.linspace(0, 1, _MOST_CUTS_PLOTTED + 2)[1:-1]
            places = weighted_quantiles(ranks.astype(float), weights, shares)
            cuts = np.unique(places.astype(np.intp).clip(max=n_ranks - 2))
        shares, forecasts = np.arange(1, count) / count, _forecasts(parts, cuts)
        edges = [weighted_quantiles(each, weights, shares) for each in forecasts]
        return cls(cuts, np.array(edges))

    def means(
        self, parts: Sequence[Posteriors], ranks: Ints, weights: Floats
    ) -> Floats:
        """Return the mean forecasts and the observed shares by cut and bin; NaN if empty."""
        size = self.edges.shape[1] + 1
        means = np.empty((2, len(self.cuts), size))
        for place, forecast in enumerate(_forecasts(parts, self.cuts)):
            bins = np.searchsorted(self.edges[place], forecast)
            sums = [
                np.bincount(bins, weights * v, size)
                for v in (forecast, ranks <= self.cuts[place])
            ]
            with np.errstate(invalid="ignore"):
                means[:, place] = sums / np.bincount(bins, weights, size)
        return means

    def points(self, means: Floats) -> pd.DataFrame:
        """Lay out the `means` as the columns cut, predicted and observed."""
        cuts = np.repeat(self.cuts, means.shape[2])
        points = {
            "cut": cuts,
            "predicted": means[0].ravel(),
            "observed": means[1].ravel(),
        }
        return pd.DataFrame(points).dropna(ignore_index=True)


def _forecasts(parts: Sequence[Posteriors], cuts: Ints) -> Floats:
    """Return the cumulative probabilities, with one row a cut."""
    return np.hstack([up_to(part, cuts).T for part in parts])


def cumulative_calibration(
    parts: Sequence[Posteriors], ranks: Ints, weights: Floats, count: int
) -> pd.DataFrame:
    """Return the points of a calibration plot with so many bins at each cut."""
    bins = Bins.of(parts, ranks, weights, count)
    return bins.points(bins.means(parts, ranks, weights))


@dataclass(frozen=True)
class Forecast:
    """A model's predictions for rows with known ranks, which may then be weighted at will."""

    fitted: FittedModel
    proba: Posteriors
    ranks: Ints
    latent: Floats | None
    """The linear predictor, if the model is a cumulative link that has nothing else."""

    @classmethod
    def of(cls, fitted: FittedModel, design: Design, ranks: Ints) -> "Forecast":
        predictor, latent = fitted.predictor, None
        is_averaged = design.random or design.observed is not None
        if predictor.latent_link and predictor.cuts is not None and not is_averaged:
            latent = predictor.linear_predictor(design)
        return cls(fitted, fitted.long_posteriors(design), ranks, latent)

    @cached_property
    def _rps(self) -> Floats:
        return ranked_probability_scores(self.proba, Ranks.exactly(self.ranks))

    def measures(self, weights: Floats) -> Floats:
        """Return the `MEASURES`, with NaN for any that these rows leave undefined."""
        used = weights > 0
        ranks, weights = self.ranks[used], weights[used]
        if not used.any():
            return np.full(len(MEASURES), np.nan)
        rps = np.average(self._rps[used], weights=weights)
        if not np.ptp(ranks):
            return np.array([np.nan, rps, np.nan, np.nan])
        order: Floats
        if self.latent is None:
            proba = as_table(self.proba[used])
            order = proba @ np.arange(proba.shape[1])
            line = _line_by_cut(proba, ranks, weights)
        else:
            order = self.latent[used]
            line = _latent_line(self.fitted, order, ranks, weights)
        return np.array([concordance(order, ranks, weights), rps, *line])

    def curves(self, weights: Floats, bins: Bins) -> Floats:
        return bins.means([self.proba], self.ranks, weights)


def _slope(columns: Floats, ranks: Ints, weights: Floats, link: str) -> float:
    """Return the last column's slope, in a cumulative link model with free thresholds."""
    design = Design(columns, tuple(map(str, range(columns.shape[1]))))
    solution = solve(
        Rows.of(design, ranks, Weights(weights), tuple(range(ranks.max() + 1))),
        Cumulative(link),
    )
    fitted = solution.coefficients
    is_estimated = solution.is_regular and fitted.blocks.kept("location")[-1]
    return float(fitted.slopes[-1]) if is_estimated else np.nan


def _shift(
    link: str, cuts: Floats, latent: Floats, ranks: Ints, weights: Floats
) -> float:
    """Return the constant that, added to the linear predictor, maximises the likelihood."""

    def score(shift: float) -> float:
        terms = LINKS[link].row_terms(cuts, latent + shift, ranks)
        return float(weights @ (terms.d_lower + terms.d_upper))

    for reach in (0.5, 3.0, _FARTHEST_SHIFT):
        if score(-reach) * score(reach) < 0:
            return float(optimize.brentq(score, -reach, reach, xtol=1e-10))
    return np.nan


def _latent_line(
    fitted: FittedModel, latent: Floats, ranks: Ints, weights: Floats
) -> tuple[float, float]:
    link, cuts = fitted.predictor.latent_link, fitted.predictor.cuts
    assert link is not None
    assert cuts is not None
    # A rank that the model never saw has no thresholds, so it joins the one below.
    merged = (np.searchsorted(fitted.positions, ranks, side="right") - 1).clip(min=0)
    return _slope(latent[:, None], ranks, weights, link), _shift(
        link, cuts, latent, merged, weights
    )


def _line_by_cut(proba: Floats, ranks: Ints, weights: Floats) -> tuple[float, float]:
    """Fit one logistic regression of passing each cut on the logit of its forecast."""
    cuts = ranks.min() + spread_cuts(int(np.ptp(ranks)) + 1, _MOST_CUTS)
    forecasts = beyond_each(proba).T[cuts]
    is_foreseen = (forecasts.max(axis=1) > _SUREST) & (
        forecasts.min(axis=1) < 1 - _SUREST
    )
    cuts, forecasts = cuts[is_foreseen], forecasts[is_foreseen]
    if not len(cuts):
        return np.nan, np.nan
    logits = special.logit(forecasts.clip(_SUREST, 1 - _SUREST)).ravel()
    passed = (ranks > cuts[:, None]).ravel().astype(np.intp)
    repeated = np.tile(weights, len(cuts))
    intercepts = np.repeat(np.eye(len(cuts))[:, 1:], len(ranks), axis=0)
    return (
        _slope(np.column_stack([intercepts, logits]), passed, repeated, "logit"),
        _shift("logit", np.zeros(1), logits, passed, repeated),
    )
