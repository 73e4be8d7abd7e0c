"""Whether two sets of rows are the same, or share some."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from ordstat.data.frames import column_of
from ordstat.errors import DataError, listed, option, shown
from ordstat.formula.complete_cases import clean_columns, complete_rows
from ordstat.formula.syntax import Node, column_node
from ordstat.formula.vocabulary import STATISTICS, builtin_name, takes_missing
from ordstat.rows.model_frame import ModelFrame
from ordstat.system.arrays import Floats, Ints

_BEYOND_CHANCE = 1e-4
_NOTABLE_SHARE = 0.1
# The share of cells in which two tables of counts may agree by chance.
_MOST_COINCIDENCE = 0.7


def provenance(
    frame: ModelFrame, data: pd.DataFrame, weights: Floats | None = None
) -> str:
    """Tell whether rows are "apparent", "partly apparent" or "held-out".

    Rows are sought by index label, by the model's columns and by all shared columns.
    With a few factors, new rows often equal old ones, so a match counts only where
    the training rows' own repetition does not explain it.
    """
    training = frame.data_in_use
    shared = [name for name in training.columns if name in data.columns]
    needed = {*frame.response.formula.response.columns, *frame.columns}
    used = [name for name in shared if str(name) in needed]
    always = [name for name in used if not training[name].hasnans]
    kept = complete_rows(clean_columns(data, map(str, always)), len(data))
    kept &= True if weights is None else weights > 0
    if frame.levels.left_out:
        kept &= frame.response.bounds(data).low >= 0
    # In two tables of counts, many cells can have the same count by chance.
    coincidence = (
        0.0
        if weights is None
        else min(float((frame.frequency > 1).mean()), _MOST_COINCIDENCE)
    )
    shares = [0.0]
    for columns in (used, shared):
        old = _fingerprints(
            training[columns], None if weights is None else frame.frequency
        )
        new = _fingerprints(
            data.loc[kept, columns], None if weights is None else weights[kept]
        )
        if np.array_equal(np.sort(old), np.sort(new)):
            return "apparent"
        if len(new):
            shares += [
                _share_by_index(old, new),
                _share_by_values(old, new, coincidence),
            ]
    if max(shares) == 1:
        return "apparent"
    return "partly apparent" if max(shares) else "held-out"


def are_among(new: pd.DataFrame, earlier: pd.DataFrame) -> bool:
    """Tell whether some new rows are earlier ones, by all the columns that both have."""
    shared = [name for name in earlier.columns if name in new.columns]
    old, given = (_fingerprints(each[shared], None) for each in (earlier, new))
    if np.array_equal(np.sort(old), np.sort(given)):
        return True
    by_values = _share_by_values(old, given, _MOST_COINCIDENCE)
    return bool(_share_by_index(old, given) or by_values)


def _share_by_index(old: "pd.Series[int]", new: "pd.Series[int]") -> float:
    if not old.index.is_unique or old.index.nlevels != new.index.nlevels:
        return 0.0
    places = old.index.get_indexer(new.index)
    is_matched = places >= 0
    chance = float((old.value_counts(normalize=True) ** 2).sum())
    agree = np.array_equal(
        old.to_numpy()[places[is_matched]], new.to_numpy()[is_matched]
    )
    is_telling = chance ** is_matched.sum() < _BEYOND_CHANCE
    return float(is_matched.mean()) if agree and is_telling else 0.0


def _share_by_values(
    old: "pd.Series[int]", new: "pd.Series[int]", coincidence: float
) -> float:
    share = float(new.isin(old).mean())
    chance = float(old.duplicated(keep=False).mean())
    noise = math.sqrt(max(chance * (1 - chance), 0) * (1 / len(new) + 2 / len(old)))
    margin = min(_NOTABLE_SHARE, 10 / len(old) + 3 / len(new))
    return share if share > max(chance, coincidence) + margin + 4 * noise else 0.0


@np.errstate(over="ignore")
def _fingerprints(table: pd.DataFrame, weights: Floats | None) -> "pd.Series[int]":
    """Hash each row in single precision, so that it is known after a trip through a file."""
    columns = [
        column.astype(
            np.float32 if pd.api.types.is_numeric_dtype(column) else str
        ).to_numpy()
        for _, column in table.items()
    ]
    columns.append(np.ones(len(table)) if weights is None else weights)
    return pd.util.hash_pandas_object(
        pd.DataFrame(dict(enumerate(columns)), table.index), index=False
    )


def _share_imputations(frame: ModelFrame, other: ModelFrame) -> bool:
    if frame.n_tables == 1 or len(frame.rows) != len(other.rows):
        return True
    shared = frame.columns.keys() & other.columns.keys()
    return all(frame.columns[name].equals(other.columns[name]) for name in shared)


def _sources_of_gaps(node: Node) -> Iterator[Node]:
    """Yield the columns and calls inside a variable that make it missing when they are."""
    if builtin_name(node) in STATISTICS or not node.columns:
        return
    if node.kind == "column" or builtin_name(node) == "na_if" or takes_missing(node):
        yield node
    else:
        for child in node.children:
            yield from _sources_of_gaps(child)


def _may_be_missing(frame: ModelFrame, rows: Ints) -> Iterator[str]:
    """Write what a frame needs a value of, apart from columns that these rows all have."""
    for formula in frame.formulas:
        variables = [*formula.computed, *map(column_node, formula.group_columns)]
        for node in chain(*map(_sources_of_gaps, variables)):
            if node.kind != "column":
                yield node.text
            elif column_of(frame.data, node.value).iloc[rows].hasnans:
                yield column_node(node.value).text
        for name, code, _ in formula.non_answers:
            if column_of(frame.data, name).iloc[rows].isin([code]).any():
                yield f"na_if({column_node(name).text}, {shown(code)})"


def _same_rows_advice(frame: ModelFrame, other: ModelFrame) -> str:
    """Offer the subset in which both have every value. A subset also keeps a survey's design."""
    needed: list[str] = []
    if frame.data.index.equals(other.data.index):
        needed = [
            *_may_be_missing(frame, other.rows),
            *_may_be_missing(other, frame.rows),
        ]
    if not needed:
        return "Fit both to one table, with the same " + option("subset") + " if any."
    tests = [f"!is.na({text})" for text in dict.fromkeys(needed)]
    advice = "Fit both to the rows that they share, with"
    if frame.subset and frame.subset.condition:
        tested = frame.subset.condition.response
        is_column = tested.kind == "column"
        tests.insert(0, tested.text if is_column else f"({frame.subset.text})")
    elif frame.subset:
        advice = "Fit both to those rows of their subset that are also in"
    return f"{advice}\n    " + option("subset", " & ".join(tests))


