"""Each unit's score and leverage. A unit is a cluster, or without clusters a case."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.frame.weights import Weights

Chunks = Callable[[], Iterator[tuple[slice, Floats, Floats, Floats]]]
"""Each call gives runs of rows, with the last three arrays of their `RowLikelihood`."""

ALONE = 1 - 1e-8
"""The leverage from which a unit is the only one to inform a direction."""
MOST_ALONE = 0.1
"""The share of a variance that may rest on units which no other can check."""
_PASS_FLOATS = 30_000_000
_BATCH_FLOATS = 500_000


class Units(NamedTuple):
    """A batch of units, each with the eigenvectors of its share of the information."""

    counts: Floats
    """How many identical units each stands for."""
    scores: Floats
    directions: Floats
    """Unit, direction, parameter."""
    leverages: Floats
    """Unit, direction. From 0 to 1."""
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
    """From the `cluster_sums` of all the clusters."""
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
    for code in np.unique(codes[codes >= 0]):
        own = np.flatnonzero(codes == code)
        gradients, slopes, information = (part[own] for part in parts)
        scores[code] += _scores(gradients, slopes, weights[own]).sum(axis=0)
        pair = _roots(gradients, information, weights[own])
        squares[:, code] += _squared(np.reshape(pair, (2, -1, scores.shape[1])))


_Spectrum = tuple[Floats, Floats, Floats]
_Batches = Iterator[tuple[Floats, Floats, _Spectrum]]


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
    """Of each row's information, and of the part that a common shift would meet."""
    information = information * weights[:, None, None]
    shift = np.sqrt(information.sum(axis=2).clip(min=0))[..., None] * gradients
    if not np.triu(information, 1).any():
        return shift, shift
    sizes, axes = np.linalg.eigh(information)
    root = np.sqrt(sizes.clip(min=0))[..., None] * axes.swapaxes(1, 2)
    return root @ gradients, shift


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
    """As one product, which is much faster than one for each row."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(stack.shape)


def _batches(items: Ints, floats_each: int) -> Iterator[Ints]:
    step = max(1, _BATCH_FLOATS // max(1, floats_each))
    return (items[start : start + step] for start in range(0, len(items), step))
