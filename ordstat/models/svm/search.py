"""Alonso et al.'s coarse-then-fine search over C and the kernel's width."""

from collections.abc import Sequence

import numpy as np

from ordstat.arrays import Floats
from ordstat.decision.intervals import TIE_TOLERANCE
from ordstat.decision.rules import FBeta
from ordstat.decision.scores import interval_scores
from ordstat.models.cells import DistinctRows
from ordstat.models.gp.kernels import squared_distances
from ordstat.models.svm.coupling import Sigmoids
from ordstat.models.svm.machines import held_out_values
from ordstat.resampling.parts import Split

_COARSE_C = 10.0 ** np.arange(-3, 4)
_COARSE_GAMMA = 10.0 ** np.arange(-3, 3)
_FINE_FACTORS = 10.0 ** (np.arange(-4, 5) / 5)
_MAX_ITER = 20_000  # a candidate that needs more is judged as it stands


def search(
    cells: DistinctRows,
    splits: Sequence[Split],
    c: float | None,
    gamma: float | None,
    *,
    fine: bool,
) -> tuple[float, float]:
    """The best C and gamma; one that is given stays as it is."""
    squares = squared_distances(cells.x, cells.x)

    def best(cs: Floats, gammas: Floats) -> tuple[float, float]:
        cs = cs if c is None else np.array([c])
        gammas = gammas if gamma is None else np.array([gamma])
        scores = np.array(
            [_scores(np.exp(-g * squares), cs, cells, splits) for g in gammas]
        )
        row, column = np.argwhere(scores >= scores.max() - TIE_TOLERANCE)[0]
        return float(cs[column]), float(gammas[row])

    found = best(_COARSE_C, _COARSE_GAMMA)
    return best(found[0] * _FINE_FACTORS, found[1] * _FINE_FACTORS) if fine else found


def _scores(
    kernel: Floats, cs: Floats, cells: DistinctRows, splits: Sequence[Split]
) -> list[float]:
    """One set of sigmoids serves all splits, which spares libsvm's five inner folds."""
    blocks = [
        (
            kernel[np.ix_(s.train.rows, s.train.rows)],
            kernel[np.ix_(s.test.rows, s.train.rows)],
        )
        for s in splits
    ]
    ranks = np.concatenate([cells.ranks[s.test.rows] for s in splits])
    weights = np.concatenate([s.test.counts for s in splits])
    weights = weights * (cells.weights.sum() / weights.sum())
    scores = []
    for c in cs:
        options = {"kernel": "precomputed", "C": c, "max_iter": _MAX_ITER}
        values = np.concatenate(
            [
                held_out_values(*block, cells, s.train, **options)
                for block, s in zip(blocks, splits, strict=True)
            ]
        )
        proba = Sigmoids.fitted(values, ranks, weights).posteriors(values)
        f1 = interval_scores(FBeta().intervals(proba), ranks)["f1"]
        scores.append(float(np.average(f1, weights=weights)))
    return scores
