"""Reading a user's arguments into a plan and the sample that it runs on."""

import copy
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordstat.arrays import Floats
from ordstat.data.columns import is_time
from ordstat.data.frames import as_frame, column_of, stacked
from ordstat.data.weights import read_weights, weights_columns
from ordstat.decision.rules import Rule, as_rule
from ordstat.errors import (
    DataError,
    DataWarning,
    FormulaError,
    OptionError,
    listed,
    shown,
    suggestion,
    warn,
)
from ordstat.formula.sample import Sample, draw_sample
from ordstat.formula.terms import Formula, read_formula
from ordstat.models.registry import as_model
from ordstat.options import check_count, check_names
from ordstat.pipeline.overlap import provenance
from ordstat.pipeline.plan import Plan, make_plan
from ordstat.resampling.cases import Cases
from ordstat.resampling.parts import Part
from ordstat.resampling.schemes import Scheme
from ordstat.resampling.tuning import Choice, grid_points


@dataclass(frozen=True)
class Problem:
    plan: Plan
    sample: Sample
    formula: Formula
    """As given, before any grid replaced it."""
    arguments: Mapping[str, Any]
    """Private copies of what the user passed."""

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
        if (
            "data" in changes
            and "weights" not in changes
            and isinstance(self.arguments["weights"], np.ndarray)
        ):
            raise OptionError(
                "The fit's weights were an array, which cannot be matched with other "
                "rows. Pass weights= again, or name a column."
            )
        return pose(names, previous, **{**self.arguments, **changes})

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
        changes = {
            "formula": chosen.formula.written_out,
            "data": data,
            "weights": weights,
            "levels": sample.levels.labels,
        }
        return self.changed(
            {**changes, "model": chosen.model, "rule": chosen.rule, "grid": None}
        )

    def under(self, scheme: Scheme) -> tuple["Problem", Cases]:
        """The cases that a scheme divides. A separate test table joins the sample."""
        problem, test = self, scheme.own_test
        if test is not None and not isinstance(test, str) and _is_table(test):
            if not isinstance(self.arguments["weights"], str | None):
                raise OptionError(
                    "With a separate test table, weights= must name a column of both tables."
                )
            data, extra = self.sample.data, as_frame(test)
            needed = [*self.formula.response.columns, *self.sample.columns]
            needed += [
                name
                for name in (self.arguments["weights"], scheme.groups)
                if isinstance(name, str)
            ]
            problem = self.changed({"data": stacked(data, extra, needed)})
            self._check_test_table(extra)
            test = np.arange(len(data) + len(extra)) >= len(data)
        sample = problem.sample
        return problem, Cases.of(
            sample.weights, sample.ranks, sample.data, sample.rows, scheme.groups, test
        )

    def _check_test_table(self, test: pd.DataFrame) -> None:
        weights = self.arguments["weights"]
        counts = None if weights is None else read_weights(weights, test)
        if provenance(self.sample, test, counts) != "held-out":
            raise DataError(
                "The test table repeats rows of the data, so its scores would be apparent. "
                "Take them out of the data or, if they really are other cases, stack both "
                "tables and mark the test rows in a column."
            )
        for name, column in self.sample.columns.items():
            if column.dtype.kind != "f" and not is_time(column):
                known = list(column.unique())
                if unseen := [
                    v for v in column_of(test, name).dropna().unique() if v not in known
                ]:
                    warn(
                        DataWarning(
                            f"{name} has {listed(map(shown, unseen))} in the test table only."
                            f"{suggestion(unseen[0], known)} A model that never saw a level "
                            "predicts it as another, so check its spelling."
                        )
                    )


def _is_table(value: Any) -> bool:
    is_records = (
        isinstance(value, list) and bool(value) and isinstance(value[0], Mapping)
    )
    return (
        is_records
        or isinstance(value, pd.DataFrame | Mapping)
        or hasattr(value, "columns")
    )


def _own_copy(weights: Any, counts: Floats) -> Any:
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
    levels: Any,
    weights: Any,
    rule: Any,
    grid: Any,
    seed: int,
) -> Problem:
    """Check a user's arguments, and take copies that later edits cannot reach."""
    check_count("seed", seed, least=0)
    model, rule, grid = as_model(model), as_rule(rule), copy.deepcopy(grid)
    if isinstance(data, str) and not isinstance(formula, str):
        raise FormulaError(
            'The formula comes first, then the data: fit("y ~ x", data).'
        )
    frame = as_frame(data, copy=True)
    counts = read_weights(weights, frame)
    by_name = weights_columns(weights, counts, frame)

    def read(text: str, relative_to: Formula | None) -> Formula:
        return read_formula(
            text, frame, caller, not_predictors=by_name, previous=relative_to
        )

    base = read(formula, previous)
    plan = make_plan(base, model, rule, seed, grid, lambda text: read(text, base))
    sample = draw_sample(plan.formulas, frame, counts, levels)
    for each in plan.formulas:
        sample.design(each, check=True)
    arguments = {
        "formula": base.text,
        "data": frame,
        "model": model,
        "levels": None if levels is None else sample.levels.labels,
        "weights": _own_copy(weights, counts),
        "rule": rule,
        "grid": grid,
        "seed": seed,
    }
    return Problem(plan, sample, base, arguments)
