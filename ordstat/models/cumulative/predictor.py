"""A fitted cumulative link, however its coefficients were estimated."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import linalg

from ordstat.arrays import Bools, Floats, Ints
from ordstat.errors import CrossingWarning, OrdstatWarning, counted
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.cumulative.embedding import embedding, n_distinct
from ordstat.models.cumulative.general_solution import GeneralSetting
from ordstat.models.cumulative.thresholds import threshold_basis
from ordstat.models.numerics.covariance import Covariance, is_estimable
from ordstat.models.numerics.links import LINKS
from ordstat.models.numerics.row_likelihood import RowLikelihood
from ordstat.models.numerics.spans import (
    DEPENDENT_BELOW,
    Restriction,
    have_same_offsets,
    not_nested,
    outside,
    stand_ins,
)
from ordstat.models.parameters import Parameter, Ratio
from ordstat.models.parametric import Parametric

_PARTS = "location", "nominal", "scale"


class CumulativeLink(Parametric):
    """``P(Y <= j) = F(theta_j - x'beta)``, with any nominal and scale effects."""

    coefficients: Coefficients

    @cached_property
    def values(self) -> Floats:  # type: ignore[override]
        return self.coefficients.values

    @property
    def parameters(self) -> list[Parameter]:
        return self.coefficients.parameters

    @property
    def latent_link(self) -> str:
        return self.coefficients.link

    @property
    def ratio(self) -> Ratio | None:
        if self.coefficients.link != "logit" or self.coefficients.scale:
            return None
        return Ratio("Odds ratio", "Odds ratio")

    @property
    def n_free(self) -> int:
        if self.structure == "flexible":
            return len(self.values)
        n_slopes, n_cuts, n_shifts, n_scales = map(len, self.coefficients.places)
        n_own = len(threshold_basis(self.structure, n_cuts).T)
        return n_slopes + n_own * (1 + n_shifts // n_cuts) + n_scales

    def n_identified(self, rows: Rows) -> int:
        if self.coefficients.scale and self.undefined is not None:
            return n_distinct(self.setting(rows).objective)
        return self.n_free

    def columns_of(self, part: str) -> list[int]:
        if part != "location":
            return super().columns_of(part)
        # This spares listing the thresholds, which can be many.
        return list(np.flatnonzero(self.coefficients.kept).tolist())

    def setting(self, rows: Rows) -> GeneralSetting:
        return GeneralSetting.of(rows, self.coefficients.link, self.structure)

    def with_values(self, values: Floats) -> Self:
        changed = super().with_values(values)
        changed.coefficients = self.coefficients.with_values(values)
        return changed

    def with_one_column(self) -> Self | None:
        changed, kept = copy.copy(self), np.ones(1, dtype=bool)
        changed.coefficients = replace(self.coefficients, slopes=np.zeros(1), kept=kept)
        changed.values = changed.coefficients.values
        return changed

    def predict_proba(self, design: Design) -> Floats:
        return self.coefficients.probabilities(design)

    def linear_predictor(self, design: Design) -> Floats | None:
        fitted = self.coefficients
        return fitted.latent(design) if fitted.is_parallel else None

    def row_likelihood(self, rows: Rows) -> RowLikelihood:
        return self.coefficients.row_likelihood(rows.design, rows.ranks)

    def work_a_row(self, rows: Rows) -> int:
        return 4 * len(self.values)

    def doubts(self, design: Design) -> list[OrdstatWarning]:
        if self.coefficients.nominal is None or not len(design):
            return []
        gaps = np.diff(self.coefficients.row_cuts(design))
        crossed = (gaps < -1e-6).any(axis=1).sum()
        warning = CrossingWarning(
            f"The thresholds cross for {counted(crossed, 'row')}, whose nominal terms lie "
            "beyond the training rows'. They were put back in order, so the probabilities are "
            "valid, but extrapolated. A term in scale= cannot cross."
        )
        return [warning] if crossed else []

    def _bounds(self, design: Design) -> Iterator[tuple[Floats, Floats]]:
        """Each row's bounds with their gradients, from its lowest to its highest."""
        order = np.argsort(self.coefficients.row_cuts(design), kind="stable")
        return (self.coefficients.bound(design, cut) for cut in order.T)

    def jacobian(self, design: Design, *, cumulative: bool = False) -> Floats:
        log_pdf = LINKS[self.coefficients.link].log_pdf
        slopes = [np.exp(log_pdf(z))[:, None] * g for z, g in self._bounds(design)]
        below = np.stack(slopes, axis=1)
        return below if cumulative else np.diff(below, axis=1, prepend=0, append=0)

    def unbounded(
        self, design: Design, covariance: Covariance, *, cumulative: bool = False
    ) -> Bools:
        known = [is_estimable(g, covariance) for _, g in self._bounds(design)]
        lost = ~np.column_stack(known)
        padded = np.pad(lost, ((0, 0), (1, 1)))
        return lost if cumulative else padded[:, 1:] | padded[:, :-1]

    def restriction(self, rows: Rows, smaller: Self, its_rows: Rows) -> Restriction:
        """Found from the models' columns, or else from what they can express."""
        reason = "their offsets differ"
        if have_same_offsets(rows.design, its_rows.design):
            reason = "each has a term that the other lacks"
            if (found := self._by_columns(rows, smaller, its_rows)) is not None:
                return Restriction(found, np.zeros(len(found)))
            if not (self.coefficients.scale or smaller.coefficients.scale):
                raise not_nested(reason)
        inside = embedding(
            smaller.setting(its_rows), self.setting(rows), smaller.values
        )
        if inside is None:
            raise not_nested(reason)
        return inside

    def _by_columns(self, rows: Rows, smaller: Self, its_rows: Rows) -> Floats | None:
        """Independent combinations of the values that are zero just in `smaller`."""
        designs = rows.design, its_rows.design
        both = stand_ins(*(d.part(part) for d in designs for part in _PARTS))
        slopes, shifts, scales = self._kept_columns(both[:3])
        own_slopes, own_shifts, own_scales = smaller._kept_columns(both[3:])
        at_slopes, at_cuts, at_shifts, at_scales = self.coefficients.places
        blocks = []

        def restrict(places: Ints, combinations: Floats) -> None:
            blocks.append(np.zeros((len(combinations), len(self.values))))
            blocks[-1][:, places] = combinations

        # A row moves all of its thresholds together, moves them apart, and scales them.
        together = outside(
            np.hstack([-slopes, shifts]), np.hstack([own_slopes, own_shifts])
        )
        if together is None:
            return None
        of_slopes, of_shifts = np.split(together, [len(at_slopes)], axis=1)
        mean = np.full(len(at_cuts), 1 / len(at_cuts))
        joined = np.hstack([of_slopes, np.kron(of_shifts, mean)])
        restrict(np.concatenate([at_slopes, at_shifts]), joined)
        if shifts.size or own_shifts.size or self.structure != smaller.structure:
            apart, own_apart = self._spacings(), smaller._spacings()
            further, untied = outside(shifts, own_shifts), outside(apart, own_apart)
            if further is None or untied is None:
                return None
            restrict(at_shifts, np.kron(further, own_apart.T))
            each = np.kron(np.eye(1 + shifts.shape[1]), untied @ apart.T)
            restrict(np.concatenate([at_cuts, at_shifts]), each)
        if (spreads := outside(scales, own_scales)) is None:
            return None
        restrict(at_scales, spreads)
        return np.vstack(blocks)

    def _kept_columns(self, matrices: list[Floats]) -> list[Floats]:
        pairs = zip(_PARTS, matrices, strict=True)
        return [matrix[:, self.columns_of(part)] for part, matrix in pairs]

    def _spacings(self) -> Floats:
        """An orthonormal basis of the ways in which the thresholds may move apart."""
        basis = threshold_basis(self.structure, len(self.coefficients.cuts))
        return np.asarray(
            linalg.orth(basis - basis.mean(axis=0), rcond=DEPENDENT_BELOW)
        )
