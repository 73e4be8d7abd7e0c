"""Reading the rows of a fit with ``impute=``: which gaps there are, and what may inform them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordstat.analysis.analysis import Analysis
from ordstat.data.frames import column_of, rows_where, with_values_from
from ordstat.data.labels import without_non_answers
from ordstat.data.ranks.levels import plain_labels
from ordstat.errors import (
    DataError,
    DataWarning,
    OptionError,
    UnsupportedError,
    listed,
    option,
    shown,
    silenced,
    warn,
)
from ordstat.formula.complete_cases import clean_columns, mask_non_answers, select_rows
from ordstat.formula.gaps import gaps_in, stand_ins, terms_of_missingness
from ordstat.formula.groups import clean_labels, lies_within
from ordstat.formula.terms import Formula
from ordstat.formula.vocabulary import leaves_rows_out
from ordstat.imputation.columns import (
    are_worth_naming,
    left_out_note,
    read_columns,
    why_unusable,
)
from ordstat.imputation.options import EVERY_COLUMN, Impute
from ordstat.imputation.round import check_not_derived, group_levels
from ordstat.notes import Note, Wording
from ordstat.resampling.cases import row_values
from ordstat.rows.incomplete import (
    ARM,
    CLUSTER,
    STRATUM,
    WEIGHT,
    IncompleteFrame,
    IncompleteRows,
)
from ordstat.rows.model_frame import ModelFrame, model_frame
from ordstat.rows.non_answer_checks import warn_of_codes
from ordstat.system.arrays import Bools, Floats, Ints

_MOST_ARMS = 20


def predictor_gaps(
    formulas: Sequence[Formula], table: pd.DataFrame
) -> dict[str, Bools]:
    """Flag the gaps of each predictor that has any, and refuse those that cannot be imputed."""
    gaps: dict[str, Bools] = {}
    for formula in formulas:
        columns = _predictors(formula, table)
        for name, flags in gaps_in(formula, columns).items():
            if name in formula.group_columns:  # such a row is left out
                continue
            _check_imputable(formula, columns[name].mask(flags))
            gaps[name] = gaps.get(name, False) | flags
    return gaps


def _predictors(
    formula: Formula, table: pd.DataFrame
) -> Mapping[str, "pd.Series[Any]"]:
    columns = clean_columns(table, formula.predictor_columns)
    return select_rows(
        mask_non_answers(columns, formula.non_answers), np.ones(len(table), bool)
    )


def _check_imputable(formula: Formula, column: "pd.Series[Any]") -> None:
    name = str(column.name)
    if call := terms_of_missingness(formula).get(name):
        raise UnsupportedError(
            f"{call.text} would mean nothing once {name} is imputed. Drop that term, or fit "
            "without " + option("impute") + "."
        )
    for node in formula.computed:
        if name in node.columns and leaves_rows_out(node):
            raise UnsupportedError(
                f"{node.text} leaves rows out by values that would be imputed, since {name} has "
                "gaps. Choose the rows with "
                + option("subset")
                + ", or write na_if() if the "
                "values are codes for no answer."
            )
    if name in formula.response.columns:
        raise UnsupportedError(
            f"{name} is part of the response {formula.response.text} too, so it cannot be "
            "imputed as a predictor. Compute the response as a column first."
        )
    if column.isna().all():
        raise DataError(
            f"{name} has no observed value, so there is nothing to learn its values from. "
            "Leave it out of the formula."
        )
    if reason := why_unusable(column):
        raise DataError(
            f"{name} cannot be imputed, since it has {reason}. Turn it into numbers or into "
            "fewer levels, leave it out, or drop the rows that lack it."
        )


def with_stand_ins(
    formulas: Sequence[Formula], table: pd.DataFrame, gaps: Mapping[str, Bools]
) -> pd.DataFrame:
    """Fill the predictors' gaps blindly, so that the table can be read as a complete one."""
    sources: dict[str, Ints] = {}
    for formula in formulas:
        columns = _predictors(formula, table)
        its_gaps = {name: flags for name, flags in gaps.items() if name in columns}
        sources |= stand_ins(formula, columns, its_gaps, np.random.default_rng(0))
    return with_values_from(table, sources)


