"""Structures that tie a model's thresholds together."""

import numpy as np

from ordstat.arrays import Floats

STRUCTURES = ("flexible", "equidistant", "symmetric")


def threshold_basis(structure: str, n_cuts: int) -> Floats:
    """The thresholds are this matrix times their free parameters."""
    if structure == "flexible" or n_cuts < 3:
        return np.eye(n_cuts)
    from_centre = np.arange(n_cuts) - (n_cuts - 1) / 2
    if structure == "equidistant":
        return np.column_stack([np.ones(n_cuts), from_centre / from_centre[-1]])
    mirrored = (np.eye(n_cuts) - np.eye(n_cuts)[::-1])[:, : n_cuts // 2]
    return np.column_stack([np.ones(n_cuts), mirrored])
