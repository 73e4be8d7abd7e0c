"""What a saved model holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import pandas as pd

from ordstat.analysis.estimate import Estimate
from ordstat.analysis.specification import LeftOut, Specification
from ordstat.errors import silenced
from ordstat.formula.syntax import Node
from ordstat.formula.terms import Formula, read_formula
from ordstat.imputation.chain import Chain
from ordstat.inference.variance.variance import Variance
from ordstat.models.fitted_model import FittedModel
from ordstat.resampling.tuning import grid_points
from ordstat.rows.subset import read_condition, spelt_as_in_subset


@dataclass(frozen=True)
class Probe:
    """Rows with their posteriors, to check a loaded model against."""

    rows: pd.DataFrame
    proba: Any


@dataclass(frozen=True)
class Saved:
    specification: Specification
    """Whatever has a value for each row is `LEFT_OUT`, unless the rows were asked for."""
    estimate: Estimate
    captured: dict[str, Any]
    """The settings, such as knots, that the formulas name."""
    columns: list[str]
    """The names in the training table, against which the formulas were read."""
    probe: Probe | None
    missing_codes: list[Any]
    """Those that ``read`` was given for the training table."""
    is_tuned_by_cluster: bool = False
    imputed: dict[str, list[str]] | None = None
    """What `impute` recorded in the training table."""
    identifiers: tuple[str, ...] = ()
    """The terms that name individuals, and "subset" if it does."""
    value_labels: dict[str, dict[str, Any]] = field(default_factory=dict)
    """By column of a stored table, the code of each label."""
    chains: tuple[Chain, ...] = ()
    """With a stored table, the draws of ``impute=``, which another machine might not repeat."""

    @property
    def fitted(self) -> FittedModel:
        return self.estimate.fitted

    @property
    def variance(self) -> Variance | None:
        return self.estimate.results.variance

    @property
    def nobs(self) -> float:
        assert self.estimate.results.glance
        return float(self.estimate.results.glance["nobs"])

    def with_fitted(self, fitted: FittedModel) -> "Saved":
        return replace(self, estimate=replace(self.estimate, fitted=fitted))

    @property
    def lacks_needed_rows(self) -> bool:
        """Whether it was saved without leverages or groups that the fit had."""
        has_groups = all(each.has_labels for each in self.fitted.recipe.groupings)
        return not has_groups or bool(
            self.variance and self.variance.reference.is_finished
        )

    def formula_variables(self) -> Iterator[Node]:
        """Yield those that prediction evaluates, and those that a refit would read."""
        asked = self.specification
        table, names = self._scope()
        parts: dict[str, Any] = {"nominal": asked.nominal, "scale": asked.scale}
        with silenced():
            base = read_formula(asked.formula, table, names, **parts)
            tried = [
                read_formula(point["formula"], table, names, previous=base, **parts)
                for point in grid_points(asked.grid)
                if "formula" in point
            ]
        for formula in (*self._stored_formulas, base, *tried):
            yield from _variables_of(formula)

    def spelt_out_variables(self) -> Iterator[Node]:
        """Yield those of the stored formulas' own texts, which a user may copy into a fit."""
        table, names = self._scope()
        texts = (t for f in self._stored_formulas for t in (f.text, f.written_out))
        for text in dict.fromkeys(texts):
            with silenced():
                formula = read_formula(text, table, names)
            yield from _variables_of(formula)

    @property
    def _stored_formulas(self) -> tuple[Formula, ...]:
        fitted = self.fitted
        return fitted.formula, fitted.recipe.formula, fitted.response.formula

    def subset_condition(self) -> Iterator[Node]:
        """Yield the subset, if it was given as text and has been kept."""
        if isinstance(subset := self.specification.subset, str):
            table, names = self._scope()
            table = spelt_as_in_subset(table, subset, names)
            with silenced():
                condition = read_condition(subset, table, names)
            yield condition.response

    def _scope(self) -> tuple[pd.DataFrame, dict[str, Any]]:
        # Any callable will do for a function of the user's, since nothing is evaluated.
        names = {
            k: print if isinstance(v, LeftOut) else v for k, v in self.captured.items()
        }
        return pd.DataFrame(columns=self.columns), names


def _variables_of(formula: Formula) -> tuple[Node, ...]:
    return formula.response, *formula.variables, *formula.offsets
