"""Each state's probability over time, the time spent in it, and what was observed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.data.ranks.levels import positions_in
from ordstat.effects.comparisons import Pair
from ordstat.effects.contrasts import without
from ordstat.effects.differentiated import Differentiated
from ordstat.effects.margins import Population
from ordstat.effects.outcomes import RANK
from ordstat.effects.paths import Paths
from ordstat.effects.probability_intervals import COLUMNS, with_intervals
from ordstat.effects.scenarios import Scenarios, column_for
from ordstat.effects.trials.freed import (
    changes_to,
    has_no_shape,
    has_stalled,
    n_without_errors,
    refusal_to_free,
    with_arm_freed,
)
from ordstat.effects.trials.treatment import Trial
from ordstat.errors import OptionError, UnsupportedError, listed, option, shown
from ordstat.inference.variance.two_logits import by_logits
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.rows.transitions.schedule import places_among
from ordstat.system.arrays import Floats
from ordstat.system.options import as_list

_FALSE_ALARMS = 0.01


def paths_in(scenarios: Scenarios) -> Paths:
    assert isinstance(scenarios.population, Paths)
    return scenarios.population


def unclaimed(name: str, scenarios: Scenarios) -> str:
    """Name a column of results. A variable that is called the same keeps its name."""
    return f"{name}_" if name in scenarios.keys else name


def occupancy_frame(scenarios: Scenarios, frame: TransitionFrame) -> pd.DataFrame:
    """Tabulate by scenario, group and rank. If only the time is set, add what was observed."""
    paths, ranks = paths_in(scenarios), RANK.groups(scenarios.population.fitted)
    settings, each = zip(*scenarios.each(), strict=True)
    parts = [population.distribution(cumulative=False) for population in each]
    together = Differentiated(
        np.concatenate([part.value for part in parts]),
        np.concatenate([part.gradient for part in parts]),
    )
    numbers = with_intervals(together, paths.variance, scenarios.alpha, "rank")
    if len(scenarios.at) == 1 and (observed := _observed(paths, frame)) is not None:
        times = np.array(scenarios.at[paths.schedule.time], dtype=float)
        for name, values in zip(("observed", "n_observed"), observed, strict=True):
            numbers[unclaimed(name, scenarios)] = values[
                places_among(times, paths.times)
            ].ravel()
    size = len(parts[0].value.ravel())
    # One scenario's rows serve as the pattern of all.
    first = {name: values[:size] for name, values in numbers.items()}
    pattern = scenarios.frame(settings[0], first, ranks)
    table = pattern.take(np.tile(np.arange(size), len(settings)))
    for name in scenarios.at:
        table[column_for(name)] = pd.Series(
            [each[name] for each in settings]
        ).array.repeat(size)
    return scenarios.joined([table.assign(**numbers)])


def _observed(paths: Paths, frame: TransitionFrame) -> tuple[Floats, Floats] | None:
    """Estimate the shares without a model (Aalen and Johansen 1978), by time, group and rank.

    With no dropout or missed visit, they are the plain shares. Whoever missed a visit was not
    absorbed then, and is taken to have moved as the others did who were not. Also return
    how many subjects' states are known.
    """
    schedule, times, n_ranks = paths.schedule, paths.times, len(frame.levels)
    if not np.array_equal(times, schedule.times):
        return None
    first, weights = frame.starts_at_baseline, frame.weighting.total
    group_of = np.full(frame.subjects.max() + 1, -1)
    group_of[frame.subjects[first]] = paths.groups[: first.sum()]
    steps = places_among(frame.last_times, np.append(schedule.origin, times[:-1]))
    is_seen = places_among(frame.times, times) == steps
    cells = (
        steps,
        group_of[frame.subjects],
        frame.last_ranks,
        np.where(is_seen, frame.ranks, -1),
    )
    is_used = (cells[0] >= 0) & (cells[1] >= 0)
    counts = np.zeros((len(times), paths.groups.max() + 1, n_ranks, n_ranks + 1))
    np.add.at(counts, tuple(each[is_used] for each in cells), weights[is_used])
    counts, missed = counts[..., :-1], counts[..., -1:]
    moved = np.where(np.isin(np.arange(n_ranks), schedule.absorbing), 0, counts)
    totals, stay = moved.sum(axis=3, keepdims=True), np.eye(n_ranks)
    counts = counts + missed * np.where(
        totals > 0, moved / totals.clip(min=1e-300), stay
    )
    totals = counts.sum(axis=3, keepdims=True)
    moves = np.where(totals > 0, counts / totals.clip(min=1e-300), stay)
    shares = np.zeros(moves.shape[1:3])
    starts = schedule.ranks_in(paths.observed, schedule.previous)
    np.add.at(shares, (paths.groups, starts), paths.shares)
    course = []
    for step in moves:
        course.append(shares := np.einsum("ga,gab->gb", shares, step))
    places = places_among(frame.times, times)
    is_known = (places >= 0) & (group_of[frame.subjects] >= 0)
    seen = np.zeros((*moves.shape[:2], 2))
    is_absorbed = np.isin(frame.ranks, schedule.absorbing).astype(np.intp)
    entries = places, group_of[frame.subjects], is_absorbed
    np.add.at(seen, tuple(each[is_known] for each in entries), 1)
    sizes = seen[..., :1] + seen[..., 1:].cumsum(axis=0)
    shares = np.where(seen.any(axis=2, keepdims=True), course, np.nan)[
        ..., paths.fitted.positions
    ]
    return shares, np.broadcast_to(sizes, shares.shape)


def read_states(fitted: FittedModel, given: Any) -> dict[Any, Floats]:
    """Return ones and zeros over the model's ranks, for each state or named set of states."""
    present = fitted.present_labels
    if given is None:
        return dict(zip(present, np.eye(len(present)), strict=True))
    sets = given if isinstance(given, Mapping) else {None: given}
    members = {}
    for name, states in sets.items() or [(None, [])]:
        labels = pd.Series(
            list(map(fitted.levels.label_of, as_list(states))), dtype=object
        )
        places = positions_in(present, labels, any_case=True)
        if not 0 < len(set(places)) < len(present) or (places < 0).any():
            raise OptionError(
                option("states")
                + f" must list some, but not all, of {listed(map(shown, present), most=12)}, "
                f"not {shown(states)}. For several sets, pass a dict of lists."
            )
        ranks = tuple(present[place] for place in np.unique(places))
        key = name if name is not None else ranks if ranks[1:] else ranks[0]
        members[key] = np.isin(np.arange(len(present)), places).astype(float)
    return members


