"""R-style ordinal regression that predicts intervals of ranks."""

import importlib
from typing import TYPE_CHECKING

from ordstat.version import __version__ as __version__

if TYPE_CHECKING:
    from ordstat import datasets, models
    from ordstat.api import (
        benchmark,
        compare,
        decide,
        evaluate,
        fit,
        load,
        pool,
        table,
        wilcoxon,
    )
    from ordstat.data.binning import equal_frequency
    from ordstat.data.counts import Counts
    from ordstat.data.files.reader import read
    from ordstat.decision.coverage import Coverage
    from ordstat.decision.rules import FBeta, Point
    from ordstat.decision.utility import Utility
    from ordstat.errors import OrdstatError, OrdstatWarning
    from ordstat.resampling.schemes import CrossTesting, CrossValidation, Holdout
    from ordstat.results.baseline import describe
    from ordstat.results.benchmark import Benchmark
    from ordstat.results.comparison import Comparison
    from ordstat.results.evaluation import Evaluation
    from ordstat.results.fit.front import Fit
    from ordstat.results.imputations import Imputations, impute
    from ordstat.results.planning import power, sample_size
    from ordstat.results.shift import plot_shift
    from ordstat.surveys.survey import Survey

__all__ = [
    "Benchmark",
    "Comparison",
    "Counts",
    "Coverage",
    "CrossTesting",
    "CrossValidation",
    "Evaluation",
    "FBeta",
    "Fit",
    "Holdout",
    "Imputations",
    "OrdstatError",
    "OrdstatWarning",
    "Point",
    "Survey",
    "Utility",
    "benchmark",
    "compare",
    "datasets",
    "decide",
    "describe",
    "equal_frequency",
    "evaluate",
    "fit",
    "impute",
    "load",
    "models",
    "plot_shift",
    "pool",
    "power",
    "read",
    "sample_size",
    "table",
    "wilcoxon",
]

# Everything loads on first use, so that the command line can answer --help at once.
_HOMES = {
    "api": "benchmark compare decide evaluate fit load pool table wilcoxon",
    "data.binning": "equal_frequency",
    "data.counts": "Counts",
    "data.files.reader": "read",
    "decision.coverage": "Coverage",
    "decision.rules": "FBeta Point",
    "decision.utility": "Utility",
    "errors": "OrdstatError OrdstatWarning",
    "resampling.schemes": "CrossTesting CrossValidation Holdout",
    "results.baseline": "describe",
    "results.benchmark": "Benchmark",
    "results.comparison": "Comparison",
    "results.evaluation": "Evaluation",
    "results.fit.front": "Fit",
    "results.imputations": "Imputations impute",
    "results.planning": "power sample_size",
    "results.shift": "plot_shift",
    "surveys.survey": "Survey",
}
_MODULES = ("datasets", "errors", "models", "sklearn")


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return importlib.import_module(f"ordstat.{name}")
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"ordstat.{home}"), name)
            return globals()[name]
    raise AttributeError(f"module 'ordstat' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES, "__version__"})
