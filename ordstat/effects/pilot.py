"""Making up a study of any size from a pilot: its units drawn anew, and their ranks simulated."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordstat.analysis.fitted_analysis import FittedAnalysis
from ordstat.effects.draws import correlation_within, drawn_paths, draws
from ordstat.effects.paths import steps_from_baseline
from ordstat.errors import DataError, UnsupportedError, option
from ordstat.formula.design import Steps
from ordstat.formula.groups import copies_apart, example_rows, lies_within
from ordstat.models.fitted_model import FittedModel
from ordstat.rows.rows import Rows, Weights
from ordstat.rows.transitions.frame import TransitionFrame
from ordstat.system.arrays import Floats, Ints, runs
from ordstat.system.limits import check_memory

_FEW_MISSED = 0.05  # of the rows


@dataclass(frozen=True)
class Units:
    """The pilot's independent units, of which a study has more or fewer."""

    name: str
    """The column that names them. It is empty if each is a row."""
    counts: Floats
    strata: Ints
    """Units with the same values of the tested term share one."""

    def drawn(self, n: int, rng: np.random.Generator) -> Ints:
        """Sample systematically, so that the arms keep their shares and units repeat evenly."""
        order = np.lexsort((rng.random(len(self.strata)), self.strata))
        ends = self.counts[order].cumsum()
        points = (np.arange(n) + rng.random()) * ends[-1] / n
        return np.asarray(order[ends.searchsorted(points)])


@dataclass(frozen=True)
class Pilot:
    """A fit to rows that are independent, clustered or in groups."""

    truth: FittedModel
    units: Units
    rows: Rows
    """Sorted by unit."""
    sizes: Ints
    correlation: float | None = None
    kept: tuple[str, ...] = ()
    """The groupings of random terms that have as many groups as in the pilot."""

    @property
    def rows_a_unit(self) -> float:
        return float(np.average(self.sizes, weights=self.units.counts))

    def study(self, n: int, rng: np.random.Generator) -> Rows:
        chosen = self.units.drawn(n, rng)
        places = runs((self.sizes.cumsum() - self.sizes)[chosen], self.sizes[chosen])
        rows = self.rows.taken(places, np.ones(len(places)))
        design, number = rows.design, np.repeat(np.arange(n), self.sizes[chosen])
        if design.random:
            design = replace(
                design, random=copies_apart(design.random, number, chosen[number])
            )
        clusters = None if self.correlation is None else number
        ranks = next(draws(self.truth, design, clusters, self.correlation or 0.0, rng))
        return Rows.of(
            design, ranks, replace(rows.weighting, cluster=clusters), rows.labels
        )


@dataclass(frozen=True)
class PilotOfPaths:
    """A fit to transitions. Subjects drop out and miss visits at random, as often as there."""

    truth: FittedModel
    units: Units
    steps: Steps
    proba: Floats
    sampling: Floats | None
    dropout: float
    """The chance of leaving at each step."""
    missed: float
    rows_a_unit: float

    def study(self, n: int, rng: np.random.Generator) -> Rows:
        chosen, steps = self.units.drawn(n, rng), self.steps
        paths = drawn_paths(steps, self.proba, chosen, rng)
        is_moving, n_times = np.isin(paths, steps.states), paths.shape[1] - 1
        leaves, misses = rng.random((2, n, n_times))
        is_seen = is_moving[:, :-1] & np.logical_and.accumulate(
            leaves >= self.dropout, axis=1
        )
        is_seen &= (misses >= self.missed) | ~is_moving[:, 1:]
        subjects, times = np.nonzero(is_seen)
        lasts = np.where(np.diff(subjects, prepend=-1) == 0, np.roll(times, 1) + 1, 0)
        starts, counts = paths[subjects, lasts], times + 1 - lasts
        firsts, width = chosen[subjects] * n_times, len(steps.states)
        design = steps.design.take(
            (firsts + times) * width + steps.states.searchsorted(starts)
        )
        if (is_far := counts > 1).any():
            hidden = steps.design.take(
                runs((firsts + lasts)[is_far] * width, counts[is_far] * width)
            )
            design = replace(
                design, steps=Steps(hidden, counts * is_far, starts, steps.states)
            )
        sampling = None if self.sampling is None else self.sampling[chosen[subjects]]
        weighting = Weights(np.ones(len(subjects)), sampling, subjects)
        return Rows.of(
            design, paths[subjects, times + 1], weighting, self.truth.levels.labels
        )


