"""Brant's (1990) test: do separate binary fits at each cut point share their slopes?"""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.inference.fitted import Fitted
from ordstat.inference.robust import check_size, meat
from ordstat.inference.wald import ChiSquare, joint_wald, wald
from ordstat.models.cumulative.model import Cumulative


@dataclass(frozen=True)
class BinaryFits:
    """Their slopes are the model's kept slopes, then any nominal columns."""

    whole: Fitted
    fits: list[Fitted]

    @classmethod
    def of(cls, whole: Fitted) -> "BinaryFits":
        found, design = whole.coefficients, whole.training.design
        matrix = design.matrix[:, found.kept]
        if found.nominal:
            matrix = np.hstack([matrix, found.nominal.columns(design.nominal)])
        check_size(
            (matrix.shape[1] + 1) * len(found.cuts), "A binary fit at each threshold"
        )
        columns = Design(matrix, ("",) * matrix.shape[1], design.offset)
        model = Cumulative(found.link)
        splits = (whole.training.split_at(cut) for cut in range(len(found.cuts)))
        return cls(
            whole, [replace(whole, model=model, training=t).on(columns) for t in splits]
        )

    @property
    def separated(self) -> list[str]:
        """The cut points whose fit has no finite maximum."""
        return [
            f.training.cut_names[0]
            for f in self.fits
            if f.predictor.undefined is not None
        ]

    def test(self, slopes: Ints) -> ChiSquare:
        """That these of the kept slopes are the same at every cut point."""
        n_cuts, size = len(self.fits), len(self.fits[0].coefficients.values)
        if self.separated:
            return ChiSquare(np.nan, len(slopes) * (n_cuts - 1), "Wald")
        rows = np.kron(np.diff(np.eye(n_cuts), axis=0), np.eye(size)[slopes])
        values = np.concatenate([fit.coefficients.values for fit in self.fits])
        roots = (fit.own_errors.covariance.along(np.eye(size)) for fit in self.fits)
        return joint_wald(rows @ values, rows @ linalg.block_diag(*roots), self._middle)

    def slopes(self, alpha: float) -> pd.DataFrame:
        """One row for each cut point and kept slope; NaN where the fit is separated."""
        frames, count = [], int(self.whole.coefficients.kept.sum())
        for fit in self.fits:
            errors = np.sqrt(fit.errors.covariance.variances()[:count])
            values = np.where(np.isnan(errors), np.nan, fit.coefficients.values[:count])
            frame = pd.DataFrame(asdict(wald(values, errors, alpha)))
            frames.append(
                frame.assign(slope=np.arange(count), cut=fit.training.cut_names[0])
            )
        return pd.concat(frames)

    @cached_property
    def _middle(self) -> Floats:
        """The covariance of all the fits' scores, each whitened by its own information."""
        training, n_cuts = self.whole.training, len(self.fits)
        chunks = training.design.chunks(
            2 * n_cuts * len(self.fits[0].coefficients.values)
        )
        parts = ((rows, *self._whitened(rows)) for rows, _ in chunks)
        if self.whole.is_robust:
            cuts = np.arange(n_cuts)[:, None]
            scores = (
                (rows, _side_by_side(columns, above - (training.ranks[rows] > cuts)))
                for rows, columns, above in parts
            )
            return meat(scores, training, self.whole.clusters)
        upper: Any = 0.0
        for rows, columns, above in parts:
            # Being above a later cut point implies being above an earlier one.
            earlier = _side_by_side(columns, training.weights[rows] * (1 - above))
            upper += earlier.T @ _side_by_side(columns, above)
        return np.asarray(np.triu(upper) + np.triu(upper, 1).T)

    def _whitened(self, rows: slice) -> tuple[Floats, Floats]:
        """For each fit, these rows' columns and their chance of being above its cut."""
        design = self.fits[0].training.design.take(np.arange(rows.start, rows.stop))
        gradient = np.column_stack([-design.matrix, np.ones(len(design))])
        return (
            np.array([fit.own_errors.covariance.along(gradient) for fit in self.fits]),
            np.array([fit.predictor.predict_proba(design)[:, 1] for fit in self.fits]),
        )


def _side_by_side(columns: Floats, factors: Floats) -> Floats:
    """Each fit's columns times its factor for each row, in one matrix."""
    return np.hstack(list(columns * factors[..., None]))
