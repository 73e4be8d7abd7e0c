"""What a `Fit` holds: its trained model and, unless it was saved without them, its rows."""

import copy
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from ordstat.arrays import Bools
from ordstat.data.frames import as_frame
from ordstat.decision.rules import Rule
from ordstat.errors import (
    AliasingWarning,
    DataError,
    OrdstatWarning,
    counted,
    listed,
    warn,
)
from ordstat.formula.design import Design
from ordstat.formula.sample import Sample
from ordstat.inference.fitted import Fitted, coefficients_of
from ordstat.inference.robust import Robust
from ordstat.models.base import (
    CUMULATIVE_LINKS,
    LINEAR_MODELS,
    Model,
    Predictor,
    Training,
)
from ordstat.models.coefficients import Coefficients
from ordstat.models.estimability import Aliases
from ordstat.pipeline.clusters import leaks_between, leaks_in_models, leaks_in_tuning
from ordstat.pipeline.learner import tuned_on_all_rows
from ordstat.pipeline.problem import Problem
from ordstat.pipeline.training import train
from ordstat.storage.saved import Saved


class FitState:
    _rows: tuple[Problem, Fitted] | None
    """None in a model that was saved without them."""
    _saved: Saved
    """What a loaded fit came from."""
    _arguments: Mapping[str, Any]
    _robust: Robust | None
    _tuning_groups: Any = None
    """The clusters that were known, and so kept whole, when it was tuned."""
    _calibration_rows: pd.DataFrame | None = None
    _saved_leaks: tuple[OrdstatWarning, ...] = ()
    """What those rows gave before the fit was saved without them."""

    def __init__(self, problem: Problem) -> None:
        choice = tuned_on_all_rows(problem)
        self._tuning_groups = problem.cluster
        self._hyperparameters = problem.plan.settings(choice)
        trained, training, _ = train(problem.plan.specification(choice), problem.sample)
        self._trained = replace(
            trained, aliases=Aliases.of(trained.predictor.coefficients, training.design)
        )
        self._attach(problem, training, trained.predictor)
        announced = problem.sample.doubts
        self._diagnoses = [*announced, *self._trained.predictor.diagnose(training)]
        for warning in self._warnings[len(announced) :]:
            warn(warning)

    def _attach(
        self, problem: Problem, training: Training, predictor: Predictor
    ) -> None:
        self._arguments, self._robust = problem.arguments, problem.robust
        self._rows = (
            problem,
            Fitted(
                self.model, training, predictor, problem.robust, problem.cluster_codes()
            ),
        )

    def __getstate__(self) -> dict[str, Any]:
        """Copies and pickles leave out whatever the rows can give again."""
        return {
            name: value
            for name, value in vars(self).items()
            if self._rows is None
            or not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _needed_rows(self) -> tuple[Problem, Fitted]:
        if self._rows is None:
            raise DataError(
                "This needs the training rows, which the saved model leaves out. Give them back "
                "with ordstat.load(path, data=...), or save with rows=True. Without "
                "them, predict needs new rows and a rule that takes no tuning."
            )
        return self._rows

    @property
    def _problem(self) -> Problem:
        return self._needed_rows()[0]

    @property
    def _fitted(self) -> Fitted:
        return self._needed_rows()[1]

    @property
    def _sample(self) -> Sample:
        return self._problem.sample

    @cached_property
    def _warnings(self) -> list[OrdstatWarning]:
        return [*self._diagnoses, *self._fitted.doubts_about_errors(), *self._leaks()]

    def _leaks(self) -> Iterator[OrdstatWarning]:
        """Of clusters, between the rows that fitted it and those that tuned or calibrated it."""
        problem = self._problem
        if problem.cluster is None:
            return
        yield from leaks_in_models(problem)
        is_held_out = getattr(self.rule, "is_held_out", False)
        if len(problem.plan.candidates) > 1 or (
            problem.plan.is_tuned and not is_held_out
        ):
            yield from leaks_in_tuning(problem, self._tuning_groups)
        yield from self._calibration_leaks()

    def _calibration_leaks(self) -> Iterable[OrdstatWarning]:
        if self._calibration_rows is None:
            return self._saved_leaks
        return leaks_between(self._problem, self._calibration_rows, "calibration")

    def _frame(self, new: Any) -> pd.DataFrame:
        return self._sample.data if new is None else as_frame(new)

    def _design(self, new: Any) -> tuple[pd.DataFrame, Bools, Design]:
        """The table, which of its rows are complete, and the design of those."""
        data, recipe = self._frame(new), self._trained.recipe
        present, design = (
            self._sample.own_rows(recipe) if new is None else recipe.apply(data)
        )
        for doubt in self._trained.predictor.doubts(design):
            warn(doubt)
        if new is not None and (count := self._trained.unestimable(design).sum()):
            warn(
                AliasingWarning(
                    f"The training data hold no information on {counted(count, 'row')} "
                    "like these, since "
                    f"{listed(self.aliased)} was dropped. Their predictions take its "
                    "effect to be zero."
                )
            )
        return data, present, design

    @property
    def formula(self) -> str:
        return self._trained.specification.formula.text

    @property
    def model(self) -> Model:
        return self._trained.specification.model

    @property
    def rule(self) -> Rule:
        return self._trained.specification.rule

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """What the grid, or ``FBeta("tune")``, settled on."""
        return copy.deepcopy(dict(self._hyperparameters))

    @property
    def levels(self) -> list[Hashable]:
        """The ranks, lowest first."""
        return list(self._trained.response.levels.labels)

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        total = float(
            self._sample.weights.sum() if self._rows else self._saved.glance["nobs"]
        )
        return int(total) if total.is_integer() else total

    @property
    def aliased(self) -> list[str]:
        """Columns dropped as constant, or as determined by earlier ones."""
        fitted, recipe = self._trained.predictor.coefficients, self._trained.recipe
        if fitted is None:
            return []
        kept = {(each.part, each.column) for each in self._trained.parameters}
        nominal = recipe.names_of("nominal")
        return [
            name if part == "location" else f"{name} ({part})"
            for part in recipe.codings
            for column, name in enumerate(recipe.names_of(part))
            if (part, column) not in kept
            and not (part == "location" and name in nominal)
        ]

    @property
    def _coefficients(self) -> Coefficients:
        return coefficients_of(self.model, self._trained.predictor)

    @property
    def _has_coefficients(self) -> bool:
        return self._trained.predictor.coefficients is not None

    def _need_coefficients(self, what: str) -> None:
        if not self._has_coefficients:
            raise self.model.lacks(what, LINEAR_MODELS)

    def _need_link(self, what: str) -> None:
        if not self.model.is_cumulative_link:
            raise self.model.lacks(what, CUMULATIVE_LINKS)
