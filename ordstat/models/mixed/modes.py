"""The most probable effects of all groups at given parameters, by Newton's method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats
from ordstat.models.mixed.curvature import Curvature, curvature_of
from ordstat.models.mixed.layout import Layout
from ordstat.models.numerics.links import Link, RowTerms

_FOUND_WITHIN = 1e-10
_ROUNDING_BELOW = 1e-6
_SAFE_STEP = 1e-4
_MOST_STEPS, _HALVINGS = 100, 30
_ROWS_IN_CACHE = 2**14


@dataclass(frozen=True)
class LatentRows:
    """The rows at some parameters, in units of each one's latent spread."""

    link: Link
    layout: Layout
    weights: Floats
    lower: Floats
    """The bounds of each row's rank, before its random effects are taken off."""
    upper: Floats
    loadings: Floats
    """How far a row moves with each of its standardised effects."""

    def bounds(
        self, effects: Floats, run: slice = slice(None)
    ) -> tuple[Floats, Floats]:
        own = effects.take(self.layout.index[:, run])
        shifts = np.einsum("an,an->n", self.loadings[:, run], own)
        return self.lower[run] - shifts, self.upper[run] - shifts

    def in_cache(
        self, compute: Callable[[slice], Sequence[Floats]], count: int
    ) -> Floats:
        """Compute `count` numbers a row, in runs short enough for the processor's cache."""
        found = np.empty((count, len(self.weights)))
        for first in range(0, len(self.weights), _ROWS_IN_CACHE):
            run = slice(first, first + _ROWS_IN_CACHE)
            for row, own in zip(found, compute(run), strict=True):
                row[run] = own
        return found

    def terms(self, effects: Floats) -> RowTerms:
        def compute(run: slice) -> RowTerms:
            return self.link.between(*self.bounds(effects, run))

        return RowTerms(*self.in_cache(compute, len(RowTerms._fields)))

    def log_density(self, effects: Floats, terms: RowTerms) -> float:
        return float(self.weights @ terms.log_p - effects @ effects / 2)

    def slope(self, effects: Floats, d_shift: Floats) -> Floats:
        """Of the log density, given each row's derivative in a shift of both its bounds."""
        return (
            -self.layout.by_effect(self.loadings * (self.weights * d_shift)) - effects
        )

    def curvature(self, terms: RowTerms, least: float = -np.inf) -> Curvature | None:
        pulls = np.maximum(terms.pull_lower + terms.pull_upper, least)
        return curvature_of(self.layout, self.loadings, self.weights * pulls)


@dataclass(frozen=True)
class Modes:
    effects: Floats
    curvature: Curvature
    step: Floats
    """The Newton step that was too small to take."""


def find_modes(rows: LatentRows, near: Modes | None) -> tuple[Modes, RowTerms] | None:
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
        step = curvature.solve(rows.slope(effects, terms.d_lower + terms.d_upper))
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
