"""A treatment's effect within the levels of other columns, by refitting with interactions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.columns import is_time
from ordstat.data.frames import column_of
from ordstat.decision.rules import DEFAULT_RULE
from ordstat.effects.contrasts import Pair, contrast_name, contrasts, differences
from ordstat.effects.scenarios import Scenarios, column_for, refuse_groups
from ordstat.errors import DataError, OptionError, shown, silenced
from ordstat.formula.groups import clean_labels
from ordstat.formula.syntax import column_node
from ordstat.formula.terms import Formula
from ordstat.frame.model_frame import ModelFrame
from ordstat.inference.contrasts import independent_rows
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


def _values(name: str, frame: ModelFrame) -> "pd.Series[Any]":
    """In the fit's rows, with blank text as missing."""
    return clean_labels(column_of(frame.data, name)).iloc[frame.rows]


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
        column = _values(name, frame)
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
    given, values = analysis.frame, _values(name, analysis.frame)
    is_known = values.notna().to_numpy()
    for what, own in (
        (variable, given.columns[variable]),
        ("the response", pd.Series(given.ranks)),
    ):
        if own[is_known].nunique() < own.nunique():
            raise DataError(
                f"{name} is missing in every row with some level of {what}, so its subgroups "
                "cannot be compared as the whole trial is. Fill it in, or leave it out of within."
            )
    used = np.zeros(len(analysis.arguments["data"]), dtype=bool)
    used[given.table_rows[is_known]] = True
    formula = _with_interaction(fitted, variable, name, values.nunique())
    changes = {"formula": formula, "model": fitted.model, "subset": used}
    with (
        silenced()
    ):  # the fit gave its own warnings, and the table says what has no estimate
        larger = updated(analysis, changes | {"grid": None, "rule": DEFAULT_RULE})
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
    if _meets_others(refitted.formula, variable, name):
        test = _equal_effects(scenarios, variable, pairs)
    else:
        test = TermTests(estimates, refitted.formula, frame).interaction(
            [variable, name]
        )
    n_missing = float(given.frequency[~is_known].sum())
    return Subgroups(
        subgroup_effects(scenarios, variable, pairs, sign), test, n_missing
    )


def _with_interaction(
    fitted: FittedModel, variable: str, name: str, n_levels: int
) -> str:
    """The treatment enters as it was typed, since its terms may pool some arms."""
    formula, factors = fitted.formula, fitted.recipe.levels.items()
    own = (
        node.text
        for node, levels in factors
        if node.columns == [name] and len(levels) == n_levels
    )
    factor = next(own, f"factor({column_node(name).text})")
    nodes = (node for term in (*formula.terms, *formula.nominal) for node in term)
    typed = dict.fromkeys(node.text for node in nodes if node.columns == [variable])
    return (
        f"{formula.written_out} + ({' + '.join(typed or [column_node(variable).text])}) * "
        f"{factor}"
    )


def _meets_others(formula: Formula, variable: str, name: str) -> bool:
    terms = (
        {n for node in term for n in node.columns}
        for term in (*formula.terms, *formula.nominal)
    )
    return any(variable in columns and columns - {variable, name} for columns in terms)


def _equal_effects(scenarios: Scenarios, variable: str, pairs: list[Pair]) -> JointTest:
    """Wald's test of the effects as shown, which other interactions also make differ."""
    population = scenarios.population
    assert population.variance is not None
    found = differences(population, variable, pairs)
    both = np.concatenate([found.value[..., None], found.gradient], axis=2)
    gaps = []
    for by_group in both.reshape(len(pairs), len(scenarios.groups), -1, both.shape[2]):
        for effects in by_group.swapaxes(0, 1):
            known = effects[~np.isnan(effects[:, 0])]
            gaps.append(known[1:] - known[:1])
    rows = np.concatenate(gaps)
    rows = rows[independent_rows(rows[:, 1:])]
    return population.variance.joint(rows[:, 0], rows[:, 1:])
