"""Newton's method on a log-likelihood that is summed over the partitions."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from ordstat.arrays import Floats
from ordstat.data.frames import needs_all_rows
from ordstat.data.weights import weighted_mean
from ordstat.errors import DataWarning, OrdstatError, OrdstatWarning
from ordstat.frame.rows import Rows
from ordstat.models.numerics.covariance import RootCovariance
from ordstat.models.numerics.limits import check_size
from ordstat.models.numerics.maximum import (
    covariance_at,
    parameters_for,
    without_maximum,
)
from ordstat.models.numerics.newton import (
    DenseInformation,
    Position,
    Surface,
    first_point,
    maximise,
)
from ordstat.models.parameters import names_in
from ordstat.models.parametric import HasLikelihood, HasPieces, Parametric, Piecewise
from ordstat.partitions.selection import Source

_MOST_PASSES = 100
# What counts as no gain grows with the rows, but a rare level's information does not.
_ROWS_FOR_FLATNESS = 1e6


class Maximum(NamedTuple):
    predictor: HasLikelihood
    bread: RootCovariance
    log_likelihood: float


def maximum(model: HasPieces, source: Source, sample: Rows) -> Maximum:
    """The `sample` spans the table's columns, and has each rank's total weight."""
    check_size(len(sample.design.names) + sample.n_ranks - 1, "A fit over partitions")
    pieces, nobs = (
        model.piecewise(sample),
        min(sample.weights.sum(), _ROWS_FOR_FLATNESS),
    )
    ridge = _ridge(pieces, source, sample)
    surface = _Summed(
        source, pieces.surface, pieces.surface(sample), ridge, np.array([nobs])
    )
    start, doubts = _from_sample(model, pieces, sample)
    if _has_remote_zero(sample):
        start = parameters_for(
            _by_way_of_centre(model, source, sample, pieces), pieces.to_values
        )
    point = surface.at(start) or first_point(surface.at(pieces.null))
    steps = getattr(model, "max_iter", _MOST_PASSES)
    result = maximise(surface, point, steps, stop_if_flat=not pieces.penalty)
    bread, top = covariance_at(result, pieces.to_values, nobs), result.point
    if sample.design.nominal and bread.undefined is not None and bread.flat is None:
        remedy = "Merge a rare rank with its neighbour, or try the term in scale=."
        raise needs_all_rows("A fit whose nominal effects make thresholds meet", remedy)
    value = top.value + float(top.parameters @ ridge @ top.parameters) / 2
    size = float(len(start))
    if pieces.penalty:
        size -= np.trace(np.linalg.solve(top.information.dense(), ridge))
    predictor = pieces.fitted(pieces.to_values @ top.parameters, bread, value, size)
    predictor.undefined, predictor.flat = bread.undefined, bread.flat
    predictor.problems += doubts
    if bread.undefined is not None:
        names = names_in(compress(pieces.parameters, bread.undefined), sample)
        remedy = "merge rare ranks or levels, or drop a term"
        predictor.problems += (without_maximum(result, bread, names, remedy),)
    return Maximum(predictor, bread, value)


@dataclass
class _Summed:
    source: Source
    surface_of: Callable[[Rows], Surface]
    of_sample: Surface
    ridge: Floats
    weights: Floats
    passes: int = 0

    def at(self, parameters: Floats) -> Position | None:
        # What is impossible in the sample costs no pass.
        if self.passes >= _MOST_PASSES or self.of_sample.at(parameters) is None:
            return None
        surface_of, self.passes = self.surface_of, self.passes + 1

        def terms(rows: Rows) -> tuple[float, Floats | float, Floats | float]:
            if (own := surface_of(rows).at(parameters)) is None:
                return np.nan, 0.0, 0.0
            return own.value, own.gradient, own.information.dense()

        value, gradient, information = self.source.sum(terms)
        if np.isnan(value):
            return None
        pull = self.ridge @ parameters
        curvature = DenseInformation(information + self.ridge)
        return Position(
            parameters, value - pull @ parameters / 2, gradient - pull, curvature
        )


def _from_sample(
    model: HasPieces, pieces: Piecewise, sample: Rows
) -> tuple[Floats, tuple[OrdstatWarning, ...]]:
    """The sample's own maximum, and its doubts that hold for the table too.

    Where a likelihood can have several maxima, that is also the search among them.
    """
    with suppress(OrdstatError):
        fitted = model.fit(sample)
        assert isinstance(fitted, Parametric)
        lost = (
            np.zeros(len(fitted.values), dtype=bool)
            if fitted.undefined is None
            else fitted.undefined
        )
        if all(each.column is not None for each in compress(pieces.parameters, lost)):
            kinds = DataWarning, OrdstatWarning
            doubts = tuple(each for each in fitted.problems if type(each) in kinds)
            return parameters_for(
                np.where(lost, 0, fitted.values), pieces.to_values
            ), doubts
    return pieces.null, ()


def _has_remote_zero(sample: Rows) -> bool:
    """Whether some scale term is never near 0. An offset ties the model to that zero."""
    if (scale := sample.design.scale) is None or sample.design.offset is not None:
        return False
    low, high = scale.matrix.min(axis=0), scale.matrix.max(axis=0)
    return bool(((low < high) & (np.maximum(low, -high) > (high - low) / 2)).any())


def _by_way_of_centre(
    model: HasPieces, source: Source, sample: Rows, pieces: Piecewise
) -> Floats:
    """The values at the maximum, which from a remote zero lies along a narrow bend."""
    assert sample.design.scale is not None
    centre = weighted_mean(sample.design.scale.matrix, sample.weights)
    source = source.changed(scale_centre=centre)
    centred = replace(sample, design=source.reader.centred(sample.design))
    found = maximum(model, source, centred).predictor
    assert isinstance(found, Parametric)
    values = found.values
    is_scale = np.array([each.part == "scale" for each in pieces.parameters])
    columns = [each.column for each in compress(pieces.parameters, is_scale)]
    with np.errstate(all="ignore"):
        spread = np.exp(centre[np.array(columns)] @ values[is_scale])
        return np.where(is_scale, values, values * spread)


def _ridge(pieces: Piecewise, source: Source, sample: Rows) -> Floats:
    """The penalty's matrix. It falls on standardised slopes, which come first."""
    if not pieces.penalty:
        return np.zeros((len(pieces.null),) * 2)
    columns = [each.column for each in pieces.parameters if each.column is not None]
    centres = {
        c: weighted_mean(sample.design.column(c), sample.weights) for c in columns
    }

    def moments(rows: Rows) -> tuple[float, Floats]:
        each = (rows.design.column(c) - centre for c, centre in centres.items())
        return rows.weights.sum(), np.array(
            [[x, x * x] @ rows.weights for x in each]
        ).reshape(-1, 2)

    total, sums = source.sum(moments)
    means, squares = sums.T / total
    slopes = pieces.to_values[: len(columns)]
    return np.asarray(slopes.T * (pieces.penalty * (squares - means**2)) @ slopes)
