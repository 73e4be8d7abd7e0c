"""The one-step delete-one-unit jackknife (CR3). A unit is a cluster, or else a case.

A unit with score ``s`` and share ``H`` of the information moves the estimates by
``(I + E) s``, where ``E = H / (1 - H)`` is its leverage as odds.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ordstat.models.numerics.covariance import Covariance
from ordstat.models.parametric import Parametric
from ordstat.rows.rows import Rows, Weights
from ordstat.system.arrays import Floats, Ints

Chunks = Callable[[], Iterator[tuple[slice, Floats, Floats, Floats]]]
"""Each call gives runs of rows, with the last three arrays of their `RowLikelihood`."""

ALONE = 1 - 1e-8
"""The leverage from which a unit is the only one to inform a direction."""
MOST_ALONE = 0.1
"""The share of a variance that may rest on units which no other can check."""
_PASS_FLOATS = 30_000_000
_BATCH_FLOATS = 500_000

_Spectrum = tuple[Floats, Floats, Floats]
"""Each unit's directions, their leverages, and the part of those that a shift meets."""
_Batches = Iterator[tuple[Floats, Floats, _Spectrum]]
"""Batches of units, each with their counts, scores and spectrum."""

_MOST_DIRECTIONS, _DIRECTION_FLOATS = 2_500, 150_000
_MOST_STEPS, _STEP_FLOATS = 500, 100_000
_SLIGHT = 1e-3
"""Pooling leverages below this cannot bring the df under about 1,000."""


class Units(NamedTuple):
    """A batch of units, each with the eigenvectors of its share of the information."""

    counts: Floats
    """How many identical units each stands for."""
    scores: Floats
    directions: Floats
    """The eigenvectors, by unit, direction and parameter."""
    leverages: Floats
    """The eigenvalues, from 0 to 1, by unit and direction."""
    gaps: Floats
    """The part of each leverage that holds a row's predictors apart."""


def units_of(
    chunks: Chunks, weighting: Weights, total: Floats | None = None
) -> Iterator[Units]:
    """Give the `total_information` if these rows are only some of the units."""
    weights, cluster = weighting.total, weighting.cluster
    whiten, back = _whitening(
        total_information(chunks, weights) if total is None else total
    )
    batches = (
        _cases(chunks, weighting.frequency, weighting.of_one_case, whiten)
        if cluster is None
        else _clusters(chunks, weights, cluster, whiten)
    )
    return _as_units(batches, back)


def units_from_sums(scores: Floats, squares: Floats) -> Iterator[Units]:
    """Build the units from the `cluster_sums` of all the clusters."""
    whiten, back = _whitening(squares[0].sum(axis=0))
    return _as_units(_of_sums(scores, squares, whiten), back)


def total_information(chunks: Chunks, weights: Floats) -> Floats:
    total = np.zeros(())
    for rows, gradients, _, information in chunks():
        root = _roots(gradients, information, weights[rows])[0]
        total = total + _squared(root.reshape(1, -1, gradients.shape[2]))[0]
    return total


def cluster_sums(
    parts: Sequence[Floats],
    weights: Floats,
    codes: Ints,
    scores: Floats,
    squares: Floats,
) -> None:
    """Add a run's scores, and its two `_roots` squared, to those of its clusters.

    `parts` are as `Chunks` gives them. Rows with a negative code are passed over.
    """
    order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
    present, firsts, sizes = np.unique(
        codes[order], return_index=True, return_counts=True
    )
    for size in np.unique(sizes):  # clusters of one size make one batch
        batch, n_parameters = present[sizes == size], scores.shape[1]
        members = order[firsts[sizes == size, None] + np.arange(size)].ravel()
        gradients, slopes, information = (part[members] for part in parts)
        by_row = _scores(gradients, slopes, weights[members])
        scores[batch] += by_row.reshape(len(batch), size, -1).sum(axis=1)
        for total, root in zip(
            squares, _roots(gradients, information, weights[members]), strict=True
        ):
            total[batch] += _squared(root.reshape(len(batch), -1, n_parameters))


def _whitening(total: Floats) -> tuple[Floats, Floats]:
    # Shares of the actual total add up exactly, even with a penalty or with
    # negative curvature left out, so a unit that stands alone has leverage 1.
    sizes, axes = np.linalg.eigh(total)
    whiten = axes / np.sqrt(sizes.clip(min=1e-12 * sizes[-1])) @ axes.T
    # The way back never stretches: where a barrier holds two thresholds apart, the rows
    # have next to none of the information.
    usual = np.median(sizes)
    return whiten, axes * np.sqrt(usual / sizes.clip(min=usual)) @ axes.T


def _as_units(batches: _Batches, back: Floats) -> Iterator[Units]:
    for counts, scores, (vectors, leverages, shifts) in batches:
        leverages = leverages.clip(0, 1)
        gaps = (leverages - shifts).clip(min=0)
        yield Units(counts, scores, _times(vectors, back), leverages, gaps)


