"""A trial's arms, and what a comparison of two of them starts from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ordstat.arrays import Floats
from ordstat.effects.contrasts import Pair
from ordstat.effects.margins import Population
from ordstat.levels import positions_in
from ordstat.options import Better


@dataclass(frozen=True)
class Trial:
    variable: str
    arms: list[Any]
    """The control, and then the others."""
    better: Better

    @property
    def pairs(self) -> list[Pair]:
        return [(self.arms[0], arm) for arm in self.arms[1:]]

    @property
    def sign(self) -> int:
        return 1 if self.better == "higher" else -1

    def counts(self, population: Population, among: Any = True) -> Floats:
        """The cases in each of the population's groups, by arm, `among` the flagged rows."""
        arms = positions_in(self.arms, population.observed[self.variable])
        counts = np.zeros((population.groups.max() + 1, len(self.arms)))
        rows = (arms >= 0) & among
        cells = population.groups[rows], arms[rows]
        np.add.at(counts, cells, population.weighting.frequency[rows])
        return counts.round(9)  # a pooled fit's shares of a row add up to a whole one


class Errors(NamedTuple):
    std_error: float
    tested: float
    """The error that a test uses, which may allow for a small sample."""
    df: float | None
    """None for a z test."""


class ArmPair(NamedTuple):
    """The control and one other arm, with every patient of a group set to each."""

    proba: Floats
    """By arm and rank."""
    errors: Callable[[Floats], Errors] | None
    """From a measure's gradient in the cumulative probabilities, by arm and threshold."""
    sizes: tuple[Floats, Floats] | None = None
    """Each arm's cases and independent units. With them, the risks get score intervals."""
