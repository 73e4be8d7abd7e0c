"""Brant's (1990) test: do separate binary fits at each cut point share their slopes?"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.arrays import Floats, Ints
from ordstat.inference.estimates import Estimates
from ordstat.inference.shared_slopes import binary_columns
from ordstat.models.base import Model, Predictor
from ordstat.models.numerics.covariance import RootCovariance, root_of
from ordstat.models.numerics.limits import check_size
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.parametric import HasScores
from ordstat.variance.design import DesignBased
from ordstat.variance.joint import JointTest
from ordstat.variance.lone import lone_effects
from ordstat.variance.methods import is_robust, wants_small_sample
from ordstat.variance.pooled import complete_df, pooled
from ordstat.variance.small_sample import small_sample
from ordstat.variance.variance import Variance


@dataclass(frozen=True)
class BinaryFits:
    """Their slopes are the model's kept slopes, then any other nominal columns."""

    whole: Estimates
    fits: list[Estimates]

    @classmethod
    def of(cls, whole: Estimates, binary: Model) -> "BinaryFits":
        design, n_cuts = whole.rows.design, whole.rows.n_ranks - 1
        kept = (
            design.parts[part].matrix[:, columns]
            for part, columns in binary_columns(whole).by_part.items()
        )
        matrix = np.hstack(list(kept))
        check_size((matrix.shape[1] + 1) * n_cuts, "A binary fit at each threshold")
        rows = whole.rows.with_predictors(matrix, ("",) * matrix.shape[1])
        start = replace(whole, model=binary)
        return cls(whole, [start.refit(rows.split_at(cut)) for cut in range(n_cuts)])

    @property
    def values(self) -> Floats:
        return np.concatenate([fit.predictor.values for fit in self.fits])

    @property
    def separated(self) -> list[str]:
        """The cut points whose fit has no finite maximum."""
        fits = (fit for fit in self.fits if fit.predictor.undefined is not None)
        return [fit.rows.cut_names[0] for fit in fits]

    def test(self, slopes: Ints) -> JointTest:
        """That these of the kept slopes are the same at every cut point."""
        n_cuts, size = len(self.fits), len(self.fits[0].predictor.values)
        rows = np.kron(np.diff(np.eye(n_cuts), axis=0), np.eye(size)[slopes])
        return self.variance.joint(rows @ self.values, rows)

    def slopes(self, alpha: float) -> pd.DataFrame:
        """One row for each cut point and shared slope; NaN where the fit is separated."""
        frames, kept = [], self.whole.predictor.columns_of("location")
        places = np.flatnonzero(np.isin(kept, binary_columns(self.whole).shared))
        for fit in self.fits:
            test = fit.variance.wald(fit.predictor.values, alpha=alpha)
            frame = pd.DataFrame(test.columns()).iloc[places].copy()
            frame["estimate"] = frame["estimate"].where(frame["std_error"].notna())
            frames.append(frame.assign(slope=places, cut=fit.rows.cut_names[0]))
        return pd.concat(frames)

    @cached_property
    def _roots(self) -> Floats:
        """For each fit, a root of its inverse information."""
        roots = []
        for fit in self.fits:
            assert isinstance(fit.predictor, HasScores)
            identity = np.eye(len(fit.predictor.values))
            roots.append(fit.predictor.bread(fit.rows).along(identity))
        return np.array(roots)

    @cached_property
    def variance(self) -> Variance:
        """Of all the fits' parameters together."""
        if self.whole.members:
            return self._pooled_variance()
        rows, robust = self.whole.rows, self.whole.robust
        root = linalg.block_diag(*self._roots)
        if not is_robust(robust, rows):
            return Variance(RootCovariance(root @ root_of(self._expected_spread())))
        scores = ((run, own.scores) for run, own in self._stacked())
        spread = rows.weighting.variance_of_sum(scores)
        variance = Variance(RootCovariance(root @ root_of(spread)))

        def chunks() -> Iterator[tuple[slice, Floats, Floats, Floats]]:
            for run, own in self._stacked():
                yield run, own.gradients, own.slopes, own.information

        if rows.weighting.survey:
            df = self.whole.large_sample.sampling.design_df
            assert df is not None
            lone = lone_effects(chunks, rows.weighting, root)
            return replace(variance, reference=DesignBased(df, lone=lone))
        if not wants_small_sample(robust, rows):
            return variance
        found = small_sample(chunks, rows.weighting, root)
        # If a rare group has no case in a middle rank, its scores at the cut points on
        # either side agree, and their difference would seem to be free of error.
        floor = root @ root_of(self._expected_spread(self.whole.predictor))
        return replace(variance, reference=replace(found, floor=floor))

    def _pooled_variance(self) -> Variance:
        by_table = zip(
            self.whole.members, *(fit.members for fit in self.fits), strict=True
        )
        members = [BinaryFits(whole, fits) for whole, *fits in by_table]
        values = np.array([each.values for each in members])
        df = complete_df(self.whole.predictor, members[0].whole.rows)
        return pooled(values, [each.variance for each in members], df)

    def _expected_spread(self, parallel: Predictor | None = None) -> Floats:
        """The scores' covariance in independent rows, by the binary fits or by `parallel`."""
        rows, total = self.whole.rows, np.zeros((self._roots[..., 0].size,) * 2)
        weights = rows.weights * rows.weighting.of_one_case
        for run, columns, above in self._chunks():
            if parallel is not None:
                design = rows.design.take(np.arange(run.start, run.stop))
                above = 1 - parallel.predict_proba(design).cumsum(axis=1).T[:-1]
            # Being above a later cut point implies being above an earlier one.
            earlier = _side_by_side(columns, weights[run] * (1 - above))
            total += earlier.T @ _side_by_side(columns, above)
        return np.triu(total) + np.triu(total, 1).T

    def _stacked(self) -> Iterator[tuple[slice, RowLikelihood]]:
        """The binary logits as one whitened model, with a linear predictor for each."""
        identity = np.eye(len(self.fits))
        for run, columns, above in self._chunks(len(self.fits)):
            is_above = self.whole.rows.ranks[run] > np.arange(len(identity))[:, None]
            blocks = identity[:, :, None] * columns.swapaxes(0, 1)[:, :, None]
            yield (
                run,
                RowLikelihood(
                    np.empty(0),
                    blocks.reshape(*above.T.shape, -1),
                    (above - is_above).T,
                    (above * (1 - above)).T[:, :, None] * identity,
                ),
            )

    def _chunks(self, copies: int = 1) -> Iterator[tuple[slice, Floats, Floats]]:
        """For each fit, some rows' whitened columns and their chance of being above its cut."""
        for run, design in self.fits[0].rows.design.chunks(
            2 * copies * self._roots[..., 0].size
        ):
            gradient = np.column_stack([-design.matrix, np.ones(len(design))])
            above = [fit.predictor.predict_proba(design)[:, 1] for fit in self.fits]
            yield run, gradient @ self._roots, np.array(above)


def _side_by_side(columns: Floats, factors: Floats) -> Floats:
    """Each fit's columns times its factor for each row, in one matrix."""
    return np.hstack(list(columns * factors[..., None]))