def _of_sums(scores: Floats, squares: Floats, whiten: Floats) -> _Batches:
    for at in _batches(np.arange(len(scores)), whiten.size):
        yield np.ones(len(at)), scores[at], _eigen(*(whiten @ squares[:, at] @ whiten))


def _cases(
    chunks: Chunks, frequency: Floats, weights: Floats, whiten: Floats
) -> _Batches:
    for rows, gradients, slopes, information in chunks():
        counts, w = frequency[rows], weights[rows]
        for at in _batches(np.flatnonzero(counts * w), gradients[:1].size):
            roots = _roots(_times(gradients[at], whiten), information[at], w[at])
            scores = _scores(gradients[at], slopes[at], w[at])
            yield counts[at], scores, _spectrum(*roots)


def _clusters(
    chunks: Chunks, weights: Floats, cluster: Ints, whiten: Floats
) -> _Batches:
    """Keep a small cluster's rows and a large one's sums, in as few passes as memory allows."""
    _, m, p = next(chunks())[1].shape
    sizes = np.bincount(cluster[weights > 0], minlength=cluster.max() + 1)
    by_size = np.argsort(sizes)[np.count_nonzero(sizes == 0) :]
    is_large = sizes * m > 2 * p
    floats = np.where(is_large, 2 * p * p, sizes * m * (p + m + 1))
    passes = floats[by_size].cumsum() // _PASS_FLOATS
    for now in np.split(by_size, np.flatnonzero(np.diff(passes)) + 1):
        small, large = now[~is_large[now]], now[is_large[now]]
        place = np.full(len(sizes), -1)
        place[small], place[large] = np.arange(len(small)), np.arange(len(large))
        place_of = np.where(weights > 0, place[cluster], -1)
        is_held = (place_of >= 0) & ~is_large[cluster]
        held = np.flatnonzero(is_held)[np.argsort(place_of[is_held], kind="stable")]
        slot = np.full(len(cluster), -1)
        slot[held] = np.arange(len(held))
        store = [np.empty((len(held), m, *shape)) for shape in ((p,), (), (m,))]
        sums, squares = np.zeros((len(large), p)), np.zeros((2, len(large), p, p))
        for rows, *parts in chunks():
            for kept, part in zip(store, parts, strict=True):
                kept[slot[rows][is_held[rows]]] = part[is_held[rows]]
            summed = np.where(is_held[rows], -1, place_of[rows])
            cluster_sums(parts, weights[rows], summed, sums, squares)
        yield from _of_sums(sums, squares, whiten)
        starts = sizes[small].cumsum() - sizes[small]
        for size in np.unique(sizes[small]):
            for first in _batches(starts[sizes[small] == size], size * m * p):
                at, n = (first[:, None] + np.arange(size)).ravel(), len(first)
                gradients, slopes, information = (kept[at] for kept in store)
                w = weights[held[at]]
                scores = _scores(gradients, slopes, w).reshape(n, size, p).sum(axis=1)
                roots = _roots(_times(gradients, whiten), information, w)
                spectrum = _spectrum(*(root.reshape(n, -1, p) for root in roots))
                yield np.ones(n), scores, spectrum
        del store, squares  # before the next pass makes its own


def _scores(gradients: Floats, slopes: Floats, weights: Floats) -> Floats:
    return np.asarray(np.einsum("im,imp->ip", slopes * weights[:, None], gradients))


def _roots(
    gradients: Floats, information: Floats, weights: Floats
) -> tuple[Floats, Floats]:
    """Return roots of each row's information, and of the part that a common shift would meet."""
    information = information * weights[:, None, None]
    shift = np.sqrt(information.sum(axis=2).clip(min=0))[..., None] * gradients
    if not np.triu(information, 1).any():
        return shift, shift
    sizes, axes = _eigh(information)
    root = np.sqrt(sizes.clip(min=0))[..., None] * axes.swapaxes(1, 2)
    return root @ gradients, shift


def _eigh(matrices: Floats) -> tuple[Floats, Floats]:
    """A cumulative link's matrices are 2 by 2, for which a formula is ten times as quick."""
    if matrices.shape[1] != 2:
        return np.linalg.eigh(matrices)
    first, between, second = matrices[:, 0, 0], matrices[:, 0, 1], matrices[:, 1, 1]
    mean, half = (first + second) / 2, (first - second) / 2
    radius, angle = np.hypot(half, between), np.arctan2(between, half) / 2
    cos, sin = np.cos(angle), np.sin(angle)
    axes = np.stack([-sin, cos, cos, sin], axis=1).reshape(-1, 2, 2)
    return np.column_stack([mean - radius, mean + radius]), axes


