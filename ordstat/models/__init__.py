"""Models, for when one needs options: ``fit(..., model=Cumulative(penalty=1))``."""

from ordstat.models.cumulative.model import Cumulative
from ordstat.models.gp.model import GaussianProcess
from ordstat.models.mord.families import (
    LAD,
    AllThreshold,
    ImmediateThreshold,
    OrdinalRidge,
    SquaredThreshold,
)

__all__ = [
    "LAD",
    "AllThreshold",
    "Cumulative",
    "GaussianProcess",
    "ImmediateThreshold",
    "OrdinalRidge",
    "SquaredThreshold",
]
