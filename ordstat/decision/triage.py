"""Sorting rows by where their intervals lie against a bar."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.decision.intervals import Intervals


@dataclass(frozen=True)
class Triage:
    """For the rows wholly below the bar, wholly at or above it, and across it."""

    totals: Floats
    errors: Floats
    """The weight on the wrong side; across the bar, had the likelier side been taken."""


def triage(
    intervals: Intervals, proba: Floats, ranks: Ints, weights: Floats, bar: int
) -> Triage:
    groups = np.select([intervals.upper < bar, intervals.lower >= bar], [0, 1], 2)
    passed = np.where(groups == 2, proba[:, bar:].sum(axis=1) >= 0.5, groups == 1)
    wrong = passed != (ranks >= bar)
    totals = np.bincount(groups, weights, 3).astype(float)
    return Triage(totals, np.bincount(groups, weights * wrong, 3).astype(float))
