"""A predictor that is nothing but its coefficients."""

import numpy as np

from ordstat.arrays import Floats
from ordstat.errors import CrossingWarning, OrdstatWarning, counted
from ordstat.formula.design import Design
from ordstat.models.base import Predictor
from ordstat.models.coefficients import Coefficients


class LinearPredictor(Predictor):
    coefficients: Coefficients
    is_smooth = True

    def __init__(self, coefficients: Coefficients) -> None:
        self.coefficients = coefficients

    def predict_proba(self, design: Design) -> Floats:
        return self.coefficients.probabilities(design)

    def doubts(self, design: Design) -> list[OrdstatWarning]:
        if self.coefficients.nominal is None or not len(design):
            return []
        crossed = (
            (np.diff(self.coefficients.row_cuts(design)) < -1e-6).any(axis=1).sum()
        )
        warning = CrossingWarning(
            f"The thresholds cross for {counted(crossed, 'row')}, whose nominal terms lie "
            "beyond the training rows'. They were put back in order, so the probabilities are "
            "valid, but extrapolated. A term in scale= cannot cross."
        )
        return [warning] if crossed else []
