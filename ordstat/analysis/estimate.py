"""The `Estimate`: what a fit found. A saved file holds one, and loading gives it back."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import pandas as pd

from ordstat.errors import OrdstatWarning
from ordstat.inference.variance.reference import JointTest
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.tables.table import Summary


@dataclass(frozen=True)
class SplineEffects:
    """What a table shows in place of the coefficients of splines and of their interactions."""

    COLUMNS: ClassVar = [
        "kind",
        "place",
        "estimate",
        "std_error",
        "tested_error",
        "df",
        "p_value",
    ]

    lines: pd.DataFrame
    """Each is a "contrast", or an "overall" or "nonlinear" test, for the parameter at `place`."""
    compared: dict[str, tuple[float, float] | tuple[str, str]]
    """The two values of each spline's column, or the two levels, that are compared."""
    medians: dict[str, float]
    """Where the variables of a spline's interactions are held, for the effects of the others."""


@dataclass(frozen=True)
class StoredResults:
    """What takes the training rows to work out. Each is None until it is known.

    A fit works them out when it is first asked, and saving fills them in.
    """

    variance: Variance | None = None
    glance: dict[str, Any] | None = None
    components: pd.DataFrame | None = None
    """A mixed model's variance components, with 95% intervals."""
    description: Summary | None = None
    """The part of the summary that describes the model."""
    scores: Summary | None = None
    """The rest of the summary, which depends on the rule."""
    validation: dict[str, Any] | None = None
    """The cross-validated scores as numbers, and a sentence on their method."""
    rows_key: str | None = None
    """A digest that is equal for fits to the same ranks and weights."""
    row_sums: list[float] | None = None
    """Sums of the log loss over the rows and clusters, by which they can be known again."""
    caution: OrdstatWarning | None = None
    """Why these tests should be worked out again. It is given wherever they are shown."""
    ranges: dict[str, tuple[float, float]] | None = None
    """Those of the numeric predictors, in round numbers."""
    splines: SplineEffects | None = None
    indicators: dict[str, float] | None = None
    """The lower value of each numeric predictor that has just two, such as 0 and 1 or 1 and 2."""
    curve_tests: tuple[JointTest, ...] = ()


@dataclass(frozen=True)
class Estimate:
    fitted: FittedModel
    hyperparameters: dict[str, Any]
    diagnoses: list[OrdstatWarning]
    variable_labels: dict[str, str] = field(default_factory=dict)
    """What the training table's file called its columns."""
    calibration_leaks: tuple[OrdstatWarning, ...] = ()
    """Stands in for the calibration rows, which a file does not hold."""
    is_calibration_checked: bool = True
    """False if there were no training rows to compare the calibration rows with."""
    results: StoredResults = StoredResults()
    freeing: dict[str, JointTest] | None = None
    """With ``nominal="auto"``, the test that decided whether to free each term."""
