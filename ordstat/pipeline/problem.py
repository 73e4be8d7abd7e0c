"""Reading a user's arguments into a plan and the sample that it runs on."""

import copy
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats, Ints
from ordstat.data.frames import as_frame, stacked
from ordstat.data.weights import read_weights, weights_columns
from ordstat.decision.coverage import CalibratedCoverage, Coverage
from ordstat.decision.rules import Rule, as_rule
from ordstat.errors import (
    DataError,
    FormulaError,
    OptionError,
    UnsupportedError,
)
from ordstat.formula.sample import Sample, draw_sample
from ordstat.formula.terms import Formula, read_formula
from ordstat.inference.robust import Robust
from ordstat.models.base import CUMULATIVE_LINKS
from ordstat.models.registry import as_model
from ordstat.options import check_count, check_names
from ordstat.pipeline.plan import Plan, make_plan
from ordstat.pipeline.separate_test import check_test_table, is_table
from ordstat.resampling.cases import Cases, row_values
from ordstat.resampling.parts import Part
from ordstat.resampling.schemes import CrossValidation, Scheme, as_scheme
from ordstat.resampling.tuning import Choice, grid_points

_WEIGHTS = ("weights", "sampling_weights")
_USUAL_FOLDS = 10


@dataclass(frozen=True)
class Problem:
    plan: Plan
    sample: Sample
    formula: Formula
    """As given, before any grid replaced it."""
    arguments: Mapping[str, Any]
    """Private copies of what the user passed."""
    robust: Robust | None = None

    def changed(
        self, changes: Mapping[str, Any], caller: Mapping[str, Any] | None = None
    ) -> "Problem":
        """With other arguments. In a new formula, a dot stands for the old one."""
        check_names("update()", changes, self.arguments)
        captured = [formula.captured for formula in (self.formula, *self.plan.formulas)]
        is_typed_anew = "formula" in changes or changes.get("grid") is not None
        present = dict(caller or {})
        names = (
            ChainMap(present, *captured)
            if is_typed_anew
            else ChainMap(*captured, present)
        )
        previous = self.formula if "formula" in changes else None
        for option in _WEIGHTS:
            is_array = isinstance(self.arguments[option], np.ndarray)
            if "data" in changes and option not in changes and is_array:
                raise OptionError(
                    f"The fit's {option} were an array, which cannot be matched with other "
                    f"rows. Pass {option}= again, or name a column."
                )
        if "data" in changes and not isinstance(self.cluster, str | None):
            raise OptionError(
                "The fit's clusters were an array, which cannot be matched with other rows. "
                "Name a column in robust(cluster=...)."
            )
        # Only a user's refit of a model from format 1 reads its rows by today's rules.
        is_old = caller is None and self.formula.needs_every_column
        posed = pose(
            names,
            previous,
            **{**self.arguments, **changes},
            needs_every_column=is_old,
            known_ranks=self.sample.levels.labels if is_old else None,
        )
        return replace(posed, robust=self.robust)

    @property
    def cluster(self) -> Any:
        """As it was given to ``robust``."""
        return None if self.robust is None else self.robust.cluster

    def cluster_codes(self) -> Ints | None:
        if self.cluster is None:
            return None
        values = row_values(self.cluster, "cluster", self.sample.data, self.sample.rows)
        if values.nunique() < 2:
            raise DataError(
                "Every row is in the same cluster. Name a column that varies."
            )
        return pd.factorize(values)[0]

    def scheme(self, given: object = None) -> Scheme:
        """The user's, or else the usual cross-validation, which keeps clusters whole."""
        codes = self.cluster_codes()
        units = np.ceil(self.sample.weights).sum() if codes is None else codes.max() + 1
        folds = int(np.clip(units, 2, _USUAL_FOLDS))
        usual = CrossValidation(folds, seed=self.plan.first.seed, groups=self.cluster)
        return as_scheme(given, usual)

    def check_rule(self, rule: Rule) -> None:
        if isinstance(rule, Coverage) and self.sample.sampling is not None:
            raise UnsupportedError(
                "Coverage's guarantee does not hold under sampling weights. Use another "
                "rule, or fit without them."
            )

    def with_rule(self, rule: Rule) -> "Problem":
        """With another rule, in place of any grid of beta too."""
        points = grid_points(self.arguments["grid"])
        kept = {
            tuple((k, id(v)) for k, v in p.items() if k != "beta"): p for p in points
        }
        grid = [{k: [v] for k, v in p.items() if k != "beta"} for p in kept.values()]
        return self.changed(
            {"rule": rule, "grid": None}
            if grid == [{}]
            else {"rule": rule, "grid": grid}
        )

    def settled(self, choice: Choice, part: Part) -> "Problem":
        """On a part of the sample, with the hyper-parameters that were chosen for it."""
        chosen, sample = self.plan.specification(choice), self.sample
        data, weights = (
            sample.data.iloc[sample.rows[part.rows]],
            self.arguments["weights"],
        )
        if isinstance(weights, str):
            data = data.assign(**{weights: part.counts})
        elif weights is not None:
            weights = pd.Series(part.counts, data.index)
        sampling = self.arguments["sampling_weights"]
        if not isinstance(sampling, str | None):
            sampling = sample.sampling_of(part.rows)
        changes = {
            "sampling_weights": sampling,
            "formula": chosen.formula.written_out,
            "data": data,
            "weights": weights,
            "levels": sample.levels.labels,
        }
        changes |= {"model": chosen.model, "rule": chosen.rule, "grid": None}
        robust = self.robust
        codes = None if isinstance(self.cluster, str) else self.cluster_codes()
        if robust and codes is not None:
            robust = replace(robust, cluster=codes[part.rows])
        return replace(replace(self, robust=None).changed(changes), robust=robust)

    def under(self, scheme: Scheme) -> tuple["Problem", Cases]:
        """The cases that a scheme divides. A separate test table joins the sample."""
        problem, test = self, scheme.own_test
        if test is not None and not isinstance(test, str) and is_table(test):
            weights = [self.arguments[option] for option in _WEIGHTS]
            if not all(isinstance(each, str | None) for each in weights):
                raise OptionError(
                    "With a separate test table, any weights must name a column of both tables."
                )
            data, extra = self.sample.data, as_frame(test)
            needed = [*self.formula.response.columns, *self.sample.columns]
            needed += [
                name for name in (*weights, scheme.groups) if isinstance(name, str)
            ]
            problem = self.changed({"data": stacked(data, extra, needed)})
            check_test_table(self.sample, extra, weights[0])
            test = np.arange(len(data) + len(extra)) >= len(data)
        sample = problem.sample
        return problem, Cases.of(
            sample.weights, sample.ranks, sample.data, sample.rows, scheme.groups, test
        )


