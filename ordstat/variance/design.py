"""Tests under a survey's design: t on the design's df, and Korn and Graubard's F."""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.arrays import Floats
from ordstat.variance.contrasts import Contrasts, ErrorsAndDf
from ordstat.variance.joint import Hypothesis, JointTest
from ordstat.variance.lone import LoneEffects
from ordstat.variance.reference import MethodNotes, Reference, Sampling, rests_on_one


@dataclass(frozen=True)
class DesignBased(Reference):
    df: float
    has_failed_replicates: bool = False
    lone: LoneEffects | None = None
    """Effects that the design cannot test."""

    @property
    def sampling(self) -> Sampling:
        return Sampling(
            design_df=self.df, has_failed_replicates=self.has_failed_replicates
        )

    @property
    def notes(self) -> MethodNotes:
        if not self.df:
            return MethodNotes(
                why_withheld="Tests and intervals are withheld, as no degrees of freedom are left.",
                remedy="drop some terms, or give the survey df=",
            )
        return MethodNotes(
            single=f"Tests and intervals use t with {self.df:,g} df.",
            joint="F is Wald's statistic with Korn and Graubard's adjustment.",
            why_withheld=rests_on_one(self.sampling.unit) if self.lone else "",
        )

    @property
    def has_leverages(self) -> bool:
        return self.lone is not None

    def single(self, contrasts: Contrasts) -> ErrorsAndDf:
        df = np.full(len(contrasts.errors), self.df or np.nan)
        return np.where(np.isnan(df), np.nan, self.without_lone(contrasts).errors), df

    def _joint_of_finite(self, null: Hypothesis) -> JointTest:
        if reason := self.why_untestable(null.rows):
            return JointTest.withheld(null.df, reason)
        if (wald := null.wald_statistic()) is None:
            return JointTest.singular(null.df)
        left_over = self.df - null.df + 1
        f_value = wald / null.df * left_over / self.df
        test = JointTest.by_f(wald, null.df, f_value, left_over)
        return replace(test, caveat=caveat_of(test, self.sampling))

    def without_lone(self, contrasts: Contrasts) -> Contrasts:
        """Take the error away from each contrast that rests on one unit."""
        if self.lone is None:
            return contrasts
        is_lone = self.lone.weigh_on(contrasts.rows())
        return contrasts._replace(errors=np.where(is_lone, np.nan, contrasts.errors))

    def why_untestable(self, rows: Floats) -> str:
        if len(rows) > self.df:
            return f"it needs {len(rows)} degrees of freedom, and the design leaves {self.df:g}"
        if self.lone and self.lone.weigh_on_any(rows):
            return "an effect rests on a single sampling unit"
        return ""


def caveat_of(test: JointTest, sampling: Sampling) -> str:
    """Say why an F test is missing or rough, if it is."""
    if np.isnan(test.p_value):
        return "the test is withheld because too few units inform it"
    return "the fit failed in some replicates" if sampling.has_failed_replicates else ""
