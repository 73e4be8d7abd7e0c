"""A start for fits to most of a sample's rows, from the fit to all of them."""

from dataclasses import dataclass

import numpy as np

from ordstat.arrays import Floats, Ints
from ordstat.formula.design import Design
from ordstat.models.coefficients import Coefficients
from ordstat.models.covariance import Covariance
from ordstat.models.cumulative.links import LINKS
from ordstat.models.cumulative.objective import RowTerms

_MOST_PARAMETERS = 200
_MOST_LEFT_OUT = 0.25


@dataclass(frozen=True)
class SharedStart:
    whole: Coefficients
    covariance: Covariance
    design: Design
    ranks: Ints
    weights: Floats

    def without(self, shares: Floats) -> Coefficients:
        """One Newton step for leaving out these shares of the rows, taken on those alone."""
        whole, rows = self.whole, np.flatnonzero(shares > 0)
        size = len(whole.values)
        if size > _MOST_PARAMETERS or shares.mean() > _MOST_LEFT_OUT:
            return whole
        design, ranks, weights = (
            self.design.take(rows),
            self.ranks[rows],
            (self.weights * shares)[rows],
        )
        terms = RowTerms.at(LINKS[whole.link], whole.cuts, whole.latent(design), ranks)
        scores = terms.scores(design.matrix[:, whole.kept], ranks, len(whole.cuts))
        root = self.covariance.along(np.eye(size))
        remaining = np.eye(size) - root.T @ ((scores.T * weights) @ scores) @ root
        step = np.linalg.lstsq(remaining, weights @ scores @ root, rcond=None)[0]
        return whole.with_values(whole.values - root @ step)
