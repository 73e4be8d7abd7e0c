"""What is made of the ranks' probabilities: the chance of reaching a rank, or the mean."""

from typing import Any, Literal, TypeAlias

import numpy as np

from ordstat.arrays import Floats
from ordstat.effects.probabilities import Differentiated, beyond_each
from ordstat.levels import Levels
from ordstat.models.fitted import FittedModel

Outcome: TypeAlias = Literal["rank", "at_least", "mean"]
OUTCOMES = ("rank", "at_least", "mean")


def has_own_scores(levels: Levels) -> bool:
    """Whether the ranks are numbers that increase."""
    are_numbers = all(type(label) in (int, float) for label in levels.labels)
    return are_numbers and bool((np.diff(np.array(levels.labels, float)) > 0).all())


def rank_scores(fitted: FittedModel) -> Floats:
    """What each rank that was present counts in a mean: its own number, or else 1, 2, ..."""
    if has_own_scores(fitted.levels):
        return np.array(fitted.present_labels, dtype=float)
    return fitted.positions + 1.0


def as_outcome(
    proba: Differentiated, outcome: str, fitted: FittedModel
) -> Differentiated:
    """Unless the outcome is "rank", the gradient of `proba` must be the cumulative one."""
    if outcome == "at_least":
        return Differentiated(beyond_each(proba.value), -proba.gradient)
    if outcome == "mean":
        scores = rank_scores(fitted)
        gradient = -np.diff(scores) @ proba.gradient
        return Differentiated((proba.value @ scores)[:, None], gradient[:, None])
    return proba


def ranks_of(fitted: FittedModel, outcome: str) -> Any:
    """The rank that each of an outcome's numbers is for, or None for the mean."""
    places = {"rank": slice(None), "at_most": slice(-1), "at_least": slice(1, None)}
    if outcome not in places:
        return None
    return fitted.levels.decode(fitted.positions[places[outcome]])