def _own_copy(weights: Any, counts: Floats | None) -> Any:
    if isinstance(weights, pd.Series):
        return weights.copy()
    return weights if weights is None or isinstance(weights, str) else np.array(counts)


def pose(
    caller: Mapping[str, Any],
    previous: Formula | None = None,
    *,
    formula: str,
    data: Any,
    model: Any,
    levels: Any = None,
    weights: Any = None,
    sampling_weights: Any = None,
    nominal: str | None = None,
    scale: str | None = None,
    rule: Any,
    grid: Any,
    seed: int,
    needs_every_column: bool = False,
    known_ranks: Any = None,
) -> Problem:
    """Check a user's arguments, and take copies that later edits cannot reach.

    The last two let a saved model find its rows and its order of ranks again.
    """
    check_count("seed", seed, least=0)
    model, rule, grid = as_model(model), as_rule(rule), copy.deepcopy(grid)
    # A calibration belongs to the model that it was made for.
    rule = rule.asked if isinstance(rule, CalibratedCoverage) else rule
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError(
            'The formula comes first, then the data: fit("y ~ x", data).'
        )
    frame = as_frame(data, copy=True)
    counts = read_weights(weights, frame)
    by_name, sampling = weights_columns(weights, counts, frame), None
    if sampling_weights is not None:
        sampling = read_weights(sampling_weights, frame, "sampling_weights")
        by_name += weights_columns(sampling_weights, sampling, frame)

    def read(text: str, relative_to: Formula | None) -> Formula:
        found = read_formula(
            text,
            frame,
            caller,
            not_predictors=by_name,
            previous=relative_to,
            nominal=nominal,
            scale=scale,
        )
        return replace(found, needs_every_column=True) if needs_every_column else found

    base = read(formula, previous)
    plan = make_plan(base, model, rule, seed, grid, lambda text: read(text, base))
    ranks = known_ranks if levels is None else levels
    sample = draw_sample(plan.formulas, frame, counts, ranks, sampling)
    for candidate in plan.candidates:
        if (
            sampling is not None
            and not candidate.specification.model.is_cumulative_link
        ):
            raise candidate.specification.model.lacks(
                "sampling weights", CUMULATIVE_LINKS
            )
    for each in plan.formulas:
        sample.design(each, check=True)
    arguments = {
        "formula": base.text,
        "data": frame,
        "model": model,
        "levels": None if levels is None else sample.levels.labels,
        "weights": _own_copy(weights, counts),
        "sampling_weights": _own_copy(sampling_weights, sampling),
        "nominal": nominal,
        "scale": scale,
        "rule": rule,
        "grid": grid,
        "seed": seed,
    }
    problem = Problem(plan, sample, base, arguments)
    problem.check_rule(rule)
    return problem
