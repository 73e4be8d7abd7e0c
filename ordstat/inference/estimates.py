"""A model's parameters with the rows that gave them: what every test starts from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordstat.data.weights import weighted_mean
from ordstat.errors import OptionError
from ordstat.formula.design import Design
from ordstat.frame.rows import Rows
from ordstat.models.base import Model
from ordstat.models.parametric import HasScores, Parametric
from ordstat.variance.methods import Robust, variance_of, with_small_sample
from ordstat.variance.variance import Variance


@dataclass(frozen=True)
class Estimates:
    model: Model
    predictor: Parametric
    rows: Rows
    robust: Robust | None = None

    @cached_property
    def large_sample(self) -> Variance:
        """All that standard errors need."""
        return variance_of(self.model, self.predictor, self.rows, self.robust)

    @cached_property
    def variance(self) -> Variance:
        return with_small_sample(
            self.large_sample, self.predictor, self.rows, self.robust
        )

    @cached_property
    def log_likelihood(self) -> float:
        """NaN if the model has none."""
        if not isinstance(self.predictor, HasScores):
            return np.nan
        return self.predictor.log_likelihood(self.rows)

    def refit(self, rows: Rows) -> "Estimates":
        predictor = self.model.fit(rows)
        assert isinstance(predictor, Parametric)
        return replace(self, predictor=predictor, rows=rows)

    def with_design(self, design: Design) -> "Estimates":
        """The same model, rows and kind of errors, refitted with other terms for a test."""
        if design.scale is not None and design.offset is None:
            # Only an offset ties the model to the scale's zero, which may lie far from the rows.
            columns = design.scale.matrix
            centred = columns - weighted_mean(columns, self.rows.weights)
            design = replace(design, scale=replace(design.scale, source=centred))
        return self.refit(replace(self.rows, design=design))

    @cached_property
    def centred(self) -> "Estimates":
        """For tests that do not depend on where a scale term's zero lies."""
        scale = self.rows.design.scale
        means = 0 if scale is None else weighted_mean(scale.matrix, self.rows.weights)
        if np.allclose(means, 0, atol=1e-12):
            return self
        return self.with_design(self.rows.design)


def with_common_variance(fits: Sequence[Estimates]) -> list[Estimates]:
    """Robust errors that were asked for in one fit hold for all."""
    asked = [each for each in fits if each.robust is not None]
    if not asked:
        return list(fits)
    robust, weighting = asked[-1].robust, asked[-1].rows.weighting
    clusters = (np.asarray(each.rows.weighting.cluster) for each in asked)
    if not all(np.array_equal(np.asarray(weighting.cluster), own) for own in clusters):
        raise OptionError(
            "The fits have different clusters. Give them the same robust()."
        )
    return [
        each
        if each.robust
        else replace(each, robust=robust, rows=replace(each.rows, weighting=weighting))
        for each in fits
    ]
