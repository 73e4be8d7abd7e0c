"""The one-step delete-one-unit jackknife (CR3), summarised in bounded space.

A unit with score ``s`` and share ``H`` of the information moves the estimates by
``(I + E) s``, where ``E = H / (1 - H)`` is its leverage as odds.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.variance.leverage import ALONE, Units

_MOST_DIRECTIONS, _DIRECTION_FLOATS = 2_500, 150_000
_MOST_STEPS, _STEP_FLOATS = 500, 100_000
_SLIGHT = 1e-3
"""Pooling leverages below this cannot bring the df under about 1,000."""


@dataclass(frozen=True)
class Jackknife:
    """A listed unit's ``E`` is its directions' outer products plus a share of `pool`."""

    n_units: float
    covariance: Floats
    inflation: Floats
    """What `covariance` would average if the model were right."""
    alone: Floats
    """Directions that only one unit informs, so that no other can check it."""
    directions: Floats
    """The most influential, in order of owner."""
    owners: Ints
    counts: Floats
    """For each listed unit, how many identical units it stands for."""
    shares: Floats
    pool: Floats
    """The sum of what `directions` leaves out of every unit's ``E``."""
    pool_squares: Floats
    """The sum of its squares, which bounds what the pool takes from the df."""
    pool_rank: float
    """The effective rank of a typical unit's part of the pool."""
    steps: Floats
    """Each unit's move, if the units are few and all are listed. Otherwise empty."""


def jackknife(units: Iterable[Units]) -> Jackknife:
    batches = iter(units)
    first = next(batches)
    p = first.scores.shape[1]
    covariance, inflation = np.zeros((p, p)), np.eye(p)
    leaders, n_listed, n_units = _Leaders(p), 0, 0.0
    alone, steps, all_counts, traces = [], [], [], []
    most_steps = min(_MOST_STEPS, _STEP_FLOATS // p)
    for batch in chain([first], batches):
        counts, vectors = batch.counts, batch.directions
        is_alone = batch.leverages > ALONE
        alone.append(vectors[is_alone])
        whole = np.where(is_alone, 0, batch.leverages)
        # A unit that holds all of a rank holds the gap between two cut points open.
        # Without it the gap just closes, where a Newton step would fly off, so a
        # gap's leverage g counts as g(1 - g).
        damped = whole - np.where(is_alone, 0, batch.gaps**2)
        odds = damped / (1 - damped)
        along = np.einsum("udp,up->ud", vectors, batch.scores)
        moves = batch.scores + np.einsum("ud,udp->up", odds * along, vectors)
        covariance += _outer(moves, counts)
        inflation += _outer(vectors, counts[:, None] * odds * damped)
        # The gaps between many cut points would crowd out what matters to slopes.
        reach = (whole - batch.gaps).clip(min=0) / (1 - damped)
        n_units += counts.sum()
        if n_units <= most_steps:
            steps.append(moves)
        else:
            leaders.floor = max(leaders.floor, _SLIGHT)
        leaders.add(vectors, odds, reach, counts, n_listed)
        leaders.pool += _outer(vectors, counts[:, None] * (whole - damped))
        traces.append((odds + whole - damped).sum(axis=1))
        all_counts.append(counts)
        n_listed += len(counts)
    counts, left = np.concatenate(all_counts), np.concatenate(traces)
    left = (left - np.bincount(leaders.owners, leaders.odds, n_listed)).clip(min=0)
    is_few = n_units <= most_steps and not (counts % 1).any()
    listed = np.arange(n_listed) if is_few else np.unique(leaders.owners)
    lone = np.concatenate(alone)
    return Jackknife(
        float(n_units),
        covariance + lone.T @ lone,  # the scores are blind there, so trust the model
        inflation,
        lone,
        leaders.vectors * np.sqrt(leaders.odds)[:, None],
        np.searchsorted(listed, leaders.owners),
        counts[listed],
        left[listed] / max(counts @ left, 1e-12),
        leaders.pool.astype(np.float32),
        leaders.pool_squares.astype(np.float32),
        max(1.0, leaders.traces_squared / max(leaders.squares_traced, 1e-300)),
        np.concatenate(steps) if is_few else np.empty((0, p)),
    )


class _Leaders:
    """Keeps the directions of greatest reach, and pools the others."""

    def __init__(self, p: int) -> None:
        self.room = min(_MOST_DIRECTIONS, _DIRECTION_FLOATS // p)
        self.floor = -1.0
        self.vectors: Floats = np.empty((0, p))
        self.odds: Floats = np.empty(0)
        self.reach: Floats = np.empty(0)
        self.counts: Floats = np.empty(0)
        self.owners: Ints = np.empty(0, dtype=np.int64)
        self.pool, self.pool_squares = np.zeros((p, p)), np.zeros((p, p))
        self.traces_squared = self.squares_traced = 0.0

    def add(
        self, vectors: Floats, odds: Floats, reach: Floats, counts: Floats, start: int
    ) -> None:
        self.traces_squared += counts @ reach.sum(axis=1) ** 2
        self.squares_traced += counts @ (reach**2).sum(axis=1)
        new = np.nonzero(odds > 1e-13)
        vectors = np.concatenate([self.vectors, vectors[new]])
        odds = np.concatenate([self.odds, odds[new]])
        reach = np.concatenate([self.reach, reach[new]])
        counts = np.concatenate([self.counts, counts[new[0]]])
        owners = np.concatenate([self.owners, start + new[0]])
        # Repeats take room and ties go together, so that neither the order of the
        # rows nor writing out their frequencies changes what is kept.
        order = np.argsort(-reach)
        beyond = order[counts[order].clip(min=1).cumsum() > self.room]
        if len(beyond):
            self.floor = max(self.floor, reach[beyond[0]] * (1 + 1e-9) + 1e-14)
        stays = reach > self.floor
        pooled = np.where(stays, 0, counts * odds)
        self.pool += _outer(vectors, pooled)
        self.pool_squares += _outer(vectors, pooled * reach)
        self.vectors, self.owners = vectors[stays], owners[stays]
        self.odds, self.reach, self.counts = odds[stays], reach[stays], counts[stays]


def _outer(vectors: Floats, weights: Floats) -> Floats:
    """The weighted sum of the vectors' outer products."""
    scaled = (vectors * np.sqrt(weights)[..., None]).reshape(-1, vectors.shape[-1])
    return scaled.T @ scaled
