"""A treatment's effect within the levels of other columns, by refitting with interactions."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.fitting import fit_for_tests
from ordstat.analysis.imputing import completed
from ordstat.analysis.misrepresented import check_represented
from ordstat.analysis.updating import refitted
from ordstat.data.frames import column_of, is_time
from ordstat.effects.comparisons import Pair, contrast_name
from ordstat.effects.contrasts import all_zero, contrasts, differences, meets_others
from ordstat.effects.outcomes import LATENT
from ordstat.effects.scenarios import Scenarios, column_for, refuse_groups
from ordstat.effects.trials.refits import crossed_with
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import DataError, OptionError, shown, silenced
from ordstat.formula.groups import clean_labels
from ordstat.formula.nominal_terms import columns_in
from ordstat.inference.term_tests import TermTests
from ordstat.inference.variance.reference import JointTest
from ordstat.interval_rules.rules import DEFAULT_RULE
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Bools
from ordstat.system.options import as_list

_MAX_SUBGROUPS = 30
_MOST_NUMBERS = 10
_BEYOND_CHANCE = 1e-3


class Subgroups(NamedTuple):
    """The effects in the subgroups of one column."""

    effects: pd.DataFrame
    interactions: dict[str, JointTest]
    """The tests of interaction, by contrast."""
    n_missing: float


def _values(name: str, frame: ModelFrame) -> "pd.Series[Any]":
    """Return a column's values in the fit's rows, with blank text as missing."""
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
        count = column.nunique()
        is_numeric = column.dtype.kind == "f" or is_time(column)
        if count < 2:
            raise DataError(
                f"{name} does not vary in the fit's rows. Leave it out of within."
            )
        if count > (_MOST_NUMBERS if is_numeric else _MAX_SUBGROUPS):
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


def subgroup_effects(scenarios: Scenarios, trial: Trial) -> pd.DataFrame:
    """Return the contrasts in each group of the scenarios, which have at most one column."""
    frame = contrasts(scenarios, [trial.comparisons], "none", trial.better)
    name = next(map(str, scenarios.groups), None)
    levels = frame.pop(column_for(name)).astype(object) if name else None
    places, counts = np.arange(len(frame)), trial.counts(scenarios.population)
    groups, pairs = places // (len(frame) // len(counts)), places % len(trial.pairs)
    control, treated = counts[groups, 0], counts[groups, pairs + 1]
    keys = {"subgroup": name or "Overall", "level": levels}
    sizes = {"n": control + treated, "n_control": control, "n_treated": treated}
    numbers = frame.drop(columns="term").rename(columns={"df_": "df"})
    return pd.concat([pd.DataFrame(keys | sizes), numbers], axis=1)


def subgroups_of(
    name: str, analysis: Analysis, fitted: FittedModel, trial: Trial, alpha: float
) -> Subgroups:
    """Refit with the column, as a factor, and its interaction with the treatment."""
    given = analysis.frame
    values = _values(name, analysis.frame)
    variable = trial.variable
    is_known = values.notna().to_numpy()
    _check_known_throughout(name, is_known, given, variable)
    used = np.zeros(len(analysis.specification.table), dtype=bool)
    if analysis.specification.transitions:  # the other rows hold earlier states
        used[given.subset.is_inside if given.subset else ...] = True
    used[given.table_rows] = is_known
    interaction = crossed_with(fitted, variable, {name: values.nunique()})
    formula = f"{fitted.formula.written_out} + {interaction}"
    changed = replace(
        analysis.specification,
        formula=formula,
        model=fitted.model,
        subset=used,
        grid=None,
        rule=DEFAULT_RULE,
    )
    # The fit gave its own warnings, and the table says what has no estimate.
    with silenced():
        larger = refitted(analysis, changed)
        if not changed.impute:
            check_represented(larger, analysis)
        larger = completed(larger, larger.plan.first)
    if not {variable, name} <= set(larger.formula.predictor_columns):
        raise DataError(
            "The saved model is damaged: its terms are not written as what they compute. "
            "Copy it again, or fit the model anew."
        )
    frame = larger.frame
    crossed, inference = fit_for_tests(larger, larger.plan.first)
    scenarios = Scenarios.of(
        crossed, frame, inference.variance, None, name, alpha, LATENT
    )
    others = set(meets_others(crossed.formula, variable))
    nominal = map(columns_in, crossed.formula.nominal)
    meet_by_threshold = any({variable, name} <= columns for columns in nominal)
    if trial.pairs[1:] or others != {name} or meet_by_threshold:
        tests = [_equal_effects(scenarios, variable, pair) for pair in trial.pairs]
    else:
        tests = [
            TermTests(inference, crossed.formula, frame).interaction([variable, name])
        ]
    return Subgroups(
        subgroup_effects(scenarios, trial),
        dict(zip(map(contrast_name, trial.pairs), tests, strict=True)),
        float(given.frequency[~is_known].sum()),
    )


def _check_known_throughout(
    name: str, is_known: Bools, frame: ModelFrame, variable: str
) -> None:
    """Refuse a column that an arm lacks, or that a rank lacks by more than chance.

    One that is measured only in survivors would leave the deaths out of every subgroup.
    """
    cells = pd.DataFrame({"known": is_known, "cases": frame.frequency})
    by_arm = cells.groupby(pd.factorize(frame.columns[variable])[0]).sum()
    by_rank = cells.groupby(frame.bounds.codes).sum()
    lacking = by_rank["cases"][by_rank["known"] == 0]
    chances = np.average(~is_known, weights=frame.frequency) ** lacking
    for what, is_lacked in (
        (variable, (by_arm["known"] == 0).any()),
        ("the response", (len(by_rank) * chances < _BEYOND_CHANCE).any()),
    ):
        if is_lacked:
            raise DataError(
                f"{name} is missing in every row with some level of {what}, so its subgroups "
                "cannot be compared as the whole trial is. Fill it in, or leave it out of within."
            )


def _equal_effects(scenarios: Scenarios, variable: str, pair: Pair) -> JointTest:
    """Run Wald's test that an arm's effects are equal as shown, under all interactions."""
    population = scenarios.population
    assert population.variance is not None
    difference = differences(population, variable, [pair])
    gaps = []
    for by_group in np.dstack([difference.value, difference.gradient]).swapaxes(0, 1):
        known = by_group[~np.isnan(by_group[:, 0])]
        gaps.append(known[1:] - known[:1])
    rows = np.concatenate(gaps)
    return all_zero(rows[:, 0], rows[:, 1:], population.variance)
