"""Weighted counts, means and quartiles of a table's columns, in groups of its rows."""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordstat.data.frames import check_finite, column_of, float32_as_decimals, is_time
from ordstat.data.ranks.levels import plain_labels, positions_in
from ordstat.data.ranks.scales import numbered_order
from ordstat.data.spelling import warn_of_twins
from ordstat.data.weights import (
    normalised,
    weighted_mean,
    weighted_quantiles,
    weighted_variance,
)
from ordstat.errors import DataError, OptionError, option, shown
from ordstat.formula.factors import levels_of
from ordstat.formula.groups import clean_labels
from ordstat.rows.non_answer_checks import warn_of_codes
from ordstat.rows.rows import Weights
from ordstat.system.arrays import Bools, Floats, Ints
from ordstat.system.options import as_list, check_choice

MAX_GROUPS, MAX_LEVELS = 20, 300
_FEWEST_CONTINUOUS, _MOST_LEVELS_UNASKED = 10, 30
_KINDS = ("median", "mean", "count")


class Described(NamedTuple):
    name: str
    kind: str
    numbers: dict[Hashable, list[dict[str, float]]]
    """By level, or under None for a numeric column; and then by group."""
    missing: list[float]


def _column(table: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """Read a column. Blank text is missing, since it would print as a level without a name."""
    column = clean_labels(float32_as_decimals(column_of(table, name))).rename(name)
    check_finite(column)
    return column


def _levels(column: "pd.Series[Any]") -> tuple[Hashable, ...]:
    """List the levels, with any that nobody chose. Text such as "5-9" follows its numbers."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        labels = plain_labels(column.cat.categories)
        return tuple(label for label in labels if str(label).strip())
    labels = levels_of(column)
    if column.dtype.kind != "O" or is_time(column):
        return labels
    warn_of_twins(str(column.name), labels)
    return tuple(numbered_order(list(map(str, labels))) or labels)


def arms_of(table: pd.DataFrame, by: Any) -> dict[Hashable, Bools]:
    """Return the rows of each level of `by`, and under None any in which it is missing."""
    if by is None:
        return {}
    if not isinstance(by, str):
        raise OptionError(
            "by must be the name of one column. To cross two, join them in a new one."
        )
    column = _column(table, by)
    if (count := column.nunique()) > MAX_GROUPS:
        raise DataError(
            f"{by} has {count:,} values, but the table has room for {MAX_GROUPS} groups. Name "
            "a column of arms in " + option("by") + ", or bin this one."
        )
    levels = _levels(column)
    codes = positions_in(levels, column)
    arms = {level: codes == place for place, level in enumerate(levels)} | {
        None: codes < 0
    }
    return {level: rows for level, rows in arms.items() if rows.any()}


def by_names(by: Any) -> list[str]:
    """Read a ``by=`` that may name several columns."""
    names = [] if by is None else as_list(by)
    if not all(isinstance(name, str) for name in names):
        raise OptionError("by must be the name of a column, or a list of names.")
    return list(dict.fromkeys(names))


def crossed_groups(
    by_column: Sequence[Sequence[tuple[str, Bools]]], separator: str
) -> list[tuple[str, Bools]]:
    """Return the name and rows of each combination of some columns' groups that occurs."""
    groups = list(by_column[0])
    for further in by_column[1:]:
        groups = [
            (name + separator + other, rows & others)
            for name, rows in groups
            for other, others in further
            if (rows & others).any()
        ]
        if len(groups) > MAX_GROUPS:
            raise DataError(
                option("by")
                + f" makes {len(groups):,} groups, but there is room for {MAX_GROUPS}. "
                "Name fewer columns."
            )
    return groups


def choose_columns(
    table: pd.DataFrame, variables: Any, statistic: Any, taken: Collection[str]
) -> tuple[list[tuple["pd.Series[Any]", str]], dict[str, str]]:
    """Return each column with its kind of summary, and why any were left out."""
    everything = [str(name) for name in table.columns if str(name) not in taken]
    names = list(
        dict.fromkeys(map(str, everything if variables is None else as_list(variables)))
    )
    asked, usual = (
        (statistic, "median") if isinstance(statistic, Mapping) else ({}, statistic)
    )
    check_choice("statistic", usual, _KINDS[:2])
    for name, kind in asked.items():
        check_choice("statistic", name, names)
        check_choice(f"statistic[{shown(name)}]", kind, _KINDS)
    chosen, left_out = [], {}
    for name in names:
        column = _column(table, name)
        count, is_numeric = column.nunique(), column.dtype.kind == "f"
        kind = asked.get(
            name, usual if is_numeric and count >= _FEWEST_CONTINUOUS else "count"
        )
        is_named = variables is not None or name in asked
        if kind != "count" and not is_numeric:
            raise DataError(
                f"{name} is not numeric, so it has no {kind}. Count it, or convert it."
            )
        if (
            kind == "count"
            and not is_named
            and (is_time(column) or count > _MOST_LEVELS_UNASKED)
        ):
            left_out[name] = "dates" if is_time(column) else f"{count:,} values"
        elif kind == "count" and count > MAX_LEVELS:
            raise DataError(
                f"{name} has {count:,} values, and at most {MAX_LEVELS} can be counted. Merge "
                "some, or leave it out of " + option("variables") + "."
            )
        else:
            chosen.append((column, kind))
            if kind != "count":
                warn_of_codes(column, f"it counts in the {kind}")
    if not chosen:
        raise OptionError(
            "There are no columns to describe. Name some with "
            + option("variables")
            + "."
        )
    return chosen, left_out


def described(
    column: "pd.Series[Any]", kind: str, groups: Sequence[Bools], weighting: Weights
) -> Described:
    is_known = column.notna().to_numpy()
    missing = [float(weighting.frequency[rows & ~is_known].sum()) for rows in groups]
    places = [np.flatnonzero(rows & is_known) for rows in groups]
    if kind != "count":
        values = column.to_numpy(float)
        spreads = [_spread(values[rows], weighting.take(rows)) for rows in places]
        for spread, rows in zip(
            spreads, places if weighting.survey else (), strict=False
        ):
            spread["std_error"] = _errors(values[rows, None], weighting, rows)[0]
        return Described(str(column.name), kind, {None: spreads}, missing)
    levels = _levels(column)
    codes, numbers = positions_in(levels, column), {}
    counts, totals = (
        np.array(
            [np.bincount(codes[rows], weights[rows], len(levels)) for rows in places]
        )
        for weights in (weighting.frequency, weighting.total)
    )
    with np.errstate(invalid="ignore"):
        percents = 100 * totals / totals.sum(axis=1, keepdims=True)
    for level, level_counts, shares in zip(levels, counts.T, percents.T, strict=True):
        numbers[level] = [
            {"n": n, "percent": p} for n, p in zip(level_counts, shares, strict=True)
        ]
    for group, rows in enumerate(places if weighting.survey else ()):
        errors = _errors(codes[rows, None] == np.arange(len(levels)), weighting, rows)
        for level, error in zip(levels, errors, strict=True):
            numbers[level][group]["std_error"] = 100 * error
    return Described(str(column.name), kind, numbers, missing)


def _errors(values: Any, weighting: Weights, rows: Ints) -> Floats:
    """Return a survey's standard errors of the columns' means, in a domain of rows."""
    domain = weighting.take(rows)
    assert domain.survey is not None
    if not len(rows) or domain.survey.df < 1:
        return np.full(values.shape[1], np.nan)
    errors = domain.survey.errors_of_means(values.astype(float))
    return np.where(np.ptp(values.astype(float), axis=0) > 0, errors, 0)


def _spread(values: Floats, weighting: Weights) -> dict[str, float]:
    count, weights = float(weighting.frequency.sum()), weighting.frequency
    if not count:
        return {"n": 0.0} | dict.fromkeys(("mean", "sd", "median", "q1", "q3"), np.nan)
    if weighting.sampling is not None:
        # Rounded, so that equal weights give the plain quartiles.
        weights = weights * normalised(weighting.sampling, weights).round(12)
    q1, median, q3 = weighted_quantiles(values, weights, [0.25, 0.5, 0.75])
    sd = np.sqrt(weighted_variance(values, weights)) if count > 1 else np.nan
    return {
        "n": count,
        "mean": weighted_mean(values, weights),
        "sd": sd,
        "median": median,
        "q1": q1,
        "q3": q3,
    }
