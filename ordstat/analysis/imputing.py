"""Imputing an analysis that has ``impute=``: all its rows for a fit, or a training part."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ordstat.analysis.analysis import Analysis
from ordstat.analysis.automatic import chosen_in_part
from ordstat.analysis.gaps import frame_of
from ordstat.formula.design import Design, learn_design
from ordstat.formula.gaps import from_sources
from ordstat.formula.groups import copies_apart
from ordstat.formula.terms import Formula
from ordstat.imputation.chain import Chain, filled_table
from ordstat.imputation.columns import ChainColumn, as_numbers, why_unusable
from ordstat.imputation.compatible import Drawn, drawn_tables, warmed_up
from ordstat.imputation.options import Impute
from ordstat.models.fitted_model import Candidate, FittedModel, fitted_to
from ordstat.models.likelihood.options import LikelihoodModel
from ordstat.resampling.parts import Part
from ordstat.rows.completed import completed_frame
from ordstat.rows.incomplete import ARM, IncompleteFrame, IncompleteRows
from ordstat.rows.rows import Rows
from ordstat.system.arrays import Floats, Ints
from ordstat.system.limits import check_memory
from ordstat.system.threads import one_blas_thread

TABLES_IN_A_SPLIT = 5
"""Predictions need only the mean of the estimates, which a few tables give."""
_WARM_UP_IN_A_SPLIT = 2


def _frame_and_options(analysis: Analysis) -> tuple[IncompleteFrame, Impute]:
    frame, impute = analysis.frame, analysis.specification.impute
    assert isinstance(frame, IncompleteFrame)
    assert impute
    return frame, impute


def asked_shifts(analysis: Analysis) -> Floats:
    """Return the user's shift of each row's outcome, in case it is missing."""
    frame, impute = _frame_and_options(analysis)
    if not isinstance(delta := impute.delta, Mapping):
        return np.full(len(frame.everyone), float(delta or 0))
    return np.array(
        [delta.get(arm, 0) for arm in frame.everyone.table[ARM]], dtype=float
    )


def chain_columns(analysis: Analysis, candidate: Candidate) -> list[ChainColumn]:
    """Describe the columns that take part, on the rows that are imputed."""
    frame, _ = _frame_and_options(analysis)
    rows, formula = frame.everyone, candidate.formula
    factors = frame.design(formula)[0].levels_of_columns
    present = np.unique(frame.ranks)
    outcome = ChainColumn(
        formula.response.columns[0],
        "ordered",
        np.where(rows.ranks < 0, np.nan, present.searchsorted(rows.ranks)),
        tuple(frame.levels.labels[rank] for rank in present),
        True,
        True,
    )
    names = dict.fromkeys(
        [*formula.predictor_columns, *rows.incomplete, *rows.auxiliaries]
    )
    columns = (
        as_numbers(rows.table[name], is_factor=name in factors)
        for name in names
        if name in rows.gaps
        or not (rows.table[name].hasnans or why_unusable(rows.table[name]))
    )
    return [outcome, *columns]


def _with_gaps(analysis: Analysis, candidate: Candidate) -> list[ChainColumn]:
    return [
        each for each in chain_columns(analysis, candidate) if each.is_missing.any()
    ]


def chains_of(
    analysis: Analysis,
    candidate: Candidate,
    shifts: Floats | None = None,
    n_jobs: int | None = None,
) -> list[list[Chain]]:
    """Impute compatibly with a candidate. Return the tables' chains for each row of `shifts`."""
    frame, impute = _frame_and_options(analysis)
    rows, model = frame.everyone, candidate.model
    assert isinstance(model, LikelihoodModel)
    shifts = asked_shifts(analysis)[None] if shifts is None else shifts
    if not (rows.has_gaps or rows.gaps):
        return [[Chain({}, {})] * impute.m for _ in shifts]
    check_memory(
        len(rows) * max(len(frame.columns), 1),
        impute.m,
        "The completed tables",
        "Lower m.",
    )
    first, *seeds = np.random.SeedSequence(candidate.seed).spawn(impute.m + 1)
    rng = np.random.default_rng(first)
    chains = warmed_up(model, candidate.formula, rows, impute.iterations, rng)
    columns = _with_gaps(analysis, candidate)
    by_table = [
        list(_chains(rounds, rows, columns, np.random.default_rng(seed.spawn(1)[0])))
        for rounds, seed in zip(
            drawn_tables(chains, shifts, seeds, n_jobs), seeds, strict=True
        )
    ]
    return list(map(list, zip(*by_table, strict=True)))


def _chains(
    rounds: Sequence[Drawn],
    rows: IncompleteRows,
    columns: Sequence[ChainColumn],
    rng: np.random.Generator,
) -> Iterator[Chain]:
    """Yield one table's chain for each shift. A drawn rank copies any row that has it."""
    observed = np.flatnonzero(rows.ranks >= 0)
    by_rank, counts = (
        observed[np.argsort(rows.ranks[observed])],
        np.bincount(rows.ranks[observed]),
    )
    chances = rng.random(len(rows))

    def sources(drawn: Drawn, name: str, shift: int) -> Ints:
        if name in drawn.sources:
            return drawn.sources[name]
        ranks = drawn.ranks[shift]  # it is the outcome
        return np.asarray(
            by_rank[
                counts.cumsum()[ranks] - 1 - (chances * counts[ranks]).astype(np.intp)
            ]
        )

    for shift in range(len(rounds[0].ranks)):
        donors = [
            {c.name: sources(each, c.name, shift)[c.is_missing] for c in columns}
            for each in rounds
        ]
        yield Chain.of(columns, donors)


