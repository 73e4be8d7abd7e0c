"""The most probable effects of all groups at given parameters, by Newton's method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.likelihood.family import Derivatives, Family, Ranks
from ordstat.models.mixed.curvature import Curvature, curvature_of
from ordstat.models.mixed.layout import Layout

_FOUND_WITHIN = 1e-10
_ROUNDING_BELOW = 1e-6
_SAFE_STEP = 1e-4
_MOST_STEPS, _HALVINGS = 100, 30
_CELLS_IN_CACHE = 2**15


@dataclass(frozen=True)
class LatentRows:
    """The rows at some parameters, in units of each one's latent spread."""

    family: Family
    layout: Layout
    weights: Floats
    ranks: Ranks
    eta: Floats
    """Each row's linear predictors, before its random effects are taken off."""
    loadings: Floats
    """How far a row moves with each of its standardised effects."""

    def shifted(self, effects: Floats, run: slice = slice(None)) -> Floats:
        """Return the linear predictors, given the effects."""
        by_row = effects.take(self.layout.index[:, run])
        return np.asarray(
            self.eta[:, run] - np.einsum("an,an->n", self.loadings[:, run], by_row)
        )

    def in_cache(
        self, compute: Callable[[slice], Sequence[Floats]]
    ) -> Sequence[Floats]:
        """Compute arrays whose last axis is the rows, in runs that fit the processor's cache."""
        step = max(_CELLS_IN_CACHE // len(self.eta), 1)
        runs = [compute(slice(i, i + step)) for i in range(0, len(self.weights), step)]
        if len(runs) == 1:
            return runs[0]
        return [np.concatenate(parts, axis=-1) for parts in zip(*runs, strict=True)]

    def terms(self, effects: Floats) -> Derivatives:
        """Return the derivatives without their couplings, which a shift does not need."""

        def compute(run: slice) -> Sequence[Floats]:
            eta = self.shifted(effects, run)
            return self.family.derivatives(eta, self.ranks.take(run))[:3]

        log_p, slopes, pulls = self.in_cache(compute)
        return Derivatives(log_p, slopes, pulls)

    def log_density(self, effects: Floats, terms: Derivatives) -> float:
        return float(self.weights @ terms.log_p - effects @ effects / 2)

    def slope(self, effects: Floats, d_shift: Floats) -> Floats:
        """Of the log density, given each row's derivative in a shift of its predictors."""
        return (
            -self.layout.by_effect(self.loadings * (self.weights * d_shift)) - effects
        )

    def curvature(self, terms: Derivatives, least: float = -np.inf) -> Curvature | None:
        pulls = np.maximum(terms.pulls.sum(axis=0), least)
        return curvature_of(self.layout, self.loadings, self.weights * pulls)


@dataclass(frozen=True)
class Modes:
    effects: Floats
    curvature: Curvature
    step: Floats
    """The Newton step that was too small to take."""


def find_modes(
    rows: LatentRows, near: Modes | None
) -> tuple[Modes, Derivatives] | None:
    """None if there is no maximum to be found, as at wild parameters."""
    pattern = rows.layout.pattern
    effects = near.effects if near else np.zeros(pattern.n_first + pattern.n_rest)
    # With several groupings a curvature is costly, so an old one serves while it works.
    curvature = near.curvature if near and pattern.n_rest else None
    terms, last = rows.terms(effects), np.inf
    for _ in range(_MOST_STEPS):
        is_exact = is_fresh = curvature is None
        if curvature is None and (curvature := rows.curvature(terms)) is None:
            # The cauchit's tails curve upwards.
            is_exact, curvature = False, rows.curvature(terms, least=0)
        if curvature is None:
            return None
        step = curvature.solve(rows.slope(effects, terms.slopes.sum(axis=0)))
        size = abs(step).max()
        is_rounding = is_fresh and last / 2 < size < _ROUNDING_BELOW
        if size < _FOUND_WITHIN or is_rounding:
            exact = curvature if is_exact else rows.curvature(terms)
            return (Modes(effects, exact, step), terms) if exact else None
        value = rows.log_density(effects, terms)
        for halving in range(_HALVINGS):
            moved = effects + step / 2**halving
            terms = rows.terms(moved)
            if size / 2**halving < _SAFE_STEP or rows.log_density(moved, terms) > value:
                break
        else:
            return None
        if not pattern.n_rest or halving or size > last / 5:
            curvature = None
        effects, last = moved, np.inf if is_fresh and curvature else size
    return None
