"""How well a model's predictions order the rows."""

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.models.base import Predictor

_TIED_BELOW = 1e-12  # of the scores' range


def ordering_score(predictor: Predictor, design: Design, n_ranks: int) -> Floats:
    """The expected rank, or the linear predictor where that gives the same order."""
    if (latent := predictor.linear_predictor(design)) is not None:
        return latent
    ranks = np.arange(n_ranks)
    return np.concatenate(
        [predictor.predict_proba(part) @ ranks for _, part in design.chunks(n_ranks)]
    )


def dense_ranks(scores: Floats) -> Ints:
    """0, 1, ... by size, with scores that differ only by rounding taken as equal."""
    distinct, codes = np.unique(scores, return_inverse=True)
    is_step = np.diff(distinct) > _TIED_BELOW * max(
        np.ptp(distinct), abs(distinct).max()
    )
    return np.concatenate([[0], np.cumsum(is_step)])[codes]


def concordance(scores: Floats, ranks: Ints, weights: Floats) -> float:
    """The share of pairs of unequal rank that the scores put in order; ties count half."""
    codes = dense_ranks(scores)
    width, ordered, pairs = int(codes.max()) + 1, 0.0, 0.0
    # Each pair is counted at the highest bit in which its ranks differ.
    for bit in range(int(ranks.max()).bit_length()):
        keys, cell = np.unique(
            (ranks >> (bit + 1)) * width + codes, return_inverse=True
        )
        is_high = (ranks >> bit) & 1
        low, high = (
            np.bincount(cell, weights * side) for side in (1 - is_high, is_high)
        )
        blocks, before = keys // width, np.cumsum(low) - low
        ordered += float(
            high @ (before - before[np.searchsorted(blocks, blocks)] + low / 2)
        )
        pairs += float(np.bincount(blocks, low) @ np.bincount(blocks, high))
    return float(ordered / pairs)
