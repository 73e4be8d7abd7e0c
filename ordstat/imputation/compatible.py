"""Imputing compatibly with a model (Bartlett et al., 2015): from rows with gaps to their donors."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from joblib import Parallel, delayed
from numpy.random import Generator

from ordstat.errors import DataError, listed, shown, silenced
from ordstat.formula.by_cut import without_shapes
from ordstat.formula.design import Recipe, learn_design
from ordstat.formula.evaluation import Columns
from ordstat.formula.gaps import from_sources, stand_ins
from ordstat.formula.groups import copies_apart
from ordstat.formula.nominal_terms import columns_in, with_free_effects
from ordstat.formula.random_terms import RandomTerm
from ordstat.formula.syntax import column_node
from ordstat.formula.terms import Formula, Term
from ordstat.imputation.round import Round, group_levels, planned
from ordstat.imputation.sampler import Sampler
from ordstat.imputation.terms import Terms
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.rows.incomplete import ADDED, ARM, CLUSTER, STRATUM, WEIGHT, IncompleteRows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.progress import with_progress
from ordstat.system.threads import one_blas_thread

_FEWEST_ITERATIONS, _MOST_ITERATIONS = 5, 60
_REMEMBERED = 0.02  # the correlation of a table with the shared start
_EXTRA_INERTIA, _INERTIA_OF_GROUPS = 0.25, 0.7
WARM_UP = 5
"""The length of the shared start, in the iterations of one table."""
_ROWS_A_PARAMETER = 15
_MOST_FIXED_STRATA = 10
_SINGLY_ABOVE = 0.9  # clusters for each row


class Drawn(NamedTuple):
    """The state of a chain after one round."""

    sources: dict[str, Ints]
    """For each column with gaps, the observed row whose value each row has."""
    ranks: Ints
    """The ranks on the whole scale, with a row for each shift of the missing ones."""


@dataclass(frozen=True)
class Chains:
    """The chains of the parts that are imputed apart, which go in step."""

    samplers: Sequence[Sampler]
    arms: Sequence[Ints]
    firsts: Sequence[dict[str, Ints]]
    """For each arm, the sources that a gap takes from its own group, and others as they are."""
    positions: Ints
    """Where the ranks that were observed stand on the whole scale."""
    iterations: int

    def branch(self) -> "Chains":
        return replace(self, samplers=[each.branch() for each in self.samplers])

    def advance(self, shifts: Floats, rng: Generator) -> Drawn:
        """`shifts` has a row for each set of shifts, and a column for each row."""
        n_rows = shifts.shape[1]
        sources: dict[str, Ints] = {}
        ranks = np.empty(shifts.shape, dtype=np.intp)
        for sampler, rows, first in zip(
            self.samplers, self.arms, self.firsts, strict=True
        ):
            ranks[:, rows] = sampler.advance(shifts[:, rows], rng)
            for name, local in sampler.sources.items():
                local = first[name][local] if name in first else local
                sources.setdefault(name, np.arange(n_rows))[rows] = rows[local]
        return Drawn(sources, self.positions[ranks])


def warmed_up(
    model: LikelihoodModel,
    formula: Formula,
    rows: IncompleteRows,
    iterations: int | None,
    rng: Generator,
    length: int = WARM_UP,
) -> Chains:
    """Return chains that have forgotten their start, after `length` times the iterations."""
    columns, arms = rows.columns, rows.arms
    sources: dict[str, Ints] = {name: np.arange(len(rows)) for name in rows.gaps}
    for arm in arms:
        some = rows.take(arm)
        _check_observed(some, formula)
        for name, local in stand_ins(formula, some.columns, some.gaps, rng).items():
            sources[name][arm] = arm[local]
    formula = _with_sample(formula, rows, from_sources(columns, sources))
    unshifted = np.empty((0, len(rows)))
    with one_blas_thread(), silenced():
        # Knots and cut points that came from the stand-ins are learned again from the draws.
        for stage in range(2):
            chains, recipe = _started(model, formula, rows, sources, iterations, rng)
            is_last = stage or not recipe.memory.depends_on_training
            count = chains.iterations * (length if is_last else 2)
            for _ in with_progress(range(count), count, "Starting the chains"):
                sources = chains.advance(unshifted, rng).sources
            if is_last:
                break
    return chains


def drawn_tables(
    chains: Chains,
    shifts: Floats,
    seeds: Sequence[np.random.SeedSequence],
    n_jobs: int | None,
) -> Iterator[list[Drawn]]:
    """Yield the rounds of each table's own chain. The last gives the table."""
    jobs = (delayed(_rounds)(chains, shifts, seed) for seed in seeds)
    tables = Parallel(n_jobs, return_as="generator")(jobs)
    yield from with_progress(tables, len(seeds), "Imputing")


def _rounds(
    chains: Chains, shifts: Floats, seed: np.random.SeedSequence
) -> list[Drawn]:
    own, rng = chains.branch(), np.random.default_rng(seed)
    with one_blas_thread():
        return [own.advance(shifts, rng) for _ in range(own.iterations)]


