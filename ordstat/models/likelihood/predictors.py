"""Some rows' linear predictors, and sums over those rows of derivatives in them.

The coefficients here have no constraints: the slopes, then a value at every threshold for
the constant and for each varying column, then the log scales. `cuts` are those that
`Family.thresholds_of` names; None means all.
"""

from dataclasses import dataclass, replace

import numpy as np

from ordstat.data.ranks.bounds import Ranks
from ordstat.formula.matrix import Matrix
from ordstat.models.likelihood.families import Derivatives, Family
from ordstat.models.numerics.links import FAR, with_outer_cuts
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.system.arrays import Bools, Floats, Ints

_WIDEST_LOG_SCALE = 100.0


@dataclass(frozen=True)
class LinearPredictors:
    n_cuts: int
    parallel: Matrix
    """The columns that shift all of a row's thresholds alike."""
    varying: Matrix
    """The columns that have an effect of their own at each threshold."""
    scale: Matrix
    offset: Floats | None = None

    def __len__(self) -> int:
        return len(self.parallel)

    @property
    def size(self) -> int:
        """The number of coefficients."""
        by_threshold = (1 + self.varying.width) * self.n_cuts
        return self.parallel.width + by_threshold + self.scale.width

    @property
    def is_parallel(self) -> bool:
        """Whether a row only shifts the thresholds, all by one amount."""
        return not (self.varying.width or self.scale.width)

    def take(self, rows: Ints | slice) -> "LinearPredictors":
        parts = (part.take(rows) for part in (self.parallel, self.varying, self.scale))
        parallel, varying, scale = parts
        offset = None if self.offset is None else self.offset[rows]
        return LinearPredictors(self.n_cuts, parallel, varying, scale, offset)

    def with_scale_from(self, centre: Floats) -> "LinearPredictors":
        return replace(self, scale=Matrix(self.scale.joined() - centre[:, None]))

    def split(self, coefficients: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the slopes, the effects by column and threshold, and the log scales."""
        start = self.parallel.width
        end = self.size - self.scale.width
        shape = 1 + self.varying.width, self.n_cuts, *coefficients.shape[1:]
        by_threshold = coefficients[start:end].reshape(shape)
        return coefficients[:start], by_threshold, coefficients[end:]

    def latent(self, coefficients: Floats) -> Floats:
        """Return ``x'beta``, with any offset."""
        latent = self.parallel @ coefficients[: self.parallel.width]
        return latent if self.offset is None else latent + self.offset

    def precision(self, coefficients: Floats) -> Floats | float:
        """Return one over each row's latent spread."""
        if not self.scale.width:
            return 1.0
        logs = self.scale @ self.split(coefficients)[2]
        return np.asarray(np.exp(-logs.clip(-_WIDEST_LOG_SCALE, _WIDEST_LOG_SCALE)))

    def thresholds(self, coefficients: Floats) -> Floats:
        """Return one row a threshold. Without varying columns, one column serves every case."""
        effects = self.split(coefficients)[1]
        if not self.varying.width:
            return effects.T
        return np.asarray(effects[0][:, None] + (self.varying @ effects[1:]).T)

    def at(self, coefficients: Floats, cuts: Ints | None = None) -> Floats:
        """Return `eta`."""
        thresholds = self.thresholds(coefficients)
        if cuts is not None:
            padded = with_outer_cuts(thresholds.T)
            cases = np.arange(len(self)) if self.varying.width else 0
            thresholds = padded.take(cuts + 1 + cases * (self.n_cuts + 2))
        eta = thresholds - self.latent(coefficients)
        if not self.scale.width:
            return eta
        return np.where(self._is_outer(cuts), eta, eta * self.precision(coefficients))

    def _is_outer(self, cuts: Ints | None) -> Bools | bool:
        return False if cuts is None else (cuts < 0) | (cuts >= self.n_cuts)

    def gradients(
        self, coefficients: Floats, eta: Floats, cuts: Ints | None = None
    ) -> Floats:
        """Differentiate `eta`, by row, predictor and coefficient. Dummies are written out."""
        n_slopes, n_scales = self.parallel.width, self.scale.width
        gradients = np.zeros((len(self), len(eta), self.size))
        gradients[:, :, :n_slopes] = -self.parallel.joined().T[:, None]
        rows, predictors = np.arange(len(self)), np.arange(len(eta))[:, None]
        inner = predictors if cuts is None else cuts.clip(0, self.n_cuts - 1)
        for place, column in enumerate(self.with_constant):
            gradients[rows, predictors, n_slopes + place * self.n_cuts + inner] = column
        if n_scales:
            gradients *= np.reshape(self.precision(coefficients), (-1, 1, 1))
            gradients[:, :, -n_scales:] = (
                -eta.T[..., None] * self.scale.joined().T[:, None]
            )
        gradients[np.transpose(self._is_outer(cuts))] = 0
        return gradients

    def row_likelihood(
        self, coefficients: Floats, family: Family, ranks: Ranks
    ) -> RowLikelihood:
        cuts = family.thresholds_of(ranks)
        eta = self.at(coefficients, cuts)
        terms = family.derivatives(eta, ranks)
        gradients = self.gradients(coefficients, eta, cuts)
        return RowLikelihood(
            terms.log_p, gradients, terms.slopes.T, terms.information()
        )

    def gradient(
        self, coefficients: Floats, eta: Floats, cuts: Ints | None, slopes: Floats
    ) -> Floats:
        """Sum over the rows the gradient of something that has these `slopes` in `eta`."""
        of_scales: Floats = np.empty(0)
        if self.scale.width:
            of_scales = -self.scale.sums((slopes * finite(eta)).sum(axis=0))
            slopes = slopes * self.precision(coefficients)
        if cuts is None:
            effects = np.concatenate(
                [slopes.sum(axis=1)[None], self.varying.sums(slopes.T)]
            )
        else:
            places, size = (cuts + 1).ravel(), self.n_cuts + 2
            weighted = [slopes, *(slopes * column for column in self.varying.joined())]
            effects = np.array(
                [np.bincount(places, w.ravel(), size)[1:-1] for w in weighted]
            )
        of_slopes = -self.parallel.sums(slopes.sum(axis=0))
        return np.concatenate([of_slopes, effects.ravel(), of_scales])

    def information(
        self,
        coefficients: Floats,
        eta: Floats,
        cuts: Ints | None,
        terms: Derivatives,
        weights: Floats,
    ) -> Floats:
        """Sum minus the second derivatives of the rows' log probabilities."""
        n_slopes = self.parallel.width
        n_linear = self.size - self.scale.width
        slopes, effects = slice(n_slopes), slice(n_slopes, n_linear)
        precision = self.precision(coefficients)
        information = np.zeros((self.size,) * 2)
        twice = weights * precision**2
        pulls = terms.pulls * twice
        columns = self.with_constant

        def by_effect(values: Floats) -> Floats:
            """Multiply each predictor's value by the constant and by each varying column."""
            values = self.at_every_threshold(values, cuts)
            if len(columns) == 1:
                return values
            return (columns[:, None] * values).reshape(-1, values.shape[1])

        pulled = by_effect(pulls)
        if n_slopes:
            information[slopes, slopes] = self.parallel.gram(pulls.sum(axis=0))
            information[slopes, effects] = -self.parallel.sums(pulled.T)
            information[effects, slopes] = information[slopes, effects].T
        couplings: list[Floats] = [
            by_effect(first * twice) @ by_effect(second).T
            for first, second in terms.couplings
        ]
        totals = pulled @ columns.T
        information[effects, effects] = self._among_effects(couplings, totals)
        if self.scale.width:
            # A log scale moves the predictors along minus themselves, which also curves them.
            along = finite(eta)
            curved = np.einsum("nab,bn->an", terms.information(), along)
            moves = (terms.slopes - curved) * weights
            for place, column in enumerate(self.scale.joined(), n_linear):
                row = self.gradient(coefficients, eta, cuts, moves * column)
                information[place] = information[:, place] = row
        return information

    def _among_effects(self, couplings: list[Floats], pulls: Floats) -> Floats:
        """Complete the information from its entries above the diagonal and its row sums."""
        n_cuts, width = self.n_cuts, 1 + self.varying.width
        cuts = np.arange(n_cuts)
        above = sum(couplings, np.zeros((width * n_cuts,) * 2))
        above = above.reshape(width, n_cuts, width, n_cuts) * (
            cuts[:, None, None] < cuts
        )
        both = above + above.transpose(2, 3, 0, 1)
        diagonal = pulls.reshape(width, n_cuts, width) - both.sum(axis=3)
        both[:, cuts, :, cuts] = diagonal.swapaxes(0, 1)
        return np.asarray(both.reshape(width * n_cuts, -1))

    def at_every_threshold(self, values: Floats, cuts: Ints | None) -> Floats:
        """Put zeros at the thresholds that a row does not depend on."""
        if cuts is None:
            return values
        padded = np.zeros((self.n_cuts + 2, len(self)))
        np.put_along_axis(padded, cuts + 1, values, axis=0)
        return padded[1:-1]

    @property
    def with_constant(self) -> Floats:
        return np.concatenate([np.ones((1, len(self))), self.varying.joined()])


def finite(eta: Floats) -> Floats:
    """Put zero in place of the infinite predictors, which nothing moves."""
    return np.where(abs(eta) < FAR, eta, 0)
