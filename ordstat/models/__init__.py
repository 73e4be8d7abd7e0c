"""Models, for when one needs options: ``fit(..., model=Cumulative(penalty=1))``."""

from ordstat.models.boosting.model import Boosting
from ordstat.models.ensemble.model import Ensemble
from ordstat.models.gp.model import GaussianProcess
from ordstat.models.mord.families import (
    LAD,
    AllThreshold,
    ImmediateThreshold,
    OrdinalRidge,
    SquaredThreshold,
)
from ordstat.models.regressions import Adjacent, Cumulative, Sequential
from ordstat.models.svm.model import SVM

__all__ = [
    "LAD",
    "SVM",
    "Adjacent",
    "AllThreshold",
    "Boosting",
    "Cumulative",
    "Ensemble",
    "GaussianProcess",
    "ImmediateThreshold",
    "OrdinalRidge",
    "Sequential",
    "SquaredThreshold",
]