class TimeInStates(NamedTuple):
    """One arm against the control, in one scenario."""

    pair: Pair
    frame: pd.DataFrame
    """It has a row for each group and state."""


def time_in_states(
    scenarios: Scenarios, trial: Trial, states: Mapping[Any, Floats]
) -> list[TimeInStates]:
    paths, members = paths_in(scenarios), np.array(list(states.values()))
    names = pd.Index(list(states), tupleize_cols=False).array
    lengths, variance = (
        np.diff(paths.times, prepend=paths.schedule.origin),
        paths.variance,
    )
    comparisons = []
    for values, _ in scenarios.each():
        (last,) = places_among(
            np.array([values[paths.schedule.time]], float), paths.times
        )
        by_arm = {}
        for arm in trial.arms:
            course = replace(paths, fixed={**values, trial.variable: arm}).course()
            value, gradient = (
                np.tensordot(lengths[: last + 1], each[: last + 1], 1)
                for each in (course.value, course.gradient)
            )
            by_arm[arm] = Differentiated(value @ members.T, members @ gradient)
        for pair in trial.pairs:
            control, treated = (by_arm[arm] for arm in pair)
            total = float(lengths[: last + 1].sum())
            numbers = _compared(control, treated, total, paths, scenarios.alpha)
            for name, own in (("control", control), ("treated", treated)):
                numbers[unclaimed(name, scenarios)] = own.value.ravel()
                numbers[f"{name}_std_error"] = own.tested(
                    variance, scenarios.alpha
                ).std_error
            comparisons.append(
                TimeInStates(pair, scenarios.frame(values, numbers, names))
            )
    return comparisons


