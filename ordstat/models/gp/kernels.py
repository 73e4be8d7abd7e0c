"""Stationary kernels, as functions of squared distance in units of the lengths."""

from collections.abc import Callable

import numpy as np

from ordstat.arrays import Floats

Profile = Callable[[Floats], tuple[Floats, Floats]]
"""From squared distances to correlations, and their derivatives in that square."""


def _rbf(squares: Floats) -> tuple[Floats, Floats]:
    correlation = np.exp(-0.5 * squares.clip(max=200))
    return correlation, -0.5 * correlation


def _matern32(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(3 * squares).clip(max=100)
    decay = np.exp(-r)
    return (1 + r) * decay, -1.5 * decay


def _matern52(squares: Floats) -> tuple[Floats, Floats]:
    r = np.sqrt(5 * squares).clip(max=100)
    decay = np.exp(-r)
    first = (1 + r) * decay
    return first + r * r * decay / 3, -5 / 6 * first


KERNELS: dict[str, Profile] = {
    "rbf": _rbf,
    "matern32": _matern32,
    "matern52": _matern52,
}
KERNEL_NAMES = {"rbf": "RBF", "matern32": "Matérn 3/2", "matern52": "Matérn 5/2"}


def squared_distances(a: Floats, b: Floats) -> Floats:
    squares = a @ (-2 * b.T)
    squares += (a * a).sum(axis=1)[:, None]
    squares += (b * b).sum(axis=1)
    return np.maximum(squares, 0, out=squares)


def by_log_length(weights: Floats, a: Floats, b: Floats) -> Floats:
    """Differentiate ``sum(weights * squared_distances(a, b))`` by each log length."""
    own = weights.sum(axis=1) @ a**2 + weights.sum(axis=0) @ b**2
    derivative: Floats = 4 * ((weights @ b) * a).sum(axis=0) - 2 * own
    return derivative