def _started(
    model: LikelihoodModel,
    formula: Formula,
    rows: IncompleteRows,
    sources: dict[str, Ints],
    iterations: int | None,
    rng: Generator,
) -> tuple[Chains, Recipe]:
    """Learn the formula from all the rows, and set up a chain in each arm."""
    filled = from_sources(rows.columns, sources)
    recipe, design = learn_design(formula, filled, rows.table.index, np.ones(len(rows)))
    random = design.random
    if random and rows.copies is not None:
        random = copies_apart(random, rows.copies)
    positions = np.unique(rows.ranks[rows.ranks >= 0])
    rows = replace(
        rows, ranks=np.where(rows.ranks < 0, -1, positions.searchsorted(rows.ranks))
    )
    samplers, firsts = [], []
    for arm in rows.arms:
        some = rows.take(arm)
        compact = (
            np.unique(each.codes[arm], return_inverse=True)[1] for each in random
        )
        # The widest grouping comes first.
        groups = sorted(
            zip(recipe.groupings, compact, strict=True), key=lambda g: g[1].max()
        )
        codes = [each for _, each in groups]
        local = {name: arm.searchsorted(sources[name][arm]) for name in some.gaps}
        levels, first = {}, {}
        for name, level, within in group_levels(some, codes):
            levels[name], is_empty = level, within < 0
            first[name] = np.where(is_empty, np.arange(len(arm)), within)
            lead = np.unique(codes[level], return_index=True)[1][codes[level]]
            local[name] = np.where(is_empty, local[name][lead], np.arange(len(arm)))
        shared = from_sources(some.columns, first)
        some = replace(
            some, table=some.table.assign(**{name: shared[name] for name in first})
        )
        terms = Terms.of(
            recipe, model, from_sources(shared, local), len(positions), groups
        )
        plan = planned(some, terms, levels)
        _check_informed(plan, some, formula)
        samplers.append(Sampler.of(plan, local, rng))
        firsts.append(first)
    iterations = iterations or max(_enough_iterations(each.plan) for each in samplers)
    return Chains(samplers, rows.arms, firsts, positions, iterations), recipe


def _enough_iterations(plan: Round) -> int:
    inertia = plan.inertia + (1 - plan.inertia) * _EXTRA_INERTIA
    if plan.terms.layout.groupings:
        inertia = max(inertia, _INERTIA_OF_GROUPS)
    needed = math.log(_REMEMBERED) / math.log(min(inertia, 0.99))
    return int(np.clip(math.ceil(needed), _FEWEST_ITERATIONS, _MOST_ITERATIONS))


def _with_sample(formula: Formula, rows: IncompleteRows, filled: Columns) -> Formula:
    """Add what the model leaves to its errors or its weights, but the imputation must know.

    Clusters get a random intercept. Sampling weights interact with every term, if the rows
    allow it, as Seaman et al. (2012) advise. A shaped effect is set free. Arms that share
    groups stay in one chain, with thresholds and slopes of their own.
    """
    table = rows.table
    formula = with_free_effects(
        formula, [without_shapes(term) for term in formula.nominal]
    )
    terms = [term for term in formula.terms if term not in formula.nominal]
    groups: list[str] = []
    added: list[Term] = []
    if CLUSTER in table and table[CLUSTER].nunique() <= _SINGLY_ABOVE * len(rows):
        groups.append(CLUSTER)
    if STRATUM in table and (count := table[STRATUM].nunique()) > 1:
        if count <= min(_MOST_FIXED_STRATA, len(rows) / _ROWS_A_PARAMETER):
            added.append((column_node(STRATUM),))
        else:
            groups.append(STRATUM)
    if WEIGHT in table and table[WEIGHT].nunique() > 1:
        weight = column_node(WEIGHT)
        added.append((weight,))
        design = learn_design(formula, filled, table.index, np.ones(len(rows)))[1]
        if (rows.ranks >= 0).sum() >= _ROWS_A_PARAMETER * 2 * len(design.names):
            added += [(*term, weight) for term in formula.terms]
    if rows.shares_groups:
        arm = column_node(ARM)
        others = (term for term in terms if rows.by not in columns_in(term))
        added += [(arm,), *((*term, arm) for term in others)]
        formula = with_free_effects(formula, [(arm,)])
    random = (RandomTerm((name,), True, (), True) for name in groups)
    formula = replace(formula, random=(*formula.random, *random))
    return formula.with_terms("location", [*terms, *added])


def _where(rows: IncompleteRows) -> str:
    is_one_arm = rows.by is not None and not rows.shares_groups
    return f" in the arm {shown(rows.table[ARM].iloc[0])}" if is_one_arm else ""


def _check_observed(rows: IncompleteRows, formula: Formula) -> None:
    gaps = {formula.response.label: rows.ranks < 0, **rows.gaps}
    if empty := [name for name, flags in gaps.items() if flags.all()]:
        remedy = "Impute without by=, or leave" if _where(rows) else "Leave"
        raise DataError(
            f"{listed(empty)} has no observed value{_where(rows)}, so there is nothing to learn "
            f"its values from. {remedy} it out."
        )


def _check_informed(plan: Round, rows: IncompleteRows, formula: Formula) -> None:
    """Refuse to impute outcomes from an effect that no observed outcome says anything of."""
    if not plan.outcome_steps:
        return
    terms = plan.terms
    array = terms.array(len(rows))[: terms.layout.spans[1].stop]
    array = array - array[:, rows.ranks >= 0].mean(axis=1, keepdims=True)
    array /= np.linalg.norm(array, axis=1, keepdims=True).clip(min=1e-100)
    ridge = 1e-13 * np.eye(len(array))
    whole, observed = (
        np.linalg.cholesky(each @ each.T + ridge).diagonal()
        for each in (array, array[:, rows.ranks >= 0])
    )
    is_unknown = (observed < 1e-5) & (whole > 1e-3)
    names = [terms.names[place] for place in np.flatnonzero(is_unknown)]
    if names := [name for name in names if not any(each in name for each in ADDED)]:
        raise DataError(
            f"The rows that have {formula.response.label}{_where(rows)} say nothing of the effect "
            f"of {listed(names, most=5)}, so the missing ones cannot be imputed. Leave out the "
            "level that has no outcome, merge it with another, or drop the term."
        )