def _spectrum(root: Floats, shift: Floats) -> _Spectrum:
    if root.shape[1] >= root.shape[2]:
        return _eigen(_squared(root), _squared(shift))
    leverages, axes = np.linalg.eigh(root @ root.swapaxes(1, 2))
    lengths = np.sqrt(np.where(leverages > 1e-14, leverages, np.inf))
    vectors = axes.swapaxes(1, 2) @ root / lengths[..., None]
    return vectors, leverages, ((vectors @ shift.swapaxes(1, 2)) ** 2).sum(axis=2)


def _eigen(information: Floats, shift: Floats) -> _Spectrum:
    leverages, axes = np.linalg.eigh(information)
    return axes.swapaxes(1, 2), leverages, (shift @ axes * axes).sum(axis=1)


def _squared(roots: Floats) -> Floats:
    return roots.swapaxes(1, 2) @ roots


def _times(stack: Floats, matrix: Floats) -> Floats:
    """Multiply a stack by a matrix in one product, which is much faster than one for each row."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def _batches(items: Ints, floats_each: int) -> Iterator[Ints]:
    step = max(1, _BATCH_FLOATS // max(1, floats_each))
    return (items[start : start + step] for start in range(0, len(items), step))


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
    return jackknife_sums(units).finished()


def jackknife_sums(units: Iterable[Units]) -> "JackknifeSums":
    return functools.reduce(JackknifeSums.joined, map(JackknifeSums.of, units))


class _Leaders(NamedTuple):
    """Directions in which single units move the estimates, one a row."""

    vectors: Floats
    odds: Floats
    reach: Floats
    owners: Ints
    counts: Floats
    traces: Floats
    """The trace of the unit that owns the direction. `counts` is that unit's too."""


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
        traces, moving = (odds + whole - damped).sum(axis=1), np.nonzero(odds > 1e-13)
        return cls(
            float(counts.sum()),
            len(counts),
            np.array([covariance, inflation, pool, 0 * pool]),
            np.array([traces, reach.sum(axis=1) ** 2, (reach**2).sum(axis=1)]) @ counts,
            vectors[is_alone],
            _Leaders(
                vectors[moving],
                odds[moving],
                reach[moving],
                moving[0],
                counts[moving[0]],
                traces[moving[0]],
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
        """Move to the pool the directions that there is no room for."""
        size, candidates, floor = self.alone.shape[1], self.leaders, self.floor
        is_many = self.n_units > min(_MOST_STEPS, _STEP_FLOATS // size)
        # Repeats take room and ties go together, so that neither the order of the
        # rows nor writing out their frequencies changes what is kept.
        order = np.argsort(-candidates.reach)
        room = min(_MOST_DIRECTIONS, _DIRECTION_FLOATS // size)
        if len(beyond := order[candidates.counts[order].clip(min=1).cumsum() > room]):
            floor = max(floor, candidates.reach[beyond[0]] * (1 + 1e-9) + 1e-14)
        floor = max(floor, _SLIGHT) if is_many else floor
        stays, matrices = candidates.reach > floor, self.matrices.copy()
        if not stays.all():
            pooled = np.where(stays, 0, candidates.counts * candidates.odds)
            matrices[2] += _outer(candidates.vectors, pooled)
            matrices[3] += _outer(candidates.vectors, pooled * candidates.reach)
        leaders = _Leaders._make(each[stays] for each in candidates)
        few = None if is_many else self.few
        return replace(self, matrices=matrices, leaders=leaders, floor=floor, few=few)

    def finished(self) -> Jackknife:
        leaders = self.leaders
        covariance, inflation, pool, pool_squares = self.matrices
        if self.few and not (self.few.counts % 1).any():
            steps, counts, traces = self.few
            owners = leaders.owners
        else:
            _, firsts, owners = np.unique(
                leaders.owners, return_index=True, return_inverse=True
            )
            steps = pool[:0]
            counts = leaders.counts[firsts]
            traces = leaders.traces[firsts]
        left = (traces - np.bincount(owners, leaders.odds, len(traces))).clip(min=0)
        # Where one unit stands alone the scores are blind, so trust the model.
        unchecked = self.alone.T @ self.alone
        return Jackknife(
            self.n_units,
            covariance + unchecked,
            inflation + np.eye(len(pool)),
            self.alone,
            leaders.vectors * np.sqrt(leaders.odds)[:, None],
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
    """Return the weighted sum of the vectors' outer products."""
    scaled = (vectors * np.sqrt(weights)[..., None]).reshape(-1, vectors.shape[-1])
    return scaled.T @ scaled


def whitened_chunks(predictor: Parametric, rows: Rows, bread: Covariance) -> Chunks:
    def chunks() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        for run, chunk in rows.chunks(predictor.work_a_row(rows)):
            likelihood = predictor.row_likelihood(chunk).whitened(bread)
            yield run, likelihood.gradients, likelihood.slopes, likelihood.information

    return chunks
