"""What a leaf adds to the log-probabilities of the ranks: a smooth curve over them."""

import numpy as np
from scipy import sparse

from ordstat.arrays import Floats, Ints

# Prior variances of a leaf's curve, beside 1 for its tilt. Those of the waves fall
# away with their frequency, as under a Gaussian kernel.
_BEND_VARIANCE = 0.5
_WAVE_VARIANCES = 1.1 * np.exp(-0.1 * np.arange(1, 9) ** 2)
_NEGLIGIBLE_BELOW = 1e-3  # as a share of the largest variance
PENALTY = 10.0


def rank_curves(n_ranks: int) -> Floats:
    """Return curves over the ranks, one a column, each as large as it is plausible.

    A tilt moves the posterior up or down the scale, a bend narrows or widens it, and
    waves give it any other smooth shape. A ridge penalty on the curves' coefficients
    therefore makes neighbouring ranks share their evidence.
    """
    places = (np.arange(n_ranks) + 0.5) / n_ranks
    tilt = (places - 0.5) / places.std()
    frequencies = np.arange(1, len(_WAVE_VARIANCES) + 1)[: n_ranks - 1]
    waves = np.cos(np.pi * np.outer(places, frequencies))
    waves *= np.sqrt(_WAVE_VARIANCES[frequencies - 1])
    curves = np.column_stack([tilt, np.sqrt(_BEND_VARIANCE) * tilt**2, waves])
    axes, sizes, _ = np.linalg.svd(curves - curves.mean(axis=0), full_matrices=False)
    return np.asarray((axes * sizes)[:, sizes**2 > _NEGLIGIBLE_BELOW * sizes[0] ** 2])


def gradients(curves: Floats, proba: Floats, ranks: Ints) -> Floats:
    """Differentiate each row's log-likelihood by the coefficients of the curves."""
    return np.asarray(curves[ranks] - proba @ curves)


def newton_steps(
    curves: Floats, proba: Floats, ranks: Ints, weights: Floats, leaves: Ints
) -> Floats:
    """Return one penalised Newton step in the coefficients for each leaf, from its rows."""
    n_rows, width = len(ranks), curves.shape[1]
    by_leaf = sparse.csc_array((weights, leaves, np.arange(n_rows + 1)))
    means = proba @ curves
    score = by_leaf @ (curves[ranks] - means)
    information = (by_leaf @ proba) @ _squares(curves) - by_leaf @ _squares(means)
    penalised = information.reshape(-1, width, width) + PENALTY * np.eye(width)
    return np.asarray(np.linalg.solve(penalised, score[:, :, None])[:, :, 0])


def _squares(vectors: Floats) -> Floats:
    """Each row's outer product with itself, flattened."""
    products = np.einsum("ij,ik->ijk", vectors, vectors)
    return np.asarray(products.reshape(len(vectors), -1))
