"""Models, for when one needs options: ``fit(..., model=Cumulative(penalty=1))``."""

from ordstat.models.boosting.model import Boosting
from ordstat.models.cumulative.model import Cumulative
from ordstat.models.ensemble.model import Ensemble
from ordstat.models.gp.model import GaussianProcess
from ordstat.models.mord.families import (
    LAD,
    AllThreshold,
    ImmediateThreshold,
    OrdinalRidge,
    SquaredThreshold,
)
from ordstat.models.sequential import Sequential
from ordstat.models.svm.model import SVM

__all__ = [
    "LAD",
    "SVM",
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
