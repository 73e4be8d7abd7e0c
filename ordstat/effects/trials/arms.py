"""A trial's arms: which is the control, and how many patients each has."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.data.ranks.levels import positions_in
from ordstat.data.ranks.scales import could_be_sorted
from ordstat.effects.comparisons import arms_of
from ordstat.effects.margins import Population
from ordstat.effects.paths import Paths
from ordstat.effects.scenarios import Scenarios
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import OptionError, UnsupportedError, listed, option, shown
from ordstat.formula.groups import lies_within
from ordstat.notes import Wording
from ordstat.rows.transitions.visits import lagged_response
from ordstat.system.arrays import Floats
from ordstat.system.options import BETTER, Better, check_choice

_CONTROL = re.compile(
    r"(?i)(\w\W+|\d+\W+)?(controls?|placebo|pbo|sham|vehicle|usual care|treatment as usual"
    r"|standard (of )?(care|treatment|therapy)|soc|wait(ing)?.?list|no treatment|untreated)"
    r"( (group|arm|tablets?|capsules?|injection|control))?( ?\(.*\))?"
)


class Patients(NamedTuple):
    """How many patients were analysed."""

    observations: Floats
    """The observations in each arm."""
    unit: str = ""
    """The column that names the clusters or groups, if there are any."""
    n_units: int = 0
    units_by_arm: Floats | None = None
    """The units in each arm, if each unit lies in one."""


def read_trial(
    scenarios: Scenarios, variable: str, better: Better, control: Any
) -> Trial:
    check_choice("better", better, BETTER)
    arms = arms_of(scenarios, variable)
    if control is None:
        control = _usual_control(scenarios, variable, arms)
    elif not (pd.api.types.is_scalar(control) and control in arms):
        raise OptionError(
            f"control must be a level of {variable}: "
            f"{listed(map(shown, arms), most=12, last='or')}, not {shown(control)}."
        )
    return Trial(variable, sorted(arms, key=lambda arm: bool(arm != control)), better)


def _usual_control(scenarios: Scenarios, variable: str, arms: list[Any]) -> Any:
    """Return the reference level, unless only the alphabet put it before a control."""
    node, _ = scenarios.population.as_factor(variable) or (None, None)
    is_chosen = variable in scenarios.at or (node is not None and node.has_settings)
    texts = [arm for arm in arms if isinstance(arm, str)]
    named = [arm for arm in texts if _CONTROL.fullmatch(arm.replace("_", " ").strip())]
    if is_chosen or not named or arms[0] in named or not could_be_sorted(texts):
        return arms[0]
    if named[1:]:
        raise OptionError(
            f"{variable} has {listed(map(shown, named))}, and either could be the "
            "control. Name it, as in " + option("control", named[0]) + "."
        )
    return named[0]


def count_subjects(paths: Paths, trial: Trial) -> Patients:
    return Patients(trial.counts(paths).sum(axis=0))


def check_not_transitions(analysis: Analysis) -> None:
    """Refuse a model that has each row's last rank as a predictor, and has not said so."""
    frame, formula = analysis.frame, analysis.formula
    if analysis.survey or not frame.bounds.are_exact:
        return
    units = {g.grouping.name: g.codes for g in frame.design(formula)[1].random}
    if (codes := analysis.cluster_codes()) is not None:
        units[analysis.cluster if isinstance(analysis.cluster, str) else "..."] = codes
    predictors = {name: frame.columns[name] for name in formula.predictor_columns}
    for subject, codes in units.items():
        if name := lagged_response(predictors, frame.levels, frame.ranks, codes):
            raise UnsupportedError(
                f"{name} is each row's last rank of {formula.response.label}, so the model "
                "describes one step, and these would not be the effects on the state at any "
                "time. Name the time and any state that nobody leaves, and fit again with\n    "
                + Wording(
                    f"transitions=ordstat.Transitions({shown(subject)}, time, "
                    f"previous={shown(name)}, absorbing=...)",
                    f"--subject {subject} --time ... --previous {name} --absorbing ...",
                )
            )


def count_patients(
    analysis: Analysis, population: Population, trial: Trial
) -> Patients:
    """Count the smallest declared units, which with repeated measures are the patients."""
    observations = trial.counts(population).sum(axis=0)
    design = analysis.frame.design(population.fitted.formula)[1]
    units = {group.grouping.name: group.codes for group in design.random}
    if not analysis.survey and (codes := analysis.cluster_codes()) is not None:
        name = analysis.cluster if isinstance(analysis.cluster, str) else "cluster"
        units[name] = codes
    if not units:
        return Patients(observations)
    arms = positions_in(trial.arms, population.observed[trial.variable])
    name = max(
        units, key=lambda name: (lies_within(units[name], arms), units[name].max())
    )
    codes, places = units[name], range(len(trial.arms))
    by_arm = np.array([len(np.unique(codes[arms == place])) for place in places])
    total = len(np.unique(codes[arms >= 0]))
    return Patients(
        observations, name, total, by_arm if by_arm.sum() == total else None
    )
