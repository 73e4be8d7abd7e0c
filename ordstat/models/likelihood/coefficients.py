"""A model's estimates in the user's units, and what they say of any rows."""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.design import Design
from ordstat.models.likelihood.blocks import Blocks
from ordstat.models.likelihood.families import CumulativeFamily, Family, chained
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.system.arrays import Floats, Ints


@dataclass(frozen=True)
class Coefficients:
    family: Family
    blocks: Blocks
    """The layout of `values`. Tied thresholds are listed one by one, without their ties."""
    values: Floats

    @classmethod
    def cumulative(cls, link: str, slopes: Floats, cuts: Floats) -> "Coefficients":
        """Build those of a cumulative link with a slope for every column."""
        blocks = Blocks.parallel(np.ones(len(slopes), dtype=bool), len(cuts))
        return cls(CumulativeFamily(link), blocks, np.concatenate([slopes, cuts]))

    def with_values(self, values: Floats) -> "Coefficients":
        return Coefficients(self.family, self.blocks, values)

    @property
    def expanded(self) -> Floats:
        """The coefficients of `LinearPredictors`."""
        return self.blocks.expanded(self.values)

    @property
    def slopes(self) -> Floats:
        """One for each column of the design; zero where it was dropped."""
        kept = self.blocks.kept("location")
        slopes = np.zeros(len(kept))
        slopes[kept] = self.values[self.blocks.places("location")]
        return slopes

    @property
    def cuts(self) -> Floats:
        return self.values[self.blocks.places("threshold")]

    @property
    def may_cross(self) -> bool:
        """Whether some row could have its thresholds out of order."""
        return self.family.is_ordered and self.blocks.has("nominal")

    def gaps(self, design: Design) -> Floats:
        """Return the gaps between neighbouring thresholds, with one column a row."""
        return np.diff(self.blocks.predictors(design).thresholds(self.expanded), axis=0)

    def eta(self, design: Design) -> Floats:
        """Return all the linear predictors. Any that cross are put back in order."""
        eta = self.blocks.predictors(design).at(self.expanded)
        return np.sort(eta, axis=0) if self.may_cross else eta

    def eta_with_gradients(self, design: Design) -> tuple[Floats, Floats]:
        """Return `eta`, and its gradients by row, threshold and value."""
        predictors = self.blocks.predictors(design)
        expanded = self.expanded
        cuts: Ints | None = None
        if self.may_cross:
            cuts = np.argsort(predictors.thresholds(expanded), axis=0, kind="stable")
        eta = predictors.at(expanded, cuts)
        return eta, self.blocks.in_parameters(predictors.gradients(expanded, eta, cuts))

    def probabilities(self, design: Design) -> Floats:
        return self.family.probabilities(self.eta(design))

    def jacobian(self, design: Design, *, cumulative: bool) -> Floats:
        """Differentiate the probabilities, or their sums up to each rank, in the values."""
        eta, gradients = self.eta_with_gradients(design)
        below = chained(self.family.cumulative_slopes(eta), gradients)
        return below if cumulative else np.diff(below, axis=1, prepend=0, append=0)

    def banded_jacobian(self, design: Design) -> tuple[Floats, Floats]:
        """Return `Parametric.banded_jacobian`, by treating every cut as a model's only one."""
        eta, n_slopes = self.eta(design), self.blocks.n_slopes
        predictors = replace(self.blocks.predictors(design), n_cuts=1)
        values = np.delete(self.values, slice(n_slopes + 1, n_slopes + len(eta)))
        gradients = predictors.gradients(
            values, eta, np.zeros(eta.shape, dtype=np.intp)
        )
        return self.family.cumulative_slopes(eta), gradients

    def row_likelihood(self, design: Design, ranks: Ints | Ranks) -> RowLikelihood:
        predictors = self.blocks.predictors(design)
        rows = predictors.row_likelihood(self.expanded, self.family, Ranks.of(ranks))
        return replace(rows, gradients=self.blocks.in_parameters(rows.gradients))
