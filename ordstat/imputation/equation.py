"""An ordinal regression within a chain, whose parameters are drawn anew in every round."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise

import numpy as np
from numpy.random import Generator
from scipy import linalg

from ordstat.data.ranks.bounds import Ranks, drawn_ranks
from ordstat.formula.matrix import Matrix
from ordstat.imputation.group_effects import DrawnEffects, Groups
from ordstat.imputation.posterior import Likelihood, Posterior, objective_of
from ordstat.models.likelihood.families import Family
from ordstat.models.likelihood.predictors import LinearPredictors
from ordstat.models.numerics.newton import DenseInformation, Position
from ordstat.system.arrays import Floats, Ints

_ALIASED_BELOW = 1e-4  # of a column's standard deviation


@dataclass(frozen=True)
class Layout:
    """What the rows of an equation's array of columns are, in the order of these fields."""

    family: Family
    n_cuts: int
    n_parallel: int
    n_varying: int = 0
    n_scale: int = 0
    n_offsets: int = 0
    groupings: tuple[Groups, ...] = ()

    @cached_property
    def spans(self) -> list[slice]:
        sizes = self.n_parallel, self.n_varying, self.n_scale, self.n_offsets
        ends = accumulate((*sizes, *(each.size for each in self.groupings)), initial=0)
        return [slice(*pair) for pair in pairwise(ends)]


