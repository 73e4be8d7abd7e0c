"""A treatment's effect within the levels of other columns, by refitting with interactions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import clean_column, is_time
from ordstat.data.frames import column_of
from ordstat.decision.rules import DEFAULT_RULE
from ordstat.effects.contrasts import Pair, contrast_name, contrasts
from ordstat.effects.scenarios import Scenarios, column_for, refuse_groups
from ordstat.errors import DataError, OptionError, shown, silenced
from ordstat.formula.syntax import column_node
from ordstat.frame.model_frame import ModelFrame
from ordstat.inference.estimates import Estimates
from ordstat.inference.terms import TermTests
from ordstat.levels import positions_in
from ordstat.models.estimability import Aliases
from ordstat.models.fitted import FittedModel, fit_model
from ordstat.models.parametric import Parametric
from ordstat.options import as_list
from ordstat.pipeline.analysis import Analysis
from ordstat.pipeline.arguments import updated
from ordstat.variance.variance import JointTest

MAX_SUBGROUPS = 30
_MOST_NUMBERS = 10


class Subgroups(NamedTuple):
    """Those of one column."""

    effects: pd.DataFrame
    interaction: JointTest
    n_missing: float


def subgroup_columns(
    within: Any, variable: str, fitted: FittedModel, frame: ModelFrame
) -> list[str]:
    names = as_list(within)
    if not names or not all(isinstance(name, str) for name in names):
        raise OptionError("within must be the name of a column, or a list of names.")
    refuse_groups(names, fitted)
    for name in names:
        if name == variable or name in fitted.formula.response.columns:
            role = "treatment" if name == variable else "outcome"
            raise OptionError(
                f"{name} is the {role}, so it cannot define subgroups. Leave it out."
            )
        column = clean_column(column_of(frame.data, name)).iloc[frame.rows]
        count, is_numeric = (
            column.nunique(),
            column.dtype.kind == "f" or is_time(column),
        )
        if count < 2:
            raise DataError(
                f"{name} does not vary in the fit's rows. Leave it out of within."
            )
        if count > (_MOST_NUMBERS if is_numeric else MAX_SUBGROUPS):
            remedy = "Merge some of its levels"
            if is_numeric:
                remedy = (
                    f"Add a column of bands, such as pd.qcut(data[{shown(name)}], 3)"
                )
            raise DataError(
                f"{name} has {count:,} values, which are too many for subgroups. {remedy}, "
                "and fit again."
            )
    return list(dict.fromkeys(names))


def subgroup_effects(
    scenarios: Scenarios, variable: str, pairs: list[Pair], sign: int
) -> pd.DataFrame:
    """The contrasts in each group of the scenarios, which have at most one column."""
    population = scenarios.population
    turned = pairs if sign > 0 else [(later, earlier) for earlier, later in pairs]
    frame = contrasts(scenarios, variable, turned, "none")
    name = next(map(str, scenarios.groups), None)
    levels = frame.pop(column_for(name)).astype(object) if name else None
    if "df_" in frame:
        frame = frame.rename(columns={"df_": "df"})
    n_groups, which = len(scenarios.groups), np.arange(len(frame)) % len(pairs)
    groups = np.arange(len(frame)) // (len(frame) // n_groups)
    arms = positions_in(
        [pairs[0][0], *(later for _, later in pairs)], population.observed[variable]
    )
    counts, is_known = np.zeros((n_groups, len(pairs) + 1)), arms >= 0
    cells = population.groups[is_known], arms[is_known]
    np.add.at(counts, cells, population.weighting.frequency[is_known])
    frame["contrast"] = [contrast_name(pairs[place]) for place in which]
    control, treated = counts[groups, 0], counts[groups, which + 1]
    keys = {"subgroup": name or "Overall", "level": levels}
    sizes = {"n": control + treated, "n_control": control, "n_treated": treated}
    return pd.concat([pd.DataFrame(keys | sizes), frame.drop(columns="term")], axis=1)


def subgroups_of(
    name: str,
    analysis: Analysis,
    fitted: FittedModel,
    variable: str,
    pairs: list[Pair],
    sign: int,
    alpha: float,
) -> Subgroups:
    """From the model with the column, as a factor, and its interaction with the treatment."""
    given = analysis.frame
    count = column_of(given.data, name).iloc[given.rows].nunique()
    treatment = (
        _as_typed(fitted, variable, len(pairs) + 1) or column_node(variable).text
    )
    factor = _as_typed(fitted, name, count) or f"factor({column_node(name).text})"
    formula = f"{fitted.formula.written_out} + {factor} + {treatment}:{factor}"
    changes = {
        "formula": formula,
        "model": fitted.model,
        "grid": None,
        "rule": DEFAULT_RULE,
    }
    with (
        silenced()
    ):  # the fit gave its own warnings, and the table says what has no estimate
        larger = updated(analysis, changes)
    frame = larger.frame
    refitted, rows, design = fit_model(larger.plan.first, frame)
    predictor = refitted.predictor
    assert isinstance(predictor, Parametric)
    refitted = replace(refitted, aliases=Aliases.of(predictor, design))
    estimates = Estimates(
        refitted.model,
        predictor,
        rows.with_clusters(larger.cluster_codes()),
        larger.robust,
    )
    scenarios = Scenarios.of(
        refitted, frame, estimates.variance, None, name, alpha, "latent"
    )
    return Subgroups(
        subgroup_effects(scenarios, variable, pairs, sign),
        TermTests(estimates, refitted.formula, frame).interaction([variable, name]),
        float(given.frequency.sum() - frame.frequency.sum()),
    )


def _as_typed(fitted: FittedModel, name: str, n_levels: int) -> str:
    """How the formula writes a column as a factor with all its levels, if it does."""
    factors = fitted.recipe.levels.items()
    own = (
        node
        for node, levels in factors
        if node.columns == [name] and len(levels) == n_levels
    )
    return next((node.text for node in own), "")