def incomplete_frame(
    analysis: Analysis,
    data: pd.DataFrame,
    gaps: Mapping[str, Bools],
    sampling: Floats | None,
    *,
    check: bool,
) -> IncompleteFrame:
    """Turn the frame of an analysis that was read with stand-ins into that of `data`."""
    frame, formula, impute = (
        analysis.frame,
        analysis.formula,
        analysis.specification.impute,
    )
    assert impute
    ranks = frame.response.bounds(frame.data).exact()
    whole = frame_of(analysis, _with_any_outcome(frame, ranks), sampling)
    ranks = ranks[whole.rows]
    if (ranks < 0).any() and len(set(formula.response.columns)) > 1:
        raise UnsupportedError(
            f"The response {formula.response.text} is made of several columns, so it cannot be "
            "imputed. Compute it as a column first, and name its parts in "
            + Wording("the predictors of Impute", "--impute-from")
            + "."
        )
    if any(impute.shifts) and check and not (ranks < 0).any():
        raise OptionError(
            f"delta shifts missing outcomes, but no {formula.response.label} is missing. Give "
            "each missed outcome a row of its own, or leave out delta."
        )
    if check and frame.subset and (ranks < 0).any():
        _check_visits_are_kept(analysis, whole)
    columns = {
        name: column.mask(gaps[name][whole.rows]) if name in gaps else column
        for name, column in whole.columns.items()
    }
    rows = data.iloc[whole.rows]
    auxiliaries = _auxiliaries(analysis, rows, impute, check=check)
    columns |= auxiliaries | _of_sample(analysis, whole)
    if impute.by is not None:
        columns[ARM] = _arms(formula, rows, impute, gaps)
    table = pd.DataFrame(
        {name: column.array for name, column in columns.items()}, range(len(ranks))
    )
    everyone = IncompleteRows(table, ranks, tuple(gaps), tuple(auxiliaries), impute.by)
    groupings = everyone.groupings(formula)
    if impute.by is not None:
        arms = pd.factorize(table[ARM])[0]
        is_shared = not all(lies_within(codes, arms) for codes in groupings.values())
        everyone = replace(everyone, shares_groups=is_shared)
    if check:
        for each in analysis.plan.formulas:
            check_not_derived(everyone, each)
        _warn_of_lone_values(everyone, groupings)
    return IncompleteFrame(
        **vars(replace(frame, data=data)),
        everyone=everyone,
        places=whole.rows.searchsorted(frame.rows),
        everyones_rows=whole.rows,
        sampling=sampling,
    )


def _check_visits_are_kept(analysis: Analysis, whole: ModelFrame) -> None:
    """Refuse to impute one visit of each subject, while the subset hides the others."""
    table, name = analysis.specification.table, analysis.cluster
    if not isinstance(name, str):
        return
    subjects = column_of(table, name)
    inside = subjects.iloc[whole.table_rows]
    if inside.is_unique and subjects.isin(inside).sum() >= 2 * len(inside):
        raise DataError(
            option("subset")
            + f" keeps one row for each {name}, so its missing outcomes would be imputed without "
            "the other rows, on which dropping out often depends. Fit all the rows with a term "
            "for the visit, and ask for the effect "
            + Wording("at=", "--at")
            + " that visit. Or give the other visits a column each, and impute from those."
        )


def _warn_of_lone_values(rows: IncompleteRows, groupings: Mapping[str, Ints]) -> None:
    """Only the user can tell a baseline value from one that was measured just once."""
    for name, level, sources in group_levels(rows, list(groupings.values())):
        is_gap, codes = rows.gaps[name], list(groupings.values())[level]
        if (sources[is_gap] >= 0).any() and np.bincount(codes[~is_gap]).max() == 1:
            fact = (
                f"No group has two values of {name}, so each is taken to hold for all of its "
                "group's rows."
            )
            remedy = (
                "If it does, copy it to those rows first. If it changes within a group, "
                "nothing shows by how much, so drop the rows that lack it."
            )
            warn(DataWarning(Note("lone_group_values", fact, remedy)))


