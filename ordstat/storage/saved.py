"""What a saved model holds."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from ordstat.errors import OrdstatWarning
from ordstat.models.fitted import FittedModel
from ordstat.tables.table import Summary
from ordstat.variance.methods import Robust
from ordstat.variance.variance import Variance


@dataclass(frozen=True)
class Probe:
    """Made-up rows with their posteriors, to check a loaded model against."""

    rows: pd.DataFrame
    proba: Any


@dataclass(frozen=True)
class Saved:
    fitted: FittedModel
    arguments: dict[str, Any]
    """Of ``fit``. Those with a value for each row are `LEFT_OUT` unless the rows were asked for."""
    robust: Robust | None
    captured: dict[str, Any]
    """The settings, such as knots, that the formulas name."""
    columns: list[str]
    """The names in the training table, against which the formulas were read."""
    hyperparameters: dict[str, Any]
    variance: Variance | None
    diagnoses: list[OrdstatWarning]
    glance: dict[str, Any]
    summary: Summary
    validation: dict[str, Any] | None
    rows_key: str
    row_sums: list[float]
    """Of the log loss over the training rows and clusters, by which they can be known again."""
    probe: Probe | None
    missing_codes: list[Any]
    """Those that ``read`` was given for the training table."""
    is_tuned_by_cluster: bool = False
    calibration_leaks: tuple[OrdstatWarning, ...] = ()
    components: pd.DataFrame | None = None
    """A mixed model's variance components, with 95% intervals."""
    variable_labels: dict[str, str] = field(default_factory=dict)
    """What the training table's file called its columns."""
    imputed: dict[str, list[str]] | None = None
    """The training table's columns that were imputed, and those that they were predicted from."""

    @property
    def subset_variables(self) -> dict[str, Any]:
        return self.captured


@dataclass(frozen=True)
class LeftOut:
    """Stands for rows, or for a function of the user's."""


LEFT_OUT = LeftOut()
