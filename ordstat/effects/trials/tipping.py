"""A treatment's effect as the missing outcomes of the treated are made worse."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.analysis.imputing import asked_shifts, chains_of
from ordstat.analysis.reimputing import on_chains
from ordstat.data.ranks.levels import positions_in
from ordstat.effects import contrasts
from ordstat.effects.latent import separate_ranks
from ordstat.effects.outcomes import Outcome
from ordstat.effects.scenarios import Scenarios, check_variable, scenarios_of
from ordstat.effects.trials.arms import read_trial
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import DataError, OptionError, UnsupportedError, shown
from ordstat.imputation.options import LARGEST_SHIFT
from ordstat.rows.incomplete import IncompleteFrame
from ordstat.system.arrays import Floats, Ints
from ordstat.system.options import Better, as_list, check_number
from ordstat.system.progress import with_progress

_STEPS, _N_STEPS = (0.1, 0.2, 0.25, 0.5, 1.0, 1.5), 8


class Tipping(NamedTuple):
    effects: pd.DataFrame
    """The contrasts with the control, at each ``delta``."""
    scenarios: Scenarios
    trial: Trial
    n_missing: Ints
    """By arm, the outcomes that were imputed."""
    control_shifts: Floats
    """The shifts that the fit itself gives the control's missing outcomes."""


def tipping(
    fit: FittedAnalysis,
    variable: str,
    deltas: Any,
    at: Any,
    better: Better,
    control: Any,
    alpha: float,
) -> Tipping:
    fitted, frame = fit.fitted, fit.observed.frame
    check_variable("variable", variable, fitted)
    if not isinstance(frame, IncompleteFrame):
        raise UnsupportedError(
            "A tipping point shifts the outcomes that the fit itself imputes. Fit the data with "
            f"their gaps, and pass impute=ordstat.Impute(20, by={shown(variable)})."
        )
    is_single = separate_ranks(fitted, [variable]) is None and not fitted.formula.scale
    outcome = Outcome("latent" if is_single else "mean")
    scenarios = scenarios_of(fit, at, None, alpha, outcome)
    trial, rows = read_trial(scenarios, variable, better, control), frame.everyone
    if variable in rows.incomplete:
        raise DataError(
            f"{variable} is missing in some rows, so it is unknown whose outcomes to shift. Fill "
            "it in, or drop those rows."
        )
    arms = positions_in(trial.arms, rows.table[variable])
    n_missing = np.bincount(
        arms[(rows.ranks < 0) & (arms >= 0)], minlength=len(trial.arms)
    )
    if not n_missing[1:].any():
        raise DataError(
            f"No {fitted.formula.response.label} is missing outside the control arm of {variable}, "
            "so there is nothing to make worse. To make the controls' better, fit with "
            f"impute=ordstat.Impute(20, by={shown(variable)}, delta={{{shown(trial.arms[0])}: 1}})."
        )

    def effects_in(each: FittedAnalysis) -> pd.DataFrame:
        own = contrasts.without(
            scenarios_of(each, at, None, alpha, outcome), [variable]
        )
        return contrasts.contrasts(own, [trial.comparisons], "none", better)

    own = effects_in(fit)
    if len(own) > len(trial.pairs):
        raise OptionError(
            "A tipping point is for one scenario. Give each column of at= one value."
        )
    if deltas is None:
        # A shift moves the effect by about its size times the share of outcomes that it moves.
        needed = (
            1.5 * abs(own["estimate"]).max() * (arms > 0).sum() / n_missing[1:].sum()
        )
        step = next((step for step in _STEPS if step * _N_STEPS >= needed), _STEPS[-1])
        deltas = 0 - trial.sign * (step * np.arange(_N_STEPS + 1)).round(2)
    deltas = _read_deltas(deltas)
    asked = asked_shifts(fit.observed)
    shifts = np.where(arms > 0, deltas[:, None], asked)
    by_delta = chains_of(fit.observed, fitted.candidate, shifts)
    frames = [
        effects_in(on_chains(fit, chains)).assign(delta=delta)
        for delta, chains in with_progress(
            zip(deltas, by_delta, strict=True), len(deltas), "Refitting"
        )
    ]
    effects = pd.concat(frames).sort_index(kind="stable").reset_index(drop=True)
    effects.insert(0, "delta", effects.pop("delta"))
    of_control = asked[(arms == 0) & (rows.ranks < 0)]
    return Tipping(effects, scenarios, trial, n_missing, np.unique(of_control))


def _read_deltas(given: Any) -> Floats:
    """Return the shifts in order, from the end that is nearer to none."""
    deltas = as_list(given)
    if not deltas:
        raise OptionError("deltas is empty. Give some shifts, such as [0, -1, -2].")
    for delta in deltas:
        check_number("deltas", delta, above=-LARGEST_SHIFT, below=LARGEST_SHIFT)
    ordered = np.unique(np.array(deltas, dtype=float))
    return ordered if abs(ordered[0]) <= abs(ordered[-1]) else ordered[::-1]


def at_least_shift(effects: pd.DataFrame) -> "pd.Series[Any]":
    """Return the row of one contrast whose shift is nearest to none."""
    return effects.iloc[int(effects["delta"].abs().argmin())]


def tipping_delta(effects: pd.DataFrame) -> float:
    """Interpolate the least shift at which one contrast's interval comes to include no effect.

    It is NaN if the interval does so at the least shift shown, and infinite if it never does.
    """
    start = at_least_shift(effects)
    nearer = effects["conf_low"] if start["estimate"] > 0 else -effects["conf_high"]
    ends, deltas = nearer.to_numpy(), effects["delta"].to_numpy()
    if not ends[deltas == start["delta"]][0] > 0:
        return np.nan
    before = np.flatnonzero((ends[:-1] > 0) != (ends[1:] > 0))
    shares = ends[before] / (ends[before] - ends[before + 1])
    crossings = deltas[before] + shares * np.diff(deltas)[before]
    return float(min(crossings, key=abs, default=np.inf))
