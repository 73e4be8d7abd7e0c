"""Plain chained equations: each incomplete column in turn, given all the others."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.random import Generator

from ordstat.data.frames import with_values_from
from ordstat.data.ranks.bounds import drawn_ranks
from ordstat.formula.groups import example_rows
from ordstat.imputation.columns import ChainColumn
from ordstat.imputation.draws import Given, by_cumulative, by_multinomial, matched
from ordstat.imputation.group_effects import Groups
from ordstat.imputation.posterior import Mode
from ordstat.imputation.regressors import Regressors
from ordstat.imputation.ties import Ties
from ordstat.system.arrays import Floats, Ints
from ordstat.system.threads import one_blas_thread

_LEAST_KEPT = 0.3  # of a column's observed rows


@dataclass(frozen=True)
class Chain:
    donors: dict[str, Ints]
    """For each gap in a column, the observed row whose value it takes in the end."""
    trace: dict[str, Floats]
    """The mean and the standard deviation of a column's imputed values, by iteration."""

    @classmethod
    def of(
        cls, columns: Iterable[ChainColumn], rounds: Sequence[dict[str, Ints]]
    ) -> "Chain":
        """`rounds` has the donors after each iteration. In the trace, levels count from 1."""
        trace = {}
        for column in columns:
            donors = np.array([each[column.name] for each in rounds])
            values = column.values[donors] + (column.kind != "number")
            trace[column.name] = np.column_stack(
                [values.mean(axis=1), values.std(axis=1)]
            )
        return cls(rounds[-1], trace)


@dataclass(frozen=True, eq=False)
class Step:
    """One equation, which is fitted to observed rows and fills some of a column's gaps."""

    column: ChainColumn
    span: slice
    """The column's own regressors."""
    used: Ints
    known: Ints
    gaps: Ints
    units: Groups | None = None
    """The groups, if the value belongs to a whole group."""

    def run(
        self, x: Floats, modes: dict[int, Mode | None], key: int, rng: Generator
    ) -> Ints:
        """Fill the gaps in the regressors `x`, and return the donors.

        Under its `key`, `modes` keeps the equation's start for the next round.
        """
        known, given = self.known, Given(x[self.used], self.known, self.gaps)
        places = np.arange(len(self.gaps))
        if units := self.units:
            fitted, firsts = np.unique(units.codes[known], return_index=True)
            wanted, places = np.unique(units.codes[self.gaps], return_inverse=True)
            known, given = known[firsts], Given(units.means(given.x), fitted, wanted)
        chosen, modes[key] = _draw(self.column, known, given, modes.get(key), rng)
        donors = known[chosen][places]
        x[self.span, self.gaps] = x[self.span][:, donors]
        return np.asarray(donors)


def plain_steps(columns: Sequence[ChainColumn], regressors: Regressors) -> list[Step]:
    """Plan a round. Where columns are tied, those with more gaps follow the others."""
    ties, places = Ties.of(columns, regressors), range(len(columns))
    order = sorted(places, key=lambda place: columns[place].is_missing.sum())
    if not ties.followers(order):
        order = list(places)
    return list(steps_for(order, columns, regressors, ties, places))


def steps_for(
    order: Sequence[int],
    columns: Sequence[ChainColumn],
    regressors: Regressors,
    ties: Ties,
    among: Collection[int],
) -> Iterator[Step]:
    """Yield the equations of the columns in `order`, with regressors from those `among`."""
    followers = ties.followers(order)
    cases = {
        place: ties.cases(
            place, [each for each in order[number + 1 :] if each in followers]
        )
        for number, place in enumerate(order)
        if columns[place].is_missing.any()
    }
    omitted = {
        each
        for its_cases in cases.values()
        for case in its_cases
        for each in case.omitted
    }
    for number, place in enumerate(order):
        if place not in cases:
            continue
        column, chosen = (
            columns[place],
            regressors.chosen_for(place, columns[place].is_missing, among),
        )
        is_tied = place in omitted or any(case.omitted for case in cases[place])
        for case in cases[place]:
            is_known = ~column.is_missing
            # Until its turn comes, a later follower is out of step with what it follows.
            waiting = omitted.intersection(order[number + 1 :]).difference(case.omitted)
            is_sound = is_known & ~ties.is_missing[sorted(waiting)].any(axis=0)
            if is_tied and is_sound.sum() >= _LEAST_KEPT * is_known.sum():
                is_known = is_sound
            used = chosen & ~np.isin(regressors.owners, case.omitted)
            rows = np.flatnonzero(is_known), np.flatnonzero(case.rows)
            yield Step(column, regressors.span(place), np.flatnonzero(used), *rows)


def run_chain(
    steps: Sequence[Step],
    regressors: Regressors,
    iterations: int,
    seed: np.random.SeedSequence,
) -> Chain:
    rng = np.random.default_rng(seed)
    x = regressors.filled_at_random(rng)
    columns = {step.column.name: step.column for step in steps}
    sources = {name: np.arange(x.shape[1]) for name in columns}
    rounds: list[dict[str, Ints]] = []
    modes: dict[int, Mode | None] = {}
    with one_blas_thread():
        for _ in range(iterations):
            for key, step in enumerate(steps):
                sources[step.column.name][step.gaps] = step.run(x, modes, key, rng)
            rounds.append(
                {name: sources[name][c.is_missing] for name, c in columns.items()}
            )
    return Chain.of(columns.values(), rounds)


def filled_table(
    table: pd.DataFrame, rows: Ints, columns: Iterable[ChainColumn], chain: Chain
) -> pd.DataFrame:
    """Fill these columns of a table, of which `rows` took part in the chain."""
    sources = {}
    for column in columns:
        sources[column.name] = np.arange(len(table))
        sources[column.name][rows[column.is_missing]] = rows[chain.donors[column.name]]
    return with_values_from(table, sources)


def _draw(
    column: ChainColumn, rows: Ints, given: Given, last: Mode | None, rng: Generator
) -> tuple[Ints, Mode | None]:
    """Draw a donor for each gap, as its place among the known `rows`."""
    values = column.values[rows]
    if not (np.ptp(values) and len(given.x)):
        chances = rng.dirichlet(np.ones(len(values)))
        return rng.choice(len(values), len(given.gaps), p=chances), None
    if column.kind == "number":
        return matched(given, values, last, rng)
    places = values.astype(np.intp)
    codes = (np.cumsum(np.bincount(places) > 0) - 1)[places]
    # With two levels the models are the same, and the cumulative one is quicker.
    is_ordered = column.kind == "ordered" or codes.max() == 1
    proba, mode = (by_cumulative if is_ordered else by_multinomial)(
        given, codes, last, rng
    )
    drawn = drawn_ranks(proba, rng.random(len(proba)))
    return np.asarray(example_rows(codes)[drawn]), mode
