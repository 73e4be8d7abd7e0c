"""The classes that a saved model may hold, under names and fields that the format fixes.

A file can name nothing else. Renaming a class or a field here needs a migration.
"""

from dataclasses import fields
from typing import Any

from ordstat import errors, models
from ordstat.decision.coverage import CalibratedCoverage, Coverage
from ordstat.decision.rules import FBeta, Point
from ordstat.decision.utility import Utility
from ordstat.formula import factors, splines, transforms
from ordstat.formula.coding import Coding
from ordstat.formula.design import Recipe
from ordstat.formula.evaluation import Memory, PatsyTransform
from ordstat.formula.sample import Response
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula
from ordstat.inference.robust import Robust
from ordstat.levels import Levels
from ordstat.models.base import Errors, RankShares
from ordstat.models.cells import Standardiser
from ordstat.models.coefficients import Coefficients, Effects
from ordstat.models.covariance import RootCovariance
from ordstat.models.cumulative.information import Inverse
from ordstat.models.ensemble.forest import Tree
from ordstat.models.ensemble.model import EnsembleFit
from ordstat.models.ensemble.views import NormalScores
from ordstat.models.estimability import Aliases
from ordstat.models.gp.laplace import Hyperparameters, Posterior
from ordstat.models.gp.model import GaussianProcessFit, Process
from ordstat.models.linear import LinearPredictor
from ordstat.models.svm.coupling import Sigmoids
from ordstat.models.svm.machines import Machines
from ordstat.models.svm.model import SVMFit
from ordstat.pipeline.plan import Specification
from ordstat.pipeline.training import Trained
from ordstat.storage.saved import LeftOut, Probe, Saved
from ordstat.tables.cells import Number, PValue, Span
from ordstat.tables.table import Summary, Table

# Dataclasses are built by their constructors, which check the values and supply a
# default for any field that a later release adds.
_DATACLASSES: tuple[Any, ...] = (
    *(Saved, Probe, LeftOut, Trained, Specification, Robust, Levels),
    *(Formula, Node, Response, Recipe, Coding),
    *(FBeta, Point, Coverage, CalibratedCoverage, Utility),
    *(getattr(models, name) for name in models.__all__),
    *(Coefficients, Effects, Aliases, Errors, RootCovariance, Inverse),
    *(
        Standardiser,
        Process,
        Posterior,
        Hyperparameters,
        Sigmoids,
        Machines,
        Tree,
        NormalScores,
    ),
    *(Summary, Table, Number, Span, PValue),
)
# These learn in their constructors, so their state is set directly.
_STATES: dict[type, str] = {
    Memory: "transforms statistics",
    PatsyTransform: "parts",
    factors.Factor: "ordered levels labels excluded",
    factors.WithContrast: "ordered levels labels excluded",
    factors.Cut: "right include_lowest is_open_ended breaks as_numbers labels",
    transforms.Scale: "centre spread",
    transforms.Poly: "degree raw centre shifts norms",
    splines.BSpline: "degree intercept knots",
    splines.NaturalSpline: "intercept knots unconstrained",
    RankShares: "shares",
    LinearPredictor: "coefficients",
    GaussianProcessFit: "standardiser process",
    SVMFit: "standardiser sigmoids machines",
    EnsembleFit: (
        "standardiser normal_scores decorrelation processes trees linear "
        "corrections weights sharpening"
    ),
}
FIELDS: dict[type, list[str]] = {
    **{kind: [field.name for field in fields(kind)] for kind in _DATACLASSES},
    **{kind: names.split() for kind, names in _STATES.items()},
}
_BY_NAME = {kind.__name__: kind for kind in FIELDS}
WARNINGS = {
    name: kind
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, errors.OrdstatWarning)
}


def record_class(value: object) -> type | None:
    """A fitted state is kept as its nearest listed class, if that behaves the same."""
    kind = type(value)
    if not kind.__module__.startswith("ordstat."):
        return None
    listed = next((each for each in kind.__mro__ if each in FIELDS), None)
    behaviour = ("predict_proba", "intervals", "__call__")
    is_same = all(
        vars(each).keys().isdisjoint(behaviour)
        for each in kind.__mro__[: kind.__mro__.index(listed or kind)]
    )
    return listed if is_same else None


def built(name: str, values: dict[str, Any]) -> Any:
    kind = _BY_NAME[name]
    if kind not in _STATES:
        return kind(**values)
    record: Any = object.__new__(kind)
    vars(record).update({field: values[field] for field in FIELDS[kind]})
    return record
