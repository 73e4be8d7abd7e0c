"""The log-likelihood under nominal effects, scale effects or tied thresholds."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.models.cumulative.coefficients import Coefficients
from ordstat.models.numerics.links import LINKS, null_cuts
from ordstat.models.numerics.newton import DenseInformation, Position


@dataclass(frozen=True)
class GeneralObjective:
    shape: Coefficients
    """Which parts there are. Its values are not used."""
    design: Design
    ranks: Ints
    weights: Floats
    expansion: Floats
    """From the free parameters to `Coefficients.values`."""
    barrier: float = 0.0
    """The weight of a term that holds each row's thresholds apart."""

    def coefficients(self, parameters: Floats) -> Coefficients:
        return self.shape.with_values(self.expansion @ parameters)

    def start(self) -> Floats:
        """No effects, and the allowed cut points nearest to the shares of the ranks."""
        link = LINKS[self.shape.link]
        cuts = null_cuts(link, self.ranks, self.weights, self.design.offset)
        values = np.zeros(len(self.expansion))
        values[self.shape.places[1]] = cuts
        return np.linalg.lstsq(self.expansion, values, rcond=None)[0]

    def gaps(self, parameters: Floats) -> Floats:
        """Between each row's neighbouring thresholds."""
        design = self.design if self.shape.nominal else self.design.take(np.arange(1))
        return np.diff(self.coefficients(parameters).row_cuts(design))

    @np.errstate(all="ignore")
    def at(self, parameters: Floats) -> Position | None:
        """None where any row's thresholds cross or the likelihood vanishes."""
        gaps, fitted = self.gaps(parameters), self.coefficients(parameters)
        if not (gaps > 0).all():
            return None
        size, scales = len(self.expansion), fitted.places[3]
        value, gradient, information = 0.0, np.zeros(size), np.zeros((size, size))
        for rows, design in self.design.chunks(4 * size):
            own = fitted.row_likelihood(design, self.ranks[rows])
            weights = self.weights[rows]
            totals = own.totals(weights)
            value += totals[0]
            gradient += totals[1]
            information += totals[2]
            if fitted.scale:  # the bounds themselves curve in the scale
                curvature = (own.scores.T * weights) @ fitted.scale.columns(
                    design.scale
                )
                information[:, scales] += curvature
                information[scales, : scales[0]] += curvature[: scales[0]].T
        if self.barrier:
            value += self._add_barrier(gaps, gradient, information)
        if not np.isfinite(value + information.sum()):
            return None
        free = DenseInformation(self.expansion.T @ information @ self.expansion)
        return Position(parameters, value, gradient @ self.expansion, free)

    def _add_barrier(
        self, gaps: Floats, gradient: Floats, information: Floats
    ) -> float:
        """``log(1 - exp(-gap))`` levels off, so it does not push wide gaps wider."""
        assert self.shape.nominal is not None
        _, cuts, shifts, _ = self.shape.places
        places = np.concatenate([cuts, shifts]).reshape(-1, len(cuts))
        columns = self.shape.nominal.columns(self.design.nominal)
        columns = np.column_stack([np.ones(len(columns)), columns])
        weights = self.barrier * self.weights
        for low, gap in enumerate(gaps.T):
            push, widening = 1 / np.expm1(gap), np.hstack([-columns, columns])
            both = places[:, low : low + 2].T.ravel()
            gradient[both] += (weights * push) @ widening
            information[np.ix_(both, both)] += (
                widening.T * (weights * push * (1 + push))
            ) @ widening
        return float(weights @ np.log(-np.expm1(-gaps)).sum(axis=1))