class Equation:
    """A regression that is given all the rows' columns in each round, and fitted to some rows."""

    def __init__(self, layout: Layout, columns: Floats, rows: Ints) -> None:
        self.layout, self.rows = layout, rows
        self.centre, self.spread = _standardising(layout, columns[:, rows])
        parallel, varying, scale = (
            _to_effects(self._standardised(columns, rows)[span])
            for span in layout.spans[:3]
        )
        of_thresholds = np.empty((0, layout.n_cuts))
        by_threshold = np.kron(varying, np.eye(self._n_each))
        others = linalg.block_diag(of_thresholds, by_threshold, scale)
        self._n_others = others.shape[1]
        n_moving = (
            len(self._shifting(columns[layout.spans[1]])) if layout.groupings else 0
        )
        added = np.eye(n_moving + sum(each.size for each in layout.groupings))
        self._to_effects = {
            0: linalg.block_diag(parallel, others),
            len(added): linalg.block_diag(parallel, added, others),
        }
        """By the number of parameters that groups add, the map to what the prior is on."""
        self.effects = [DrawnEffects(groups, rows) for groups in layout.groupings]
        self.slopes: Floats = np.zeros(layout.n_parallel)
        self.others: Floats = np.empty(0)
        """The thresholds, the effects at each of them, and the log scales."""
        self._start: Floats | None = None

    @property
    def _n_each(self) -> int:
        """The number of parameters of a varying column."""
        return self.layout.n_cuts

    def fit_to(self, rows: Ints) -> None:
        self.rows = rows
        for effects in self.effects:
            effects.fit_to(rows)

    def shifts(self, columns: Floats) -> list[Floats]:
        """Return what each grouping's effects add to every row."""
        standardised = (columns - self.centre) / self.spread
        pairs = zip(self.effects, self.layout.spans[4:], strict=True)
        return [
            each.shifts(standardised[span], each.groups.codes) for each, span in pairs
        ]

    def _standardised(self, columns: Floats, rows: Ints) -> Floats:
        taken: Floats = columns.take(rows, axis=1)
        taken -= self.centre
        taken /= self.spread
        return taken

    def _latent(self, standardised: Floats, rows: Ints) -> Floats:
        parallel, _, _, offsets, *loadings = self.layout.spans
        latent = self.slopes @ standardised[parallel]
        if self.layout.n_offsets:
            latent += standardised[offsets].sum(axis=0)
        for effects, span in zip(self.effects, loadings, strict=True):
            latent += effects.shifts(standardised[span], effects.groups.codes[rows])
        return np.asarray(latent)

    def _predictors(
        self, parallel: Floats, further: Floats, offset: Floats | None
    ) -> LinearPredictors:
        """`further` are the standardised columns that follow the parallel ones."""
        n_varying, n_scale = self.layout.n_varying, self.layout.n_scale
        varying, scale = further[:n_varying], further[n_varying : n_varying + n_scale]
        parts = Matrix(parallel), Matrix(varying), Matrix(scale)
        return LinearPredictors(self.layout.n_cuts, *parts, offset)

    def _at(self, standardised: Floats, latent: Floats) -> LinearPredictors:
        further = standardised[self.layout.n_parallel :]
        return self._predictors(further[:0], further, latent)

    @property
    def thresholds(self) -> Floats:
        return self.others[: self.layout.n_cuts]

    def drawn_ranks(
        self, columns: Floats, rows: Ints, shifts: Floats, chances: Floats
    ) -> Ints:
        """Return the rank at each row's chance, once for each row of latent `shifts`."""
        family, standardised = self.layout.family, self._standardised(columns, rows)
        latent, ranks = self._latent(standardised, rows), []
        for shift in shifts:
            eta = self._at(standardised, latent + shift).at(self.others)
            proba = family.probabilities(
                np.sort(eta, axis=0) if family.is_ordered else eta
            )
            ranks.append(drawn_ranks(proba, chances))
        return np.array(ranks)

    def latent_with(
        self, columns: Floats, rows: Ints, places: Ints, values: Floats
    ) -> tuple[Floats, Floats]:
        """Put other `values`, by column, candidate and row, into the columns at `places`.

        Return the latent values by candidate and row, and the columns after the parallel ones.
        """
        n_parallel, count = self.layout.n_parallel, values.shape[1]
        standardised = self._standardised(columns, rows)
        values = (values - self.centre[places, None]) / self.spread[places, None]
        is_parallel = places < n_parallel
        changes = values[is_parallel] - standardised[places[is_parallel], None]
        latent = self.slopes @ standardised[:n_parallel]
        latent = latent + np.einsum(
            "p,pcr->cr", self.slopes[places[is_parallel]], changes
        )
        further = standardised[n_parallel:, None].repeat(count, axis=1)
        further[places[~is_parallel] - n_parallel] = values[~is_parallel]
        offsets, *loadings = (
            slice(span.start - n_parallel, span.stop - n_parallel)
            for span in self.layout.spans[3:]
        )
        if self.layout.n_offsets:
            latent += further[offsets].sum(axis=0)
        for effects, span in zip(self.effects, loadings, strict=True):
            by_row = effects.values[effects.groups.codes[rows]]
            latent += (further[span] * by_row.T[:, None]).sum(axis=0)
        return latent, further.reshape(len(further), latent.size)

    @np.errstate(all="ignore")
    def log_likelihood(self, latent: Floats, further: Floats, ranks: Ints) -> Floats:
        """Return that of each candidate of `latent_with`. It is NaN where there is none."""
        layout, shifts = self.layout, latent
        if layout.n_varying or layout.n_scale:
            # Each candidate has thresholds of its own.
            ranks, shifts = np.tile(ranks, len(latent)), np.zeros((1, latent.size))
            predictors = self._predictors(further[:0], further, latent.ravel())
        else:
            predictors = self._predictors(further[:0, : len(ranks)], further, None)
        known = Ranks.exactly(ranks)
        eta = predictors.at(self.others, layout.family.thresholds_of(known))
        return layout.family.shifted(eta, known, shifts)[0].reshape(latent.shape)

    # Drawing the parameters

    def draw(self, columns: Floats, ranks: Ints, rng: Generator) -> None:
        """`ranks` has an entry for every row, although only the equation's own are read."""
        standardised, ranks = self._standardised(columns, self.rows), ranks[self.rows]
        parallel, varying, _, offsets, *loadings = (
            standardised[s] for s in self.layout.spans
        )
        offset = offsets.sum(axis=0) if len(offsets) else None
        further = standardised[len(parallel) :]
        if self._start is None or not self.effects:
            predictors = self._predictors(parallel, further, offset)
            self._start, drawn = self._drawn(predictors, ranks, self._start, None, rng)
            self._keep(drawn)
        for effects, each in zip(self.effects, loadings, strict=True):
            predictors = self._at(standardised, self._latent(standardised, self.rows))
            effects.draw(each, partial(self._row_terms, predictors, ranks), rng)
        if self.effects:
            moving = np.vstack([parallel, self._shifting(varying)])
            self._draw_beside_groups(moving, further, offset, loadings, ranks, rng)

    def _shifting(self, varying: Floats) -> Floats:
        """Return the columns whose effects at each threshold can all move together."""
        return np.vstack([np.ones(varying.shape[1]), varying])

    def _take_up(self, shifts: Floats) -> None:
        """Move the thresholds and their effects by slopes of the `_shifting` columns."""
        self.others[: len(shifts) * self.layout.n_cuts] -= shifts.repeat(
            self.layout.n_cuts
        )

    def _objective(self, predictors: LinearPredictors, ranks: Ints) -> Likelihood:
        return objective_of(self.layout.family, predictors, ranks)

    def _keep(self, parameters: Floats) -> None:
        layout = self.layout
        self.slopes = parameters[: layout.n_parallel]
        self.others = parameters[-self._n_others :].copy()
        if layout.family.is_ordered and not layout.n_varying:
            self.thresholds.sort()  # the draws around a rare rank may cross

    @np.errstate(all="ignore")
    def _row_terms(
        self, predictors: LinearPredictors, ranks: Ints, shifts: Floats
    ) -> tuple[Floats, Floats, Floats]:
        family, known = self.layout.family, Ranks.exactly(ranks)
        precision = predictors.precision(self.others)
        eta = predictors.at(self.others, family.thresholds_of(known))
        terms = family.derivatives(eta - shifts * precision, known)
        slopes, pulls = terms.slopes.sum(axis=0), terms.pulls.sum(axis=0).clip(min=0)
        # A row whose thresholds cross in this draw says nothing of its group.
        is_valid = np.isfinite(terms.log_p + slopes + pulls)
        log_p, slopes, pulls = np.where(is_valid, [terms.log_p, slopes, pulls], 0)
        is_lost = ~is_valid & (not self.layout.n_varying)
        return (
            np.where(is_lost, -1e100, log_p),
            -slopes * precision,
            pulls * precision**2,
        )

    def _draw_beside_groups(
        self,
        moving: Floats,
        further: Floats,
        offset: Floats | None,
        loadings: list[Floats],
        ranks: Ints,
        rng: Generator,
    ) -> None:
        """Draw the slopes with the effects giving way to them, and with the effects' scale.

        If the effects stood still, they would hold the parameters nearly where they are. The
        last of the `moving` columns shift all the thresholds together.
        """
        n_slopes, size = len(self.slopes), len(moving)
        before = np.pad(self.slopes, (0, size - n_slopes))
        left, giving, scaled, deviations = moving, [], [], []
        gradient, curvature = np.zeros(size), np.zeros((size, size))
        for effects, each in zip(self.effects, loadings, strict=True):
            giving.append(gives := effects.absorbed(each, left))
            left = left - np.einsum("an,nac->cn", each, gives[effects.codes])
            pulls = (effects.precision @ gives).reshape(-1, size)
            gradient += effects.values.ravel() @ pulls
            curvature += gives.reshape(-1, size).T @ pulls
            deviations.append(np.sqrt(effects.covariance.diagonal()))
            scaled.append(each * (effects.values / deviations[-1])[effects.codes].T)
        offset = before @ (moving - left) + (0 if offset is None else offset)
        predictors = self._predictors(np.vstack([left, *scaled]), further, offset)
        start = np.concatenate([before, *deviations, self.others])
        tether = Position(before, 0.0, gradient, DenseInformation(curvature))
        drawn = self._drawn(predictors, ranks, start, tether, rng)[1]
        self._keep(drawn)
        self._take_up(drawn[n_slopes:size])
        scales = np.split(drawn[size:], np.cumsum(list(map(len, deviations))))
        for place, effects in enumerate(self.effects):
            effects.rescale(scales[place] / deviations[place])
            effects.values -= giving[place] @ (drawn[:size] - before)

    def _drawn(
        self,
        predictors: LinearPredictors,
        ranks: Ints,
        start: Floats | None,
        tether: Position | None,
        rng: Generator,
    ) -> tuple[Floats, Floats]:
        objective = self._objective(predictors, ranks)
        n_added = predictors.parallel.width - self.layout.n_parallel
        # With few rows outside the commonest rank, a vague prior would let the draws run wild.
        n_rare = len(ranks) - np.bincount(ranks).max()
        tightening = max(1, 2 * math.sqrt(self.layout.n_parallel / max(n_rare, 1)))
        to_effects = tightening * self._to_effects[n_added]
        mode = Posterior(objective, to_effects, tether).mode(start)
        return mode.parameters, mode.drawn(rng)