def _with_any_outcome(frame: ModelFrame, ranks: Ints) -> pd.DataFrame:
    sources = np.where(ranks < 0, frame.rows[0], np.arange(len(ranks)))
    names = frame.response.formula.response.columns
    return with_values_from(frame.data, dict.fromkeys(names, sources))


def frame_of(
    analysis: Analysis, table: pd.DataFrame, sampling: Floats | None
) -> ModelFrame:
    """Return the rows in use of a completed table, with the ranks that the analysis has."""
    frame, counts = analysis.frame, np.ones(len(table))
    with silenced():  # the analysis has given the warnings
        whole = model_frame(
            analysis.plan.formulas,
            table,
            counts,
            frame.levels,
            sampling,
            frame.response.memory,
        )
    return replace(
        whole, subset=frame.subset, response=frame.response, doubts=frame.doubts
    )


def _auxiliaries(
    analysis: Analysis, rows: pd.DataFrame, impute: Impute, *, check: bool
) -> dict[str, "pd.Series[Any]"]:
    asked = analysis.specification
    taken = {name for each in analysis.plan.formulas for name in each.columns}
    taken |= {
        *asked.named_columns,
        *(analysis.survey.columns if analysis.survey else ()),
    }
    taken |= {impute.by} if impute.by else set()
    table, names = without_non_answers(rows), list(impute.predictors or ())
    chosen = [name for name in names if name != EVERY_COLUMN and name not in taken]
    with silenced():  # the warnings follow, unless they were given before
        read_columns(table, [], chosen)
        if EVERY_COLUMN in names:
            others = table.loc[
                :, [str(name) not in {*taken, *chosen} for name in table]
            ]
            usable, left_out = read_columns(others.dropna(axis=1, how="all"), [], None)
            chosen += [each.name for each in usable]
    if check:
        if EVERY_COLUMN in names and are_worth_naming(left_out, table):
            warn(DataWarning(left_out_note(left_out, table)))
        for name in chosen:
            warn_of_codes(column_of(table, name), "it is taken for an answer")
    return {name: clean_labels(column_of(table, name)) for name in chosen}


def _of_sample(analysis: Analysis, whole: ModelFrame) -> dict[str, "pd.Series[Any]"]:
    """Return the clusters, strata and sampling weights of these rows."""
    columns, table, survey = {}, analysis.specification.table, analysis.survey
    labels = {CLUSTER: analysis.units, STRATUM: survey and survey.survey.strata}
    for name, given in labels.items():
        if given is not None:
            values = row_values(given, "cluster", table, whole.table_rows)
            columns[name] = pd.Series(pd.Categorical(pd.factorize(values)[0]))
    if whole.weighting.sampling is not None:
        columns[WEIGHT] = pd.Series(whole.weighting.sampling)
    return columns


def _arms(
    formula: Formula, rows: pd.DataFrame, impute: Impute, gaps: Mapping[str, Bools]
) -> "pd.Series[Any]":
    name = str(impute.by)
    column = clean_labels(column_of(without_non_answers(rows), name))
    if name in formula.response.columns:
        raise OptionError(f"{name} is the outcome, so it cannot be by=. Name the arm.")
    if column.hasnans or name in gaps:
        where = (
            f" in {rows_where(column.index, column.isna().to_numpy())}" * column.hasnans
        )
        raise DataError(
            f"by= imputes each level of {name} apart, but {name} is missing"
            + where
            + ". Fill "
            "it in, or drop such rows."
        )
    levels = plain_labels(column.unique())
    if len(levels) > _MOST_ARMS:
        raise DataError(
            f"{name} has {len(levels):,} values, which are too many to impute apart; the limit "
            f"is {_MOST_ARMS}. For clusters, use a random term or "
            + option("cluster")
            + "."
        )
    shifted = impute.delta if isinstance(impute.delta, Mapping) else {}
    if strays := [level for level in shifted if level not in levels]:
        raise OptionError(
            f"delta has {listed(map(shown, strays))}, which is no level of {name}. Its levels "
            f"are {listed(map(shown, levels), most=12)}."
        )
    return column.astype("category")
