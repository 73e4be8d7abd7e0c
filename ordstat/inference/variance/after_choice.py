"""Intervals that still cover after tests have chosen which terms to free.

They come from the model with every term free, which owes nothing to that choice. A common
slope gets the span of its intervals at all the thresholds, since the test may have missed a
departure.
"""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.inference.variance.reference import (
    Contrasts,
    ErrorsAndDf,
    Hypothesis,
    JointTest,
    MethodNotes,
    Reference,
    Sampling,
)
from ordstat.inference.variance.variance import Variance, Wald
from ordstat.notes import Wording, joined
from ordstat.system.arrays import Bools, Floats, Ints

_INTERVALS = (
    "The coefficients' intervals come from the model with every term free. That of a common "
    "slope holds its value at each threshold, and its p-value tests for any effect."
)
AFTER_CHOICE = (
    "Tests chose the terms to free, so only the coefficients have intervals and tests that "
    "hold their level."
)
FREE_ALL = "free every term with " + Wording('update(nominal="~ .")', '--nominal "~ ."')


@dataclass(frozen=True)
class AfterChoice(Reference):
    """Each array has a row for each parameter of the chosen model."""

    estimates: Floats
    """Its counterparts in the freed model, with its own sign. One alone is repeated."""
    errors: Floats
    tested_errors: Floats
    df: Floats | None
    """These three end in a further column, for the chosen model's own estimate."""
    is_common: Bools
    saved_sampling: Sampling
    saved_note: str

    @classmethod
    def of(
        cls,
        chosen: Variance,
        freed: Variance,
        values: Floats,
        places: Ints,
        is_common: Bools,
    ) -> "AfterChoice":
        """`places` has each parameter's counterparts among the freed `values`, or else -1."""

        def counterparts(of_freed: Floats, *own: Floats) -> Floats:
            return np.column_stack([np.append(of_freed, np.nan)[places], *own])

        own, of_freed = (each.tested(None, is_curved=False) for each in (chosen, freed))
        df = None
        if own[1] is not None and of_freed[1] is not None:
            df = counterparts(of_freed[1], own[1])
        return cls(
            counterparts(values) * np.where(is_common, -1, 1)[:, None],
            counterparts(freed.errors(None), chosen.errors(None)),
            counterparts(of_freed[0], own[0]),
            df,
            is_common,
            chosen.sampling,
            joined((chosen.reference.notes.single, _INTERVALS)),
        )

    @property
    def gives_errors(self) -> bool:
        return False

    @property
    def sampling(self) -> Sampling:
        return self.saved_sampling

    @property
    def notes(self) -> MethodNotes:
        return MethodNotes(
            single=self.saved_note,
            why_withheld=AFTER_CHOICE,
            remedy=FREE_ALL,
        )

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        return np.nan * contrasts.errors, None

    def joint(self, null: Hypothesis) -> JointTest:
        test = JointTest.withheld(null.df, "tests chose the terms to free")
        return replace(test, remedy=FREE_ALL)

    def of_parameters(self, values: Floats, alpha: float) -> dict[str, Floats]:
        estimates = np.column_stack([self.estimates, values])
        every = Wald.of(estimates, self.errors, self.tested_errors, self.df, alpha)
        rows, deciding = np.arange(len(values)), np.where(self.is_common, -1, 0)
        return {
            name: each[rows, deciding] for name, each in every.columns().items()
        } | {
            "estimate": values,
            "conf_low": np.minimum(every.conf_low[:, :-1].min(axis=1), values),
            "conf_high": np.maximum(every.conf_high[:, :-1].max(axis=1), values),
        }