def _standardising(layout: Layout, columns: Floats) -> tuple[Floats, Floats]:
    """Return each column's centre, and its unit: a dummy's step, or two standard deviations."""
    centre, spread = columns.mean(axis=1), 2 * columns.std(axis=1)
    low, high = columns.min(axis=1), columns.max(axis=1)
    is_dummy = ((columns == low[:, None]) | (columns == high[:, None])).all(axis=1)
    spread = np.where(is_dummy, high - low, spread)
    spread[spread <= 1e-12 * abs(centre)] = 1
    _, _, scale, offsets, *loadings = layout.spans
    if layout.n_offsets:  # an offset fixes the origin of the scale
        centre[scale], centre[offsets], spread[offsets] = 0, 0, 1
    for groups, span in zip(layout.groupings, loadings, strict=True):
        uncentred = slice(span.start, span.start + 1) if groups.has_intercept else span
        centre[uncentred] = 0
        spread[uncentred] = np.maximum(abs(low), abs(high))[uncentred].clip(min=1e-150)
    return centre[:, None], spread[:, None]


def _to_effects(columns: Floats) -> Floats:
    """Return the map from slopes to the effect of what each column adds to those before it.

    A prior on the slopes themselves would flatten a curve such as ``age + I(age^2)``, whose
    two slopes are large and nearly cancel.
    """
    if not len(columns):
        return np.empty((0, 0))
    centred = columns - columns.mean(axis=1, keepdims=True)
    covariance = centred @ centred.T / centred.shape[1]
    sizes = np.sqrt(covariance.diagonal())
    factor = np.linalg.cholesky(covariance + 1e-11 * np.eye(len(sizes))).T
    is_new = factor.diagonal() > _ALIASED_BELOW * np.maximum(sizes, 0.1)
    effects = factor / sizes.clip(min=1e-150)[:, None]
    return np.where(is_new[:, None], effects, np.eye(len(sizes)))