def check_same_rows(
    name: str, frame: ModelFrame, other_name: str, other: ModelFrame
) -> None:
    both = f"{shown(name)} and {shown(other_name)}"
    if frame.levels.labels != other.levels.labels:
        ours, theirs = (listed(each.levels.names, most=12) for each in (frame, other))
        raise DataError(
            f"{both} have different ranks ({ours}, against {theirs}), so they "
            "cannot be compared. Fit both to the same response, with the same "
            + option("levels")
            + "."
        )
    if frame.n_tables != other.n_tables or not _share_imputations(frame, other):
        raise DataError(
            f"{both} were not pooled over the same imputations. Fit both to one result of "
            "ordstat.impute()."
        )
    if not frame.index.equals(other.index):
        raise DataError(
            f"{both} were fitted to different rows, or rows in another order "
            f"({len(frame.one_table.rows):,} and {len(other.one_table.rows):,}). "
            + _same_rows_advice(frame.one_table, other.one_table)
        )
    for what, a, b in (
        ("responses", frame.bounds.codes, other.bounds.codes),
        ("weights", frame.frequency, other.frequency),
        ("sampling weights", frame.weighting.total, other.weighting.total),
    ):
        if not np.array_equal(a, b):
            raise DataError(
                f"{both} have different {what} in their rows. Fit both to the same {what}."
            )