def fit_the_gaps(
    chains: Sequence[Chain], analysis: Analysis, candidate: Candidate
) -> bool:
    """Whether stored chains have an observed row for each gap of this analysis."""
    return all(
        (donors := chain.donors.get(column.name)) is not None
        and donors.shape == (column.is_missing.sum(),)
        and np.isin(donors, np.flatnonzero(~column.is_missing)).all()
        for column in _with_gaps(analysis, candidate)
        for chain in chains
    )


def completed(
    analysis: Analysis, candidate: Candidate, chains: Sequence[Chain] | None = None
) -> Analysis:
    """Return the analysis of the completed tables, imputing them unless `chains` are given.

    An analysis without ``impute=`` comes back as it is.
    """
    if not isinstance(frame := analysis.frame, IncompleteFrame):
        return analysis
    chains = chains_of(analysis, candidate)[0] if chains is None else chains
    columns = _with_gaps(analysis, candidate)
    tables = (
        filled_table(frame.data, frame.everyones_rows, columns, chain)
        for chain in (chains if frame.everyone.has_gaps else chains[:1])
    )
    frames = [frame_of(analysis, table, frame.sampling) for table in tables]
    survey = analysis.survey and analysis.survey.on_rows(frames[0].table_rows)
    places = np.tile(np.arange(len(frames[0].rows)), len(frames))
    return replace(
        analysis,
        frame=completed_frame(frames, ()) if frames[1:] else frames[0],
        survey=survey and survey.take(places),
        incomplete=analysis,
        chains=tuple(chains),
    )


def fit_imputed_part(
    candidate: Candidate,
    frame: IncompleteFrame,
    impute: Impute,
    part: Part,
    groups: Ints | None,
) -> tuple[FittedModel, Design]:
    """Impute a training part from itself alone, and fit it. Also return the design of all rows.

    A model's own folds keep the `groups` whole.
    """
    counts, model, formula = (
        part.counts.round().astype(np.intp),
        candidate.model,
        candidate.formula,
    )
    assert isinstance(model, LikelihoodModel)
    used = np.repeat(part.rows, counts)
    copies = np.arange(len(used)) - np.repeat(counts.cumsum() - counts, counts)
    rows = replace(
        frame.everyone.take(frame.places[used]), ranks=frame.ranks[used], copies=copies
    )
    # An auxiliary column may have no value in this part.
    present = tuple(name for name in rows.auxiliaries if rows.table[name].notna().any())
    tables = list(
        _quick_sources(
            model, formula, replace(rows, auxiliaries=present), impute, candidate.seed
        )
    )
    # All the rows come first, at weight zero, for their levels and groups.
    n_rows, m = len(frame.ranks), len(tables)
    sources = {
        name: np.concatenate(
            [np.arange(n_rows), *(used[t.get(name, slice(None))] for t in tables)]
        )
        for name in frame.columns
    }
    columns = from_sources(frame.columns, sources)
    learned_from = np.pad(np.ones(len(used)), (n_rows, (m - 1) * len(used)))
    stacked = np.tile(used, m)
    index = frame.index[np.concatenate([np.arange(n_rows), stacked])]
    recipe, design = learn_design(formula, columns, index, learned_from)
    training = design.take(np.arange(n_rows, len(design)))
    if training.random and copies.any():
        training = replace(
            training, random=copies_apart(training.random, np.tile(copies, m))
        )
    weighting = frame.weighting.take(stacked, np.full(len(stacked), 1 / m))
    fitted_rows = Rows.of(
        training,
        frame.ranks[stacked],
        weighting,
        frame.levels.labels,
        index[n_rows:],
        candidate.seed,
    )
    if model.holds_rows_out:
        codes = stacked if groups is None else groups[stacked]
        fitted_rows = fitted_rows.in_clusters(codes)
    elif groups is not None and not training.random:
        fitted_rows = fitted_rows.in_clusters(groups[stacked])
    fitted_rows = replace(fitted_rows, n_tables=m)
    fitted = fitted_to(
        candidate, frame.response, recipe, fitted_rows, None, chosen_in_part
    )
    if formula.chooses_nominal:
        design = design.with_nominal_terms(fitted.formula.nominal)
    completed_columns = {name: column.iloc[n_rows:] for name, column in columns.items()}
    fitted = fitted.with_distribution(completed_columns, weighting.total, m)
    return fitted, frame.with_gaps(design.take(np.arange(n_rows)))


def _quick_sources(
    model: LikelihoodModel,
    formula: Formula,
    rows: IncompleteRows,
    impute: Impute,
    seed: int,
) -> Iterator[dict[str, Ints]]:
    """Yield each table's sources from one chain. That they are correlated biases no mean."""
    if not rows.has_gaps:
        yield {}
        return
    rng, unshifted = np.random.default_rng(seed), np.empty((0, len(rows)))
    chains = warmed_up(
        model, formula, rows, impute.iterations, rng, _WARM_UP_IN_A_SPLIT
    )
    for _ in range(min(impute.m, TABLES_IN_A_SPLIT)):
        with one_blas_thread():
            rounds = [
                chains.advance(unshifted, rng)
                for _ in range(chains.iterations // 3 + 1)
            ]
        yield rounds[-1].sources
