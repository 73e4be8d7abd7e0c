"""The parameters of a cumulative link, and how they place each row's thresholds."""

from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np

from ordstat.arrays import Bools, Floats, Ints
from ordstat.formula.design import Design
from ordstat.models.numerics.links import FAR, LINKS
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parameters import Parameter, slopes_and_thresholds

_WIDEST_LOG_SCALE = 100.0


@dataclass(frozen=True)
class PartEffects:
    """Of the kept columns of a nominal or a scale design."""

    values: Floats
    """For nominal effects, one row a column and one column a cut point."""
    kept: Bools

    def columns(self, design: Design | None) -> Floats:
        assert design is not None
        return design.matrix[:, self.kept]


@dataclass(frozen=True)
class Coefficients:
    """``P(Y <= j) = F((cuts[j] + w'nominal[j] - x'slopes) / exp(s'scale))``."""

    slopes: Floats
    """One for each column of the design; zero where it was dropped."""
    cuts: Floats
    kept: Bools
    link: str
    nominal: PartEffects | None = None
    scale: PartEffects | None = None

    @property
    def is_parallel(self) -> bool:
        """Whether a row only shifts the thresholds, all by one amount."""
        return self.nominal is None and self.scale is None

    @property
    def values(self) -> Floats:
        """Kept slopes, cut points, nominal effects by column, then log scales."""
        further = (part.values.ravel() for part in (self.nominal, self.scale) if part)
        return np.concatenate([self.slopes[self.kept], self.cuts, *further])

    @property
    def places(self) -> list[Ints]:
        """Where each of those four parts stands in `values`."""
        further = (
            part.values.size if part else 0 for part in (self.nominal, self.scale)
        )
        sizes = [0, int(np.count_nonzero(self.kept)), len(self.cuts), *further]
        return [np.arange(*ends) for ends in pairwise(accumulate(sizes))]

    def with_values(self, values: Floats) -> "Coefficients":
        slopes = np.zeros(len(self.kept))
        slopes[self.kept], cuts, shifts, scales = (values[p] for p in self.places)
        nominal = self.nominal and PartEffects(
            shifts.reshape(-1, len(cuts)), self.nominal.kept
        )
        scale = self.scale and PartEffects(scales, self.scale.kept)
        return replace(self, slopes=slopes, cuts=cuts, nominal=nominal, scale=scale)

    def latent(self, design: Design) -> Floats:
        latent = design.compact @ self.slopes
        return latent if design.offset is None else latent + design.offset

    def spread(self, design: Design) -> Floats:
        if self.scale is None:
            return np.ones(len(design))
        logs = self.scale.columns(design.scale) @ self.scale.values
        return np.asarray(np.exp(logs.clip(-_WIDEST_LOG_SCALE, _WIDEST_LOG_SCALE)))

    def row_cuts(self, design: Design) -> Floats:
        """One row a row of the design. Under nominal effects they may cross."""
        if self.nominal is None:
            return np.broadcast_to(self.cuts, (len(design), len(self.cuts)))
        return self.cuts + self.nominal.columns(design.nominal) @ self.nominal.values

    def probabilities(self, design: Design) -> Floats:
        """Thresholds that cross are put back in order."""
        cuts = np.sort(self.row_cuts(design)) if self.nominal else self.cuts
        spread = self.spread(design) if self.scale else None
        return LINKS[self.link].rank_probabilities(cuts, self.latent(design), spread)

    def bound(self, design: Design, cut: Ints) -> tuple[Floats, Floats]:
        """``F``'s argument at one cut point a row, and its gradient in `values`.

        A cut point past either end is infinitely far, and has no gradient.
        """
        rows, inner = np.arange(len(design)), cut.clip(0, len(self.cuts) - 1)
        slopes, cuts, shifts, scales = self.places
        gradient = np.zeros((len(design), len(self.values)))
        gradient[:, : len(slopes)] = -design.matrix[:, self.kept]
        gradient[rows, cuts[inner]] = 1
        z = self.cuts[inner] - self.latent(design)
        if self.nominal:
            columns = self.nominal.columns(design.nominal)
            z += np.einsum("ij,ij->i", columns, self.nominal.values.T[inner])
            gradient[rows[:, None], shifts.reshape(-1, len(cuts)).T[inner]] = columns
        if self.scale:
            spread = self.spread(design)
            z /= spread
            gradient /= spread[:, None]
            gradient[:, scales] = -z[:, None] * self.scale.columns(design.scale)
        is_outer = inner != cut
        z[is_outer], gradient[is_outer] = FAR * np.sign(cut - inner)[is_outer], 0
        return z, gradient

    def row_likelihood(self, design: Design, ranks: Ints) -> RowLikelihood:
        """A row's linear predictors are the two bounds of its rank."""
        lower, from_lower = self.bound(design, ranks - 1)
        upper, from_upper = self.bound(design, ranks)
        t = LINKS[self.link].between(lower, upper)
        cross = t.d_lower * t.d_upper
        information = [t.pull_lower - cross, cross, cross, t.pull_upper - cross]
        return RowLikelihood(
            t.log_p,
            np.stack([from_lower, from_upper], axis=1),
            np.column_stack([t.d_lower, t.d_upper]),
            np.column_stack(information).reshape(-1, 2, 2),
        )

    @property
    def parameters(self) -> list[Parameter]:
        """In the order of `values`."""
        cuts = range(len(self.cuts))
        found = slopes_and_thresholds(np.flatnonzero(self.kept), len(cuts))
        if self.nominal:
            columns = np.flatnonzero(self.nominal.kept).tolist()
            found += [Parameter("nominal", c, cut) for c in columns for cut in cuts]
        if self.scale:
            columns = np.flatnonzero(self.scale.kept).tolist()
            found += [Parameter("scale", column) for column in columns]
        return found