def _compared(
    control: Differentiated,
    treated: Differentiated,
    total: float,
    paths: Paths,
    alpha: float,
) -> dict[str, Floats]:
    """Test the differences of mean times, as shares of the `total` time."""
    shares = np.array([control.value.ravel(), treated.value.ravel()]) / total
    gradients = np.array([control.gradient, treated.gradient]) / total
    gradients = gradients.reshape(*shares.shape, gradients.shape[-1])
    change = Differentiated(shares[1] - shares[0], gradients[1] - gradients[0])
    test = change.tested(paths.variance, alpha, is_curved=paths.is_curved)
    if variance := paths.variance:
        spread = (shares * (1 - shares))[..., None]
        first, second = gradients / np.where(spread > 0, spread, 1)
        errors, df = zip(
            *(
                variance.tested(g, paths.is_curved)
                for g in (first, second, second - first)
            ),
            strict=True,
        )
        test = by_logits(test, shares, np.array(errors), df[-1], alpha)
    columns = test.columns()
    return columns | {name: total * columns[name] for name in COLUMNS}


def freed_scenarios(
    fit: FittedAnalysis, scenarios: Scenarios, trial: Trial
) -> Scenarios | None:
    """Return the scenarios with the arm's effect free at each threshold, if it is not yet.

    Few move to a state such as death, so the fit takes the effect there from the other states.
    """
    own = paths_in(scenarios)
    if has_no_shape(fit.fitted) or refusal_to_free(fit, "") or not trial.pairs:
        return None
    freed = with_arm_freed(replace(own, doubts=[]), fit, trial.variable)
    if freed.fitted is own.fitted or has_stalled(freed.fitted):
        return None
    # If an arm lacks a state, the freed model takes that for certain.
    if not n_without_errors(freed):
        _check_not_contradicted(scenarios, freed, trial)
    return replace(scenarios, population=freed)


def _check_not_contradicted(
    scenarios: Scenarios, freed: Population, trial: Trial
) -> None:
    own, time = scenarios.population, paths_in(scenarios).schedule.time
    states = read_states(own.fitted, None)
    at = without(scenarios, [trial.variable]).at | {time: [max(scenarios.at[time])]}
    alpha = _FALSE_ALARMS / len(states) / len(trial.pairs)

    def times_under(population: Population) -> pd.DataFrame:
        at_the_end = replace(scenarios, population=population, at=at, alpha=alpha)
        return pd.concat(
            each.frame for each in time_in_states(at_the_end, trial, states)
        )

    shared, free = times_under(own), times_under(freed)
    estimates = shared["estimate"].to_numpy()
    gaps = np.fmax(free["conf_low"] - estimates, estimates - free["conf_high"])
    if (gaps > 0).any():
        wrong, right = (each.iloc[np.nanargmax(gaps)] for each in (shared, free))
        raise UnsupportedError(
            f"The data contradict the shape that this model gives the effect of "
            f"{trial.variable}. It has the arms differ by {wrong['estimate']:.2g} in their "
            f"time in the state {shown(wrong['group'])}, but with an effect at each "
            f"threshold they differ by {right['estimate']:.2g}. Use that model:\n"
            f"    fit = fit.update({changes_to(freed.fitted, own.fitted)})"
        )


def spanning(own: pd.DataFrame, freed: pd.DataFrame) -> pd.DataFrame:
    """Widen each interval to take in the freed model's, and keep the weaker of the two tests."""
    frame = own.assign(
        conf_low=own["conf_low"].clip(upper=freed["conf_low"]),
        conf_high=own["conf_high"].clip(lower=freed["conf_high"]),
    )
    if "p_value" in frame:
        of_test = frame.columns.intersection(["statistic", "p_value", "df"])
        is_weaker = freed["p_value"] > own["p_value"]
        frame.loc[is_weaker, of_test] = freed[is_weaker].reindex(columns=of_test)
    return frame
