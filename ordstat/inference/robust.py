"""Sandwich covariances, which do not rest on the model being right."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.errors import LimitError
from ordstat.memory import check_memory
from ordstat.models.base import Errors, Training
from ordstat.models.bootstrap import USUAL_RESAMPLES
from ordstat.models.coefficients import Coefficients, RowLikelihood
from ordstat.models.covariance import Covariance, RootCovariance, root_of

MAX_PARAMETERS = 2_000


@dataclass(frozen=True)
class Robust:
    """The arguments of ``Fit.robust``."""

    cluster: Any = None
    method: str = "sandwich"
    resamples: int = USUAL_RESAMPLES


def check_size(n_parameters: int, what: str) -> None:
    if n_parameters > MAX_PARAMETERS:
        raise LimitError(
            f"{what} would need {n_parameters:,} parameters; the limit is {MAX_PARAMETERS:,}. "
            "Use fewer terms, or bin the response with equal_frequency()."
        )


def sandwich_errors(
    fitted: Coefficients, bread: Covariance, training: Training, clusters: Ints | None
) -> Errors:
    size = len(fitted.values)
    check_size(size, "Robust errors")
    scores = (
        (
            rows,
            bread.along(RowLikelihood.at(fitted, design, training.ranks[rows]).scores),
        )
        for rows, design in training.design.chunks(4 * size)
    )
    root = bread.along(np.eye(size)) @ root_of(meat(scores, training, clusters))
    method = (
        "Robust (sandwich) standard errors: HC0, with no small-sample factor."
        if clusters is None
        else "Cluster-robust (sandwich) standard errors: HC0, with the factor G/(G-1)."
    )
    return Errors(RootCovariance(root, np.isnan(bread.variances()), bread.flat), method)


def meat(
    scores: Iterable[tuple[slice, Floats]], training: Training, clusters: Ints | None
) -> Floats:
    """The variance of the weighted sum of scores, given for runs of rows.

    A frequency repeats a case; a sampling weight enlarges one.
    """
    weights, frequencies = training.weights, training.frequencies
    n_units = frequencies.sum() if clusters is None else clusters.max() + 1
    total: Any = 0.0
    squares: Any = 0.0
    sums = None
    for rows, block in scores:
        weighted = block * weights[rows, None]
        total += weighted.sum(axis=0)
        if clusters is None:
            squares += (weighted.T / frequencies[rows]) @ weighted
            continue
        if sums is None:
            check_memory(
                n_units, block.shape[1], "The clusters' scores", "Use fewer terms."
            )
            sums = np.zeros((n_units, block.shape[1]))
        np.add.at(sums, clusters[rows], weighted)
    # The scores sum to zero unless there is a penalty.
    if sums is None:
        return np.asarray(squares - np.outer(total, total) / n_units)
    sums -= total / n_units
    return np.asarray(sums.T @ sums * n_units / (n_units - 1))
