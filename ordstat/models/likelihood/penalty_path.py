"""The fits along a path of penalties, and the choice among them by cross-validated log loss."""

from dataclasses import replace

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.data.weights import weighted_sd
from ordstat.errors import DataError, option
from ordstat.models.likelihood.coefficients import Coefficients
from ordstat.models.likelihood.lasso import Net
from ordstat.models.likelihood.objective import Objective
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.models.parametric import PenaltyPath
from ordstat.resampling.cases import stratified_splits
from ordstat.resampling.parts import Split
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats
from ordstat.system.progress import with_progress

N_PENALTIES, _FOLDS = 30, 10
# A ridge never reaches zero, so its path starts where that of a nearly pure ridge would.
_LEAST_L1_RATIO = 0.01
_WEAKEST, _SHORTEST_PATH = 0.02, 100


def penalties_for(net: Net, l1_ratio: float, count: int = N_PENALTIES) -> Floats:
    """Space penalties from one that leaves every term out to one that hardly matters.

    Noise alone pulls on a term by about the root of the number of rows.
    """
    largest = max(net.largest_pull * (1 + 1e-9), 1e-9) / max(l1_ratio, _LEAST_L1_RATIO)
    least = _WEAKEST * (1 + l1_ratio * np.sqrt(net.objective.weights.sum()))
    return np.geomspace(largest, min(least, largest / _SHORTEST_PATH), count)


def _along(net: Net, penalties: Floats, max_iter: int) -> list[Coefficients]:
    return [net.coefficients(point) for point in net.path(penalties, max_iter)]


def path_of(
    rows: Rows, model: LikelihoodModel, count: int = N_PENALTIES
) -> PenaltyPath:
    net = Net.of(rows, model)
    penalties = penalties_for(net, model.l1_ratio, count)
    slopes = np.array([each.slopes for each in _along(net, penalties, model.max_iter)])
    spreads = weighted_sd(rows.design.matrix, rows.weights)
    return PenaltyPath(penalties, slopes * spreads)


def cross_validated_path(rows: Rows, model: LikelihoodModel) -> PenaltyPath:
    """Add the held-out log loss. The folds keep the rows' clusters whole."""
    path, weighting = path_of(rows, model), rows.weighting
    if weighting.n_units < 2:
        raise DataError(
            "The rows are all in one cluster, so none can be held out to choose the penalty. "
            "Give a number for " + option("penalty") + "."
        )
    rng = np.random.default_rng(rows.seed)
    splits = stratified_splits(
        rows.bounds.strata, weighting.frequency, weighting.cluster, _FOLDS, rng
    )
    folds = with_progress(splits, len(splits), "Choosing the penalty")
    by_fold = [_held_out(rows, model, path.penalties, split) for split in folds]
    losses, weights = (np.array(each) for each in zip(*by_fold, strict=True))
    mean = weights @ losses / weights.sum()
    variance = weights @ (losses - mean) ** 2 / weights.sum() / (len(weights) - 1)
    return replace(path, log_loss=mean, log_loss_error=np.sqrt(variance))


def _held_out(
    rows: Rows, model: LikelihoodModel, penalties: Floats, split: Split
) -> tuple[Floats, float]:
    """Return one fold's mean log loss under each penalty, and the fold's weight."""
    train = rows.reweighted(split.train.weights(rows.n_rows))
    test = rows.taken(split.test.rows, split.test.counts)
    weight = float(test.weights.sum())
    if train.n_ranks < 2:
        return np.zeros(len(penalties)), weight
    # A rank that the training rows lack is scored as the range between its neighbours.
    low, high = (rows.positions[end] for end in (test.bounds.low, test.bounds.high))
    bounds = Ranks(
        (train.positions.searchsorted(low, "right") - 1).clip(min=0),
        train.positions.searchsorted(high).clip(max=train.n_ranks - 1),
    )
    # The penalty is set against a sum over the rows.
    share = train.weights.sum() / rows.weights.sum()
    fits = _along(Net.of(train, model), share * penalties, model.max_iter)
    scored = Objective.of(
        fits[0].family, fits[0].blocks, test.design, bounds, test.weights
    )
    points = (scored.chunk.slope_at(f.values) for f in fits)
    return np.array([-p[0] / weight if p else np.inf for p in points]), weight
