"""Taking a model of transitions several steps on, with the gradients of where it gets to."""

from collections.abc import Iterator

import numpy as np

from ordstat.formula.design import Steps
from ordstat.system.arrays import Floats, Ints


def walk(
    steps: Steps,
    positions: Ints,
    n_ranks: int,
    proba: Floats,
    slopes: Floats | None = None,
) -> Iterator[tuple[Ints, Floats, Floats]]:
    """Yield after each step the rows that took it, the chances of their ranks, and the gradients.

    `proba` has the probabilities of the ranks at `positions` for each row of the steps' design,
    and `slopes` the gradients of their sums up to each rank. What is yielded is of all the ranks.
    """
    states, shape = steps.states, (-1, len(steps.states))
    if slopes is None:
        slopes = np.empty((len(proba), len(positions) - 1, 0))
    size = slopes.shape[2]
    proba = proba.reshape(*shape, len(positions))
    slopes = slopes.reshape(*proba.shape[:2], (len(positions) - 1) * size)
    rows = np.flatnonzero(steps.counts)
    firsts = steps.counts.cumsum() - steps.counts
    chances = np.eye(n_ranks)[steps.starts[rows]]
    gradient = np.zeros((*chances.shape, size))
    for step in range(steps.counts.max(initial=0)):
        goes_on = steps.counts[rows] > step
        rows, chances, gradient = rows[goes_on], chances[goes_on], gradient[goes_on]
        moving, of_moving = chances[:, None, states], gradient[:, states]
        # Whoever is in none of the states has been absorbed, and stays.
        chances[:, states] = gradient[:, states] = 0
        moves = proba[firsts[rows] + step]
        chances[:, positions] += (moving @ moves)[:, 0]
        if size:
            below = (moving @ slopes[firsts[rows] + step]).reshape(len(rows), -1, size)
            gradient[:, positions] += moves.swapaxes(1, 2) @ of_moving
            gradient[:, positions[:-1]] += below
            gradient[:, positions[1:]] -= below
        yield rows, chances, gradient
