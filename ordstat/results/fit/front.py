"""The result of ``ordstat.fit``."""

import os
from functools import cached_property
from typing import Any

import pandas as pd

from ordstat.decision.coverage import Coverage
from ordstat.errors import (
    OrdstatWarning,
    counted,
    warn,
)
from ordstat.files import as_path
from ordstat.formula.scope import callers_names
from ordstat.options import checked
from ordstat.pipeline.problem import Problem
from ordstat.results.fit.diagnostics import Diagnostics
from ordstat.results.fit.effects import Marginals
from ordstat.results.fit.hypotheses import Hypotheses
from ordstat.results.fit.persistence import posed_again, save_fit
from ordstat.results.fit.predictions import Predictions
from ordstat.results.fit.summary import fit_summary
from ordstat.results.reports.intervals import MOST_RANKS_REPORTED
from ordstat.results.reports.model import coefficient_tables
from ordstat.tables.table import Summary


class Fit(Predictions, Hypotheses, Marginals, Diagnostics):
    """A fitted ordinal model with its decision rule. It never changes.

    Made by `ordstat.fit`. Methods that take ``new`` accept the same kinds of table
    as `ordstat.fit`, and use the fit's own data if it is left out.
    """

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        if isinstance(problem.plan.rule, Coverage):
            warn(OrdstatWarning(self.rule.note))

    def __repr__(self) -> str:
        title = self._trained.specification.title
        return f"<Fit: {title}, {self.formula}, {counted(self.nobs, 'row')}>"

    @cached_property
    def _rows_key(self) -> str:
        """Equal for fits to the same ranks and weights."""
        sample = self._sample
        weights = self._fitted.training.weights
        rows = pd.DataFrame({"rank": sample.ranks, "weight": weights}, sample.index)
        return f"{pd.util.hash_pandas_object(rows).to_numpy().sum():x}"

    @checked
    def summary(self, data: Any = None, *, weights: Any = None) -> Summary:
        """The model, its coefficients, and how well its intervals predict.

        Parameters
        ----------
        data : table, optional
            Held-out rows to score. Without them the model is cross-validated, once.
        weights : str or array, optional
            Frequencies of the held-out rows, as in `score`.
        """
        return (
            self._own_summary
            if data is None and weights is None
            else self._summary(data, weights)
        )

    @cached_property
    def _own_summary(self) -> Summary:
        return self._summary(None, None)

    def _summary(self, data: Any, weights: Any) -> Summary:
        is_reported = len(self.levels) <= MOST_RANKS_REPORTED
        report = self._checked(data, weights) if is_reported else None
        names = self._trained.recipe.names_of("location", for_print=True)
        tables = self._trained.predictor.tables(self._fitted.training, names)
        return fit_summary(
            self._trained,
            self._sample,
            [*coefficient_tables(self._estimates)]
            if self._has_coefficients
            else tables,
            self._statistics,
            self._hyperparameters,
            self._warnings,
            report,
        )

    def update(
        self, formula: str | None = None, data: Any = None, **changes: Any
    ) -> "Fit":
        """A new fit, with any arguments of `ordstat.fit` changed.

        In `formula`, a dot stands for the same side of this fit's formula, as in
        ``". ~ . + age"``.
        """
        given = {
            name: v
            for name, v in (("formula", formula), ("data", data))
            if v is not None
        }
        problem = (
            self._problem
            if self._rows or data is None
            else posed_again(self._saved, data, changes)
        )
        return Fit(problem.changed({**given, **changes}, callers_names()))

    @checked
    def save(self, path: str | os.PathLike[str], *, rows: bool = False) -> None:
        """Write the model and its summary to one file, which `ordstat.load` opens.

        Parameters
        ----------
        rows : bool
            Include the whole training table, so that every method works after loading.
        """
        save_fit(self, as_path(path, "model.ordstat"), rows=bool(rows))
