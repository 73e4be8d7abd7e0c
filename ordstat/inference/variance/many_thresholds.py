"""Robust errors for a continuous outcome, in time and memory that are linear in its values.

The sandwich is exact. The jackknife runs on the slopes and a few dozen thresholds, with the
others following those as the information says they would.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse, special

from ordstat.errors import LimitError, option
from ordstat.formula.matrix import Matrix, indicators
from ordstat.inference.variance.jackknife import Chunks
from ordstat.models.numerics.covariance import Covariance, RootCovariance
from ordstat.models.numerics.shifted import Shifted
from ordstat.models.numerics.tridiagonal import BandedSandwich, Inverse
from ordstat.models.parametric import HasScores, Parametric
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import MAX_PARAMETERS, check_memory

_KNOTS = 30
_LEAST_GAP = 5
"""The fewest ranks between knots. Any fewer would often all lie in one cluster."""
_CELLS_A_RUN = 2**20


@dataclass(frozen=True)
class BandedFit:
    """A fit with many thresholds, whose information is tridiagonal in those."""

    shifted: Shifted
    bread: Inverse
    rows: Rows

    @classmethod
    def of(cls, predictor: Parametric, rows: Rows) -> "BandedFit | None":
        """There is none if the slopes outnumber the thresholds, as then nothing is gained."""
        if not isinstance(predictor, HasScores) or rows.sample is not rows:
            return None
        shifted = predictor.shifted(rows.design)
        if shifted is None or shifted.columns.width > len(shifted.cuts):
            return None
        bread = predictor.bread(rows)
        return cls(shifted, bread, rows) if isinstance(bread, Inverse) else None

    def sandwich(self) -> Covariance:
        weighting = self.rows.weighting
        if weighting.survey:
            root = self.by_deviation()
            if root.shape[1] > len(root):
                root = np.linalg.qr(root.T)[1].T
            return RootCovariance(root, self.bread.undefined, self.bread.flat)
        count = weighting.n_units
        if weighting.cluster is None:
            repeats, factor = np.sqrt(weighting.frequency), 1.0
            sums = sparse.diags(weighting.total / repeats, format="csr")
        else:
            repeats, factor = np.ones(int(count)), np.sqrt(count / (count - 1))
            codes = np.unique(weighting.cluster, return_inverse=True)[1]
            sums = indicators(codes, weighting.total, int(count)).T
        in_slopes, in_cuts = self.shifted.scores(self.rows.bounds)
        check_memory(len(repeats), in_slopes.width, "The scores", "Use fewer terms.")
        slopes = in_slopes.by_group(sums).joined().T
        # Only a penalty keeps scores from adding up to zero, and the thresholds have none.
        slopes = slopes - np.outer(repeats, repeats @ slopes / count)
        cuts = sparse.csr_array(sums @ in_cuts)
        cuts.sum_duplicates()
        units = np.repeat(np.arange(len(repeats)), np.diff(cuts.indptr))
        of_slopes, of_cuts = np.split(self.bread.loadings, [self.bread.n_slopes])
        whitened = factor * (slopes @ of_slopes + cuts @ of_cuts)
        return BandedSandwich(
            self.bread, whitened, units, cuts.indices, factor * cuts.data
        )

    def by_deviation(self) -> Floats:
        """Return a root of a survey's covariance, with a column for each of its deviations."""
        design = self.rows.weighting.survey
        assert design is not None
        n_units = sum(len(stage.touched(design.rows)[0]) for stage in design.stages)
        if min(n_units, size := len(self.bread.loadings)) > MAX_PARAMETERS:
            raise LimitError(
                f"The survey has {n_units:,} sampling units and the model {size:,} parameters; "
                f"only one of the two may pass {MAX_PARAMETERS:,}. Round the response so that "
                "it has fewer values, or pass the weights as "
                + option("sampling_weights")
                + " without the design."
            )
        check_memory(n_units, size, "The survey's scores", "Round the response.")
        scores = Matrix.beside(self.shifted.scores(self.rows.bounds))
        return self.bread.times(design.deviations(scores.weighted(self.rows.weights)).T)

    def _knots(self) -> Ints:
        """Space thresholds evenly in their logits, since the tails are the least well known."""
        totals = self.rows.bounds.totals(self.rows.weights, self.rows.n_ranks).cumsum()
        logits = special.logit((totals[:-1] / totals[-1]).clip(1e-15, 1 - 1e-15))
        even = np.linspace(logits[0], logits[-1], _KNOTS)
        steps = (logits.searchsorted(even) // _LEAST_GAP).clip(
            1, len(logits) // _LEAST_GAP - 1
        )
        return np.unique(steps * _LEAST_GAP)

    def coarse(self) -> tuple[Chunks, Floats]:
        """Return the rows in the whitened slopes and knots, and the map from those."""
        root, bounds = self.bread.coarse_root(self._knots()), self.rows.bounds
        step = max(_CELLS_A_RUN // (4 * root.shape[1]), 1)

        def chunks() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
            for start in range(0, len(self.shifted), step):
                run = slice(start, start + step)
                each = self.shifted[run].row_likelihood(bounds.take(run), root)
                yield run, each.gradients, each.slopes, each.information

        return chunks, root

    def in_coarse(self, covariance: Covariance, root: Floats) -> Floats:
        """Return a covariance of the estimates as that of the whitened slopes and knots."""
        n_slopes = self.bread.n_slopes
        places = np.append(np.arange(n_slopes), n_slopes + self._knots())
        chosen = np.zeros((len(places), len(root)))
        chosen[np.arange(len(places)), places] = 1
        spreads = np.linalg.solve(root[places], covariance.along(chosen))
        return np.asarray(spreads @ spreads.T)
