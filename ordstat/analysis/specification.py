"""The `Specification`: all that a user asked of a fit, before any row is read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import pandas as pd

from ordstat.data.imputed import are_tables
from ordstat.data.weights import Counts, plain_weights
from ordstat.errors import OptionError
from ordstat.imputation.options import Impute, as_impute
from ordstat.inference.variance.choice import Robust, with_cluster
from ordstat.interval_rules.rules import Rule, as_rule
from ordstat.models.base import Model
from ordstat.models.registry import as_model
from ordstat.rows.transitions.options import Transitions, check_transitions
from ordstat.surveys.survey import Survey, check_survey
from ordstat.system.options import DEFAULT_SEED, check_count, check_names

WEIGHTS = ("weights", "sampling_weights")
BY_ROW = (*WEIGHTS, "subset")
"""The options, apart from the clusters, that may be arrays with a value for each row."""


@dataclass(frozen=True)
class LeftOut:
    """Stands for what a saved model does not hold: rows, or a function of the user's."""


LEFT_OUT = LeftOut()


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of ``ordstat.fit`` and of ``Fit.robust``, which document them.

    `of` and `updated` take a user's options. ordstat's own changes use ``replace``.
    """

    formula: str
    data: Any
    """A table, a list of completed tables, or a Dask DataFrame."""
    model: Model
    levels: Any = None
    weights: Any = None
    sampling_weights: Any = None
    survey: Survey | None = None
    subset: Any = None
    nominal: str | None = None
    scale: str | None = None
    rule: Rule | None = None
    """None leaves it to the number of ranks."""
    grid: Any = None
    seed: int = DEFAULT_SEED
    impute: Impute | None = None
    transitions: Transitions | None = None
    robust: Robust | None = None
    """The clusters, and the kind of errors."""
    are_counts: bool = False
    """Whether the user has said that the weights are frequencies."""

    @classmethod
    def of(cls, **options: Any) -> Self:
        """Make one from any of `OPTIONS`. The formula and the data are required."""
        return cls(**_as_fields({"model": "logit", **options}, None))

    def updated(self, changes: Mapping[str, Any]) -> Self:
        """Return a copy with a user's changes to any of `OPTIONS`."""
        check_names("update()", changes, OPTIONS)
        for name in (*BY_ROW, "cluster") if "data" in changes else ():
            value = getattr(self, name)
            is_by_label = name in WEIGHTS and isinstance(value, pd.Series)
            if not (name in changes or is_by_label or isinstance(value, str | None)):
                raise OptionError(
                    f"The fit's {name}= was an array, which cannot be matched with other "
                    f"rows. Pass {name}= again, or name a column."
                )
        return replace(self, **_as_fields(changes, self.robust))

    @property
    def cluster(self) -> Any:
        """A column's name, a value for each row, or None."""
        return None if self.robust is None else self.robust.cluster

    @property
    def has_tables(self) -> bool:
        """Whether the data are tables that have been completed already."""
        return are_tables(self.data)

    @property
    def table(self) -> Any:
        """The data, or the first of the completed tables."""
        return self.data[0] if self.has_tables else self.data

    @property
    def sampled_by(self) -> Any:
        """The sampling weights, whether they were given alone or in a survey."""
        return self.survey.weights if self.survey else self.sampling_weights

    @property
    def is_sampled(self) -> bool:
        return self.survey is not None or self.sampling_weights is not None

    @property
    def named_columns(self) -> list[str]:
        """The columns that hold the weights, the clusters, a survey's design and transitions."""
        names = [self.weights, self.sampling_weights, self.cluster]
        if survey := self.survey:
            names += [survey.weights, survey.strata]
            names += [*survey.stages, *survey.corrections]
        names += self.transitions.columns if self.transitions else []
        return [name for name in names if isinstance(name, str)]

    @property
    def unit_columns(self) -> list[str]:
        """The columns that name the clusters or sampling units, in another table too."""
        if self.survey:
            return list(self.survey.unit_columns)
        return [self.cluster] if isinstance(self.cluster, str) else []


OPTIONS = (
    *(f.name for f in fields(Specification) if f.name not in ("robust", "are_counts")),
    "cluster",
)
"""The arguments of ``ordstat.fit``."""


def options_among(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Pick the options of ``fit`` out of a front door's arguments."""
    return {name: arguments[name] for name in OPTIONS if name in arguments}


def _as_fields(options: Mapping[str, Any], robust: Robust | None) -> dict[str, Any]:
    """Check the options that need no data, and turn each into its field."""
    values = dict(options)
    if "seed" in values:
        check_count("seed", values["seed"], least=0)
    if "model" in values:
        values["model"] = as_model(values["model"])
    if values.get("rule") is not None:
        values["rule"] = as_rule(values["rule"]).uncalibrated
    if "impute" in values:
        values["impute"] = as_impute(values["impute"])
    if "weights" in values:
        values["are_counts"] = isinstance(values["weights"], Counts)
        values["weights"] = plain_weights(values["weights"])
    if "cluster" in values:
        values["robust"] = with_cluster(robust, values.pop("cluster"))
    check_survey(values.get("survey"))
    check_transitions(values.get("transitions"))
    return values
