"""Planning a round of compatible equations: which there are, and what each is given."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordstat.errors import DataError, listed, option
from ordstat.formula.groups import example_rows, lies_within
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Step, steps_for
from ordstat.imputation.columns import ChainColumn, as_numbers, check_size, why_unusable
from ordstat.imputation.derived import follows_from
from ordstat.imputation.group_effects import Groups
from ordstat.imputation.regressors import Regressors
from ordstat.imputation.terms import Terms
from ordstat.imputation.ties import Ties
from ordstat.rows.incomplete import ADDED, IncompleteRows
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_RANKS_AS_LEVELS = 12
_LOCKED_BELOW = 0.03  # the share of its variance in which a value can move
_NOTABLE_SHARE = 0.02  # of the rows
_PATTERNS_CHECKED = 10


@dataclass(frozen=True, eq=False)
class PredictorStep:
    """Some gaps of a predictor, which share an own model."""

    column: ChainColumn
    span: slice
    """The column's own regressors."""
    used: Ints
    further: Ints
    """The model's terms that its own model takes too."""
    gaps: Ints
    every_grouping: tuple[Groups, ...]
    level: int | None
    """The grouping to whose groups the value belongs, if any."""

    @cached_property
    def units(self) -> Groups | None:
        return None if self.level is None else self.every_grouping[self.level]

    @cached_property
    def examples(self) -> Ints:
        """A row of each unit."""
        if self.units is None:
            return np.arange(len(self.column.values))
        return example_rows(self.units.codes)

    @cached_property
    def gap_units(self) -> tuple[Ints, Ints]:
        """The units that have gaps, and each gap's place among them."""
        codes = self.gaps if self.units is None else self.units.codes[self.gaps]
        return np.unique(codes, return_inverse=True)

    @cached_property
    def groupings(self) -> tuple[Groups, ...]:
        """Those that have a random intercept in its own model."""
        units = self.units
        return tuple(
            Groups(each.codes[self.examples])
            for each in self.every_grouping
            if units is None
            or (
                lies_within(units.codes, each.codes)
                and len(each.counts) < len(units.counts)
            )
        )

    @cached_property
    def unobserved_groups(self) -> dict[int, Ints]:
        """By grouping, the gaps in groups of several rows that have nothing else."""
        by_grouping = {}
        for place, groups in enumerate(self.groupings if self.units is None else ()):
            codes = groups.codes[self.gaps]
            is_all = np.bincount(codes, minlength=len(groups.counts)) == groups.counts
            if len(rows := self.gaps[(is_all & (groups.counts > 1))[codes]]):
                by_grouping[place] = rows
        return by_grouping

    def regressors(
        self, x: Floats, terms: Floats, owed: Floats | None = None
    ) -> Floats:
        """Return those of its own model, with one column a unit."""
        plain = x[self.used] if owed is None else x[self.used] - owed[self.used]
        both = np.concatenate([plain, terms[self.further]])
        return both if self.units is None else self.units.means(both)


class OutcomeStep(NamedTuple):
    gaps: Ints
    used: Ints
    """The regressors of the auxiliary columns."""


@dataclass(frozen=True)
class Round:
    terms: Terms
    ranks: Ints
    """From 0 with none absent in the whole sample, or -1 for a missing outcome."""
    columns: Sequence[ChainColumn]
    """The predictors, the outcome, and then the auxiliary columns."""
    outcome: int
    """The outcome's place among them."""
    regressors: Regressors
    predictor_steps: Sequence[PredictorStep]
    outcome_steps: Sequence[OutcomeStep]
    auxiliary_steps: Sequence[Step]
    inertia: float
    """About how much of a round's imputed values the next round keeps."""

    @property
    def has_auxiliaries(self) -> bool:
        return len(self.columns) > self.outcome + 1

    @cached_property
    def examples_of_ranks(self) -> Ints:
        """For each rank, an observed row that has it, or else one that has the nearest."""
        observed = np.flatnonzero(self.ranks >= 0)
        present, firsts = np.unique(self.ranks[observed], return_index=True)
        every = np.arange(self.terms.layout.n_cuts + 1)
        return np.asarray(
            observed[firsts[abs(every[:, None] - present).argmin(axis=1)]]
        )


def group_levels(
    rows: IncompleteRows, groupings: Sequence[Ints]
) -> Iterator[tuple[str, int, Ints]]:
    """Yield the columns with gaps whose values belong to whole groups, with the widest grouping.

    The last item is each row's source: an observed row of its group, or -1 if there is none.
    """
    for name, is_gap in rows.gaps.items():
        values, known = pd.factorize(rows.table[name])[0], np.flatnonzero(~is_gap)
        for level in np.argsort([codes.max() for codes in groupings], kind="stable"):
            codes = groupings[level]
            sources = np.full(codes.max() + 1, -1)
            sources[codes[known]] = known
            sources = sources[codes]
            if (values[known] == values[sources[known]]).all():
                yield name, int(level), np.where(is_gap, sources, np.arange(len(codes)))
                break


