"""The one-step delete-one-unit jackknife (CR3), summarised in bounded space.

A unit with score ``s`` and share ``H`` of the information moves the estimates by
``(I + E) s``, where ``E = H / (1 - H)`` is its leverage as odds.
"""

import functools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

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
    return functools.reduce(
        JackknifeSums.joined, map(JackknifeSums.of, units)
    ).finished()


class _Leaders(NamedTuple):
    """Directions in which single units move the estimates, one a row."""

    vectors: Floats
    odds: Floats
    reach: Floats
    owners: Ints
    counts: Floats
    traces: Floats
    """Like `counts`, it is that of the unit that owns the direction."""


class _Few(NamedTuple):
    """One row a unit."""

    steps: Floats
    counts: Floats
    traces: Floats


@dataclass(frozen=True)
class JackknifeSums:
    """What some units add to a `Jackknife`. It keeps the directions of greatest reach."""

    n_units: float
    n_listed: int
    matrices: Floats
    """The covariance, what the inflation has beyond the identity, the pool and its squares."""
    traces: Floats
    """The sums of each unit's trace, of its squared reach, and of its reaches squared."""
    alone: Floats
    leaders: _Leaders
    floor: float
    """The reach up to which directions are pooled."""
    few: _Few | None

    @classmethod
    def of(cls, batch: Units) -> "JackknifeSums":
        counts, vectors = batch.counts, batch.directions
        is_alone = batch.leverages > ALONE
        whole = np.where(is_alone, 0, batch.leverages)
        # A unit that holds all of a rank holds the gap between two cut points open.
        # Without it the gap just closes, where a Newton step would fly off, so a
        # gap's leverage g counts as g(1 - g).
        damped = whole - np.where(is_alone, 0, batch.gaps**2)
        odds = damped / (1 - damped)
        along = np.einsum("udp,up->ud", vectors, batch.scores)
        moves = batch.scores + np.einsum("ud,udp->up", odds * along, vectors)
        covariance = _outer(moves, counts)
        inflation = _outer(vectors, counts[:, None] * odds * damped)
        pool = _outer(vectors, counts[:, None] * (whole - damped))
        # The gaps between many cut points would crowd out what matters to slopes.
        reach = (whole - batch.gaps).clip(min=0) / (1 - damped)
        traces, own = (odds + whole - damped).sum(axis=1), np.nonzero(odds > 1e-13)
        return cls(
            float(counts.sum()),
            len(counts),
            np.array([covariance, inflation, pool, 0 * pool]),
            np.array([traces, reach.sum(axis=1) ** 2, (reach**2).sum(axis=1)]) @ counts,
            vectors[is_alone],
            _Leaders(
                vectors[own],
                odds[own],
                reach[own],
                own[0],
                counts[own[0]],
                traces[own[0]],
            ),
            -1.0,
            _Few(moves, counts, traces),
        )._pooled()

    def joined(self, other: "JackknifeSums") -> "JackknifeSums":
        later = other.leaders._replace(owners=other.leaders.owners + self.n_listed)
        few = self.few and other.few
        return JackknifeSums(
            self.n_units + other.n_units,
            self.n_listed + other.n_listed,
            self.matrices + other.matrices,
            self.traces + other.traces,
            np.concatenate([self.alone, other.alone]),
            _stacked(self.leaders, later),
            max(self.floor, other.floor),
            few and _stacked(self.few, other.few),
        )._pooled()

    def _pooled(self) -> "JackknifeSums":
        """With no more directions than there is room for."""
        size, own, floor = self.alone.shape[1], self.leaders, self.floor
        is_many = self.n_units > min(_MOST_STEPS, _STEP_FLOATS // size)
        # Repeats take room and ties go together, so that neither the order of the
        # rows nor writing out their frequencies changes what is kept.
        order, room = (
            np.argsort(-own.reach),
            min(_MOST_DIRECTIONS, _DIRECTION_FLOATS // size),
        )
        if len(beyond := order[own.counts[order].clip(min=1).cumsum() > room]):
            floor = max(floor, own.reach[beyond[0]] * (1 + 1e-9) + 1e-14)
        floor = max(floor, _SLIGHT) if is_many else floor
        stays, matrices = own.reach > floor, self.matrices.copy()
        if not stays.all():
            pooled = np.where(stays, 0, own.counts * own.odds)
            matrices[2] += _outer(own.vectors, pooled)
            matrices[3] += _outer(own.vectors, pooled * own.reach)
        leaders = _Leaders._make(each[stays] for each in own)
        few = None if is_many else self.few
        return replace(self, matrices=matrices, leaders=leaders, floor=floor, few=few)

    def finished(self) -> Jackknife:
        own, (covariance, inflation, pool, pool_squares) = self.leaders, self.matrices
        if self.few and not (self.few.counts % 1).any():
            (steps, counts, traces), owners = self.few, own.owners
        else:
            _, firsts, owners = np.unique(
                own.owners, return_index=True, return_inverse=True
            )
            steps, counts, traces = pool[:0], own.counts[firsts], own.traces[firsts]
        left = (traces - np.bincount(owners, own.odds, len(traces))).clip(min=0)
        # Where one unit stands alone the scores are blind, so trust the model.
        unchecked = self.alone.T @ self.alone
        return Jackknife(
            self.n_units,
            covariance + unchecked,
            inflation + np.eye(len(pool)),
            self.alone,
            own.vectors * np.sqrt(own.odds)[:, None],
            owners,
            counts,
            left / max(counts @ left + max(self.traces[0] - counts @ traces, 0), 1e-12),
            pool.astype(np.float32),
            pool_squares.astype(np.float32),
            max(1.0, self.traces[1] / max(self.traces[2], 1e-300)),
            steps,
        )


def _stacked(first: Any, second: Any) -> Any:
    return first._make(map(np.concatenate, zip(first, second, strict=True)))


def _outer(vectors: Floats, weights: Floats) -> Floats:
    """The weighted sum of the vectors' outer products."""
    scaled = (vectors * np.sqrt(weights)[..., None]).reshape(-1, vectors.shape[-1])
    return scaled.T @ scaled
