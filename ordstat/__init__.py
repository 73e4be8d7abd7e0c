"""R-style ordinal regression that predicts intervals of ranks."""

from ordstat import datasets, models
from ordstat.api import decide, fit
from ordstat.data.binning import equal_frequency
from ordstat.decision.rules import FBeta, Point
from ordstat.errors import OrdstatError, OrdstatWarning
from ordstat.results.fit import Fit

__version__ = "0.1.0"

__all__ = [
    "FBeta",
    "Fit",
    "OrdstatError",
    "OrdstatWarning",
    "Point",
    "datasets",
    "decide",
    "equal_frequency",
    "fit",
    "models",
]