def planned(rows: IncompleteRows, terms: Terms, levels: Mapping[str, int]) -> Round:
    """`levels` has the grouping of each column whose values belong to whole groups."""
    table, formula = rows.table, terms.recipe.formula
    factors, groupings = terms.recipe.levels_of_columns, terms.layout.groupings
    named = formula.predictor_columns
    usable = [
        name
        for name in named
        if name not in ADDED
        and not why_unusable(table[name])
        and (name in rows.incomplete or not table[name].hasnans)
    ]
    predictors = [as_numbers(table[name], is_factor=name in factors) for name in usable]
    # The predictors of a grid's other formulas count as auxiliary.
    others = (
        name for name in (*rows.incomplete, *rows.auxiliaries) if name not in named
    )
    auxiliaries = [as_numbers(table[name]) for name in others]
    auxiliaries.sort(key=lambda column: column.is_missing.sum())
    columns = [
        *predictors,
        _outcome_column(rows.ranks, bool(auxiliaries)),
        *auxiliaries,
    ]
    check_size(columns, terms.width)
    regressors, outcome = Regressors.of(columns, with_curves=True), len(predictors)
    ties, later = Ties.of(columns, regressors), range(outcome + 1, len(columns))
    ties = ties.with_companions(later)
    followers = ties.followers(later)

    def gaps_of(flags: Bools, name: str) -> Ints:
        """All the rows of a group follow one of them."""
        if name in levels:
            codes = groupings[levels[name]].codes
            flags = flags[example_rows(codes)[codes]]
        return np.flatnonzero(flags)

    def cases(place: int, among: Sequence[int]) -> Iterator[tuple[Ints, Ints]]:
        """Yield the gaps and the regressors of each of a column's equations."""
        if columns[place].is_missing.any():
            chosen = regressors.chosen_for(place, columns[place].is_missing, among)
            if place < outcome:  # no shift would take the outcome out of a square
                chosen &= ~(regressors.is_square & (regressors.owners > outcome))
            its_cases = ties.cases(place, followers)
            if place < outcome and followers:
                its_cases = ties.apart_from_bridges(
                    its_cases, place, range(outcome), followers
                )
            for flags, omitted in its_cases:
                used = chosen & ~np.isin(regressors.owners, omitted)
                if len(gaps := gaps_of(flags, columns[place].name)):
                    yield gaps, np.flatnonzero(used)

    predictor_steps = [
        PredictorStep(
            column,
            regressors.span(place),
            used,
            terms.further_regressors(column.name, set(usable)),
            gaps,
            groupings,
            levels.get(column.name),
        )
        for place, column in enumerate(predictors)
        for gaps, used in cases(place, [*range(outcome), *later])
    ]
    auxiliary_steps = []
    for step in steps_for(later, columns, regressors, ties, range(len(columns))):
        name = step.column.name
        gaps = gaps_of(np.isin(np.arange(len(rows)), step.gaps), name)
        units = groupings[levels[name]] if name in levels else None
        if len(gaps):
            auxiliary_steps.append(replace(step, gaps=gaps, units=units))
    moving = columns[: outcome + bool(auxiliaries and predictor_steps)]
    shares = [column.is_missing.mean() for column in moving]
    return Round(
        terms,
        rows.ranks,
        columns,
        outcome,
        regressors,
        predictor_steps,
        [OutcomeStep(*case) for case in cases(outcome, later)],
        auxiliary_steps,
        max(0.0, *shares, 1 - _least_freedom(predictors, ties)),
    )


def _outcome_column(ranks: Ints, is_regressor: bool) -> ChainColumn:
    present = np.unique(ranks[ranks >= 0])
    values = np.where(ranks < 0, np.nan, present.searchsorted(ranks))
    if len(present) > _MOST_RANKS_AS_LEVELS:
        return ChainColumn("", "number", values, (), True, is_regressor)
    return ChainColumn("", "ordered", values, tuple(present), True, is_regressor)


def _least_freedom(predictors: Sequence[ChainColumn], ties: Ties) -> float:
    """Return the least share of its variance in which a gap can move, or refuse if it cannot.

    Predictors are drawn one at a time, so those that are missing together hold each other.
    """
    places, least = range(len(predictors)), 1.0
    if sum(column.is_missing.any() for column in predictors) < 2:
        return least
    ties = ties.among(places)
    followers = ties.followers(places)
    for place in followers:
        others = [each for each in followers if each != place]
        patterns = ties.patterns(place, others) if others else ()
        for _, (rows, missing) in zip(range(_PATTERNS_CHECKED), patterns, strict=False):
            if len(rows) < _NOTABLE_SHARE * ties.is_missing.shape[1]:
                break
            least = min(least, ties.freedom(place, missing))
            if least < _LOCKED_BELOW:
                tied = sorted([place, *ties.omitted(place, missing)])
                raise _one_follows(predictors[each].name for each in tied)
    return least


def check_not_derived(rows: IncompleteRows, formula: Formula) -> None:
    """Refuse a predictor that was computed from another, if the two are missing together."""
    names, gaps = formula.predictor_columns, rows.gaps
    incomplete = [name for name in names if name in gaps]
    for name in incomplete:
        least = max(gaps[name].sum() / 4, _NOTABLE_SHARE * len(rows))
        sources = [
            each
            for each in incomplete
            if each != name
            and (gaps[each] & ~gaps[name]).sum() <= gaps[each].sum() / 10
            and (gaps[each] & gaps[name]).sum() >= least
        ]
        if sources and follows_from(rows.table[names], name, sources):
            raise _one_follows([*sources, name])


def _one_follows(names: Iterable[str]) -> DataError:
    return DataError(
        f"{listed(names)} are missing in the same rows, and one follows from the rest, so "
        + option("impute")
        + " cannot draw them one at a time. Drop that one from the formula, or compute it "
        "there, as in I(x^2), x:arm, I(x > 0) or I(weight / height^2)."
    )
