"""R-style ordinal regression that predicts intervals of ranks."""

import importlib

from ordstat import datasets, models
from ordstat.api import benchmark, compare, decide, evaluate, fit, table, wilcoxon
from ordstat.data.binning import equal_frequency
from ordstat.decision.coverage import Coverage
from ordstat.decision.rules import FBeta, Point
from ordstat.decision.utility import Utility
from ordstat.errors import OrdstatError, OrdstatWarning
from ordstat.resampling.schemes import CrossTesting, CrossValidation, Holdout
from ordstat.results.benchmark import Benchmark
from ordstat.results.comparison import Comparison
from ordstat.results.evaluation import Evaluation
from ordstat.results.fit import Fit

__version__ = "0.1.0"

__all__ = [
    "Benchmark",
    "Comparison",
    "Coverage",
    "CrossTesting",
    "CrossValidation",
    "Evaluation",
    "FBeta",
    "Fit",
    "Holdout",
    "OrdstatError",
    "OrdstatWarning",
    "Point",
    "Utility",
    "benchmark",
    "compare",
    "datasets",
    "decide",
    "equal_frequency",
    "evaluate",
    "fit",
    "models",
    "table",
    "wilcoxon",
]


def __getattr__(name: str) -> object:
    # scikit-learn is slow to import, so ordstat.sklearn loads on first use.
    if name == "sklearn":
        return importlib.import_module("ordstat.sklearn")
    raise AttributeError(f"module 'ordstat' has no attribute {name!r}")
