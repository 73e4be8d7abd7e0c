"""Noticing that "new" rows are really the training rows."""

import pandas as pd

from ordstat.formula.columns import clean_columns, complete_rows
from ordstat.formula.sample import Sample

# Below these shares, matches are put down to chance.
_CHANCE_BY_VALUES = 0.1
_CHANCE_BY_INDEX = 0.5


def provenance(sample: Sample, data: pd.DataFrame) -> str:
    """Whether rows are "apparent", "partly apparent" or "held-out".

    Rows match if all their shared columns agree. Where the training rows often agree
    among themselves, as with a few factors, their index labels must match too.
    """
    if data.equals(sample.data):
        return "apparent"
    used = [*sample.response.formula.response.columns, *sample.columns]
    used = [name for name in used if name in set(map(str, data.columns))]
    data = data[complete_rows(clean_columns(data, used), len(data))]
    training = sample.data.iloc[sample.rows]
    old, new = _fingerprints(training, data), _fingerprints(data, training)
    if old.sort_values().tolist() == new.sort_values().tolist():
        return "apparent"
    chance = _CHANCE_BY_VALUES
    if old.duplicated().mean() > _CHANCE_BY_VALUES / 5 or (sample.weights != 1).any():
        old, new = (pd.util.hash_pandas_object(rows, index=True) for rows in (old, new))
        chance = _CHANCE_BY_INDEX
    share = new.isin(old).mean()
    return (
        "apparent"
        if share == 1
        else "partly apparent"
        if share > chance
        else "held-out"
    )


def _fingerprints(frame: pd.DataFrame, other: pd.DataFrame) -> "pd.Series[int]":
    columns = {}
    for name in sorted(set(frame.columns) & set(other.columns), key=str):
        column = frame[name]
        if column.ndim == 1:
            is_number = pd.api.types.is_numeric_dtype(column)
            columns[name] = column.astype(float if is_number else str).to_numpy()
    return pd.util.hash_pandas_object(pd.DataFrame(columns, frame.index), index=False)