def pilot_of(
    fit: FittedAnalysis, truth: FittedModel, columns: list[str]
) -> Pilot | PilotOfPaths:
    """`columns` are those of the term to be tested."""
    (analysis, rows), frame = fit.training_in_memory, fit.frame
    if isinstance(frame, TransitionFrame):
        return _of_paths(fit, frame, truth, columns)
    values = _codes_of(frame.observed_columns[columns])
    name = analysis.cluster if isinstance(analysis.cluster, str) else "cluster"
    codes, correlation = rows.weighting.cluster, None
    if codes is not None:
        correlation = correlation_within(fit.fitted, rows)
    elif rows.design.random:
        # A term that is constant within some groups rests on the fewest such.
        by_size = sorted(rows.design.random, key=lambda each: len(each.grouping.levels))
        grouping = next(
            (g for g in by_size if lies_within(g.codes, values)), by_size[-1]
        )
        name, codes = grouping.grouping.name, grouping.codes
    if codes is None:
        units = Units("", rows.weighting.frequency, values)
        return Pilot(truth, units, rows, np.ones(rows.n_rows, dtype=np.intp))
    order = np.argsort(codes, kind="stable")
    order = np.repeat(order, whole_counts(rows.weighting.frequency)[order])
    sizes = np.bincount(codes[order])
    units = Units(name, np.ones(len(sizes)), values[example_rows(codes)])
    kept = tuple(
        g.grouping.name for g in rows.design.random if not lies_within(g.codes, codes)
    )
    return Pilot(truth, units, rows.taken(order), sizes, correlation, kept)


def whole_counts(frequency: Floats) -> Ints:
    """Return frequencies as numbers of cases, each of which draws a rank of its own."""
    if not np.allclose(frequency, frequency.round()):
        raise DataError(
            "Each case draws a rank of its own, so the frequencies must be whole numbers. Round "
            "them, or pass them as " + option("sampling_weights") + "."
        )
    check_memory(
        int(frequency.sum()), 4, "The table of cases", "Use smaller frequencies."
    )
    return frequency.round().astype(np.intp)


def check_subjects_are_independent(fit: FittedAnalysis) -> None:
    transitions, cluster = fit.specification.transitions, fit.specification.cluster
    assert transitions
    if not (isinstance(cluster, str) and cluster == transitions.subject):
        raise UnsupportedError(
            "Simulated subjects are independent, but this fit has wider clusters. To simulate "
            "without those, use update(cluster=None)."
        )


def _of_paths(
    fit: FittedAnalysis, frame: TransitionFrame, truth: FittedModel, columns: list[str]
) -> PilotOfPaths:
    check_subjects_are_independent(fit)
    schedule, patients = frame.schedule, frame.patients()
    steps = steps_from_baseline(truth, patients.observed_columns)
    passed = schedule.counts(frame.last_times, frame.times) > 1
    if schedule.has_gap_term and passed.mean() > _FEW_MISSED:
        raise UnsupportedError(
            f"{passed.mean():.0%} of the pilot's rows follow missed visits, which cannot be "
            f"simulated with a term for the gap. Write factor({schedule.time}) in its place."
        )
    counts = np.ones(patients.n_rows)
    own = patients.observed_columns[
        [n for n in columns if n not in schedule.moving_columns]
    ]
    units = Units(schedule.transitions.subject, counts, _codes_of(own))
    return PilotOfPaths(
        truth,
        units,
        steps,
        truth.posteriors(steps.design),
        patients.weighting.sampling,
        *_losses(frame),
        frame.n_rows / frame.n_subjects,
    )


def _losses(frame: TransitionFrame) -> tuple[float, float]:
    """Return the chances of dropping out and of missing a visit, at each step."""
    ends = pd.Series(frame.times).groupby(frame.subjects).idxmax().to_numpy()
    ends_alive = ends[~np.isin(frame.ranks[ends], frame.schedule.absorbing)]
    n_steps = frame.n_steps.sum()
    missed = frame.n_missed / max(n_steps - len(ends), frame.n_missed + 1)
    # Some of those who end early have only missed their last visits.
    n_early = (frame.times[ends_alive] < frame.schedule.times[-1]).sum()
    n_left = max(n_early - missed * len(ends_alive), 0) / (1 - missed)
    n_left += frame.n_unfollowed
    return float(n_left / (n_left + n_steps)), float(missed)


def _codes_of(columns: pd.DataFrame) -> Ints:
    if columns.columns.empty:
        return np.zeros(len(columns), dtype=np.intp)
    return (
        columns.groupby(list(columns), dropna=False, observed=True).ngroup().to_numpy()
    )
